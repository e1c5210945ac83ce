"""Cancellation of a delayed copy of one channel in another, such as the echo from the far side of a call."""

import numpy as np

from bsscli.dsp.gcc_phat import compute_gcc_phat
from bsscli.dsp.masks import EPSILON, find_recorded_frames
from bsscli.dsp.stft import Stft, find_fast_fft_size
from bsscli.numerics.linalg import compute_power
from bsscli.numerics.parallel import map_blocks, map_parallel
from bsscli.numerics.smoothing import compute_moving_average

MIN_DELAY_SECONDS, MAX_DELAY_SECONDS = 0.03, 0.55
"""A shorter delay is bleed through the room."""
CORRELATION_SECONDS, MAX_FREQUENCY_HZ = 2, 3500
MIN_PEAK_DEVIATIONS = 15
FILTER_SECONDS = 0.256
REWEIGHTING_COUNT = 4


def cancel_echoes(signals: np.ndarray, rate: int, may_explain: np.ndarray) -> np.ndarray:
    """Return `signals`, shape (channels, samples), without the echoes of row j in column k of `may_explain`."""
    cleaned = signals
    for source, channel, delay in find_echoes(signals, rate, may_explain):
        cleaned = cleaned.copy() if cleaned is signals else cleaned
        cleaned[channel] -= _estimate_echo(cleaned[channel], np.pad(signals[source], (delay, 0))[:-delay], rate)
    return cleaned


def find_echoes(signals: np.ndarray, rate: int, may_explain: np.ndarray) -> list[tuple[int, int, int]]:
    """Return the source channel, the channel with the echo, and the delay in samples, of each echo."""
    size = find_fast_fft_size(CORRELATION_SECONDS * rate)
    stft, min_delay = Stft(size, size // 2), round(MIN_DELAY_SECONDS * rate)
    spectra = stft.compute_stft(signals, stft.count_bins_below(MAX_FREQUENCY_HZ, rate))
    # The square root keeps any loud frame from dominating.
    spectra = map_blocks(lambda block: block * (1 / (np.sqrt(np.abs(block)) + EPSILON)), spectra)

    def find_delay(pair: list[int]) -> int | None:
        correlation = np.abs(compute_gcc_phat(np.vecdot(spectra[:, pair[0]], spectra[:, pair[1]]), size))
        delay = min_delay + int(correlation[min_delay : round(MAX_DELAY_SECONDS * rate)].argmax())
        acoustic_peak = max(correlation[:min_delay].max(), correlation[-min_delay:].max())
        threshold = max(2 * acoustic_peak, MIN_PEAK_DEVIATIONS * np.sqrt(np.mean(correlation**2)))
        return delay if correlation[delay] > threshold else None

    pairs = np.argwhere(may_explain).tolist()
    delays = map_parallel(find_delay, pairs)
    return [(source, channel, delay) for (source, channel), delay in zip(pairs, delays, strict=True) if delay]


def _estimate_echo(signal: np.ndarray, reference: np.ndarray, rate: int) -> np.ndarray:
    size = find_fast_fft_size(FILTER_SECONDS * rate)
    stft = Stft(size, size // 4)
    observed, delayed = stft.compute_stft(np.array([signal, reference])).swapaxes(0, 1)
    return stft.compute_istft((_estimate_transfer_gains(observed, delayed)[:, None] * delayed)[:, None], len(signal))[0]


def _estimate_transfer_gains(observed: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the gain in each bin by which `reference` enters `observed`. Both have shape (bins, frames).

    Weighting by the inverse power of the error ignores the frames in which `observed` has a source of its own.
    """
    power, reference_power = compute_power(observed), compute_power(reference)
    floor, is_recorded = 1e-5 * power.mean(axis=1, keepdims=True) + EPSILON, find_recorded_frames(observed[:, None])
    gains = np.zeros(len(observed), observed.dtype)
    for _ in range(REWEIGHTING_COUNT):
        error = compute_moving_average(compute_power(observed - gains[:, None] * reference), 5, 0)
        weights = is_recorded / (error + floor)
        precision = np.vecdot(weights, reference_power) + EPSILON
        gains = np.vecdot(reference, weights * observed) / precision
        # A gain that is not well above its standard error would add more than it removes.
        gains *= np.maximum(1 - 4 / (compute_power(gains) * precision + EPSILON), 0)
    return gains
