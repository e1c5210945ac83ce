"""Compare the optimized ILRMA and AuxIVA with float64 reference implementations of the published equations."""

from itertools import product

import numpy as np
import pytest
from scipy.linalg import eigh

from bsscli.dsp.pca import Whitening
from bsscli.numerics import outer_products, parallel
from bsscli.solvers.demixing.base import DemixingSolver, WhitenedSpectra
from bsscli.solvers.demixing.update_rules import UPDATE_RULES
from bsscli.source_models.nmf import NmfModel, draw_random_factors
from bsscli.source_models.per_bin import PerBinLaplaceModel
from bsscli.source_models.spherical import SphericalGaussianModel, SphericalLaplaceModel
from tests.support.synthetic_problems import run_steps

BIN_COUNT, FRAME_COUNT = 12, 160
MODELS = ["nmf", "laplace", "gauss"]


def update_scale_only(demixing, covariances):
    """Minimize the auxiliary function over the scale of each row. This decreases the cost but separates nothing."""
    demixing /= np.sqrt(np.einsum("fni,fnij,fnj->fn", demixing, covariances, demixing.conj()).real)[:, :, None]


def build_demixing_solver(model, rule, source_count, channel_count=None, dtype=np.complex128):
    rng, channel_count = np.random.default_rng(source_count), channel_count or source_count
    variances = (
        rng.gamma(1, size=(BIN_COUNT, channel_count, 2))
        @ rng.gamma(0.5, size=(2, FRAME_COUNT))
        * rng.gamma(1, size=(channel_count, FRAME_COUNT))
    )
    innovations, mixing = (
        rng.normal(size=(BIN_COUNT, channel_count, column_count, 2)).view(complex)[..., 0]
        for column_count in (FRAME_COUNT, channel_count)
    )
    spectra = (mixing @ (np.sqrt(variances + 0.05) * innovations)).astype(dtype)
    whitened = WhitenedSpectra(spectra, Whitening.fit(spectra, channel_count))
    models = {"laplace": SphericalLaplaceModel(), "gauss": SphericalGaussianModel(), "per bin": PerBinLaplaceModel()}
    models["nmf"] = NmfModel(*draw_random_factors((source_count, BIN_COUNT, FRAME_COUNT), 3, whitened.dtype, rng))
    return DemixingSolver(
        whitened,
        whitened.build_identity(source_count),
        models[model],
        (UPDATE_RULES | {"scale only": update_scale_only})[rule],
    )


def compute_reference_weights(model, power, bases, activations):
    if model != "nmf":
        level = np.broadcast_to(power.mean(axis=1, keepdims=True), power.shape)
        return level**-0.5 if model == "laplace" else 1 / level
    for p, b, h in zip(power, bases, activations, strict=True):
        b *= np.sqrt((p / (b @ h) ** 2) @ h.T / (1 / (b @ h) @ h.T))
        h *= np.sqrt(b.T @ (p / (b @ h) ** 2) / (b.T @ (1 / (b @ h))))
    return 1 / (bases @ activations)


def apply_reference_update(rule, w, x, weights):
    """Update `w` (sources, channels) in one bin, given `x` (channels, frames) and `weights` (sources, frames)."""
    source_count = len(w)
    u = [(x * phi) @ x.conj().T / FRAME_COUNT for phi in weights]

    def set_normalized_row(n, vector):
        w[n] = vector.conj() / np.sqrt((vector.conj() @ u[n] @ vector).real)

    for n in range(0, source_count, 2 if rule == "ip2" else 1):
        if rule == "ip":
            set_normalized_row(n, np.linalg.inv(w @ u[n])[:, n])
        elif rule == "ip2":
            pair = [n, (n + 1) % source_count]
            spans = [np.linalg.inv(w @ u[k])[:, pair] for k in pair]
            _, vectors = eigh(*(span.conj().T @ u[k] @ span for k, span in zip(pair, spans, strict=True)))
            for k, span, vector in zip(pair, spans, vectors.T[::-1], strict=True):
                set_normalized_row(k, span @ vector)
        else:
            y = w @ x
            power = (weights * np.abs(y[n]) ** 2).mean(axis=1)
            v = (weights * y * y[n].conj()).mean(axis=1) / power
            v[n] = 1 - power[n] ** -0.5
            w -= np.outer(v, w[n])


@pytest.mark.parametrize("source_count", [2, 3, 4])
@pytest.mark.parametrize("rule", ["ip", "ip2", "iss"])
@pytest.mark.parametrize("model", MODELS)
def test_step_in_float32_blocks_and_threads_matches_reference(model, rule, source_count, monkeypatch):
    monkeypatch.setattr(parallel, "BLOCK_VALUES", 1000)
    monkeypatch.setattr(outer_products, "NOISE_FLOOR", 0)
    solver = build_demixing_solver(model, rule, source_count, dtype=np.complex64)
    x, w = solver.whitened.spectra.astype(complex), solver.demixing.copy()
    factors = [getattr(solver.model, name, np.zeros(0)).astype(float) for name in ("bases", "activations")]
    for _ in range(3):
        with parallel.use_threads(2):
            solver.step()
        weights = compute_reference_weights(model, np.abs(w @ x).swapaxes(0, 1) ** 2, *factors)
        for index in range(BIN_COUNT):
            apply_reference_update(rule, w[index], x[index], weights[:, index])
    actual, expected = (np.einsum("fmn,fnk->fmnk", np.linalg.inv(matrix), matrix) for matrix in (solver.demixing, w))
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def compute_cost_history(solver):
    return [run_steps(solver, 1).compute_cost() for _ in range(15)]


@pytest.mark.parametrize(("source_count", "channel_count"), [(2, 2), (3, 3), (5, 5), (1, 3), (2, 4), (3, 5)])
@pytest.mark.parametrize(
    ("model", "rule"), [*product([*MODELS, "per bin"], ["ip", "ip2", "iss"]), ("nmf", "iss2"), ("nmf", "ipa")]
)
def test_step_decreases_cost_monotonically_and_more_than_rescaling(model, rule, source_count, channel_count):
    costs, baseline_costs = (
        compute_cost_history(build_demixing_solver(model, name, source_count, channel_count))
        for name in (rule, "scale only")
    )
    assert np.diff(costs).max() <= 1e-9
    if rule in ("iss", "iss2") and source_count == 1:
        # ISS cannot leave the row space of W, so with one row its optimal update is the rescaling itself.
        np.testing.assert_allclose(costs, baseline_costs, atol=1e-9)
    else:
        assert costs[-1] < costs[0] - 1e-3
        assert costs[-1] < baseline_costs[-1] - 0.01
