"""Separation of one chunk of a conversation, guided by its turns: masks first, then multichannel Wiener filters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bsscli.config.options import Options
from bsscli.dsp.masks import EPSILON, build_masking_stft, compute_limiter_gains
from bsscli.dsp.noise_estimation import NoiseModel
from bsscli.dsp.residual import redistribute_residual
from bsscli.dsp.stft import Stft, find_fast_fft_size
from bsscli.methods import registry
from bsscli.methods.base import Method
from bsscli.methods.problem import Guidance, Problem, require
from bsscli.numerics.linalg import compute_power
from bsscli.numerics.parallel import map_blocks
from bsscli.numerics.smoothing import compute_moving_average
from bsscli.pipeline.stft_selection import build_requested_stft, build_stft_for_duration
from bsscli.solvers.full_rank.guided_wiener import (
    ARRAY_DOMINANCE,
    CLOSE_DOMINANCE,
    MAX_FREQUENCY_HZ,
    apply_guided_wiener_filter,
)
from bsscli.solvers.loop import run_solver

WINDOW_MS, PUBLISHED_WINDOW_MS = 128, 64
MAX_CLUSTERING_HZ = 8000
WIENER_WINDOWS_MS = (1024, 128, 512)
"""A long window resolves the room, and the short one between them sharpens the variances in time."""
MIN_WINDOW_COUNT = 16
MIN_WINDOWS_FOR_THIRD_HOP = 40
"""From this many windows, a hop of a third loses about 0.1 dB to one of a quarter, and saves a quarter of the time."""
MAX_REMOVAL_RATIO = 4
"""No time-frequency bin loses more than this times its expected noise, which protects reverberation and weak speech."""


@dataclass(frozen=True)
class GuidedSeparation:
    images: np.ndarray
    """Shape (sources, reference channels, samples)."""
    mixing: np.ndarray
    """Shape (bins, channels, sources), at the first bins of the STFT."""
    costs: dict[int, float]


def resolve_guided_options(options: Options, method: Method, rate: int, sample_count: int) -> Options:
    if options.fft_size or options.window_ms or options.hop:
        stft = require(build_requested_stft(replace(options, plain=False), rate, sample_count))
    else:
        stft = build_stft_for_duration(PUBLISHED_WINDOW_MS if options.plain else WINDOW_MS, rate)
        stft = stft if options.plain else Stft(stft.size, stft.size // 2)
    options = registry.apply_method_defaults(options, method)
    return replace(options, window_ms=None, fft_size=stft.size, hop=stft.hop, post_filter=False)


def build_wiener_stft(milliseconds: float, rate: int, sample_count: int) -> Stft:
    size = find_fast_fft_size(min(milliseconds * rate / 1000, sample_count / MIN_WINDOW_COUNT))
    overlap = 3 if sample_count >= MIN_WINDOWS_FOR_THIRD_HOP * size else 4
    return Stft(size, -(-size // overlap))


def separate_by_turns(
    signals: np.ndarray,
    rate: int,
    guidance: Guidance,
    options: Options,
    reference_channels: Sequence[int],
    best_references: np.ndarray,
) -> GuidedSeparation:
    """Separate `signals`, shape (channels, samples), into one source for each entry of `best_references`.

    That entry is the index in `reference_channels` at which the source is clearest. `options` must be resolved.
    """
    method, stft = registry.get_method(options.method), Stft(require(options.fft_size), require(options.hop))
    bin_count = stft.bin_count if options.plain else stft.count_bins_below(MAX_CLUSTERING_HZ, rate)
    spectra = stft.compute_stft(signals, bin_count)
    problem = method.apply_pca(Problem(spectra, len(best_references), options, stft, rate, guidance=guidance))
    solver = method.build(problem)
    costs = run_solver(solver, require(options.iterations), early_stopping=False)
    spatial_filter = solver.build_filter()
    del solver, problem

    images = np.empty((len(best_references), len(reference_channels), signals.shape[1]), np.float32)
    for index, channel in enumerate(reference_channels):
        separated = spatial_filter.compute_images(spectra, [channel])[:, :, 0]
        if bin_count < stft.bin_count:
            separated = _extend_to_upper_band(separated, spectra[:, channel], stft.compute_stft(signals[[channel]]))
        images[:, index] = stft.compute_istft(separated, signals.shape[1])
    del spectra
    if options.variant == "wiener":
        for milliseconds in WIENER_WINDOWS_MS:
            stft = build_wiener_stft(milliseconds, rate, signals.shape[1])
            _apply_wiener_filter(images, signals, rate, stft, guidance, reference_channels, best_references)
    if options.variant == "wiener" or not options.denoise:
        _restore_residual(images, signals, reference_channels, rate, guidance.noise if options.denoise else None)
    return GuidedSeparation(images, require(spatial_filter.mixing), costs)


def _extend_to_upper_band(images: np.ndarray, mixture: np.ndarray, full_band: np.ndarray) -> np.ndarray:
    """Give the bins of `full_band` above those of `images` the gain that each source has in their top octave."""
    octave = slice(len(images) // 2, None)
    gains = np.abs(images[octave]).sum(axis=0) / (np.abs(mixture[octave]).sum(axis=0) + EPSILON)
    return np.concatenate([images, full_band[len(images) :] * gains])


def _apply_wiener_filter(
    images: np.ndarray,
    signals: np.ndarray,
    rate: int,
    stft: Stft,
    guidance: Guidance,
    reference_channels: Sequence[int],
    best_references: np.ndarray,
) -> None:
    """Replace the low band of `images`, in place, by the Wiener filter's output for their own variances."""
    bin_count = stft.count_bins_below(MAX_FREQUENCY_HZ, rate)
    spectra, frequencies = stft.compute_stft(signals, bin_count), stft.compute_frequencies(rate)[:bin_count]
    previous = stft.compute_stft(images.reshape(-1, images.shape[2]), bin_count).reshape(
        bin_count, *images.shape[:2], -1
    )
    power = map_blocks(lambda block: compute_power(block[:, range(len(images)), best_references]), previous)
    noise = guidance.noise.get_covariance(frequencies), guidance.noise.estimate_gains(spectra, frequencies)
    own_channels = np.asarray(reference_channels)[best_references]
    dominance = CLOSE_DOMINANCE if guidance.has_close_microphones else ARRAY_DOMINANCE
    corrections = apply_guided_wiener_filter(spectra, power, own_channels, *noise, reference_channels, dominance)
    corrections -= previous
    images += stft.compute_istft(corrections.reshape(bin_count, -1, spectra.shape[2]), images.shape[2]).reshape(
        images.shape
    )


def _restore_residual(
    images: np.ndarray, signals: np.ndarray, reference_channels: Sequence[int], rate: int, noise: NoiseModel | None
) -> None:
    """Distribute over `images`, in place, what they leave of the mixture beyond the `noise`, by their recent power."""
    stft = build_masking_stft(rate)

    def restore_block(channel: int, sources: np.ndarray, mixture: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        residual = mixture - sources.sum(axis=1, keepdims=True)
        if noise:
            noise_power = noise.get_covariance(frequencies)[:, channel, channel, None].real.astype(np.float32)
            limits = (MAX_REMOVAL_RATIO * noise_power * noise.estimate_gains(mixture, frequencies))[:, None] + EPSILON
            residual *= 1 - compute_limiter_gains(residual, limits)
        power = compute_power(sources)
        redistribute_residual(sources, residual, power + 0.01 * compute_moving_average(power, 15) + EPSILON)
        return sources

    for index, channel in enumerate(reference_channels):
        spectra = stft.compute_stft(images[:, index]), stft.compute_stft(signals[[channel]])
        restored = map_blocks(partial(restore_block, channel), *spectra, stft.compute_frequencies(rate))
        images[:, index] = stft.compute_istft(restored, signals.shape[1])
