"""Frequency-domain ICA that alternates with null beamforming."""

from functools import partial

import numpy as np

from bsscli.methods.base import Method
from bsscli.methods.classical.steering import has_doa, resolve_doas
from bsscli.methods.problem import Problem, require
from bsscli.solvers.demixing.fast_convergence import FastConvergenceIcaSolver
from bsscli.solvers.demixing.natural_gradient import build_gradient_rules

MAX_INITIAL_DOA_DEGREES = 30


def _build_solver(problem: Problem) -> FastConvergenceIcaSolver:
    rule = build_gradient_rules(problem.options.plain)["nonholonomic"]
    solver = FastConvergenceIcaSolver(
        problem.whitened,
        problem.initialize_demixing(),
        rule,
        problem.frequencies,
        require(problem.positions),
        partial(resolve_doas, problem),
    )
    if problem.initial_estimate is None:
        default_doas = np.linspace(-MAX_INITIAL_DOA_DEGREES, MAX_INITIAL_DOA_DEGREES, problem.source_count)
        solver.demixing = solver.design_null_beamformer(np.array(problem.options.doa or default_doas))
    return solver


FAST_CONVERGENCE_ICA = Method(
    name="fast-convergence-ica",
    summary="Frequency-domain ICA in which a bin may switch to a null beamformer. For a small array of known geometry.",
    paper="Saruwatari and others 2006, Blind source separation based on a fast-convergence algorithm combining ICA "
    "and beamforming",
    build=_build_solver,
    defaults={"iterations": 10},
    plain_defaults={"iterations": 100},
    needs_geometry=True,
    fixes_order=has_doa,
)
