"""Guided source separation (Boeddeker et al. 2018): a cACGMM whose classes are constrained by who speaks when.

The activity ties the bins together, so no permutation alignment is needed. The last class is the noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsscli.dsp.activity import find_runs
from bsscli.dsp.beamformers import design_souden_mvdr
from bsscli.dsp.pca import apply_filters, compute_covariance
from bsscli.numerics.smoothing import compute_moving_average
from bsscli.solvers.demixing.base import WhitenedSpectra
from bsscli.solvers.full_rank.base import compute_principal_eigenvectors
from bsscli.solvers.full_rank.cacgmm import CacgmmSolver, apply_masks

OUTSIDE_TURN_PRIOR = 0.3
MIN_ACTIVE_SHARE = 0.05
INACTIVE_WEIGHT = 1e-3
MIN_GAIN = 0.1


@dataclass(frozen=True)
class GuidedMaskFilter:
    """Applies only to the frames from which it was estimated."""

    masks: np.ndarray
    """Shape (sources, bins, frames). What they leave of the mixture is the noise."""
    mixing: np.ndarray
    is_linear = False

    def compute_images(
        self, spectra: np.ndarray, reference_channels: Sequence[int], start_frame: int = 0
    ) -> np.ndarray:
        return apply_masks(self.masks, spectra, reference_channels)


@dataclass(frozen=True)
class GuidedMvdrFilter(GuidedMaskFilter):
    """One mask-based MVDR beamformer for each turn. A source is silent outside its turns."""

    activity: np.ndarray
    normalize: bool

    def compute_images(
        self, spectra: np.ndarray, reference_channels: Sequence[int], start_frame: int = 0
    ) -> np.ndarray:
        images = np.zeros((len(spectra), len(self.masks), len(reference_channels), spectra.shape[2]), spectra.dtype)
        for source, row in enumerate(self.activity):
            for start, stop in find_runs(row):
                frames, mask = spectra[:, :, start:stop], self.masks[source, :, None, start:stop]
                target, noise = (
                    compute_covariance(frames * np.sqrt(weights)) for weights in (mask, (1 - mask).clip(0))
                )
                filters = design_souden_mvdr(target, noise, reference_channels, self.normalize)
                images[:, source, :, start:stop] = apply_filters(filters, frames)
        return images


class GuidedCacgmmSolver(CacgmmSolver):
    """The published model: each bin has time-invariant mixture weights, which `activity` switches on and off."""

    def __init__(self, whitened: WhitenedSpectra, activity: np.ndarray, use_mvdr: bool) -> None:
        """`activity` has shape (sources, frames)."""
        self.source_activity, self.use_mvdr = activity, use_mvdr
        activity = _append_noise_class(activity)
        masks = (activity / activity.sum(axis=0))[:, None].repeat(whitened.bin_count, axis=1)
        super().__init__(whitened, masks, aligned=False, activity=activity)

    def build_filter(self) -> GuidedMaskFilter:
        self.activity = None  # the last E-step is unconstrained
        self.update_masks()
        masks, mixing = self.masks[:-1], _compute_mixing(self)
        return (
            GuidedMvdrFilter(masks, mixing, self.source_activity, True)
            if self.use_mvdr
            else GuidedMaskFilter(masks, mixing)
        )


class AdaptiveGuidedCacgmmSolver(CacgmmSolver):
    """The mixture weights vary over time and are shared by the bins, so the model corrects imprecise turns."""

    def __init__(
        self,
        whitened: WhitenedSpectra,
        activity: np.ndarray,
        allowed: np.ndarray,
        speech_presence: np.ndarray,
        use_mvdr: bool,
    ) -> None:
        """`activity` holds the turns and `allowed` the frames in which a source may be active, both of shape
        (sources, frames). `speech_presence`, shape (bins, frames), is the fraction of the power that is not noise."""
        self.speech_presence, self.use_mvdr = speech_presence, use_mvdr
        # The covariances start from the frames in which a source is alone, as far as it has any.
        weights = (activity * (activity.sum(axis=0) == 1) + 0.01 * activity).astype(whitened.dtype)
        masks = np.concatenate([weights[:, None] * (speech_presence + 0.01), [np.square(1 - speech_presence) + 0.01]])
        super().__init__(whitened, masks, activity=_append_noise_class(allowed))
        self.update_distances(self.compute_covariances())
        self.masks[:-1], self.masks[-1] = (activity + OUTSIDE_TURN_PRIOR * allowed)[:, None], OUTSIDE_TURN_PRIOR
        self.update_masks()

    def build_filter(self) -> GuidedMaskFilter:
        masks, band = self.masks[:-1] + 1e-9, slice(self.whitened.bin_count // 50, self.whitened.bin_count // 2)
        levels = compute_moving_average(np.einsum("sft,ft->st", masks[:, band], self.speech_presence[band]), 3)
        totals = levels.sum(axis=0)
        detected = levels > MIN_ACTIVE_SHARE * (totals + 0.1 * np.quantile(totals, 0.9))
        activity = compute_moving_average(detected.astype(np.float32), 7) > 0.1
        # The noise class also takes reverberation, so the noise's level decides how much is removed.
        masks *= (activity + np.float32(INACTIVE_WEIGHT))[:, None]
        masks *= np.maximum(self.speech_presence, MIN_GAIN) / masks.sum(axis=0)
        masks *= np.maximum(activity.any(axis=0), np.float32(MIN_GAIN))
        mixing = _compute_mixing(self)
        return GuidedMvdrFilter(masks, mixing, activity, False) if self.use_mvdr else GuidedMaskFilter(masks, mixing)


def _append_noise_class(activity: np.ndarray) -> np.ndarray:
    return np.vstack([activity, np.ones(activity.shape[1], bool)])


def _compute_mixing(solver: CacgmmSolver) -> np.ndarray:
    return solver.whitened.whitening.inverse @ compute_principal_eigenvectors(solver.compute_covariances()[:, :-1])
