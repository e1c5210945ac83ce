"""Online AuxIVA, which updates as frames arrive (Taniguchi et al. 2014; with ISS, Nakashima and Ono 2022)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bsscli.numerics import linalg
from bsscli.numerics.assignment import apply_permutations, find_best_permutations
from bsscli.numerics.outer_products import compute_outer_products, compute_power_coefficients, unpack_hermitian
from bsscli.numerics.parallel import split_into_blocks
from bsscli.solvers.base import DemixingFilter
from bsscli.solvers.demixing.update_rules import UpdateRule
from bsscli.solvers.permutation.affinity import compute_log_envelopes
from bsscli.solvers.permutation.agglomerative import align_permutations

MAX_MODEL_FREQUENCY_HZ = 8000
"""Higher bins are separated too, but are too uninformative to contribute to the source model."""
SILENCE_POWER_RATIO = 1e-4
"""A frame below this fraction of the recent peak power is skipped: the statistics are neither updated nor decayed."""
PEAK_HALF_LIFE_SECONDS = 5.0
DIAGONAL_LOADING = 1e-6
OVERDETERMINED_LOADING = 0.02
"""Diagonal loading, relative to the mean channel power, for channel_count > source_count. It prevents self-cancellation
when the covariances come from few frames.
"""
VARIANCE_FLOOR = 0.01
MAX_ALIGNED_OUTPUTS = 1400
"""The approximate limit on bin_count × source_count in one alignment, whose run time is quadratic in that product."""
_DTYPE = np.dtype(np.float32)

VarianceFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps the output power, shape (bins, sources, frames), and its mean over bins to variances (inverse weights)."""


@dataclass(frozen=True)
class UpdateSchedule:
    """The timing of the online updates. Every field is in frames."""

    half_life: float
    loading_decay_frames: float
    """Diagonal loading decays to the mean power after this many frames. It prevents overfitting to the first frames."""
    interval: int = 1
    """The interval between filter updates."""
    recent: int = 1
    """The number of frames reweighted at each update, a multiple of `interval`. Older frames keep their weights."""
    realignment: float = np.inf
    """The steady-state interval between permutation alignments. The first intervals are shorter."""


