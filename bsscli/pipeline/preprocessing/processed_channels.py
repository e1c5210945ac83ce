"""Detection of channels that a recorder derived from its microphones by clipping, compression or delay.

Such a channel is y(t) = g(t) Σ a_k x_k(t − lag), with nonnegative weights a and a gain g that falls as the level rises.
The microphones of a small array nearly predict each other too, so a good fit is no evidence without a gain or a lag.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from bsscli.dsp.framing import split_into_frames
from bsscli.dsp.masks import EPSILON
from bsscli.dsp.stft import find_fast_fft_size
from bsscli.pipeline.preprocessing.redundant_channels import MIN_INPUT_WEIGHT, Derivation

GAIN_FRAME_SECONDS = 0.002
MIN_GAIN_FRAME_SAMPLES = 32
FRAMES_PER_SEGMENT = 50
"""A compressor changes its gain within a segment. The panning of sources that take turns does not."""
FIT_ITERATIONS = 6
MAX_ITERATION_RESIDUAL = 0.3
"""The fit is abandoned if an iteration leaves more than this fraction of the energy."""
MAX_RESIDUAL = 1e-2
MIN_GAIN_EVIDENCE = 4
"""The minimum ratio of the residual with one gain per segment to that with one gain per frame."""
MAX_GAIN_CORRELATION = -0.25
CLIPPING_LEVEL = 0.98
MIN_LATENCY_SECONDS = 0.008
MAX_ARRAY_LAG_SECONDS = 0.002
MIN_BEAM_CORRELATION = 0.3
"""The GCC-PHAT peak of a beamformer's output with its array. A microphone that is meters away has a lower one."""
MIN_BEAM_TO_ARRAY_RATIO = 0.8
MAX_CORRELATION_HZ = 4000


@dataclass(frozen=True)
class MixFit:
    residual: float
    derivation: Derivation


def find_processed_channels(
    sample: np.ndarray, rate: int, candidates: list[int], protected: int | None, accept_latency: bool
) -> dict[int, Derivation]:
    """Return those of `candidates` that are derived from the others, other than `protected`.

    `sample` has shape (channels, blocks, samples). With `accept_latency`, a channel may be excluded for its lag.
    """
    model, kept, derivations = ProcessedMixModel(sample, rate), list(candidates), {}
    while len(kept) > 1:
        fits = {
            channel: fit
            for channel in kept
            if channel != protected
            and (fit := model.fit(channel, [each for each in kept if each != channel], accept_latency))
        }
        if not fits:
            break
        channel = min(fits, key=lambda channel: fits[channel].residual)
        derivations[channel] = fits[channel].derivation
        kept.remove(channel)
    if accept_latency:
        derivations |= {
            channel: derivation for channel, derivation in model.find_late_beams(kept).items() if channel != protected
        }
    return derivations


