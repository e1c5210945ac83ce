"""Maximum-likelihood ICA in the time domain."""

from bsscli.methods.base import Method
from bsscli.methods.pca import skip_pca
from bsscli.methods.problem import Problem, require
from bsscli.solvers.demixing.instantaneous import InfomaxSolver, InstantaneousSolver, JointDiagonalizationSolver
from bsscli.source_models.contrasts import CONTRASTS


def _build_solver(problem: Problem) -> InstantaneousSolver:
    signals, source_count, rate, options = problem.spectra[0], problem.source_count, problem.rate, problem.options
    if options.update == "second-order":
        return JointDiagonalizationSolver(signals, source_count, rate, published=options.plain)
    contrast, use_natural_gradient = CONTRASTS[require(options.density)], options.update == "natural"
    return InfomaxSolver(
        signals, source_count, rate, contrast, use_natural_gradient, growth=1 if options.plain else 1.3
    )


INFOMAX = Method(
    name="infomax",
    summary="Maximum-likelihood ICA with a fixed density or time-varying variances. For instantaneous mixtures.",
    paper="Bell and Sejnowski 1995, An information-maximization approach to blind separation and blind deconvolution",
    apply_pca=skip_pca,
    build=_build_solver,
    defaults={"iterations": 500, "update": "natural", "density": "logcosh"},
    choices={"update": ("natural", "gradient", "second-order"), "density": tuple(CONTRASTS)},
    monotone=True,
    time_domain=True,
)
