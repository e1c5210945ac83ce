"""Beamformers, designed from steering vectors of shape (bins, channels, sources) or from covariance matrices."""

from collections.abc import Sequence

import numpy as np

from bsscli.numerics import linalg
from bsscli.numerics.hermitian import compute_trace


def design_delay_and_sum(steering: np.ndarray) -> np.ndarray:
    """Return one delay-and-sum beamformer per steering vector, shape (bins, sources, channels)."""
    return linalg.conjugate_transpose(steering) / steering.shape[1]


def design_null_beamformer(steering: np.ndarray, loading: float = 1e-3) -> np.ndarray:
    """Return filters, shape (bins, sources, channels), that each pass one DOA and place nulls on the others.

    They are singular at 0 Hz and wherever two DOAs alias. Apply `replace_singular_with_identity` before using them to
    initialize a solver.
    """
    _, channel_count, source_count = steering.shape
    matched_filters = linalg.conjugate_transpose(np.asfortranarray(steering, complex))
    return linalg.matmul(
        linalg.invert(linalg.compute_gram(matched_filters) + loading * channel_count * np.eye(source_count)),
        matched_filters,
    )


def replace_singular_with_identity(demixing: np.ndarray, max_condition_number: float = 1e3) -> np.ndarray:
    """Return `demixing`, shape (bins, sources, channels), with the identity in the bins where it is ill-conditioned."""
    eigenvalues, _ = linalg.eigh(linalg.compute_gram(demixing))
    is_singular = eigenvalues[:, 0] * max_condition_number**2 <= eigenvalues[:, -1]
    return np.where(is_singular[:, None, None], np.eye(*demixing.shape[1:]), demixing)


def design_souden_mvdr(
    target: np.ndarray, noise: np.ndarray, reference_channels: Sequence[int], normalize: bool
) -> np.ndarray:
    """Return MVDR filters (Souden et al. 2010), shape (bins, reference channels, channels), from two covariances.

    `normalize` applies blind analytic normalization (Warsitz and Haeb-Umbach 2007), which gives the target its mean
    level over the channels instead of its level at the reference channel.
    """
    channel_count = noise.shape[1]
    loading = 1e-6 * compute_trace(noise + 1e-3 * target)[:, None, None] + 1e-30
    noise = noise + loading * np.eye(channel_count)
    ratio = np.linalg.solve(noise, target)
    weights = ratio[:, :, list(reference_channels)] / (compute_trace(ratio)[:, None, None] + 1e-30)
    if normalize:
        responses = noise @ weights
        noise_power = np.vecdot(weights, responses, axis=1).real[:, None] + 1e-60
        weights *= np.linalg.norm(responses, axis=1, keepdims=True) / noise_power / np.sqrt(channel_count)
    return linalg.conjugate_transpose(weights)
