"""Selection of the excerpt of a long segment from which the separator is estimated."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from bsscli.pipeline.analysis.spatial_features import SampleRange, SpatialFeatures
from bsscli.pipeline.preprocessing.preprocessor import PreprocessedRecording

INTERVAL_SECONDS = 7.5
FADE_SECONDS = 0.1
MIN_INTACT_FRACTION = 0.3


def select_diverse_intervals(
    features: SpatialFeatures, segment: SampleRange, excerpt_length: int, source_count: int, rate: int
) -> list[SampleRange]:
    """Select intervals of `segment`, `excerpt_length` samples in total, that cover its sources about equally."""
    start, stop = segment
    interval_count = max(round(excerpt_length / (INTERVAL_SECONDS * rate)), source_count + 1)
    edges = np.arange(start, stop + 1, excerpt_length // interval_count)
    # Appending `activity` distinguishes signatures of opposite sign.
    vectors = np.column_stack([features.signatures, features.activity])
    bounds = pairwise(np.searchsorted(features.starts, edges))
    signatures = np.array([vectors[first:last].sum(axis=0) / max(1, last - first) for first, last in bounds])
    # The first selection spans the source subspace, even for rarely active sources. The second covers it evenly.
    basis = np.linalg.qr(signatures[_select_d_optimal_rows(signatures, source_count + 1)].T).Q
    selected = np.zeros(len(edges) + 1, int)
    selected[1 + np.array(_select_d_optimal_rows(signatures @ basis, interval_count))] = 1
    return [(int(first), int(last)) for first, last in edges[np.flatnonzero(np.diff(selected))].reshape(-1, 2)]


def _select_d_optimal_rows(rows: np.ndarray, count: int) -> list[int]:
    """Greedily select the `count` rows that maximize the spanned volume (a D-optimal design)."""
    variance = np.vecdot(rows, rows)
    ridge = 0.01 * variance.max() + 1e-30
    selected, cholesky_factor = [], np.empty((0, len(rows)))
    for _ in range(min(count, len(rows))):
        selected.append(best := int(variance.argmax()))
        factor_row = (rows @ rows[best] - cholesky_factor[:, best] @ cholesky_factor) / np.sqrt(
            max(variance[best], 0) + ridge
        )
        cholesky_factor = np.vstack([cholesky_factor, factor_row])
        variance -= factor_row**2
        variance[best] = -np.inf
    return selected


def read_excerpt(recording: PreprocessedRecording, intervals: Sequence[SampleRange]) -> np.ndarray:
    """Concatenate `intervals`, with fades at the joins, into an array of shape (channels, samples).

    Predicted channels carry no information, so they are included only if too little of the excerpt is intact.
    """
    channel_count = recording.audio.shape[1]
    signals = np.hstack([recording.read_trusted_signals(*interval, channel_count) for interval in intervals])
    if recording.mask.damage and np.count_nonzero(signals[0]) < MIN_INTACT_FRACTION * signals.shape[1]:
        signals = np.hstack([recording.read_trusted_signals(*interval) for interval in intervals])
    fade_length = int(FADE_SECONDS * recording.rate)
    fade_in, fade_out = np.split(np.hanning(2 * fade_length).astype(np.float32), 2)
    for join in np.cumsum([stop - start for start, stop in intervals])[:-1]:
        signals[:, join - fade_length : join] *= fade_out
        signals[:, join : join + fade_length] *= fade_in
    return signals
