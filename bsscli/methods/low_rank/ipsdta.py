"""Independent positive semidefinite tensor analysis."""

from bsscli.methods.base import Method
from bsscli.methods.problem import Problem
from bsscli.numerics.outer_products import OutputPower
from bsscli.solvers.demixing.ipsdta import IpsdtaSolver
from bsscli.source_models.nmf import NmfModel
from bsscli.source_models.psdtf import PsdtfModel


def _build_solver(problem: Problem) -> IpsdtaSolver:
    demixing, nmf = problem.initialize_demixing(), NmfModel(*problem.draw_nmf_factors())
    if problem.initial_estimate is not None:
        nmf.warm_up(OutputPower(problem.whitened, demixing))
    return IpsdtaSolver(problem.whitened, demixing, PsdtfModel(nmf.bases, nmf.activations, problem.options.nu))


IPSDTA = Method(
    name="ipsdta",
    summary="ILRMA with correlations between adjacent frequency bins. Gaussian, or Student's t with --nu.",
    paper="Ikeshita 2018, Independent positive semidefinite tensor analysis in blind source separation",
    build=_build_solver,
    defaults={"iterations": 5, "bases": 24, "nu": None},
    plain_defaults={"iterations": 100, "bases": 2},
    monotone=True,
    count_extra_arrays=lambda source_count, channel_count: 2 * source_count,
)
