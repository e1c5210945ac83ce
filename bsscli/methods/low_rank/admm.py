"""ILRMA by the alternating direction method of multipliers."""

from dataclasses import replace

from bsscli.config.options import Options
from bsscli.errors import UsageError
from bsscli.methods.low_rank.ilrma import ILRMA
from bsscli.methods.pca import keep_principal_components, whiten_for_demixing
from bsscli.methods.problem import Problem, require
from bsscli.numerics.outer_products import OutputPower
from bsscli.solvers.demixing.admm import BALANCED_GAMMA, AdmmParameters, AdmmSolver
from bsscli.source_models.nmf import NmfModel


def _apply_pca(problem: Problem) -> Problem:
    if problem.initial_estimate is None and problem.source_count == problem.channel_count:
        return keep_principal_components(problem, None)
    return whiten_for_demixing(problem)


def _build_solver(problem: Problem) -> AdmmSolver:
    options = problem.options
    parameters = AdmmParameters(
        require(options.rho), require(options.alpha), require(options.gamma), require(options.epsilon)
    )
    model = NmfModel(*problem.draw_nmf_factors())
    whitened = problem.whitened
    if problem.initial_estimate is not None:
        demixing = problem.initialize_demixing()
        model.warm_up(OutputPower(whitened, demixing))
        return AdmmSolver.from_warm_start(whitened, demixing, model, parameters)
    return AdmmSolver(whitened, whitened.build_identity(problem.source_count), model, parameters)


def _validate_options(options: Options) -> None:
    if not options.plain and (options.gamma or 0) > BALANCED_GAMMA:
        raise UsageError(
            f"--gamma {options.gamma:g} drives every output to zero; give at most {BALANCED_GAMMA:g}, or add --plain."
        )


ADMM_ILRMA = replace(
    ILRMA,
    name="admm-ilrma",
    summary="ILRMA's model, solved by proximal splitting in many small steps.",
    paper="Watarai, Matsumoto, Yamada and Yatabe, about 2024, on ADMM-ILRMA",
    apply_pca=_apply_pca,
    build=_build_solver,
    defaults={"iterations": 100, "bases": 24, "rho": 100.0, "alpha": 1.1, "gamma": 0.0025, "epsilon": 1e-3},
    plain_defaults={"iterations": 2000, "bases": 2},
    choices={},
    validate_options=_validate_options,
    monotone=False,
    can_skip_pca=False,
    count_extra_arrays=lambda source_count, channel_count: 12 * source_count,
)
