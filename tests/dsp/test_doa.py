"""DOA and TDOA estimation."""

import numpy as np
import pytest

from bsscli.dsp.doa import cluster_doas, estimate_doa, estimate_tdoa
from bsscli.numerics.assignment import apply_permutations
from tests.support.plane_waves import ARRAYS, FREQUENCIES, simulate_plane_waves


@pytest.mark.parametrize("array_name", ARRAYS)
def test_estimate_doa_and_cluster_doas_recover_plane_waves(array_name):
    positions, doas = map(np.array, ARRAYS[array_name])
    rng = np.random.default_rng(0)
    mixing = simulate_plane_waves(positions, doas) * rng.uniform(0.3, 3, (len(positions), 1))
    mixing *= np.exp(0.1j * rng.normal(size=mixing.shape))
    assert estimate_doa(mixing, FREQUENCIES, positions) == pytest.approx(doas, abs=1)
    permutations = rng.permuted(np.tile(range(len(doas)), (len(FREQUENCIES), 1)), axis=1)
    shuffled = apply_permutations(mixing.swapaxes(1, 2), permutations).swapaxes(1, 2)
    assert cluster_doas(shuffled, FREQUENCIES, positions) == pytest.approx(doas, abs=2)


def test_estimate_doa_gives_azimuth_of_elevated_source():
    positions, doas = map(np.array, ARRAYS["circle"])
    estimated_doas = estimate_doa(simulate_plane_waves(positions, doas, elevation=50), FREQUENCIES, positions)
    assert estimated_doas == pytest.approx(doas, abs=2)


def test_estimate_tdoa_recovers_delays_behind_first_channel():
    delays = np.array([[0, 2e-4, -5e-3], [0, -1e-3, 7e-5]])
    mixing = np.exp(-2j * np.pi * FREQUENCIES[:, None, None] * delays.T) * [[1], [0.1], [3]]
    assert estimate_tdoa(mixing, FREQUENCIES) == pytest.approx(delays, abs=5e-6)
