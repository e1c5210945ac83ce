"""Geometric source separation."""

from bsscli.methods.base import Method
from bsscli.methods.classical.steering import build_steering_vectors, has_doa
from bsscli.methods.pca import whiten_all_channels
from bsscli.methods.problem import Problem, require
from bsscli.solvers.demixing.geometric import GeometricDecorrelationSolver, GeometricIcaSolver, GeometricSolver

VARIANTS: dict[str, type[GeometricDecorrelationSolver | GeometricIcaSolver]] = {
    "ica": GeometricIcaSolver,
    "decorrelation": GeometricDecorrelationSolver,
}


def _build_solver(problem: Problem) -> GeometricSolver:
    whitened, solver_class = problem.whitened, VARIANTS[require(problem.options.variant)]
    return solver_class(whitened, build_steering_vectors(problem), require(problem.options.weight))


GSS = Method(
    name="gss",
    summary="Blind separation constrained by the source directions, so it needs no permutation alignment.",
    paper="Parra and Alvino 2002, Geometric source separation: merging convolutive source separation with geometric "
    "beamforming",
    apply_pca=whiten_all_channels,
    build=_build_solver,
    defaults={"iterations": 100, "variant": "ica", "weight": 0.1},
    plain_defaults={"variant": "decorrelation"},
    choices={"variant": tuple(VARIANTS)},
    monotone=True,
    needs_geometry=True,
    uses_initial_estimate=False,
    fixes_order=has_doa,
)
