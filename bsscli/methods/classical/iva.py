"""Independent vector analysis by the natural gradient."""

from bsscli.methods.base import Method
from bsscli.methods.classical.auxiva import SPHERICAL_MODELS
from bsscli.methods.problem import Problem, require
from bsscli.solvers.demixing.base import DemixingSolver
from bsscli.solvers.demixing.natural_gradient import build_gradient_rules


def _build_solver(problem: Problem) -> DemixingSolver:
    model = SPHERICAL_MODELS[require(problem.options.density)]()
    rule = build_gradient_rules(problem.options.plain)[require(problem.options.update)]
    return DemixingSolver(problem.whitened, problem.initialize_demixing(), model, rule)


IVA = Method(
    name="iva",
    summary="The model of auxiva, fitted by the natural gradient: the original form, which needs more iterations.",
    paper="Kim, Eltoft and Lee 2006, Independent vector analysis: an extension of ICA to multivariate components",
    build=_build_solver,
    defaults={"iterations": 10, "update": "natural", "density": "laplace"},
    plain_defaults={"iterations": 200},
    choices={"update": tuple(build_gradient_rules(plain=True)), "density": tuple(SPHERICAL_MODELS)},
    monotone=True,
)
