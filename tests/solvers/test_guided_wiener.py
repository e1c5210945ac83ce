"""The single-precision multichannel Wiener filter, compared with a direct implementation in double precision."""

import numpy as np
import pytest
from scipy.ndimage import uniform_filter1d

from bsscli.numerics import parallel
from bsscli.solvers.full_rank.guided_wiener import (
    ARRAY_DOMINANCE,
    LOADING,
    NOISE_DOMINANCE,
    SPREAD,
    TIME_SMOOTHING,
    apply_guided_wiener_filter,
)
from tests.support.synthetic_problems import draw_complex_normal

BIN_COUNT, SOURCE_COUNT, FRAME_COUNT = 12, 3, 200
OWN_CHANNELS, REFERENCE_CHANNELS = np.array([0, 1, 0]), [1, 0]


def compute_reference_images(spectra, variances, noise_covariance, noise_gains):
    """Filter one bin, in the coordinates of the microphones. Return shape (sources, channels, frames)."""
    channel_count, total = len(spectra), spectra @ spectra.conj().T / FRAME_COUNT
    precision = np.linalg.inv(total)
    noise_level = np.trace(precision @ noise_covariance).real / channel_count
    loading = 1e-6 + LOADING * noise_level
    levels = variances / np.diag(total).real[OWN_CHANNELS, None]
    interference = ARRAY_DOMINANCE * (levels.sum(axis=0) - levels)
    shares = levels / (levels + interference + NOISE_DOMINANCE * (noise_level + loading) * noise_gains)
    weights = shares**2 / (np.vecdot(spectra, precision @ spectra, axis=0).real + channel_count)
    covariances = np.einsum("nt,at,bt->nab", weights, spectra, spectra.conj())
    covariances /= np.einsum("ab,nba->n", precision, covariances).real[:, None, None]
    covariances += LOADING / channel_count * total
    covariances /= covariances[range(SOURCE_COUNT), OWN_CHANNELS, OWN_CHANNELS][:, None, None]
    sources = variances[:, :, None, None] * covariances[:, None]
    mixture = sources.sum(axis=0) + noise_gains[:, None, None] * (noise_covariance + loading * total)
    return (sources @ np.linalg.solve(mixture, spectra.T[:, :, None]))[..., 0].mT


@pytest.mark.parametrize("channel_count", [2, 5])
def test_apply_guided_wiener_filter_matches_reference_and_recovers_images(channel_count, monkeypatch):
    monkeypatch.setattr(parallel, "BLOCK_VALUES", 2000)
    rng = np.random.default_rng(0)
    envelopes = rng.random((SOURCE_COUNT, FRAME_COUNT // 5)).repeat(5, axis=1) ** 4
    signals = envelopes * draw_complex_normal(rng, BIN_COUNT, SOURCE_COUNT, FRAME_COUNT)
    images = np.exp(2j * np.pi * rng.random((BIN_COUNT, SOURCE_COUNT, channel_count, 1))) * signals[:, :, None]
    noise = 0.02 * draw_complex_normal(rng, BIN_COUNT, channel_count, FRAME_COUNT)
    spectra, power = images.sum(axis=1) + noise, np.abs(signals) ** 2
    noise_covariance = noise @ noise.mT.conj() / FRAME_COUNT
    noise_gains = rng.uniform(1, 2, (BIN_COUNT, FRAME_COUNT)).astype(np.float32)

    actual = apply_guided_wiener_filter(
        spectra.astype(np.complex64),
        power.astype(np.float32),
        OWN_CHANNELS,
        noise_covariance,
        noise_gains,
        REFERENCE_CHANNELS,
    )

    over_time = uniform_filter1d(power, 3, axis=2, mode="constant")
    variances = power + TIME_SMOOTHING * over_time + SPREAD * uniform_filter1d(over_time, 9, axis=0, mode="constant")
    inputs_by_bin = zip(spectra, variances, noise_covariance, noise_gains, strict=True)
    expected = np.array([compute_reference_images(*inputs) for inputs in inputs_by_bin])
    assert actual.dtype == np.complex64
    np.testing.assert_allclose(actual, expected[:, :, REFERENCE_CHANNELS], atol=2e-3)
    assert np.linalg.norm(actual - images[:, :, REFERENCE_CHANNELS]) < 0.3 * np.linalg.norm(actual)
