"""The variants of ILRMA that differ from it only in the source model."""

from dataclasses import replace

from bsscli.methods.low_rank.ilrma import ILRMA
from bsscli.methods.problem import Problem, require
from bsscli.solvers.demixing.base import DemixingSolver
from bsscli.source_models.constrained_nmf import SparseNmfModel, build_partitioned_model
from bsscli.source_models.heavy_tailed import GeneralizedGaussianNmfModel, StudentTNmfModel
from bsscli.source_models.nmf import NmfModel


def _build_partitioned_solver(problem: Problem) -> DemixingSolver:
    # With a uniformly random partition, a blind initialization tends to split the sources by frequency band.
    model = build_partitioned_model(NmfModel(*problem.draw_nmf_factors()), problem.rng, keep_source_assignment=True)
    return problem.build_demixing_solver(model)


PARTITIONED_ILRMA = replace(
    ILRMA,
    name="ilrma-partitioned",
    summary="ILRMA with one pool of bases and a partitioning function. For sources of unequal complexity.",
    build=_build_partitioned_solver,
)

T_ILRMA = replace(
    ILRMA,
    name="t-ilrma",
    summary="ILRMA with Student's t sources, which is more robust to outliers.",
    paper="Mogami and others 2017, Independent low-rank matrix analysis based on complex Student's t-distribution",
    build=lambda problem: problem.build_demixing_solver(
        StudentTNmfModel(*problem.draw_nmf_factors(), require(problem.options.nu), require(problem.options.domain))
    ),
    defaults={**ILRMA.defaults, "nu": 100.0, "domain": 1.0},
)

GGD_ILRMA = replace(
    ILRMA,
    name="ggd-ilrma",
    summary="ILRMA with generalized Gaussian sources, for sources that are sparser than NMF can model.",
    paper="Kitamura and others 2018, Generalized independent low-rank matrix analysis using heavy-tailed distributions",
    build=lambda problem: problem.build_demixing_solver(
        GeneralizedGaussianNmfModel(
            *problem.draw_nmf_factors(), require(problem.options.beta), require(problem.options.domain)
        )
    ),
    defaults={**ILRMA.defaults, "beta": 1.95, "domain": 1.0},
)

SPARSE_ILRMA = replace(
    ILRMA,
    name="sparse-ilrma",
    summary="ILRMA with an L1 prior on the activations, for sources that are often silent.",
    build=lambda problem: problem.build_demixing_solver(
        SparseNmfModel(*problem.draw_nmf_factors(), require(problem.options.sparsity))
    ),
    defaults={**ILRMA.defaults, "sparsity": 0.01},
    monotone=False,
)
