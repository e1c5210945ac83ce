"""The invariants of guided source separation as published, and a comparison with a direct implementation."""

import numpy as np

from bsscli.dsp.pca import Whitening
from bsscli.solvers.demixing.base import WhitenedSpectra
from bsscli.solvers.full_rank.guided_cacgmm import GuidedCacgmmSolver
from tests.support.synthetic_problems import assert_cost_decreases, draw_complex_normal, run_steps

BIN_COUNT, CHANNEL_COUNT, FRAME_COUNT = 4, 2, 300
ACTIVITY = np.array([np.abs(np.arange(FRAME_COUNT) - center) < 55 for center in (50, 140, 230)])
RNG = np.random.default_rng(0)
SIGNALS = draw_complex_normal(RNG, BIN_COUNT, *ACTIVITY.shape) * ACTIVITY
MIXING = draw_complex_normal(RNG, BIN_COUNT, CHANNEL_COUNT, len(ACTIVITY))
SPECTRA = MIXING @ SIGNALS + 0.05 * draw_complex_normal(RNG, BIN_COUNT, CHANNEL_COUNT, FRAME_COUNT)


def build_solver(spectra=SPECTRA, use_mvdr=False):
    """The whitening is a large gain, so that the noise floor of the outer products is negligible."""
    identity = np.tile(np.eye(CHANNEL_COUNT, dtype=complex), (BIN_COUNT, 1, 1))
    return GuidedCacgmmSolver(WhitenedSpectra(spectra, Whitening(1e4 * identity, 1e-4 * identity)), ACTIVITY, use_mvdr)


def compute_reference_posteriors(spectra, iteration_count):
    """Run the EM algorithm of Boeddeker et al. 2018 on one bin, shape (channels, frames)."""
    directions, activity = spectra / np.linalg.norm(spectra, axis=0), np.vstack([ACTIVITY, np.ones(FRAME_COUNT)])
    posteriors, distances = activity / activity.sum(axis=0), 1
    for _ in range(iteration_count):
        covariances = np.einsum("kt,at,bt->kab", posteriors / distances, directions, directions.conj())
        distances = np.einsum("at,kab,bt->kt", directions.conj(), np.linalg.inv(covariances), directions).real
        weights = posteriors.mean(axis=1) / np.linalg.det(covariances).real
        posteriors = activity * weights[:, None] / distances**CHANNEL_COUNT
        posteriors /= posteriors.sum(axis=0)
    return posteriors


def test_guided_cacgmm_matches_reference_implementation():
    expected = np.stack([compute_reference_posteriors(spectra, 5) for spectra in SPECTRA], axis=1)
    np.testing.assert_allclose(run_steps(build_solver(), 5).masks, expected, atol=1e-3)


def test_guided_cacgmm_posteriors_sum_to_one_and_ignore_activity_only_in_last_step():
    solver = run_steps(build_solver(), 5)
    np.testing.assert_allclose(solver.masks.sum(axis=0), 1)
    assert solver.masks[:-1].max(axis=1)[~ACTIVITY].max() < 1e-9
    assert solver.build_filter().masks.max(axis=1)[~ACTIVITY].max() > 0.5
    np.testing.assert_allclose(solver.masks.sum(axis=0), 1)


def test_guided_cacgmm_cost_is_monotone():
    assert_cost_decreases(run_steps(build_solver(), 1), iterations=20)


def test_guided_cacgmm_posteriors_are_invariant_to_complex_frame_gains():
    gains = draw_complex_normal(np.random.default_rng(1), BIN_COUNT, 1, FRAME_COUNT)
    expected, actual = (run_steps(build_solver(spectra), 20).masks for spectra in (SPECTRA, gains * SPECTRA))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_guided_mvdr_filter_gives_normalized_sources_inside_their_turns_only():
    images = run_steps(build_solver(use_mvdr=True), 20).build_filter().compute_images(SPECTRA, [1])[:, :, 0]
    expected = (np.sqrt(np.mean(np.abs(MIXING) ** 2, axis=1)) * np.sign(MIXING[:, 1]))[:, :, None] * SIGNALS
    assert not images[:, ~ACTIVITY].any()
    assert np.linalg.norm(images - expected) < 0.3 * np.linalg.norm(expected)
