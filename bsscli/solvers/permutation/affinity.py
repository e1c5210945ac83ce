"""The affinity between outputs of different frequency bins: evidence that they belong to the same source."""

import numpy as np

from bsscli.dsp.gcc_phat import compute_gcc_phat
from bsscli.numerics.linalg import compute_power
from bsscli.numerics.parallel import map_blocks
from bsscli.numerics.smoothing import compute_moving_average

ENVELOPE_FLOOR = 0.03
"""The floor added to the power, relative to its mean. Variation below it carries little information on the source."""
POWER_RATIO_WEIGHT = 0.5
LEAKAGE_BINS = 3
LEAKAGE_WEIGHT = 0.3
"""The weight of pairs at most LEAKAGE_BINS apart, which spectral leakage correlates regardless of the source."""
NEIGHBOR_WEIGHT = 0.2
SPATIAL_WEIGHT = 0.15
DELAYS_PER_SOURCE = 3
VARIANCE_SMOOTHING_BINS = 65


def standardize_rows(rows: np.ndarray) -> np.ndarray:
    """Normalize `rows` to zero mean and unit norm along the last axis, in place."""
    rows -= rows.mean(axis=-1, keepdims=True)
    rows /= np.sqrt(np.vecdot(rows, rows))[..., None] + 1e-12
    return rows


def compute_log_envelopes(power: np.ndarray) -> np.ndarray:
    """Standardize the logarithm of unit-mean `power` along the last axis, so that dot products are correlations."""
    return standardize_rows(np.log(power + ENVELOPE_FLOOR))


class Affinity:
    """Combines envelope correlation between any bins, power-ratio correlation between adjacent bins, and TDOAs."""

    def __init__(self, power: np.ndarray, mixing: np.ndarray) -> None:
        """`power` has shape (bins, sources, frames), and `mixing` has shape (bins, channels, sources)."""
        mean_power = power.mean(axis=2, keepdims=True)
        power = map_blocks(np.divide, power, mean_power)
        energy = compute_power(mixing).sum(axis=1) * mean_power[:, :, 0] + 1e-30
        # A low-energy output is often only crosstalk from the dominant source.
        self.reliability = np.sqrt(energy / energy.mean(axis=1, keepdims=True)).astype(np.float32)
        self.power_ratios = map_blocks(lambda block: standardize_rows(block / block.sum(axis=1, keepdims=True)), power)
        self.envelopes = map_blocks(
            lambda block, ratios: standardize_rows(compute_log_envelopes(block) + POWER_RATIO_WEIGHT * ratios),
            power,
            self.power_ratios,
        )
        self._estimate_delays(mixing)

    def _estimate_delays(self, mixing: np.ndarray) -> None:
        """Find the GCC-PHAT peaks of each adjacent channel pair. Summing over sources makes alignment unnecessary."""
        bin_count, channel_count, source_count = mixing.shape
        first = mixing[:, : channel_count if channel_count > 2 else 1].swapaxes(1, 2)
        second = np.roll(mixing, -1, axis=1)[:, : first.shape[2]].swapaxes(1, 2)
        cross_spectrum, weight = first * second.conj(), self.reliability[:, :, None]
        correlation_power = compute_power(compute_gcc_phat(cross_spectrum, 2 * bin_count, weight, analytic=True))
        lags = np.argsort(-correlation_power, axis=0)[: DELAYS_PER_SOURCE * source_count]
        peak_powers = np.take_along_axis(correlation_power, lags, axis=0) + 1e-30
        self.delay_cycles_per_bin, self.delay_weights = (
            lags / (2 * bin_count),
            np.sqrt(peak_powers / peak_powers.sum(axis=0)),
        )
        # Closely spaced microphones differ little at low frequencies, so normalize by the local standard deviation.
        spatial_features = cross_spectrum / (compute_power(first) + compute_power(second) + 1e-30)
        spatial_features -= spatial_features.mean(axis=1, keepdims=True)
        local_variance = compute_moving_average(
            compute_power(spatial_features).mean(axis=(1, 2)), VARIANCE_SMOOTHING_BINS
        )
        self.spatial_features = (
            spatial_features * weight / (np.sqrt(local_variance + 1e-9)[:, None, None] * first.shape[2] ** 0.35)
        )

    def compute_matrix(self, bins: np.ndarray) -> np.ndarray:
        """Return the symmetric affinities among ascending `bins`, shape (sources, bins, sources, bins)."""
        bin_count, source_count = len(bins), self.envelopes.shape[1]
        envelopes = self.envelopes[bins].swapaxes(0, 1).reshape(source_count * bin_count, -1)
        matrix = envelopes @ envelopes.T.copy()
        affinity = matrix.reshape(source_count, bin_count, source_count, bin_count)
        # The eighth power keeps only each output's strongest correlations, such as the other harmonics of a note.
        np.clip(matrix, 0.02, 1, out=matrix)
        for _ in range(3):
            np.square(matrix, out=matrix)
        for offset in range(LEAKAGE_BINS + 1):
            lower_indices = np.flatnonzero(bins[offset:] - bins[: bin_count - offset] <= LEAKAGE_BINS)
            affinity[:, lower_indices, :, lower_indices + offset] *= LEAKAGE_WEIGHT if offset else 0
            affinity[:, lower_indices + offset, :, lower_indices] *= LEAKAGE_WEIGHT
        scale = self.reliability[bins].T.ravel() / np.sqrt(matrix @ np.ones(len(matrix), np.float32) + 1e-20)
        scale /= np.sqrt(scale @ matrix @ scale / len(matrix) + 1e-20)
        matrix *= scale
        matrix *= scale[:, None]

        delay_compensation = self.delay_weights * np.exp(2j * np.pi * bins[:, None, None] * self.delay_cycles_per_bin)
        spatial = (
            (self.spatial_features[bins, :, None] * delay_compensation[:, None])
            .swapaxes(0, 1)
            .astype(np.complex64, order="C")
        )
        features = spatial.reshape(len(matrix), -1).view(np.float32)
        matrix += (features * (SPATIAL_WEIGHT / bin_count)) @ features.T

        lower_indices = np.flatnonzero(np.diff(bins) == 1)
        neighbor_affinity = self.power_ratios[bins[lower_indices]] @ self.power_ratios[
            bins[lower_indices + 1]
        ].swapaxes(1, 2)
        neighbor_affinity *= NEIGHBOR_WEIGHT * np.abs(neighbor_affinity)
        affinity[:, lower_indices, :, lower_indices + 1] += neighbor_affinity
        affinity[:, lower_indices + 1, :, lower_indices] += neighbor_affinity.swapaxes(1, 2)
        affinity[:, range(bin_count), :, range(bin_count)] = 0
        return affinity
