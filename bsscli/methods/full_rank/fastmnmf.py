"""FastMNMF2."""

from dataclasses import replace

import numpy as np

from bsscli.methods.full_rank.initialization import estimate_covariances_and_power, initialize_nmf_model
from bsscli.methods.full_rank.mnmf import MNMF
from bsscli.methods.problem import Problem, require
from bsscli.numerics.linalg import normalize_rows
from bsscli.numerics.outer_products import OutputPower
from bsscli.solvers.demixing.update_rules import UPDATE_RULES
from bsscli.solvers.demixing.warm_start import fit_demixing_to_estimate
from bsscli.solvers.full_rank.fast_mnmf import FastMnmfSolver, FastMnmfSourceModel
from bsscli.source_models.nmf import NmfModel

INITIAL_BASIS_COUNT = 2
BLIND_MIN_DIRECTIVITY = 0.05
WARM_START_MIN_DIRECTIVITY = 0.01


def build_fastmnmf_solver(problem: Problem) -> FastMnmfSolver:
    whitened, rule = problem.whitened, UPDATE_RULES[require(problem.options.update)]
    source_count, component_count = problem.source_count, whitened.channel_count
    source_indices = np.arange(component_count) % source_count
    directivity = source_indices == np.arange(source_count)[:, None]
    if problem.options.plain:
        directivity |= np.arange(source_count)[:, None] % component_count == np.arange(component_count)
        basis_count = require(problem.options.bases)
        initial_nmf = NmfModel(*problem.draw_nmf_factors(min(INITIAL_BASIS_COUNT, basis_count)))
        model = FastMnmfSourceModel(initial_nmf, np.maximum(directivity, BLIND_MIN_DIRECTIVITY))
        final_nmf = NmfModel(*problem.draw_nmf_factors()) if basis_count > INITIAL_BASIS_COUNT else None
        return FastMnmfSolver(whitened, normalize_rows(whitened.whitening.inverse), model, rule, final_nmf)
    if problem.initial_estimate is None:
        _, power = estimate_covariances_and_power(problem)
        demixing = fit_demixing_to_estimate(whitened, np.sqrt(power[source_indices]).swapaxes(0, 1))
        directivity = np.where(directivity.any(axis=1, keepdims=True), directivity, 1 / component_count)
    else:
        demixing = fit_demixing_to_estimate(whitened, problem.initial_estimate[:, source_indices])
        power = OutputPower(whitened, demixing[:, :source_count]).compute_all_bins()
    nmf = initialize_nmf_model(problem, power)
    model = FastMnmfSourceModel(nmf, np.maximum(directivity, WARM_START_MIN_DIRECTIVITY))
    return FastMnmfSolver(whitened, demixing, model, rule)


FASTMNMF = replace(
    MNMF,
    name="fastmnmf",
    summary="A full-rank model at nearly the speed of ILRMA. For reverberation, diffuse noise and spare microphones.",
    paper="Sekiguchi and others 2020, Fast multichannel nonnegative matrix factorization with directivity-aware "
    "jointly-diagonalizable spatial covariance matrices",
    build=build_fastmnmf_solver,
    defaults={"iterations": 10, "bases": 24, "update": "ip"},
    plain_defaults={"iterations": 200, "bases": 8},
    choices={"update": tuple(UPDATE_RULES)},
)
