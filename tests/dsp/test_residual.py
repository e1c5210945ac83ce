"""Redistribution of the residual."""

import numpy as np
import pytest

from bsscli.dsp.residual import apply_gains_preserving_sum, redistribute_residual


@pytest.mark.parametrize(("noise_power", "expected"), [(0, [3, 8]), (4, [2, 5])])
def test_redistribute_residual_in_proportion_to_weights(noise_power, expected):
    sources = np.array([[1.0, 2.0]])
    redistribute_residual(sources, np.array([[8.0]]), np.array([[1.0, 3.0]]), noise_power)
    assert sources[0] == pytest.approx(expected)


def test_apply_gains_preserving_sum_moves_removed_signal():
    sources = np.array([[8.0, 2.0]])
    apply_gains_preserving_sum(sources, np.array([[0.5, 1.0]]), np.array([[1.0, 3.0]]))
    assert sources[0] == pytest.approx([5, 5])
