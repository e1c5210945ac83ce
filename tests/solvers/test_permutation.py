import numpy as np
import pytest

from bsscli.numerics.assignment import apply_permutations
from bsscli.solvers.permutation.agglomerative import align_permutations


@pytest.mark.parametrize("source_count", [2, 3, 8])
def test_align_permutations_recovers_shuffled_bins(source_count):
    rng, bin_count = np.random.default_rng(source_count), 900 if source_count < 8 else 150
    # The envelopes vary with frequency, so that the lowest and highest bins are uncorrelated.
    position = np.linspace(0, 4, bin_count)[:, None]
    levels = np.exp(-((position - np.arange(5)) ** 2)) @ rng.normal(size=(5, source_count * 80))
    power = np.exp(2 * levels).reshape(bin_count, source_count, 80) * rng.exponential(
        size=(bin_count, source_count, 80)
    )
    mixing = rng.normal(size=(bin_count, source_count, source_count, 2)).view(complex)[..., 0]
    shuffle = rng.permuted(np.tile(np.arange(source_count), (bin_count, 1)), axis=1)
    aligned = apply_permutations(shuffle, align_permutations(apply_permutations(power, shuffle), mixing))
    assert (aligned == aligned[0]).all(axis=1).mean() > 0.98
