"""Independent low-rank matrix analysis."""

from bsscli.methods.base import Method
from bsscli.methods.problem import Problem
from bsscli.solvers.demixing.base import DemixingSolver
from bsscli.solvers.demixing.update_rules import UPDATE_RULES
from bsscli.source_models.nmf import NmfModel


def build_ilrma_solver(problem: Problem) -> DemixingSolver:
    return problem.build_demixing_solver(NmfModel(*problem.draw_nmf_factors()))


ILRMA = Method(
    name="ilrma",
    summary="Models each source's spectrogram by NMF. The general-purpose method for speech and music.",
    paper="Kitamura and others 2016, Determined blind source separation unifying IVA and NMF",
    build=build_ilrma_solver,
    defaults={"iterations": 5, "bases": 24, "update": "ip"},
    plain_defaults={"iterations": 100, "bases": 2},
    choices={"update": tuple(UPDATE_RULES)},
    monotone=True,
    can_skip_pca=True,
)
