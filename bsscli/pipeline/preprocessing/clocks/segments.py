"""The coherence of two recorders in short segments, and links between segments that have the same acoustic path.

The lag of a segment is the clock's lag plus an acoustic delay that changes with every turn. In the product of two
segments' coherences, a common path cancels, and what remains is the change of the clock's lag between them (the
coherence drift of Gburrek et al., 2022, here between segments at any distance).
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from bsscli.numerics.linalg import compute_power
from bsscli.pipeline.preprocessing.clocks.signals import (
    ANGULAR_FREQUENCIES,
    BIN_COUNT,
    FRAME_SECONDS,
    FRAMES_PER_SEGMENT,
    advance_spectra,
)

LAG_COUNT = 4 * BIN_COUNT
MIN_SEGMENT_Z_SCORE = 7
"""The minimum height of a segment's correlation peak, in standard deviations. Unrelated signals reach about 5."""
MIN_SIMILARITY, MIN_RELATIVE_SIMILARITY = 0.2, 0.5
"""A link needs this similarity, and this fraction of the highest similarities of its two segments."""
MAX_LEVEL_DIFFERENCE_DB = 6
"""Segments whose level ratios between the recorders differ by more have different talkers."""
PAIR_BLOCK_SIZE = 128


@dataclass(frozen=True)
class Segments:
    times: np.ndarray
    """The centers on the reference clock, in seconds."""
    shifts: np.ndarray
    """The lag in seconds, beyond that of a linear clock, at which the other recorder was read."""
    coherences: np.ndarray
    """The weighted complex coherences at unit norm, shape (segments, bins)."""
    level_ratios_db: np.ndarray
    peak_lags: np.ndarray
    """The lag of the strongest path in seconds, beyond the shift."""
    z_scores: np.ndarray

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: np.ndarray) -> Segments:
        return Segments(*(getattr(self, field.name)[index] for field in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[Segments]) -> Segments:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @property
    def is_coherent(self) -> np.ndarray:
        return self.z_scores > MIN_SEGMENT_Z_SCORE


@dataclass(frozen=True)
class Links:
    """Pairs of segments with the same acoustic path."""

    earlier: np.ndarray
    later: np.ndarray
    lag_changes: np.ndarray
    """The lag of the later segment minus that of the earlier one, in seconds, with their shifts."""
    similarities: np.ndarray
    """From 0 to 1. A talker who has moved less between the segments gives a higher value."""
    relative_similarities: np.ndarray
    """The similarities over the highest of their two segments: near 1 if the talker is back at the same position."""

    def __len__(self) -> int:
        return len(self.earlier)

    def __getitem__(self, index: np.ndarray) -> Links:
        return Links(*(getattr(self, field.name)[index] for field in fields(self)))

    @property
    def weights(self) -> np.ndarray:
        return self.similarities**4

    def compute_differences(self, values: np.ndarray) -> np.ndarray:
        return values[self.later] - values[self.earlier]


def build_segments(times: np.ndarray, reference: np.ndarray, other: np.ndarray, shift: float = 0.0) -> Segments:
    """Summarize the frames' spectra, each of shape (segments · FRAMES_PER_SEGMENT, bins)."""
    reference, other = (spectra.reshape(-1, FRAMES_PER_SEGMENT, BIN_COUNT) for spectra in (reference, other))
    reference_norms, other_norms = (
        np.sqrt(compute_power(spectra).sum(axis=1)) + 1e-18 for spectra in (reference, other)
    )
    coherences = (other * reference.conj()).sum(axis=1) / (reference_norms * other_norms)
    peak_lags, z_scores = find_significant_peaks(coherences)
    coherences *= compute_power(coherences)
    coherences /= np.linalg.norm(coherences, axis=1, keepdims=True) + 1e-18
    level_ratios_db = 20 * np.vecdot(compute_power(coherences), np.log10(other_norms / reference_norms))
    return Segments(times, np.full(len(times), shift), coherences, level_ratios_db, peak_lags, z_scores)


def find_significant_peaks(cross_spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lag in seconds and the z-score of each row's highest correlation peak, of either polarity."""
    correlations = np.abs(np.fft.irfft(cross_spectra, LAG_COUNT))
    lags, heights = _interpolate_peaks(correlations)
    return lags, heights / (np.sqrt(np.vecdot(correlations, correlations) / LAG_COUNT) + 1e-30)


def link_segments(segments: Segments, distances: Sequence[int]) -> Links:
    """Compare the segments whose indices differ by one of `distances`, and return the pairs with the same path."""
    later = np.concatenate([np.arange(distance, len(segments)) for distance in [*distances, len(segments)]])
    earlier = later - np.repeat(distances, np.maximum(len(segments) - np.array(distances, int), 0)).astype(int)
    is_candidate = np.abs(segments.level_ratios_db[later] - segments.level_ratios_db[earlier]) < MAX_LEVEL_DIFFERENCE_DB
    earlier, later = earlier[is_candidate], later[is_candidate]
    lag_changes, similarities = np.zeros((2, len(later)))
    for start in range(0, len(later), PAIR_BLOCK_SIZE):
        block = slice(start, start + PAIR_BLOCK_SIZE)
        products = segments.coherences[later[block]] * segments.coherences[earlier[block]].conj()
        lags, similarities[block] = _interpolate_peaks(np.fft.irfft(products, LAG_COUNT))
        lag_changes[block] = _refine_lags(products, lags)
    similarities *= LAG_COUNT / 2
    highest = np.zeros(len(segments))
    np.maximum.at(highest, np.concatenate([earlier, later]), np.tile(similarities, 2))
    relative = similarities / (np.sqrt(highest[earlier] * highest[later]) + 1e-30)
    lag_changes += segments.shifts[later] - segments.shifts[earlier]
    links = Links(earlier, later, lag_changes, similarities, relative)
    return links[(similarities > MIN_SIMILARITY) & (relative > MIN_RELATIVE_SIMILARITY)]


def drop_unlinked_segments(segments: Segments, links: Links) -> tuple[Segments, Links]:
    """Remove the segments whose path no other segment confirms: unrelated harmonic sounds can correlate by chance."""
    linked, indices = np.unique([links.earlier, links.later], return_inverse=True)
    return segments[linked], replace(links, earlier=indices[0], later=indices[1])


def _refine_lags(cross_spectra: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Take a Newton step to each correlation's peak. A parabola underestimates small lags, which biases the drift."""
    aligned = advance_spectra(cross_spectra, lags)
    return lags - (aligned.imag @ ANGULAR_FREQUENCIES) / (np.abs(aligned.real @ ANGULAR_FREQUENCIES**2) + 1e-9)


def _interpolate_peaks(correlations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lag in seconds and the height of each row's maximum, from a parabola through three points."""
    indices = correlations.argmax(axis=1)
    before, peak, after = np.take_along_axis(correlations, (indices[:, None] + [-1, 0, 1]) % LAG_COUNT, axis=1).T
    fractions = (after - before) / (2 * (2 * peak - before - after) + 1e-30)
    lags = ((indices + fractions + LAG_COUNT / 2) % LAG_COUNT - LAG_COUNT / 2) * FRAME_SECONDS / LAG_COUNT
    return lags, peak + (after - before) * fractions / 4
