"""The post-filter that suppresses residual crosstalk after a linear separation."""

import numpy as np

from bsscli.dsp.masks import EPSILON, build_masking_stft
from bsscli.dsp.residual import apply_gains_preserving_sum, redistribute_residual
from bsscli.numerics.linalg import clip_below, compute_power
from bsscli.numerics.parallel import map_parallel, split_into_blocks, sum_parallel
from bsscli.numerics.smoothing import compute_moving_average

CROSSTALK_POWER_RATIO = 0.06
"""The assumed crosstalk power, summed over all outputs, as a fraction of their total power."""
MIN_ACTIVE_FRACTION = 0.03
"""An output below this fraction of the short-term broadband level is treated as inactive: it holds only crosstalk."""
POWER_SMOOTHING_FRAMES, ACTIVITY_SMOOTHING_FRAMES = 31, 21
CONTEXT_SECONDS = 0.6
"""The length of the input on each side of a sample that affects its filtered value."""


def suppress_crosstalk(
    images: np.ndarray, mixtures: np.ndarray, rate: int, energy: np.ndarray, nearest_channels: np.ndarray | None
) -> None:
    """Suppress residual crosstalk in `images`, shape (sources, channels, samples), in place.

    Apply a Wiener gain to each time-frequency bin, then redistribute the removed signal so that the sum over sources is
    preserved. `energy` is the long-term energy of each image. If `nearest_channels` is given, the gains of each source
    are computed at its nearest microphone, where its ratio to the crosstalk is much higher than at the others.
    """
    stft, (source_count, _, sample_count) = build_masking_stft(rate, overlap=4), images.shape
    nearest_index = np.arange(source_count), nearest_channels
    common_gains = (
        None
        if nearest_channels is None
        else _compute_wiener_gains(stft.compute_stft(images[nearest_index]), energy[nearest_index])
    )
    for channel, mixture in enumerate(mixtures):
        channel_images, residual = images[:, channel], mixture - images[:, channel].sum(axis=0)
        residual_is_negligible = residual @ residual <= 1e-8 * (mixture @ mixture)
        spectra = stft.compute_stft(channel_images if residual_is_negligible else np.vstack([channel_images, residual]))
        _apply_gains_and_redistribute(
            spectra,
            _compute_wiener_gains(spectra[:, :source_count], energy[:, channel])
            if common_gains is None
            else common_gains,
        )
        channel_images[:] = stft.compute_istft(spectra[:, :source_count], sample_count)


def _compute_wiener_gains(spectra: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """Return the Wiener gains against crosstalk, with the shape of `spectra`: (bins, sources, frames).

    A long demixing filter smears the crosstalk in time, so its power is modeled as proportional to the smoothed total.
    """
    bin_count, source_count, frame_count = spectra.shape
    # Halve the level differences in dB, so that a weak source is not mistaken for crosstalk from a strong one.
    weights = ((energy / (energy.max() + EPSILON) + 1e-6) ** -0.5).astype(np.float32)[:, None]
    power, blocks = np.empty(spectra.shape, np.float32), split_into_blocks(bin_count, 4 * source_count * frame_count)

    def compute_block_activity(block: slice) -> np.ndarray:
        weighted_power = np.multiply(compute_power(spectra[block]), weights, out=power[block])
        weighted_power += EPSILON
        return np.einsum("bsf,bf->sf", weighted_power, 1 / np.sqrt(weighted_power.sum(axis=1)))

    activity = compute_moving_average(sum_parallel(compute_block_activity, blocks), ACTIVITY_SMOOTHING_FRAMES) + EPSILON
    crosstalk_ratio = (
        CROSSTALK_POWER_RATIO / source_count
        + (MIN_ACTIVE_FRACTION / clip_below(activity / activity.sum(axis=0), MIN_ACTIVE_FRACTION / 10)) ** 2
    )

    def convert_power_to_gains(block: slice) -> None:
        total_power = compute_moving_average(
            compute_moving_average(power[block].sum(axis=1, keepdims=True), POWER_SMOOTHING_FRAMES),
            POWER_SMOOTHING_FRAMES,
        )
        power[block] /= power[block] + crosstalk_ratio * total_power

    map_parallel(convert_power_to_gains, blocks)
    return power


def _apply_gains_and_redistribute(spectra: np.ndarray, gains: np.ndarray) -> None:
    """Apply `gains` to `spectra` in place, and redistribute the removed signal to the active sources.

    `spectra` may have one more row than `gains`, which holds the residual: the mixture minus the sum of the sources. It
    is also distributed to the sources, in the time-frequency bins where it is small relative to them.
    """
    source_count = gains.shape[1]

    def filter_block(bins: slice) -> None:
        sources, residual, gain = spectra[bins, :source_count], spectra[bins, source_count:], gains[bins]
        power = compute_power(sources) + EPSILON if residual.size else None
        apply_gains_preserving_sum(sources, gain, weights=gain)
        if power is not None:
            redistribute_residual(sources, residual, power, noise_power=compute_power(residual))

    map_parallel(filter_block, split_into_blocks(len(spectra), 4 * spectra[0].size))
