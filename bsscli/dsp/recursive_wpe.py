"""Recursive WPE (Yoshioka et al. 2009): causal dereverberation in constant memory."""

from collections import deque

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bsscli.dsp import wpe
from bsscli.dsp.wpe_bands import compute_tonal_energy, find_tonal_bins
from bsscli.numerics.linalg import compute_power

MAX_FREQUENCY_HZ = 8000
"""Higher bins are passed through: their reverberation is short, and the cost would grow with the sample rate."""
MAX_TAP_COUNT, MAX_REGRESSOR_COUNT = 36, 72
UPDATE_INTERVAL_FRAMES = 64
HALF_LIFE_FRAMES, GAIN_HALF_LIFE_FRAMES = 1000, 100
"""Of the covariances, and of the statistics from which the subtraction gain is estimated."""
GAIN_MARGIN, GAIN_SLOPE = 1, 2
"""The fitted subtraction gain is lowered by this many standard errors, then scaled, since its weights bias it low."""
LOADING_DECAY_FRAMES = 30
"""The diagonal loading is (this / frames)³ above its offline value, so the first filters do not overfit."""


class RecursiveWpeFilter:
    """Predicts reverberation from exponentially weighted covariances. Each frame updates another group of bins.

    Solving for the filters once per `UPDATE_INTERVAL_FRAMES` gives the recursive least-squares solution at a fraction
    of its cost, and without the recursion on the inverse, which diverges in silence.
    """

    def __init__(self, bin_count: int, channel_count: int, lookahead: int) -> None:
        """`lookahead`, in frames, is at most the prediction delay."""
        self._settings, self._lookahead = wpe.WpeSettings(), lookahead
        self._tap_count = min(MAX_TAP_COUNT, MAX_REGRESSOR_COUNT // channel_count)
        size = self._tap_count * channel_count
        history_length = UPDATE_INTERVAL_FRAMES + self._settings.prediction_delay + self._tap_count - 1
        self._frames = np.zeros((bin_count, history_length, channel_count), np.complex64)
        self._predictions = np.zeros((bin_count, UPDATE_INTERVAL_FRAMES + lookahead - 1, channel_count), np.complex64)
        """For the frames of the last update interval and of the lookahead, before the subtraction gain."""
        self._is_recorded = deque(
            [False] * (UPDATE_INTERVAL_FRAMES + wpe.OVERLAP), UPDATE_INTERVAL_FRAMES + wpe.OVERLAP
        )
        self._covariances = np.zeros((bin_count, size + channel_count, size + channel_count), complex)
        self._conjugate_filters = np.zeros((bin_count, size, channel_count), np.complex64)
        self._power_sums, self._frame_counts = np.zeros(bin_count), np.zeros(bin_count)
        self._gain_statistics, self._gains = np.zeros((2, bin_count)), np.zeros((bin_count, 1), np.float32)
        self._tonal_energy, self._is_tonal = np.zeros((2, bin_count)), np.zeros(bin_count, bool)
        self._group_edges = np.arange(UPDATE_INTERVAL_FRAMES + 1) * bin_count // UPDATE_INTERVAL_FRAMES
        self._group_index = 0

    def push(self, frame: np.ndarray) -> np.ndarray:
        """Consume `frame`, shape (bins, channels). Return the reverberation of the frame `lookahead` frames later."""
        self._frames = np.concatenate([self._frames[:, 1:], frame[:, None]], axis=1)
        self._is_recorded.append(bool(frame.any()))
        start, stop = self._group_edges[self._group_index : self._group_index + 2]
        self._group_index = (self._group_index + 1) % UPDATE_INTERVAL_FRAMES
        if not self._group_index:
            self._update_tonal_bins()
        if start < stop:
            self._update_bins(slice(start, stop))
        end = self._frames.shape[1] - self._settings.prediction_delay + self._lookahead
        prediction = self._frames[:, end - self._tap_count : end].reshape(len(frame), 1, -1) @ self._conjugate_filters
        self._predictions = np.concatenate([self._predictions[:, 1:], prediction], axis=1)
        attenuation = wpe.compute_prediction_attenuation(
            frame, self._gains * self._predictions[:, -1 - self._lookahead]
        )
        return self._gains * attenuation * prediction[:, 0]

    def _update_tonal_bins(self) -> None:
        self._tonal_energy *= 0.5 ** (UPDATE_INTERVAL_FRAMES / HALF_LIFE_FRAMES)
        self._tonal_energy += compute_tonal_energy(self._frames.swapaxes(1, 2))
        self._is_tonal = find_tonal_bins(self._tonal_energy)

    def _update_bins(self, bins: slice) -> None:
        """Add the frames of the last update interval to the statistics of `bins`. Digital silence is skipped."""
        is_fitted = sliding_window_view(np.array(self._is_recorded), wpe.OVERLAP + 1).all(axis=1)
        if not (frame_count := int(is_fitted.sum())):
            return
        frames, predictions = self._frames[bins].astype(complex), self._predictions[bins, :UPDATE_INTERVAL_FRAMES]
        current, decay = frames[:, -UPDATE_INTERVAL_FRAMES:], 0.5 ** (frame_count / HALF_LIFE_FRAMES)
        power = compute_power(current - self._gains[bins, :, None] * predictions).sum(axis=2)
        variances = wpe.smooth_power(power, self._settings.neighbor_weight)
        self._power_sums[bins] = decay * self._power_sums[bins] + variances @ is_fitted
        self._frame_counts[bins] = decay * self._frame_counts[bins] + frame_count
        floors = self._settings.variance_floor * self._power_sums[bins] / self._frame_counts[bins] + 1e-60
        weights = is_fitted / (variances + floors[:, None])
        self._update_gains(bins, current[:, is_fitted], predictions[:, is_fitted].astype(complex), floors)

        past = sliding_window_view(frames, self._tap_count, axis=1)[:, :UPDATE_INTERVAL_FRAMES].mT
        stacked = np.concatenate([past.reshape(*weights.shape, -1), current], axis=2)
        covariances = self._covariances[bins]
        covariances *= decay
        covariances += (stacked * weights[:, :, None]).mT @ stacked.conj()
        loading = self._settings.diagonal_loading + (LOADING_DECAY_FRAMES / self._frame_counts[bins, None]) ** 3
        self._conjugate_filters[bins] = wpe.solve_prediction_filters(covariances, frames.shape[2], loading).conj()

    def _update_gains(self, bins: slice, frames: np.ndarray, predictions: np.ndarray, floors: np.ndarray) -> None:
        """Fit the gain with which `predictions` best explain `frames`, which the filters had not been estimated on.

        It is near 0 for a dry recording, and after a talker moves. The weights bound the influence of each frame.
        """
        terms = np.array([np.vecdot(predictions, frames).real, compute_power(predictions).sum(axis=2)])
        weights = 1 / (compute_power(frames).sum(axis=2) + terms[1] + floors[:, None])
        statistics = self._gain_statistics[:, bins]
        statistics *= 0.5 ** (frames.shape[1] / GAIN_HALF_LIFE_FRAMES)
        statistics += np.vecdot(terms, weights)
        correlation, energy = statistics.sum(axis=1)
        gain = np.clip(GAIN_SLOPE * (correlation - GAIN_MARGIN * np.sqrt(energy)) / (energy + 1e-20), 0, 1)
        self._gains[bins, 0] = gain * ~self._is_tonal[bins]


class StreamingDereverberator:
    """Subtracts late reverberation from blocks of any size, with no latency.

    The prediction delay exceeds the window, so the reverberation of a sample is known before that sample arrives.
    """

    def __init__(self, rate: int, channel_count: int) -> None:
        self._stft = stft = wpe.build_wpe_stft(rate)
        self._bin_count = stft.count_bins_below(MAX_FREQUENCY_HZ, rate)
        self._filter = RecursiveWpeFilter(self._bin_count, channel_count, wpe.OVERLAP)
        self._input_buffer = np.zeros((channel_count, stft.size), np.float32)
        self._overlap_buffer = np.zeros((channel_count, stft.size), np.float32)
        """The reverberation from the start of the current hop. Only that hop is complete."""
        self._hop_offset = 0

    def process(self, signals: np.ndarray) -> np.ndarray:
        """Return float32 `signals`, shape (channels, samples), without their late reverberation."""
        output, hop, start = signals.copy(), self._stft.hop, 0
        while start < signals.shape[1]:
            length = min(hop - self._hop_offset, signals.shape[1] - start)
            samples, offsets = slice(start, start + length), slice(self._hop_offset, self._hop_offset + length)
            self._input_buffer[:, -hop:][:, offsets] = signals[:, samples]
            output[:, samples] -= self._overlap_buffer[:, offsets]
            start, self._hop_offset = samples.stop, offsets.stop % hop
            if not self._hop_offset:
                self._advance_frame()
        return output

    def _advance_frame(self) -> None:
        stft, hop = self._stft, self._stft.hop
        spectra = stft.analyze_frames(self._input_buffer)
        spectra[:, : self._bin_count] = self._filter.push(spectra[:, : self._bin_count].T).T
        spectra[:, self._bin_count :] = 0
        completed_overlap, self._overlap_buffer = self._overlap_buffer, stft.synthesize_frames(spectra)
        self._overlap_buffer[:, :-hop] += completed_overlap[:, hop:]
        self._input_buffer[:, :-hop] = self._input_buffer[:, hop:]
