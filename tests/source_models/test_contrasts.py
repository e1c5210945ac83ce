"""The contrast functions of time-domain ICA."""

import numpy as np
import pytest

from bsscli.source_models.contrasts import CONTRASTS


@pytest.mark.parametrize("name", CONTRASTS)
def test_contrast_derivatives_match_finite_differences(name):
    contrast, y, step = CONTRASTS[name], np.linspace(-3, 4, 50), 1e-5
    assert np.allclose(contrast.score(y), (contrast.value(y + step) - contrast.value(y - step)) / (2 * step))
    derivatives = (contrast.score(y + step) - contrast.score(y - step)) / (2 * step)
    assert contrast.curvature(y, contrast.score(y)) == pytest.approx(derivatives.sum())
