"""Whitening and its inverse."""

import numpy as np
import pytest

from bsscli.dsp.pca import Whitening, apply_filters, compute_covariance
from tests.support.synthetic_problems import draw_complex_normal


@pytest.mark.parametrize("component_count", [None, 2, 4])
def test_whitening_gives_identity_covariance_and_least_squares_inverse(component_count):
    spectra = draw_complex_normal(np.random.default_rng(0), 5, 4, 4) @ draw_complex_normal(
        np.random.default_rng(1), 5, 4, 200
    )
    whitening = Whitening.fit(spectra, component_count)
    whitened = apply_filters(whitening.matrix, spectra)
    np.testing.assert_allclose(compute_covariance(whitened) - np.eye(component_count or 4), 0, atol=1e-9)
    np.testing.assert_allclose(whitening.inverse, spectra @ np.linalg.pinv(whitened), atol=1e-9)