class ProcessedMixModel:
    def __init__(self, sample: np.ndarray, rate: int) -> None:
        self.rate, self.frame_length = rate, max(MIN_GAIN_FRAME_SAMPLES, round(GAIN_FRAME_SECONDS * rate))
        # Without pre-emphasis, a frame is little more than one sinusoid, which any gain model fits.
        self.differences = np.diff(sample)
        # Every block gets the same weight, so that one loud event does not decide.
        self.differences /= np.sqrt(np.vecdot(self.differences, self.differences).mean(axis=0) + EPSILON)[:, None]
        self.levels = np.linalg.norm(split_into_frames(sample[..., 1:], self.frame_length), axis=3)
        """The magnitudes without pre-emphasis, to which a compressor responds, shape (channels, blocks, frames)."""
        magnitudes = np.abs(sample[..., 1:])
        self.is_clipped = magnitudes >= CLIPPING_LEVEL * np.where(
            sample[..., 1:] > 0, sample.max(axis=(1, 2), keepdims=True), -sample.min(axis=(1, 2), keepdims=True)
        )
        self.is_clipped[..., 1:] |= self.is_clipped[..., :-1]
        self.frames = np.ascontiguousarray(split_into_frames(self.differences, self.frame_length).transpose(1, 2, 0, 3))
        self.grams = (self.frames @ self.frames.swapaxes(2, 3)).astype(float)
        """The products of the channels in each frame, shape (blocks, frames, channels, channels)."""
        self.correlations = _compute_gcc_phat(sample, rate)

    def fit(self, channel: int, others: list[int], accept_latency: bool) -> MixFit | None:
        """Return the best fit of `channel` as a processed mix of `others`, or None if there is no evidence for one."""
        correlation = self.correlations[channel, others].sum(axis=0)
        is_peak = (correlation[1:-1] > correlation[:-2]) & (correlation[1:-1] >= correlation[2:])
        lags = (0, 1 + int((correlation[1:-1] * is_peak).argmax()))
        # The other side of a stereo mix has the same gain, and would hide it.
        partner = others[int(self.correlations[channel, others, 0].argmax())]
        input_sets = [others, [other for other in others if other != partner]] if len(others) > 1 else [others]
        fits = [
            fit
            for lag, inputs in product(lags, input_sets)
            if (fit := self._fit_at_lag(channel, inputs, lag, accept_latency and len(others) > 1))
        ]
        return min(fits, key=lambda fit: fit.residual, default=None)

    def _fit_at_lag(self, channel: int, inputs: list[int], lag: int, accept_latency: bool) -> MixFit | None:
        """Fit the weights and one gain per frame by alternating least squares, on the frames that are not clipped."""
        target = split_into_frames(self.differences[channel, :, lag:], self.frame_length)
        frame_count = target.shape[1]
        is_valid = ~split_into_frames(self.is_clipped[channel, :, lag:], self.frame_length).any(axis=2)
        energy = np.vecdot(target, target).astype(float)
        cross = np.matvec(self.frames[:, :frame_count], target)[..., inputs].astype(float)
        grams, gains = self.grams[:, :frame_count], np.ones(energy.shape)
        weights = np.zeros(grams.shape[2])
        if not (valid_energy := energy[is_valid].sum()):
            return None
        for _ in range(FIT_ITERATIONS):
            gram = np.einsum("bf,bfij->ij", is_valid * gains**2, grams)[np.ix_(inputs, inputs)]
            gram += (1e-9 * np.trace(gram) + EPSILON) * np.eye(len(inputs))
            weights[inputs] = np.linalg.solve(gram, np.einsum("bf,bfi->i", is_valid * gains, cross))
            products = cross @ weights[inputs]
            mix_energy = np.einsum("bfij,ij->bf", grams, np.outer(weights, weights)).clip(0) + 1e-12 * energy + EPSILON
            gains = products.clip(0) / mix_energy
            residual = (energy - gains * products)[is_valid].sum() / valid_energy
            if residual > MAX_ITERATION_RESIDUAL:
                return None
        # A copy may have either polarity.
        if residual > MAX_RESIDUAL or (len(inputs) > 1 and weights.min() < -MIN_INPUT_WEIGHT * np.abs(weights).max()):
            return None
        derivation = Derivation.from_weights(inputs, weights[inputs])
        has_gain = _compute_segment_residual(energy, products, mix_energy) > MIN_GAIN_EVIDENCE * max(residual, 1e-6)
        # The weights tell a mix from its inputs. Only the gain tells a copy from its original.
        if has_gain and (len(derivation.inputs) > 1 or self._is_compressive(gains, derivation.inputs[0])):
            median_gain = np.median(gains[energy > 1e-6 * energy.mean()])
            is_constant = np.abs(gains - median_gain)[is_valid] @ energy[is_valid] < 0.01 * median_gain * valid_energy
            processing = "clipped" if is_constant else "compressed"
        elif accept_latency and lag >= MIN_LATENCY_SECONDS * self.rate:
            processing = "delayed"
        else:
            return None
        return MixFit(residual, Derivation(derivation.inputs, processing))

    def _is_compressive(self, gains: np.ndarray, original: int) -> bool:
        """Return whether `gains` fall as the level of all channels rises, which drives a linked compressor."""
        levels = self.levels[..., : gains.shape[1]] + EPSILON
        covariance = np.cov(gains.ravel(), levels.sum(axis=0).ravel(), aweights=levels[original].ravel())
        # The gain between two channels of a panned mix varies too, but with the source and not with the level.
        return bool(covariance[0, 1] < MAX_GAIN_CORRELATION * np.sqrt(covariance[0, 0] * covariance[1, 1]))

    def find_late_beams(self, channels: list[int]) -> dict[int, Derivation]:
        """Return the channels that closely follow an array, formed by most of `channels`, later than sound could.

        A beamformer or a noise suppressor filters its inputs, so its output fits no mix.
        """
        correlations = self.correlations[np.ix_(channels, channels)]
        peaks, lag_seconds = correlations.max(axis=2), correlations.argmax(axis=2) / self.rate
        is_late = (peaks > peaks.T) & (peaks > MIN_BEAM_CORRELATION) & (lag_seconds >= MIN_LATENCY_SECONDS)
        array = np.flatnonzero(~is_late.any(axis=1))
        array_lags = np.where(peaks >= peaks.T, lag_seconds, 0)[np.ix_(array, array)]
        if len(array) < max(2, len(channels) // 2 + 1) or array_lags.max() > MAX_ARRAY_LAG_SECONDS:
            return {}
        # A beam resembles the microphones about as much as they resemble each other. A wireless microphone does not.
        array_peak = np.median(np.maximum(peaks, peaks.T)[np.ix_(array, array)][np.triu_indices(len(array), 1)])
        is_late &= peaks > MIN_BEAM_TO_ARRAY_RATIO * array_peak
        derivation = Derivation(tuple(channels[index] for index in array), "processed, delayed")
        return {channels[index]: derivation for index in np.flatnonzero(is_late[:, array].sum(axis=1) >= 2)}


def _compute_segment_residual(energy: np.ndarray, products: np.ndarray, mix_energy: np.ndarray) -> float:
    """Return the fraction of `energy` that one gain per segment leaves. All arrays have shape (blocks, frames)."""
    length = min(FRAMES_PER_SEGMENT, energy.shape[1])
    sums = [split_into_frames(values, length).sum(axis=2) for values in (energy, products, mix_energy)]
    return float((sums[0] - sums[1] ** 2 / sums[2]).sum() / (sums[0].sum() + EPSILON))


def _compute_gcc_phat(sample: np.ndarray, rate: int) -> np.ndarray:
    """Return how well channel j matches channel k delayed by up to half a block, shape (j, k, lags), at most 1."""
    channel_count, block_count, length = sample.shape
    size = find_fast_fft_size(length)
    bin_count = min(size // 2, MAX_CORRELATION_HZ * size // rate)
    spectra = np.fft.rfft(sample, size, norm="ortho")[..., :bin_count].transpose(2, 0, 1)
    spectra = np.ascontiguousarray(spectra / (np.abs(spectra) + np.float32(EPSILON)))
    cross_spectra = (spectra @ spectra.conj().swapaxes(1, 2)).transpose(1, 2, 0)
    correlations = np.empty((channel_count, channel_count, size // 2), np.float32)
    for row, row_spectra in zip(correlations, cross_spectra, strict=True):
        row[:] = np.fft.irfft(row_spectra, size)[:, : size // 2] * (size / (2 * bin_count * block_count))
    return correlations
