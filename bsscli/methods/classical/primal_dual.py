"""IVA and harmonic vector analysis by primal-dual splitting."""

from dataclasses import replace

from bsscli.methods.base import Method
from bsscli.methods.problem import Problem, require
from bsscli.solvers.demixing.primal_dual import PrimalDualSolver
from bsscli.source_models.masks import GroupThresholdMask, HarmonicMask, MaskModel

WARM_START_SCALE = 4.0
"""The norm of the rows of W at a warm start. A smaller W takes relatively larger steps, which undo the start."""


def _build_solver(problem: Problem, model: MaskModel, rho: float) -> PrimalDualSolver:
    demixing = problem.initialize_demixing() * (1 if problem.options.plain else WARM_START_SCALE)
    return PrimalDualSolver(problem.whitened, demixing, model, rho, require(problem.options.alpha))


def _build_iva_solver(problem: Problem) -> PrimalDualSolver:
    whitened, rho = problem.whitened, require(problem.options.rho)
    # This weight makes the scale of the warm start stationary, at any duration.
    balanced_weight = (whitened.bin_count / whitened.frame_count) ** 0.5 / WARM_START_SCALE
    return _build_solver(problem, GroupThresholdMask(1 if problem.options.plain else balanced_weight, rho), rho)


def _build_hva_solver(problem: Problem) -> PrimalDualSolver:
    # The mask is independent of the scale, so rho would only rescale W.
    return _build_solver(problem, HarmonicMask(problem.whitened.spectra.shape, problem.whitened.dtype), rho=1)


PDS_IVA = Method(
    name="pds-iva",
    summary="Laplace IVA, solved by primal-dual splitting in many small steps.",
    paper="Yatabe and Kitamura 2018, Determined blind source separation via proximal splitting algorithm",
    build=_build_iva_solver,
    defaults={"iterations": 20, "rho": 1.0, "alpha": 1.0},
    plain_defaults={"iterations": 200},
    count_extra_arrays=lambda source_count, channel_count: 6 * source_count,
)

HVA = replace(
    PDS_IVA,
    name="hva",
    summary="Primal-dual splitting with a mask that enhances harmonics. For voices and pitched instruments.",
    paper="Yatabe and Kitamura 2021, Determined BSS based on time-frequency masking and its application to harmonic "
    "vector analysis",
    build=_build_hva_solver,
    defaults={"iterations": 20, "alpha": 1.0},
    count_extra_arrays=lambda source_count, channel_count: 7 * source_count,
)
