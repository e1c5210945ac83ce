"""Projection back to common and per-source reference channels."""

import numpy as np

from bsscli.dsp.projection_back import project_back


def test_project_back_recovers_images_from_scaled_outputs():
    rng = np.random.default_rng(0)
    mixing, sources, scales = (rng.normal(size=(4, 3, size, 2)) @ [1, 1j] for size in (3, 10, 1))
    images, demixing = np.einsum("fmn,fnt->fnmt", mixing, sources), scales * np.linalg.inv(mixing)
    outputs, scaled_mixing = demixing @ mixing @ sources, np.linalg.inv(demixing)
    np.testing.assert_allclose(project_back(outputs, scaled_mixing, [2, 0]), images[:, :, [2, 0]])
    np.testing.assert_allclose(
        project_back(outputs, scaled_mixing, [[1], [2], [0]])[:, :, 0], images[:, range(3), [1, 2, 0]]
    )