class OnlineDemixer:
    """Causal demixing in constant memory: the filters depend only on the frames pushed so far."""

    def __init__(
        self,
        initial_demixing: np.ndarray,
        frequencies: np.ndarray,
        frame_rate: float,
        schedule: UpdateSchedule,
        update_rule: UpdateRule,
        variance_function: VarianceFunction,
    ) -> None:
        """`initial_demixing` has shape (bins, sources, channels)."""
        bin_count, source_count, channel_count = initial_demixing.shape
        self.demixing = np.array(initial_demixing, complex, order="F")
        self.schedule, self.update_rule, self.variance_function = schedule, update_rule, variance_function
        self.filters = DemixingFilter(initial_demixing, linalg.invert(self.demixing))
        self._model_bins = slice(
            2, max(3, int(np.searchsorted(frequencies, MAX_MODEL_FREQUENCY_HZ)))
        )  # DC leaks into bins 0 and 1
        self._peak_power, self._peak_decay = 0.0, 0.5 ** (1 / (PEAK_HALF_LIFE_SECONDS * frame_rate))
        self._pending_frames: list[np.ndarray] = []
        self._outer_products = np.zeros((bin_count, schedule.recent, channel_count**2), _DTYPE)
        self._forgetting_weights = np.zeros(schedule.recent, np.float32)
        """The exponential forgetting weight of each recent frame."""
        self._past_covariances = np.zeros((bin_count, source_count + 1, channel_count**2), np.float32)
        """The weighted sum of x xᴴ over older frames for each source, followed by the sum with forgetting only."""
        self._bin_blocks = split_into_blocks(bin_count, source_count * channel_count**2 * 2)
        """Updating one block at a time keeps its double-precision covariances in the CPU cache."""
        self._total_weight, self._frame_count = 0.0, 0
        self._next_realignment = 2 * schedule.interval if schedule.realignment < np.inf else np.inf
        if schedule.realignment < np.inf:  # Any import that the alignment needs would stall a running stream.
            find_best_permutations(np.zeros((1, source_count, source_count)))

    def push(self, frame: np.ndarray) -> DemixingFilter:
        """Update the estimate with `frame`, shape (bins, channels), and return the filter to apply to it."""
        power = float(np.square(np.abs(frame[self._model_bins]), dtype=float).mean())
        if power > 1e-60:
            self._peak_power = max(power, self._peak_power * self._peak_decay)
            if power > SILENCE_POWER_RATIO * self._peak_power:
                self._pending_frames.append(frame.T * np.float32(self._peak_power**-0.5))
        if len(self._pending_frames) == self.schedule.interval:
            self._store_pending_frames()
            if self._frame_count >= self._next_realignment:
                self._realign_permutations()
                self._next_realignment += min(self._frame_count / 2, self.schedule.realignment)
            self._update_filters()
        return self.filters

    @property
    def _oldest_frames(self) -> slice:
        start = self._frame_count % self.schedule.recent
        return slice(start, start + self.schedule.interval)

    def _store_pending_frames(self) -> None:
        """Replace the oldest frames in the ring buffer with the pending frames."""
        interval, channel_count = self.schedule.interval, self.demixing.shape[2]
        decay = 0.5 ** (interval / self.schedule.half_life)
        products = compute_outer_products(np.stack(self._pending_frames))
        products[:, :channel_count] += DIAGONAL_LOADING * products[:, :channel_count].sum(axis=1, keepdims=True) + 1e-12
        self._outer_products[:, self._oldest_frames] = products.transpose(2, 0, 1)
        self._forgetting_weights *= decay
        self._past_covariances *= decay
        self._forgetting_weights[self._oldest_frames] = 1
        self._total_weight = decay * self._total_weight + interval
        self._frame_count += interval
        self._pending_frames.clear()

    def _compute_output_power(self, coefficients: np.ndarray, bins: slice) -> np.ndarray:
        """Return the output power in the recent frames, shape (bins, sources, frames)."""
        power = coefficients @ self._outer_products[bins].swapaxes(1, 2)
        return linalg.clip_below(power, 1e-20, out=power)

    def _realign_permutations(self) -> None:
        """Align the permutations across bins, choosing the global order that keeps most amplitude in its output."""
        bins, source_count = slice(self._model_bins.stop), self.demixing.shape[1]
        coefficients, mixing = compute_power_coefficients(self.demixing[bins], _DTYPE), self.filters.mixing[bins]
        power = self._compute_output_power(coefficients, bins)[:, :, : self._frame_count]
        permutations = _align_subsampled_permutations(power, mixing)
        amplitude = np.sqrt(linalg.compute_power(mixing[:, 0]) * power.mean(axis=2))
        overlap = np.einsum("bo,bso->os", amplitude, permutations[:, :, None] == np.arange(source_count))
        permutations = permutations[:, find_best_permutations(overlap[None])[0]]
        self.demixing[bins] = apply_permutations(self.demixing[bins], permutations)
        self._past_covariances[bins, :-1] = apply_permutations(self._past_covariances[bins, :-1], permutations)

    def _compute_normalized_power(self, bins: slice) -> np.ndarray:
        """Return the output power divided by each output's mean, so that the weights are invariant to scale drift."""
        coefficients = compute_power_coefficients(self.demixing[bins], _DTYPE)
        power = self._compute_output_power(coefficients, bins)
        past_power = np.matvec(coefficients, self._past_covariances[bins, -1])
        power *= (self._total_weight / (power @ self._forgetting_weights + np.abs(past_power) + 1e-20))[:, :, None]
        return power

    def _update_filters(self) -> None:
        mixing = np.empty_like(self.filters.mixing, np.complex64)
        with linalg.use_small_ufunc_buffers():
            power = np.concatenate([self._compute_normalized_power(bins) for bins in self._bin_blocks])
            frame_power = power[self._model_bins].mean(axis=0)
            for bins in self._bin_blocks:
                covariances = self._accumulate_covariances(bins, self.variance_function(power[bins], frame_power))
                mixing[bins] = self._update_demixing(self.demixing[bins], covariances)
        self.filters = DemixingFilter(self.demixing.astype(np.complex64), mixing)

    def _accumulate_covariances(self, bins: slice, variances: np.ndarray) -> np.ndarray:
        """Return the packed covariances, shape (bins, sources + 1, channels²), and retire the oldest frames."""
        products, past_covariances = self._outer_products[bins], self._past_covariances[bins]
        weights = np.empty((*past_covariances.shape[:2], self.schedule.recent), _DTYPE)
        weights[:, :-1] = self._forgetting_weights / (variances + VARIANCE_FLOOR)
        weights[:, -1] = self._forgetting_weights
        covariances = (weights @ products + past_covariances) / self._total_weight
        past_covariances += weights[:, :, self._oldest_frames] @ products[:, self._oldest_frames]
        return covariances

    def _update_demixing(self, demixing: np.ndarray, packed_covariances: np.ndarray) -> np.ndarray:
        """Update `demixing` in place, and return the mixing matrices."""
        _, source_count, channel_count = demixing.shape
        diagonal = packed_covariances[:, :, :channel_count]
        mean_power = diagonal.mean(axis=2, keepdims=True)
        diagonal += mean_power * (self.schedule.loading_decay_frames / self._frame_count) ** 2
        if source_count == channel_count:
            self.update_rule(demixing, unpack_hermitian(packed_covariances[:, :-1]))
            return linalg.invert(demixing)
        diagonal[:, :-1] += mean_power[:, :-1] * OVERDETERMINED_LOADING
        covariances = unpack_hermitian(packed_covariances)
        return _update_overiva(demixing, covariances[:, :-1], covariances[:, -1])


