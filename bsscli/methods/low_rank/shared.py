"""Basis-shared ILRMA: there is one output per channel, and each source is the sum of several outputs."""

from dataclasses import replace

import numpy as np

from bsscli.methods.low_rank.ilrma import ILRMA
from bsscli.methods.pca import whiten_all_channels
from bsscli.methods.problem import Problem
from bsscli.solvers.demixing.grouped import GroupedDemixingSolver
from bsscli.source_models.constrained_nmf import SharedBasisNmfModel


def _build_solver(problem: Problem) -> GroupedDemixingSolver:
    source_indices = np.arange(problem.channel_count) % problem.source_count
    determined_problem = replace(
        problem,
        source_count=problem.channel_count,
        initial_estimate=None if problem.initial_estimate is None else problem.initial_estimate[:, source_indices],
    )
    model = SharedBasisNmfModel(*determined_problem.draw_nmf_factors(), source_indices)
    return GroupedDemixingSolver(determined_problem.build_demixing_solver(model), problem.source_count)


SHARED_ILRMA = replace(
    ILRMA,
    name="ilrma-shared",
    summary="ILRMA on all the microphones, with several outputs summed for each source. For strong reverberation.",
    paper="Kitamura and others 2015, Relaxation of rank-1 spatial constraint in overdetermined blind source separation",
    apply_pca=whiten_all_channels,
    build=_build_solver,
    can_skip_pca=False,
    count_extra_arrays=lambda source_count, channel_count: 6 * (channel_count - source_count),
)
