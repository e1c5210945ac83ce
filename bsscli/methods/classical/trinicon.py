"""TRINICON with second-order statistics."""

from bsscli.methods.base import Method
from bsscli.methods.pca import whiten_all_channels
from bsscli.methods.problem import Problem
from bsscli.solvers.demixing.trinicon import OnlineTriniconSolver, TriniconSolver

WINDOW_MS = 256
"""The filters are a quarter as long: 1024 taps at 16 kHz."""


def _build_solver(problem: Problem) -> TriniconSolver:
    solver_class = OnlineTriniconSolver if problem.options.plain else TriniconSolver
    return solver_class(
        problem.spectra, problem.whitened, problem.source_count, problem.stft.size, problem.initial_estimate
    )


TRINICON = Method(
    name="trinicon",
    summary="Adapts FIR filters block by block to decorrelate the outputs. Broadband: no permutation problem.",
    paper="Buchner, Aichner and Kellermann 2005, A generalization of blind source separation algorithms for "
    "convolutive mixtures based on second-order statistics",
    apply_pca=whiten_all_channels,
    build=_build_solver,
    defaults={"iterations": 50},
    plain_defaults={"iterations": 1},
    choose_window_ms=lambda source_count, channel_count: WINDOW_MS,
    count_extra_arrays=lambda source_count, channel_count: source_count**2 + 4 * source_count * channel_count,
)