def _align_subsampled_permutations(power: np.ndarray, mixing: np.ndarray) -> np.ndarray:
    """Run `align_permutations` on every `stride`-th bin to bound the latency, then match the other bins to those."""
    bin_count, source_count, _ = power.shape
    stride = max(1, round(bin_count * source_count / MAX_ALIGNED_OUTPUTS))
    permutations = align_permutations(power[::stride], mixing[::stride])
    if stride == 1:
        return permutations
    envelopes = compute_log_envelopes(power / power.mean(axis=2, keepdims=True))
    anchors = apply_permutations(envelopes[::stride], permutations)
    anchor_indices = np.arange(bin_count) // stride
    return find_best_permutations(
        (anchors[anchor_indices] + anchors[np.minimum(anchor_indices + 1, len(anchors) - 1)]) @ envelopes.swapaxes(1, 2)
    )


def _update_overiva(demixing: np.ndarray, covariances: np.ndarray, mixture_covariance: np.ndarray) -> np.ndarray:
    """Update W in place by OverIVA (Scheibler and Ono 2019), without whitening, since the covariance C is time-varying.

    Return the least-squares mixing matrices C Wᴴ (W C Wᴴ)⁻¹, which replace the inverse of W.
    """

    def compute_mixing_columns(source_indices: list[int]) -> np.ndarray:
        output_factors = linalg.factorize_ldl(linalg.matmul(demixing, cross_covariance))
        unit_vectors = np.broadcast_to(
            np.eye(source_count, dtype=complex)[source_indices], (bin_count, len(source_indices), source_count)
        )
        return linalg.matmul(cross_covariance, linalg.solve_ldl(output_factors[:, None], unit_vectors).swapaxes(1, 2))

    bin_count, source_count, _ = demixing.shape
    factors, cross_covariance = (
        linalg.factorize_ldl(covariances),
        linalg.matmul(mixture_covariance, linalg.conjugate_transpose(demixing)),
    )
    for source in range(source_count):
        column = compute_mixing_columns([source])[:, :, 0]
        row = linalg.solve_ldl(factors[:, source], column).conj()
        demixing[:, source] = row / np.sqrt(linalg.dot(row, column).real)[:, None]
        cross_covariance[:, :, source] = linalg.matvec(mixture_covariance, demixing[:, source].conj())
    return compute_mixing_columns(list(range(source_count)))
