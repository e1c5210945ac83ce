"""A model of the bleed between close microphones, in the power domain.

The bleed of channel j in channel k is j's power, times a gain for each band, convolved over time with the room's decay:

    b_k(f, t) = Σ_j g_jk(f) Σ_l h_jk(l) p_j(f, t − l)

It is fitted by Itakura-Saito multiplicative updates, to the frames in which channel k's own source is silent.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsscli.numerics.linalg import clip_below, compute_power
from bsscli.numerics.parallel import map_blocks
from bsscli.numerics.smoothing import compute_moving_average
from bsscli.solvers.base import Solver

BAND_COUNT = 14
LAGS = range(-1, 10)
"""In frames of the masking STFT."""
LEVEL_BINS = slice(6, 256)
SILENCE_MARGIN = 3
"""A source is silent while its channel stays below this times the expected bleed."""
MAX_RATIO = 10
"""Limits the pull of a frame in which the source was not silent after all."""
PRIOR_FRAMES = 2
OVERSUBTRACTION = 2
MIN_OWN_FRACTION = 0.05
EPSILON = 1e-15


@dataclass(frozen=True)
class BleedFilter:
    """Applies only to the frames from which it was estimated. Source k is the part of channel k that is not bleed."""

    bleed: np.ndarray
    """The expected power of the bleed, shape (bins, channels, frames)."""
    is_linear = False
    mixing = None

    def compute_own_spectra(self, spectra: np.ndarray) -> np.ndarray:
        """Return each source at its own channel, by a Wiener gain and a soft gate on whole frames."""
        power = map_blocks(compute_power, spectra)
        excess = map_blocks(lambda power, bleed: clip_below(power - OVERSUBTRACTION * bleed, 0), power, self.bleed)
        own_level, bleed_level = (compute_moving_average(x.sum(axis=0), 3).clip(EPSILON) for x in (excess, self.bleed))
        gate = (1 / (1 + (0.7 * bleed_level.astype(float) / own_level) ** 2)).astype(np.float32)

        def apply_gains(spectra: np.ndarray, power: np.ndarray, excess: np.ndarray, bleed: np.ndarray) -> np.ndarray:
            variances = np.maximum(excess, MIN_OWN_FRACTION * power) * gate
            return spectra * (variances / (variances + bleed + EPSILON))

        return map_blocks(apply_gains, spectra, power, excess, self.bleed)

    def compute_images(
        self, spectra: np.ndarray, reference_channels: Sequence[int], start_frame: int = 0
    ) -> np.ndarray:
        selection = np.eye(spectra.shape[1], dtype=np.float32)[:, list(reference_channels), None]
        return self.compute_own_spectra(spectra)[:, :, None] * selection


class BleedSolver(Solver):
    def __init__(self, spectra: np.ndarray, bleed_db: np.ndarray) -> None:
        """`bleed_db`, shape (channels, channels), is the rough level of row j's source in each column's channel."""
        ratios, power = 10 ** (bleed_db / 10), map_blocks(compute_power, spectra)
        levels = compute_moving_average(power[LEVEL_BINS].sum(axis=0, dtype=float), 3)
        expected = ratios.T @ _shift_frames(levels)[:, :8].max(axis=1) + np.quantile(
            levels, 0.03, axis=1, keepdims=True
        )
        is_silent = compute_moving_average((levels > SILENCE_MARGIN * expected).astype(float), 5) < 0.1
        # Digital silence is a gap in the recording or a gate, and says nothing of the room.
        self.weights = (is_silent & (levels > 1000 * EPSILON)).astype(np.float32)[:, None]
        self.source_power = power * np.where(is_silent, 0.01, 1).astype(np.float32)
        self.edges = np.unique(np.r_[0, np.geomspace(4, len(power), BAND_COUNT)[1:].round()].astype(int))
        self.observed = np.add.reduceat(power, self.edges[:-1]).swapaxes(0, 1) + EPSILON
        self.noise = np.quantile(self.observed, 0.05, axis=2, keepdims=True).astype(np.float32)
        self.lagged = _shift_frames(np.add.reduceat(self.source_power, self.edges[:-1]).swapaxes(0, 1))
        """Shape (sources, bands, lags, frames)."""
        self.prior_gains = ratios.T[:, :, None].astype(np.float32)
        self.gains = self.prior_gains.repeat(len(self.edges) - 1, axis=2)
        """Shape (channels, sources, bands)."""
        decay = np.float32(0.6) ** np.abs(LAGS, dtype=np.float32)
        self.kernels = np.tile(decay / decay.sum(), (*ratios.shape, 1))
        """Shape (channels, sources, lags)."""

    def _predict(self, channel: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each source's smeared power, shape (sources, bands, frames), and the model of `channel`."""
        smeared = (self.kernels[channel, :, None, None] @ self.lagged)[:, :, 0]
        return smeared, np.einsum("sb,sbt->bt", self.gains[channel], smeared) + self.noise[channel]

    def _compute_gradient_parts(self, channel: int, model: np.ndarray) -> np.ndarray:
        positive = self.weights[channel] / model
        return np.stack([positive * np.minimum(self.observed[channel] / model, MAX_RATIO), positive], axis=2)

    def step(self) -> None:
        for channel, (gains, kernels) in enumerate(zip(self.gains, self.kernels, strict=True)):
            smeared, model = self._predict(channel)
            parts = gains[:, :, None] * (smeared[:, :, None] @ self._compute_gradient_parts(channel, model))[:, :, 0]
            # Without silent frames, the gains stay at the prior.
            gains[:] = (gains * parts[..., 0] + PRIOR_FRAMES * self.prior_gains[channel]) / (
                parts[..., 1] + PRIOR_FRAMES
            )
            parts = np.einsum(
                "sb,sblp->slp", gains, self.lagged @ self._compute_gradient_parts(channel, self._predict(channel)[1])
            )
            kernels *= (parts[..., 0] + PRIOR_FRAMES) / (parts[..., 1] + PRIOR_FRAMES)
            kernels /= kernels.sum(axis=1, keepdims=True)

    def compute_cost(self) -> float:
        ratios = np.array([observed / self._predict(channel)[1] for channel, observed in enumerate(self.observed)])
        divergences = np.minimum(ratios, MAX_RATIO) - np.log(ratios.clip(EPSILON, MAX_RATIO)) - 1
        return float((self.weights * divergences).sum() / (self.weights.sum() * ratios.shape[1] + 1))

    def build_filter(self) -> BleedFilter:
        filters = (self.gains[..., None] * self.kernels[:, :, None]).transpose(2, 0, 1, 3)  # band first
        filters = filters.reshape(*filters.shape[:2], -1).repeat(np.diff(self.edges), axis=0)
        bleed = map_blocks(
            lambda filters, power: filters @ _shift_frames(power).reshape(len(power), -1, power.shape[2]),
            filters,
            self.source_power,
            cost_per_value=len(LAGS),
        )
        by_channel = bleed.swapaxes(0, 1)
        by_channel += map_blocks(lambda block: 0.3 * compute_moving_average(block, 5, 1), by_channel)
        return BleedFilter(bleed)


def _shift_frames(values: np.ndarray) -> np.ndarray:
    """Return `values`, shape (..., frames), delayed by each of `LAGS`: shape (..., lags, frames)."""
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(LAGS[-1], -LAGS[0])])
    return np.stack([padded[..., LAGS[-1] - lag :][..., : values.shape[-1]] for lag in LAGS], axis=-2)
