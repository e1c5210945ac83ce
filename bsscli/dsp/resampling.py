"""Band-limited resampling along a time-varying clock."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bsscli.dsp.recording import Recording, read_padded
from bsscli.numerics.parallel import map_parallel

TAP_COUNT, KAISER_BETA, PHASE_COUNT = 48, 7.2, 4096
"""The interpolation kernel. Its error is below −65 dB up to 90% of the Nyquist frequency."""
READ_BLOCK_SAMPLES, CACHE_BLOCK_VALUES = 2**16, 2**17


@dataclass(frozen=True)
class Dropout:
    """A discontinuity of the lag at reference time `time`, in seconds."""

    time: float
    lag_change: float
    """Negative if the recorder lost that many seconds, and positive if the reference recorder did."""


@dataclass(frozen=True)
class Clock:
    """A recorder's clock: the sound at reference time t is at t + lag(t) in its recording, in seconds.

    The lag is piecewise linear through `knot_times` and `knot_lags`, and is extrapolated linearly beyond them.
    """

    knot_times: tuple[float, ...] = (0.0, 1.0)
    knot_lags: tuple[float, ...] = (0.0, 0.0)
    dropouts: tuple[Dropout, ...] = ()

    @classmethod
    def from_line(cls, lag: float, drift: float = 0.0, time: float = 0.0) -> Clock:
        """Return the clock that has `lag` at `time`, and a constant `drift` in seconds per second."""
        return cls((time, time + 1), (lag, lag + drift))

    @property
    def drift(self) -> float:
        """The mean drift in seconds per second. It is positive if the clock is faster than the reference."""
        return (self.knot_lags[-1] - self.knot_lags[0]) / (self.knot_times[-1] - self.knot_times[0])

    def compute_lags(self, times: np.ndarray) -> np.ndarray:
        """Return the lag at each of `times`, which are in ascending order."""
        knot_times, knot_lags = np.array(self.knot_times), np.array(self.knot_lags)
        lags, slopes = np.interp(times, knot_times, knot_lags), np.diff(knot_lags) / np.diff(knot_times)
        first, last = np.searchsorted(times, knot_times[[0, -1]])
        lags[:first] += slopes[0] * (times[:first] - knot_times[0])
        lags[last:] += slopes[-1] * (times[last:] - knot_times[-1])
        for dropout in self.dropouts:
            lags[np.searchsorted(times, dropout.time) :] += dropout.lag_change
        return lags

    def find_span(self, duration: float) -> tuple[float, float]:
        """Return the reference times at which a recording of `duration` seconds starts and ends."""
        times = own_times = np.array([0, duration - sum(dropout.lag_change for dropout in self.dropouts)])
        continuous_clock = Clock(self.knot_times, self.knot_lags)
        for _ in range(4):  # each fixed-point iteration multiplies the error by the drift
            times = own_times - continuous_clock.compute_lags(times)
        return float(times[0]), float(times[1])


@dataclass(frozen=True)
class ResampledRecording:
    """`recording`, sampled at `source_rate` on `clock`, as it would be sampled at `rate` on the reference clock.

    Each sample depends only on its index, not on the slice that is read. Missing audio is zero.
    """

    recording: Recording
    source_rate: int
    clock: Clock
    rate: int
    sample_range: range
    """The samples of the reference clock to cover. The start may be negative."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.sample_range), self.recording.shape[1]

    @property
    def is_interpolated(self) -> bool:
        """Whether samples are computed. Otherwise they are copied, shifted by a whole number of samples."""
        return self.source_rate != self.rate or len(set(self.clock.knot_lags)) > 1 or bool(self.clock.dropouts)

    def __getitem__(self, sample_slice: slice, /) -> np.ndarray:
        samples = self.sample_range[sample_slice]
        if not self.is_interpolated or not samples:
            start = samples.start + round(self.clock.knot_lags[0] * self.rate)
            return read_padded(self.recording, start, start + len(samples))
        blocks = [samples[start : start + READ_BLOCK_SAMPLES] for start in range(0, len(samples), READ_BLOCK_SAMPLES)]
        return np.concatenate(map_parallel(self._resample_block, blocks))

    def _resample_block(self, samples: range) -> np.ndarray:
        times = np.arange(samples.start, samples.stop) / self.rate
        positions = (times + self.clock.compute_lags(times)) * self.source_rate
        block = interpolate_samples(self.recording, positions, min(1, self.rate / self.source_rate))
        block[(positions < -0.5) | (positions > self.recording.shape[0] - 0.5)] = 0
        for dropout in self.clock.dropouts:
            block[slice(*np.searchsorted(times, [dropout.time, dropout.time - dropout.lag_change]))] = 0
        return block


def interpolate_samples(recording: Recording, positions: np.ndarray, bandwidth: float) -> np.ndarray:
    """Return `recording` at the fractional sample indices `positions`, as float32 of shape (positions, channels).

    The signal is low-pass filtered to `bandwidth`, a fraction of its Nyquist frequency.
    """
    kernels = _build_kernels(bandwidth)
    phase_count, tap_count = kernels.shape
    indices, phases = np.divmod(np.rint(positions * phase_count).astype(np.int64), phase_count)
    first_index = int(indices.min())
    source = read_padded(recording, first_index - tap_count // 2 + 1, int(indices.max()) + tap_count // 2 + 1)
    windows = sliding_window_view(np.ascontiguousarray(source.T), tap_count, axis=1)
    indices -= first_index
    output, block_size = np.empty((len(windows), len(positions)), np.float32), max(1, CACHE_BLOCK_VALUES // tap_count)
    for start in range(0, len(positions), block_size):
        block = slice(start, start + block_size)
        weights = kernels.take(phases[block], axis=0)
        for channel, channel_windows in enumerate(windows):
            np.einsum("ij,ij->i", channel_windows[indices[block]], weights, out=output[channel, block])
    return output.T


@cache
def _build_kernels(bandwidth: float) -> np.ndarray:
    """Return a Kaiser-windowed sinc for each fractional delay, shape (phases, taps)."""
    half_length, phase_count = math.ceil(TAP_COUNT / 2 / bandwidth), math.ceil(PHASE_COUNT * bandwidth)
    distances = np.arange(1 - half_length, half_length + 1) - np.arange(phase_count)[:, None] / phase_count
    kernels = np.sinc(bandwidth * distances) * np.i0(KAISER_BETA * np.sqrt(1 - (distances / half_length) ** 2))
    return (kernels / kernels.sum(axis=1, keepdims=True)).astype(np.float32)
