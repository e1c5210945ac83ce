"""Auxiliary-function-based independent vector analysis."""

from bsscli.methods.base import Method
from bsscli.methods.problem import require
from bsscli.solvers.demixing.update_rules import UPDATE_RULES
from bsscli.source_models.spherical import SphericalGaussianModel, SphericalLaplaceModel

SPHERICAL_MODELS = {"laplace": SphericalLaplaceModel, "gauss": SphericalGaussianModel}

AUXIVA = Method(
    name="auxiva",
    summary="Couples the bins of each source through its power per frame. The fastest iteration; suits speech.",
    paper="Ono 2011, Stable and fast update rules for independent vector analysis based on "
    "auxiliary function technique",
    build=lambda problem: problem.build_demixing_solver(SPHERICAL_MODELS[require(problem.options.density)]()),
    defaults={"iterations": 20, "update": "ip", "density": "gauss"},
    plain_defaults={"iterations": 50, "density": "laplace"},
    choices={"update": tuple(UPDATE_RULES), "density": tuple(SPHERICAL_MODELS)},
    monotone=True,
    can_skip_pca=True,
)
