"""Low-dimensional spatial signatures of a long recording, from which its segments and excerpts are chosen."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from bsscli.pipeline.analysis.block_features import BlockFeatures

MIN_POOLED_BLOCKS = 4
MAX_SIGNATURES = 3000
SKETCH_DIMENSIONS, SIGNATURE_DIMENSIONS = 256, 40

SampleRange = tuple[int, int]
"""A half-open range of sample indices: (start, stop)."""


@dataclass(frozen=True)
class SpatialFeatures:
    """A static source has one signature. An interval with several active sources has a mixture of their signatures."""

    signatures: np.ndarray
    """Shape (intervals, dimensions), scaled by `activity`, with a mean squared norm of 1."""
    activity: np.ndarray
    """The activity of each interval, from 0 (silent) to 1 (loud)."""
    starts: np.ndarray
    """The index of the first sample of each interval."""


def sketch_features(features: BlockFeatures) -> np.ndarray:
    """Return a random projection of the fine view, shape (blocks, dimensions), which preserves its inner products."""
    return (features.covariances[0] @ _draw_projection(features.covariances[0].shape[1])).astype(np.float16)


@cache
def _draw_projection(dimensions: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((dimensions, SKETCH_DIMENSIONS), np.float32)


def build_spatial_features(sketches: np.ndarray, presence: np.ndarray, block_length: int) -> SpatialFeatures:
    """Pool the `sketches` of all blocks over a second or more. `presence` is the density of onsets in each block."""
    pooled_count = max(MIN_POOLED_BLOCKS, len(sketches) // MAX_SIGNATURES)
    count = len(sketches) // pooled_count
    sums = sketches[: count * pooled_count].reshape(count, pooled_count, -1).sum(axis=1, dtype=float)
    weights = presence[: count * pooled_count].reshape(count, pooled_count).sum(axis=1, dtype=float)
    normalizers = weights + 0.1 * np.quantile(weights, 0.9) + 1e-9
    sums -= np.outer(weights, sums.sum(axis=0) / (weights.sum() + 1e-9))  # keep only what tells sources apart
    signatures = compute_principal_components(sums / normalizers[:, None], SIGNATURE_DIMENSIONS)
    signatures /= np.sqrt(np.vecdot(signatures, signatures).mean() + 1e-30)
    return SpatialFeatures(signatures, weights / normalizers, pooled_count * block_length * np.arange(count))


def compute_principal_components(rows: np.ndarray, count: int) -> np.ndarray:
    return rows @ np.linalg.eigh(rows.T @ rows).eigenvectors[:, -count:]
