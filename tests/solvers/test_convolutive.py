"""The invariants of joint dereverberation and demixing, in double precision."""

from itertools import pairwise

import numpy as np
import pytest

from bsscli.dsp.pca import Whitening
from bsscli.solvers.demixing.base import DemixingSolver, WhitenedSpectra
from bsscli.solvers.demixing.convolutive import CONVOLUTIVE_UPDATE_RULES, ConvolutiveSolver
from bsscli.solvers.demixing.convolutive_filter import stack_past_frames
from bsscli.solvers.demixing.update_rules import UPDATE_RULES
from bsscli.solvers.full_rank.fast_mnmf import FastMnmfSolver, FastMnmfSourceModel
from bsscli.source_models.nmf import NmfModel, draw_random_factors

BIN_COUNT, FRAME_COUNT, DELAYS = 6, 300, range(2, 4)
FOR_EACH_RULE = pytest.mark.parametrize("rule", CONVOLUTIVE_UPDATE_RULES)
FOR_EACH_MODEL = pytest.mark.parametrize("model", ["ilrma", "fastmnmf"])


def draw_complex(rng, *shape):
    return rng.normal(size=(*shape, 2)).view(complex)[..., 0]


def simulate_spectra(channel_count):
    """Return an autoregressive mixture and its innovation, the dry mixture."""
    rng = np.random.default_rng(0)
    sources = draw_complex(rng, BIN_COUNT, channel_count, FRAME_COUNT) * rng.uniform(
        0.1, 1, (channel_count, FRAME_COUNT)
    )
    dry = draw_complex(rng, BIN_COUNT, channel_count, channel_count) @ sources
    spectra = dry.copy()
    for frame in range(3, FRAME_COUNT):
        spectra[:, :, frame] += 0.4j * spectra[:, ::-1, frame - 2] + 0.2 * spectra[:, :, frame - 3]
    return spectra, dry


def build_solver(model, rule, channel_count=2):
    spectra = simulate_spectra(channel_count)[0]
    whitened = WhitenedSpectra(spectra, Whitening.fit(spectra, 2))
    nmf = NmfModel(*draw_random_factors((2, BIN_COUNT, FRAME_COUNT), 1, whitened.dtype, np.random.default_rng(1)))
    if model == "ilrma":
        solver = DemixingSolver(whitened, whitened.build_identity(2), nmf, UPDATE_RULES[rule])
    else:
        source_model = FastMnmfSourceModel(nmf, np.eye(2) + 0.05)
        solver = FastMnmfSolver(whitened, whitened.build_identity(2), source_model, UPDATE_RULES[rule])
    return ConvolutiveSolver(solver, spectra, DELAYS, CONVOLUTIVE_UPDATE_RULES[rule])


def draw_update_problem(regressor_count):
    """Return rows [−H, W] for three outputs, and their weighted covariances."""
    rng = np.random.default_rng(0)
    frames = draw_complex(rng, 4, 3, regressor_count + 3, 30)
    return draw_complex(rng, 4, 3, regressor_count + 3), frames @ frames.conj().mT / 30


def test_update_convolutive_ip_equals_unfactorized_form():
    rows, covariances = draw_update_problem(5)
    expected = rows.copy()
    for output in range(3):
        column = np.pad(np.linalg.inv(expected[..., 5:])[..., output], ((0, 0), (5, 0)))
        solution = np.matvec(np.linalg.inv(covariances[:, output]), column)
        expected[:, output] = solution.conj() / np.sqrt(np.vecdot(column, solution).real)[:, None]
    CONVOLUTIVE_UPDATE_RULES["ip"](rows, covariances)
    np.testing.assert_allclose(rows, expected, atol=1e-8)


@FOR_EACH_RULE
def test_convolutive_update_with_uncorrelated_past_equals_update_without_taps(rule):
    rows, covariances = draw_update_problem(1)
    rows[..., 0] = covariances[..., 0, 1:] = covariances[..., 1:, 0] = 0
    expected = rows.copy()
    UPDATE_RULES[rule](expected[..., 1:], covariances[..., 1:, 1:])
    CONVOLUTIVE_UPDATE_RULES[rule](rows, covariances)
    np.testing.assert_allclose(rows, expected, atol=1e-10)


@FOR_EACH_RULE
@FOR_EACH_MODEL
@pytest.mark.parametrize("channel_count", [2, 3])
def test_convolutive_solver_is_monotone_and_keeps_outputs_consistent(model, rule, channel_count):
    solver = build_solver(model, rule, channel_count)
    costs, past = [solver.compute_cost()], stack_past_frames(solver.tap_spectra, DELAYS)
    for _ in range(8):
        solver.step()
        costs.append(solver.compute_cost())
        outputs = solver.solver.demixing @ solver.solver.whitened.spectra - solver.taps @ past
        np.testing.assert_allclose(solver.power.swapaxes(0, 1), np.abs(outputs) ** 2, atol=1e-4)
    assert all(current <= previous + 1e-9 * abs(previous) for previous, current in pairwise(costs))


@FOR_EACH_RULE
@FOR_EACH_MODEL
def test_convolutive_filter_images_sum_to_dereverberated_mixture(model, rule):
    solver, (spectra, dry) = build_solver(model, rule), simulate_spectra(2)
    for _ in range(20):
        solver.step()
    total = solver.build_filter().compute_images(spectra, [0, 1]).sum(axis=1)
    mixing = solver.solver.whitened.compute_mixing(solver.solver.demixing)
    expected = spectra - mixing @ solver.taps @ stack_past_frames(solver.tap_spectra, DELAYS)
    is_unlimited = np.square(np.abs(spectra - expected)).sum(axis=0) < np.square(np.abs(spectra)).sum(axis=0)
    assert is_unlimited.mean() > 0.9
    np.testing.assert_allclose(total[:, is_unlimited], expected[:, is_unlimited], atol=1e-8)
    assert np.linalg.norm(total - dry) < 0.4 * np.linalg.norm(spectra - dry)
