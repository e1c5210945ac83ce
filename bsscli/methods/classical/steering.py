"""Directions of arrival (DOAs) and steering vectors, for the methods that use the array geometry."""

import numpy as np

from bsscli.config.options import Options
from bsscli.dsp.doa import cluster_doas
from bsscli.dsp.steering import compute_steering_vectors
from bsscli.methods.pca import whiten_for_demixing
from bsscli.methods.problem import Problem, require
from bsscli.solvers.demixing.per_bin_ica import run_per_bin_ica


def resolve_doas(problem: Problem, mixing: np.ndarray | None = None) -> np.ndarray:
    """Return `--doa`, or else DOAs in ascending degrees from `mixing`, the initial estimate or per-bin ICA."""
    if problem.options.doa:
        return np.array(problem.options.doa)
    if mixing is None:
        reduced_problem = whiten_for_demixing(problem)
        whitened, demixing = reduced_problem.whitened, reduced_problem.initialize_demixing()
        if problem.initial_estimate is None:
            demixing = run_per_bin_ica(whitened, demixing)
        mixing = whitened.compute_mixing(demixing)
    return cluster_doas(mixing, problem.frequencies, require(problem.positions))


def build_steering_vectors(problem: Problem) -> np.ndarray:
    """Return the steering vectors of the sources, (bins, channels, sources)."""
    return compute_steering_vectors(require(problem.positions), problem.frequencies, resolve_doas(problem))


def has_doa(options: Options) -> bool:
    return options.doa is not None
