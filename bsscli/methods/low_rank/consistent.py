"""Consistent ILRMA: the source model is fitted to spectrograms that are the STFT of a waveform."""

from dataclasses import replace

from bsscli.methods.low_rank.ilrma import ILRMA, build_ilrma_solver
from bsscli.methods.problem import Problem
from bsscli.solvers.demixing.consistent import ConsistentDemixingSolver


def _build_solver(problem: Problem) -> ConsistentDemixingSolver:
    return ConsistentDemixingSolver(build_ilrma_solver(problem), problem.stft)


CONSISTENT_ILRMA = replace(
    ILRMA,
    name="consistent-ilrma",
    summary="ILRMA with spectrogram consistency, which helps the permutation alignment.",
    paper="Kitamura and Yatabe 2020, Consistent independent low-rank matrix analysis for determined blind source "
    "separation",
    build=_build_solver,
    monotone=False,
    count_extra_arrays=lambda source_count, channel_count: 5 * source_count,
)
