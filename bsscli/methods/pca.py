"""The PCA steps that a method can declare. Each returns the problem with its whitened components."""

from dataclasses import replace

from bsscli.dsp.pca import Whitening
from bsscli.methods.problem import Problem
from bsscli.numerics import linalg
from bsscli.solvers.demixing.base import WhitenedSpectra
from bsscli.solvers.demixing.warm_start import choose_component_count, fit_demixing_to_estimate


def keep_principal_components(problem: Problem, component_count: int | None) -> Problem:
    """Whiten to `component_count` components, in order of decreasing power, or symmetrically (ZCA) if it is None."""
    whitening = Whitening.fit(problem.spectra, component_count)
    return replace(problem, components=WhitenedSpectra(problem.spectra, whitening))


def skip_pca(problem: Problem) -> Problem:
    return problem


def whiten_all_channels(problem: Problem) -> Problem:
    return keep_principal_components(problem, problem.channel_count)


def whiten_for_demixing(problem: Problem) -> Problem:
    """Keep one component per source, or every component with `--no-pca`."""
    source_count, channel_count = problem.source_count, problem.channel_count
    if not problem.options.pca or source_count == channel_count:
        return whiten_all_channels(problem)
    if problem.initial_estimate is None:
        return keep_principal_components(problem, source_count)
    # The row space of the fitted filters is a better signal subspace than the principal components are.
    whitened = keep_principal_components(problem, choose_component_count(source_count, channel_count)).whitened
    whitening, demixing = whitened.whitening, fit_demixing_to_estimate(whitened, problem.initial_estimate)
    del whitened
    reduced = whitening.restrict_to_row_space(demixing)
    return replace(
        problem,
        components=WhitenedSpectra(problem.spectra, reduced),
        fitted_demixing=linalg.matmul(demixing, whitening.matrix @ reduced.inverse),
    )


def whiten_for_full_rank(problem: Problem) -> Problem:
    """Keep more components than sources, because a full-rank model uses them."""
    if problem.options.pca and not problem.options.plain:
        return keep_principal_components(problem, choose_component_count(problem.source_count, problem.channel_count))
    return whiten_all_channels(problem)
