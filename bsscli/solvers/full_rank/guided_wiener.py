"""A multichannel Wiener filter whose variances come from an earlier estimate of the sources.

The local Gaussian model (Duong et al. 2010) needs a window that covers the reverberation, and such a window has too few
frames to estimate the variances blindly. So they are taken from waveforms that a shorter window has separated.
"""

from collections.abc import Sequence

import numpy as np

from bsscli.dsp.masks import EPSILON, find_recorded_frames
from bsscli.dsp.pca import Whitening, apply_filters
from bsscli.numerics import linalg
from bsscli.numerics.hermitian import apply_congruence, compute_trace
from bsscli.numerics.outer_products import compute_outer_products, unpack_hermitian
from bsscli.numerics.parallel import map_parallel, split_into_blocks
from bsscli.numerics.smoothing import compute_moving_average

MAX_FREQUENCY_HZ = 4000
"""Above this, head movement changes the spatial covariances faster than they can be estimated."""
MAX_COMPONENTS = 6
LOADING = 1e-4
TIME_SMOOTHING = 0.5
SPREAD, SPREAD_BINS = 0.3, 9
NOISE_DOMINANCE = 4
ARRAY_DOMINANCE, CLOSE_DOMINANCE = 16, 100
"""How far a source must exceed the others in a bin that counts toward its covariance. Any crosstalk would fill its
null, which is deeper at close microphones."""


def apply_guided_wiener_filter(
    spectra: np.ndarray,
    power: np.ndarray,
    own_channels: np.ndarray,
    noise_covariance: np.ndarray,
    noise_gains: np.ndarray,
    reference_channels: Sequence[int] | None,
    dominance: float = ARRAY_DOMINANCE,
    smoothing: float = 1,
) -> np.ndarray:
    """Return the source images, shape (bins, sources, reference channels, frames). They do not include the noise.

    `spectra` has shape (bins, channels, frames). `power`, shape (bins, sources, frames), is the estimated power of
    each source at its entry of `own_channels`. The noise has `noise_covariance`, shape (bins, channels, channels),
    times `noise_gains`, shape (bins, frames). `smoothing` scales how much of `power` is spread to its neighbors.

    Without `reference_channels`, each source is returned at its own channel, and keeps that channel's noise.
    """
    bin_count, source_count, frame_count = power.shape
    is_recorded = find_recorded_frames(spectra).all(axis=0)
    whitening = Whitening.fit(spectra, MAX_COMPONENTS if reference_channels else spectra.shape[1])
    size = whitening.matrix.shape[1]
    noise = apply_congruence(whitening.matrix, noise_covariance)
    noise += (1e-6 + LOADING * compute_trace(noise)[:, None, None] / size) * np.eye(size)
    own_rows = whitening.inverse[:, own_channels]
    own_levels = linalg.compute_power(own_rows).sum(axis=2) + EPSILON
    images = np.empty((bin_count, source_count, len(reference_channels or [0]), frame_count), spectra.dtype)

    def filter_block(bins: slice) -> None:
        whitened, variances = (
            apply_filters(whitening.matrix[bins], spectra[bins]),
            _smooth_power(power, bins, smoothing),
        )
        noise_power = (compute_trace(noise[bins])[:, None] / size).astype(np.float32) * noise_gains[bins]
        covariances = _estimate_covariances(
            whitened,
            is_recorded * variances / own_levels[bins, :, None].astype(np.float32),
            noise_power,
            dominance,
        )
        rows = own_rows[bins, :, None]
        scales = (rows @ covariances @ linalg.conjugate_transpose(rows))[..., 0].real + EPSILON
        weights = np.concatenate([variances / scales.astype(np.float32), noise_gains[bins, None]], axis=1)
        matrices = np.concatenate([covariances, noise[bins, None]], axis=1).astype(spectra.dtype)
        # In Fortran order, as the kernels of `linalg` prefer: (M, M, bins, frames) transposed.
        mixture = np.empty((size * size, *whitened[:, 0].shape), spectra.dtype)
        flattened = np.ascontiguousarray(matrices.transpose(0, 3, 2, 1).reshape(len(matrices), size * size, -1))
        np.matmul(flattened, weights.astype(spectra.dtype), out=mixture.swapaxes(0, 1))
        factors = linalg.factorize_ldl(mixture.reshape(size, size, *mixture.shape[1:]).T, overwrite=True)
        solved = np.ascontiguousarray(linalg.solve_ldl(factors, whitened.transpose(2, 0, 1)).transpose(1, 2, 0))
        output_rows = whitening.inverse[bins][:, None, reference_channels] if reference_channels else rows
        filters = (output_rows @ covariances).astype(spectra.dtype)
        np.multiply(filters @ solved[:, None], weights[:, :-1, None], out=images[bins])
        if not reference_channels:
            images[bins, :, 0] += (own_rows[bins] @ noise[bins]).astype(spectra.dtype) @ solved * weights[:, -1:]

    map_parallel(filter_block, split_into_blocks(bin_count, size * size * frame_count // 2))
    return images


def _smooth_power(power: np.ndarray, bins: slice, weight: float) -> np.ndarray:
    """Return `bins` of `power`, shape (bins, sources, frames), spread over neighbors, since an estimate misses some."""
    start = max(0, bins.start - SPREAD_BINS // 2)
    over_frequency = compute_moving_average(power[start : bins.stop + SPREAD_BINS // 2], SPREAD_BINS, 0)
    spread = TIME_SMOOTHING * power[bins] + SPREAD * over_frequency[bins.start - start : bins.stop - start]
    return linalg.clip_below(power[bins] + weight * compute_moving_average(spread, 3), EPSILON)


def _estimate_covariances(
    whitened: np.ndarray, variances: np.ndarray, noise_power: np.ndarray, dominance: float
) -> np.ndarray:
    """Return each source's covariance at unit trace, shape (bins, sources, M, M), from the bins that it dominates."""
    size = whitened.shape[1]
    products = compute_outer_products(whitened)
    others = linalg.clip_below(variances.sum(axis=1, keepdims=True) - variances, 0)
    shares = linalg.clip_below(
        variances / (variances + dominance * others + NOISE_DOMINANCE * noise_power[:, None] + EPSILON), 1e-6
    )
    weights = np.square(shares) / (products[:, :size].sum(axis=1, keepdims=True) + size)
    covariances = unpack_hermitian(linalg.matmul_few_rows(weights, products.mT))
    return covariances / (compute_trace(covariances)[..., None, None] + 1e-30) + LOADING / size * np.eye(size)
