"""The blind spatial subtraction array (Takahashi et al. 2009). In diffuse noise, ICA estimates the noise more
accurately than the target, so its noise estimate drives spectral subtraction.

Both filters have two outputs: the target, and the residual at the reference channel.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsscli.dsp.beamformers import design_delay_and_sum
from bsscli.dsp.pca import apply_filters
from bsscli.dsp.projection_back import project_back
from bsscli.numerics import linalg
from bsscli.numerics.linalg import compute_power
from bsscli.numerics.smoothing import compute_moving_average
from bsscli.solvers.base import DemixingFilter

TARGET_SMOOTHING_BINS, NOISE_SMOOTHING_BINS = 3, 33
"""Powers are averaged over this many frequency bins to avoid musical noise."""
MAX_NOISE_RATIO = 2.0
"""Noise power above this multiple of its power in the pauses is attributed to the target's reverberation."""
PAUSE_FRACTION = 0.25
PAUSE_POWER_QUANTILE = 0.3
MAX_PAUSE_POWER_RATIO = 1.5
SILENCE_POWER_RATIO = 1e-7
"""Frames below this fraction of the maximum power are dropouts in the recording, not speech pauses."""
EPSILON = 1e-30


def _stack_with_residual(target: np.ndarray, mixture: np.ndarray) -> np.ndarray:
    return np.stack([target, mixture - target], axis=1)


@dataclass(frozen=True)
class SubtractionFilter:
    """The published method: spectral subtraction of the noise power after delay-and-sum beamforming."""

    target: DemixingFilter
    """The filter for the single target source. The noise estimate is the mixture minus its images."""
    steering: np.ndarray
    """Shape (bins, channels, 1)."""
    oversubtraction: float
    gain_floor: float
    is_linear = False
    mixing = None

    def compute_images(
        self, spectra: np.ndarray, reference_channels: Sequence[int], start_frame: int = 0
    ) -> np.ndarray:
        beamformer = design_delay_and_sum(self.steering)
        noise_beamformer = beamformer - linalg.matmul(beamformer, self.target.mixing) * self.target.demixing
        beamformed = apply_filters(np.concatenate([beamformer, noise_beamformer], axis=1), spectra)
        target_power, noise_power = compute_power(beamformed).swapaxes(0, 1)
        power_gain = 1 - self.oversubtraction * noise_power / (target_power + EPSILON)
        gain = np.sqrt(np.where(power_gain > 0, power_gain, np.float32(self.gain_floor**2)))
        target = project_back((beamformed[:, 0] * gain)[:, None], self.steering, reference_channels)[:, 0]
        return _stack_with_residual(target, spectra[:, list(reference_channels)])


def split_target_and_noise(target: DemixingFilter, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the target's output, and the powers of its images and of the residual, shape (2, bins, frames)."""
    output = apply_filters(target.demixing, spectra)
    images = project_back(output, target.mixing.astype(spectra.dtype), range(spectra.shape[1]))[:, 0]
    return output[:, 0], np.stack(
        [compute_power(images).sum(axis=1), compute_power(spectra - images).sum(axis=1)]
    ) + EPSILON


def estimate_pause_powers(powers: np.ndarray) -> np.ndarray:
    """Average the `powers` from `split_target_and_noise` over the target's pauses. Return shape (2, bins, 1).

    Pauses are the frames with the lowest target-to-residual ratio. Outliers among them are excluded: high-power frames
    contain the target's reverberation, and very low-power frames underestimate the noise.
    """
    target, residual = ((1 / powers.mean(axis=2))[:, None] @ powers)[:, 0]
    active_frames = np.flatnonzero(residual > SILENCE_POWER_RATIO * residual.max())
    candidate_frames = active_frames[
        np.argsort((target / residual)[active_frames], kind="stable")[: 1 + int(PAUSE_FRACTION * len(active_frames))]
    ]
    typical_power = np.sort(target[candidate_frames])[int(PAUSE_POWER_QUANTILE * len(candidate_frames))]
    pause_frames = candidate_frames[
        np.abs(np.log(target[candidate_frames] / typical_power)) <= np.log(MAX_PAUSE_POWER_RATIO)
    ]
    return powers[:, :, pause_frames].mean(axis=2, keepdims=True)


@dataclass(frozen=True)
class CalibratedSubtractionFilter:
    """Spectral subtraction after the target's demixing filter, which outperforms delay-and-sum.

    At low frequencies a small array cannot distinguish diffuse noise from the target, so the published method greatly
    underestimates the noise there. This filter takes the noise spectrum from the target's pauses, and its variation
    over time from the ICA noise estimate.
    """

    target: DemixingFilter
    pause_powers: np.ndarray
    """The result of `estimate_pause_powers`."""
    oversubtraction: float
    gain_floor: float
    is_linear = False
    mixing = None

    def compute_images(
        self, spectra: np.ndarray, reference_channels: Sequence[int], start_frame: int = 0
    ) -> np.ndarray:
        output, powers = split_target_and_noise(self.target, spectra)
        target_power, noise_ratio = powers / self.pause_powers
        noise_ratio = compute_moving_average(noise_ratio, NOISE_SMOOTHING_BINS, 0, "edge") + EPSILON
        noise_power = np.minimum(noise_ratio, MAX_NOISE_RATIO)
        power_gain = 1 - self.oversubtraction * noise_power / (
            compute_moving_average(target_power, TARGET_SMOOTHING_BINS, 0, "edge") + EPSILON
        )
        gain = np.sqrt(np.maximum(power_gain, self.gain_floor**2), dtype=np.float32)[:, None]
        reverberation_fraction = (1 - noise_power / noise_ratio).astype(np.float32)[:, None]
        direct = project_back(output[:, None], self.target.mixing.astype(spectra.dtype), reference_channels)[:, 0]
        mixture = spectra[:, list(reference_channels)]
        return _stack_with_residual(gain * (direct + reverberation_fraction * (mixture - direct)), mixture)
