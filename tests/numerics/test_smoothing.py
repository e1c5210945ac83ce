"""Moving averages, compared with SciPy."""

import numpy as np
import pytest
from scipy.ndimage import uniform_filter1d

from bsscli.numerics.smoothing import compute_moving_average


@pytest.mark.parametrize(("padding", "mode"), [("constant", "constant"), ("edge", "nearest")])
@pytest.mark.parametrize(("width", "axis"), [(1, 0), (5, 1), (31, 0)])
def test_compute_moving_average_matches_scipy(width, axis, padding, mode):
    values = np.random.default_rng(0).random((9, 20))
    np.testing.assert_allclose(
        compute_moving_average(values, width, axis, padding), uniform_filter1d(values, width, axis, mode=mode)
    )
