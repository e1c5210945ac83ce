"""Projection back (Murata et al. 2001), which resolves the scale ambiguity of separated outputs."""

import numpy as np
from numpy.typing import ArrayLike


def project_back(outputs: np.ndarray, mixing: np.ndarray, reference_channels: ArrayLike) -> np.ndarray:
    """Return the source images at `reference_channels`, shape (bins, sources, reference channels, frames).

        cₙₘ(f, t) = Aₘₙ(f) yₙ(f, t)

    `outputs`, y = W x, has shape (bins, sources, frames), and `mixing`, A = W⁻¹, has shape (bins, channels, sources).
    `reference_channels` is one list for all sources, or has one row per source. The map is linear, so W in place of y
    gives the filters from x to the images, which saves a pass over the frames.
    """
    gains = mixing[:, np.asarray(reference_channels), np.arange(mixing.shape[2])[:, None]]
    return gains[..., None] * outputs[:, :, None]
