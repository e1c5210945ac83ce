"""Spatial and vocal features of a recording, for each block of about a quarter of a second."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bsscli.dsp.masks import MASKING_WINDOW_SECONDS, build_masking_stft
from bsscli.dsp.pca import Whitening, apply_filters
from bsscli.numerics.linalg import compute_mean_power, compute_power
from bsscli.numerics.outer_products import compute_outer_products
from bsscli.numerics.parallel import map_blocks
from bsscli.numerics.smoothing import compute_moving_average
from bsscli.pipeline.analysis.close_microphones import compute_channel_levels

FRAMES_PER_BLOCK = 8
MAX_COMPONENTS = 6
BIN_COUNT = 448
"""Up to 7 kHz: the masking STFT has a bin spacing of about 16 Hz at any rate."""
SPATIAL_BINS = slice(12, 316)
VIEWS = {
    "fine": (slice(0, 304), 1),
    "fine_low": (slice(0, 40), 1),
    "low": (slice(0, 96), 16),
    "high": (slice(96, 304), 16),
}
"""The range within `SPATIAL_BINS` and the pooling width of each view. Single bins resolve the early reflections, which
identify a position to a few centimeters or, below 800 Hz, a seat. Pooled bins keep only the direct path, which
identifies a direction."""
PITCH_CANDIDATES_HZ = np.geomspace(70, 330, 48)
PITCH_BIN_COUNT = 128
ENVELOPE_EDGES = np.geomspace(6, BIN_COUNT, 24).astype(int)
EPSILON = 1e-12


@dataclass(frozen=True)
class BlockFeatures:
    """Each array has one row per block."""

    covariances: list[np.ndarray]
    """For each view, the traceless spatial covariances of all bands as one vector."""
    weights: list[np.ndarray]
    """For each view, the weight from 0 to 1 with which each band enters `covariances`."""
    pitch: np.ndarray
    """A histogram over `PITCH_CANDIDATES_HZ`, weighted by harmonicity."""
    envelope: np.ndarray
    """The log power in each band, less its mean."""
    level: np.ndarray
    """The mean log power."""
    channel_levels: np.ndarray
    """In dB, shape (channels, steps), with several steps per block."""


class FeatureExtractor:
    """Computes features in coordinates that are fixed for one recording, so that distant blocks are comparable."""

    def __init__(self, signals: np.ndarray, rate: int) -> None:
        """Fit the coordinates to `signals`, shape (channels, samples), a sample of the recording."""
        self.stft = build_masking_stft(rate)
        self.block_length = FRAMES_PER_BLOCK * self.stft.hop
        spectra = self._compute_spectra(signals)[SPATIAL_BINS]
        power = compute_mean_power(spectra) + EPSILON
        # Whitening the reverberation and the noise, not the mixture, keeps a dominant source's covariance distinct.
        spectra *= np.sqrt(((map_blocks(_compute_onset_weights, power) == 0) + np.float32(0.05)) / power)[:, None]
        self.whitening_matrices = []
        for bins, width in VIEWS.values():
            pooled = spectra[bins].reshape(-1, width, *spectra.shape[1:]).swapaxes(1, 2)
            whitening = Whitening.fit(pooled.reshape(*pooled.shape[:2], -1), MAX_COMPONENTS)
            self.whitening_matrices.append(whitening.matrix.repeat(width, axis=0))

    def _compute_spectra(self, signals: np.ndarray) -> np.ndarray:
        spectra = self.stft.compute_stft(signals, min(BIN_COUNT, self.stft.bin_count))
        spectra = spectra[:, :, : signals.shape[1] // self.block_length * FRAMES_PER_BLOCK]
        return (
            spectra if len(spectra) == BIN_COUNT else np.pad(spectra, [(0, BIN_COUNT - len(spectra)), (0, 0), (0, 0)])
        )

    def extract_features(self, signals: np.ndarray, speech_mask: np.ndarray | None = None) -> BlockFeatures:
        """Return the features of every complete block of `signals`, shape (channels, samples).

        With a `speech_mask`, shape (bins, frames), the onsets of strong noise do not count as a talker's.
        """
        spectra = self._compute_spectra(signals)
        power = compute_mean_power(spectra) + EPSILON
        onsets = map_blocks(_compute_onset_weights, power[SPATIAL_BINS])
        if speech_mask is not None:
            mask = speech_mask[SPATIAL_BINS, : onsets.shape[1]]
            onsets[: len(mask)] *= mask**2
        views = [
            _pool_covariances(apply_filters(matrix, spectra[SPATIAL_BINS][bins]), onsets[bins], width)
            for matrix, (bins, width) in zip(self.whitening_matrices, VIEWS.values(), strict=True)
        ]
        frame_weights = onsets.mean(axis=0) + np.float32(1e-6)
        harmonicity = compute_harmonicity(power)
        pitch = (harmonicity == harmonicity.max(axis=0)) * harmonicity**2 * frame_weights
        bands = np.log([power[start:stop].mean(axis=0) for start, stop in pairwise(ENVELOPE_EDGES)])
        bands = _sum_blocks(bands * frame_weights) / _sum_blocks(frame_weights)
        level = bands.mean(axis=0)
        covariances, weights = map(list, zip(*views, strict=True))
        return BlockFeatures(
            covariances, weights, _sum_blocks(pitch).T, (bands - level).T, level, compute_channel_levels(spectra)
        )


def compute_harmonicity(power: np.ndarray) -> np.ndarray:
    """Return the positive part of the cepstrum at each pitch candidate, for `power` of shape (bins, frames)."""
    power = power[:PITCH_BIN_COUNT]
    ripple = np.log(power + 0.01 * power.mean(axis=0))
    ripple -= compute_moving_average(ripple, 25, 0, "edge")
    frequencies = np.arange(len(power)) / MASKING_WINDOW_SECONDS
    combs = np.cos(2 * np.pi * frequencies / PITCH_CANDIDATES_HZ[:, None]) * np.hanning(2 * len(power))[len(power) :]
    return np.maximum(combs.astype(np.float32) @ ripple, 0)


def _compute_onset_weights(power: np.ndarray) -> np.ndarray:
    """Return the fraction of `power`, shape (bins, frames), that is neither steady noise nor the decay of its past."""
    noise = np.quantile(compute_moving_average(power, 5, 1, "edge")[:, ::2], 0.1, axis=1, keepdims=True)
    past = np.roll(power, 1, axis=1)
    for _ in range(2):
        past = np.maximum(past, 0.7 * np.roll(past, 1, axis=1))
    return np.maximum(1 - (0.5 * past + 3 * noise) / power, 0, dtype=np.float32)


def _sum_blocks(values: np.ndarray) -> np.ndarray:
    sums = values.reshape(-1, FRAMES_PER_BLOCK) @ np.ones(FRAMES_PER_BLOCK, values.dtype)
    return sums.reshape(*values.shape[:-1], -1)


def _pool_covariances(whitened: np.ndarray, onsets: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return one view's `covariances` and `weights`. A band with a single steady direction has a norm of 1."""
    component_count = whitened.shape[1]

    def sum_products(spectra: np.ndarray, weights: np.ndarray) -> np.ndarray:
        scales = np.sqrt(weights / (compute_power(spectra).sum(axis=1) + EPSILON))
        return _sum_blocks(compute_outer_products(spectra * scales[:, None]))

    sums = map_blocks(sum_products, whitened, onsets, cost_per_value=component_count)
    sums = sums.reshape(-1, width, *sums.shape[1:]).sum(axis=1)
    traces = sums[:, :component_count].sum(axis=1, keepdims=True)
    sums[:, :component_count] -= traces / component_count
    sums[:, component_count:] *= 2**0.5  # each represents two Hermitian entries
    normalizers = traces + 0.7 * width
    sums *= (component_count / (component_count - 1)) ** 0.5 / normalizers
    return np.ascontiguousarray(sums.reshape(-1, sums.shape[2]).T), (traces / normalizers)[:, 0].T
