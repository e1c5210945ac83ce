"""Frequency-domain ICA: independent ICA in each bin, then permutation alignment."""

from functools import partial

import numpy as np

from bsscli.config.options import Options
from bsscli.errors import UsageError
from bsscli.methods.base import Method
from bsscli.methods.classical.steering import resolve_doas
from bsscli.methods.problem import Problem, require
from bsscli.solvers.demixing.fdica import FdicaSolver
from bsscli.solvers.demixing.natural_gradient import build_gradient_rules
from bsscli.solvers.demixing.update_rules import UPDATE_RULES
from bsscli.solvers.permutation import classical
from bsscli.solvers.permutation.agglomerative import align_permutations

GEOMETRIC_ALIGNERS = ("doa", "sawada")
PUBLISHED_ALIGNERS = ("correlation", *GEOMETRIC_ALIGNERS)


def _find_permutations(problem: Problem, power: np.ndarray, mixing: np.ndarray) -> np.ndarray:
    aligner_name = problem.options.permutation
    if aligner_name == "correlation":
        return classical.align_by_correlation(power, mixing)
    if aligner_name not in GEOMETRIC_ALIGNERS:
        return align_permutations(power, mixing)
    frequencies, positions, doas = problem.frequencies, require(problem.positions), resolve_doas(problem, mixing)
    if aligner_name == "doa":
        return classical.align_by_doa(mixing, frequencies, positions, doas)
    return classical.align_by_doa_and_correlation(power, mixing, frequencies, positions, doas)


def _build_solver(problem: Problem) -> FdicaSolver:
    rule = (UPDATE_RULES | build_gradient_rules(problem.options.plain))[require(problem.options.update)]
    is_aligned = problem.initial_estimate is not None or problem.source_count == 1
    return FdicaSolver(
        problem.whitened,
        problem.initialize_demixing(),
        rule,
        None if is_aligned else partial(_find_permutations, problem),
    )


def _validate_options(options: Options) -> None:
    if options.permutation in GEOMETRIC_ALIGNERS and not options.has_geometry:
        raise UsageError(
            f"--permutation {options.permutation} needs the geometry; give --mic-spacing or --mic-positions."
        )


FDICA = Method(
    name="fdica",
    summary="Runs ICA in each frequency bin, then aligns the permutations. Has the weakest source assumptions.",
    paper="Smaragdis 1998, Blind separation of convolved mixtures in the frequency domain",
    build=_build_solver,
    defaults={"iterations": 20, "update": "ip2", "permutation": "graph"},
    plain_defaults={"iterations": 200, "update": "natural", "permutation": "correlation"},
    choices={
        "update": (*UPDATE_RULES, *build_gradient_rules(plain=True)),
        "permutation": ("graph", *PUBLISHED_ALIGNERS),
    },
    validate_options=_validate_options,
    monotone=True,
    uses_own_alignment=lambda options: options.permutation in PUBLISHED_ALIGNERS,
)
