"""FastICA in the time domain."""

from bsscli.methods.base import Method
from bsscli.methods.pca import skip_pca
from bsscli.methods.problem import Problem, require
from bsscli.solvers.demixing.instantaneous import FastIcaSolver
from bsscli.source_models.contrasts import CONTRASTS


def _build_solver(problem: Problem) -> FastIcaSolver:
    contrast, use_deflation = CONTRASTS[require(problem.options.density)], problem.options.update == "deflation"
    return FastIcaSolver(problem.spectra[0], problem.source_count, problem.rate, contrast, use_deflation)


FASTICA = Method(
    name="fastica",
    summary="Maximizes the non-Gaussianity of the outputs. For instantaneous mixtures: panned tracks, sensors.",
    paper="Hyvärinen 1999, Fast and robust fixed-point algorithms for independent component analysis",
    apply_pca=skip_pca,
    build=_build_solver,
    defaults={"iterations": 200, "update": "symmetric", "density": "logcosh"},
    choices={"update": ("symmetric", "deflation"), "density": tuple(CONTRASTS)},
    time_domain=True,
)
