"""The published permutation aligners."""

import numpy as np
import pytest

from bsscli.dsp.steering import compute_steering_vectors
from bsscli.numerics.assignment import apply_permutations
from bsscli.solvers.permutation import classical


@pytest.mark.parametrize("name", ["doa", "correlation", "sawada"])
def test_classical_aligners_recover_random_permutations(name):
    rng = np.random.default_rng(0)
    frequencies, positions, degrees = np.arange(257) * 31.25, np.outer(range(3), [0.08, 0, 0]), np.array([-50, 0, 35])
    mixing = compute_steering_vectors(positions, frequencies, degrees) * np.exp(0.05j * rng.normal(size=(257, 3, 3)))
    power = rng.uniform(size=(3, 150)) ** 4 * rng.exponential(size=(257, 3, 150))
    shuffle = rng.permuted(np.tile(range(3), (257, 1)), axis=1)
    power, mixing = (
        apply_permutations(power, shuffle),
        apply_permutations(mixing.swapaxes(1, 2), shuffle).swapaxes(1, 2),
    )
    permutations = {
        "doa": lambda: classical.align_by_doa(mixing, frequencies, positions, degrees),
        "correlation": lambda: classical.align_by_correlation(power, mixing),
        "sawada": lambda: classical.align_by_doa_and_correlation(power, mixing, frequencies, positions, degrees),
    }[name]()
    composed = apply_permutations(shuffle, permutations)
    assert (composed == composed[100]).all(axis=1).mean() > (0.95 if name == "doa" else 0.99)
