"""Segmentation of a long recording at spatial changes, such as a source or a microphone that moves.

A segment is stationary if `source_count` spatial signatures explain it. A talker who starts late uses a free signature
and starts no new segment. A talker who moves needs an additional signature, and starts one.
"""

from itertools import pairwise

import numpy as np

from bsscli.numerics.smoothing import compute_moving_average
from bsscli.pipeline.analysis.spatial_features import SampleRange, SpatialFeatures, compute_principal_components

MIN_ACTIVE_FRACTION = 0.1
MIN_SEGMENT_SECONDS = 20
CHANGE_POINT_CANDIDATE_COUNT = 24
SMOOTHING_BLOCKS = 3
MIN_RESIDUAL_REDUCTION = 0.33
"""The residual reduction per block that counts as evidence. A new talker yields up to 0.2, a moved one about 1."""
MIN_EVIDENCE = 3.0
"""The summed excess over `MIN_RESIDUAL_REDUCTION` at which a change point justifies a new separator."""


def find_stationary_segments(
    features: SpatialFeatures, source_count: int, sample_count: int, rate: int
) -> list[SampleRange]:
    min_length = max(round(MIN_SEGMENT_SECONDS * rate / (features.starts[1] - features.starts[0])), SMOOTHING_BLOCKS)
    block_count = len(features.starts)
    # An interval that grows from the last change point meets the changes one at a time. A single split would not reduce
    # the residual of an interval with several.
    edges, last = [0], 0
    while last < block_count:
        last = min(block_count, last + max(2 * min_length, (last - edges[-1]) // 3))
        if change_point := _find_change_point(features, edges[-1], last, source_count, min_length):
            edges.append(change_point)
    edges.append(block_count)
    # Re-estimate each change point, which was found with little right context.
    for index in range(len(edges) - 2, 0, -1):
        change_point = _find_change_point(features, edges[index - 1], edges[index + 1], source_count, min_length)
        edges[index : index + 1] = [change_point] if change_point else []
    # A segment of silence has no separator of its own.
    for index in range(len(edges) - 2, 0, -1):
        sides = np.split(features.activity[edges[index - 1] : edges[index + 1]], [edges[index] - edges[index - 1]])
        if min(side.sum() for side in sides) < MIN_ACTIVE_FRACTION * min_length * features.activity.max():
            del edges[index]
    return list(pairwise([0, *features.starts[edges[1:-1]].tolist(), sample_count]))


def _find_change_point(
    features: SpatialFeatures, first: int, last: int, source_count: int, min_length: int
) -> int | None:
    if last - first < 2 * min_length:
        return None
    segment = _SegmentModel(features, first, last, source_count)
    change_point = segment.find_best_change_point(min_length)
    return first + change_point if segment.is_significant(change_point) else None


class _SegmentModel:
    """A subspace model of the feature blocks from `first` to `last`. Indices are relative to `first`."""

    def __init__(self, features: SpatialFeatures, first: int, last: int, source_count: int) -> None:
        self.signatures = compute_principal_components(features.signatures[first:last], 2 * source_count + 3)
        self.signatures /= np.sqrt(np.vecdot(self.signatures, self.signatures).mean() + 1e-30)
        self.activity, self.source_count = features.activity[first:last], source_count

    def compute_residuals(self, fitted: slice) -> np.ndarray:
        """Return each block's squared distance from the signature subspace that best explains the `fitted` blocks."""
        activity = self.activity[fitted]
        centroid = activity @ self.signatures[fitted] / (activity @ activity + 1e-30)
        offsets = self.signatures - np.outer(self.activity, centroid)
        axes = np.linalg.eigh(offsets[fitted].T @ offsets[fitted]).eigenvectors
        return ((offsets @ axes[:, : len(axes) - self.source_count + 1]) ** 2).sum(axis=1)

    def find_best_change_point(self, min_length: int) -> int:
        def refine_change_point(change_point: int) -> tuple[float, int]:
            before, after = (
                self.compute_residuals(slice(change_point)),
                self.compute_residuals(slice(change_point, None)),
            )
            totals = (np.cumsum(before - after) + after.sum())[min_length - 1 : -min_length]
            return totals.min(), min_length + int(totals.argmin())

        _, change_point = min(
            map(
                refine_change_point,
                np.linspace(min_length, len(self.activity) - min_length, CHANGE_POINT_CANDIDATE_COUNT).astype(int),
            )
        )
        return refine_change_point(change_point)[1]

    def is_significant(self, change_point: int) -> bool:
        reduction = (
            self.compute_residuals(slice(None))
            - np.r_[
                self.compute_residuals(slice(change_point))[:change_point],
                self.compute_residuals(slice(change_point, None))[change_point:],
            ]
        )
        return bool(
            np.maximum(compute_moving_average(reduction, SMOOTHING_BLOCKS) - MIN_RESIDUAL_REDUCTION, 0).sum()
            >= MIN_EVIDENCE
        )
