"""Multichannel NMF by multiplicative updates, with a Gaussian or Student's t likelihood."""

from dataclasses import replace

import numpy as np

from bsscli.methods.base import Method
from bsscli.methods.full_rank.initialization import (
    choose_window_ms,
    estimate_covariances_and_power,
    initialize_nmf_model,
)
from bsscli.methods.pca import whiten_for_full_rank
from bsscli.methods.problem import Problem, require
from bsscli.numerics import linalg
from bsscli.numerics.hermitian import limit_condition_number
from bsscli.numerics.outer_products import NOISE_FLOOR
from bsscli.solvers.full_rank.base import SpatialCovariances
from bsscli.solvers.full_rank.mnmf import MnmfSolver
from bsscli.source_models.constrained_nmf import build_partitioned_model
from bsscli.source_models.nmf import NmfModel, draw_random_factors


def _initialize_with_identity(problem: Problem) -> tuple[np.ndarray, NmfModel]:
    """Return covariances that are the identity at the microphones, and an NMF of the mixture split among the sources.

    This is the paper's start. Only the NMF tells the sources apart, so the result varies widely with the seed.
    """
    source_count, whitened, whitening = problem.source_count, problem.whitened, problem.whitened.whitening
    bin_power = linalg.compute_power(whitening.inverse).mean(axis=(1, 2), keepdims=True)
    covariance = limit_condition_number(linalg.compute_gram(whitening.matrix) * bin_power, whitened.dtype)
    power = linalg.compute_power(problem.spectra).sum(axis=1)[None]
    power = power / (power.mean(axis=2, keepdims=True) + 1e-30) + NOISE_FLOOR
    total_basis_count = source_count * require(problem.options.bases)
    mixture_nmf = NmfModel(*draw_random_factors(power.shape, total_basis_count, whitened.dtype, problem.rng))
    for _ in range(2):
        mixture_nmf.fit_to_power(power, whitened.blocks)
    bases = np.stack(np.hsplit(mixture_nmf.bases[0], source_count))
    activations = np.stack(np.vsplit(mixture_nmf.activations[0], source_count))
    return covariance[:, None].repeat(source_count, axis=1), NmfModel(bases, activations)


def _build_solver(problem: Problem) -> MnmfSolver:
    whitened, options = problem.whitened, problem.options
    is_identity = options.variant == "identity"
    if is_identity:
        covariances, nmf = _initialize_with_identity(problem)
    else:
        covariances, power = estimate_covariances_and_power(problem)
        nmf = initialize_nmf_model(problem, power)
    spatial_model = SpatialCovariances(covariances, whitened.dtype, nu=options.nu)
    source_model = build_partitioned_model(nmf, problem.rng, keep_source_assignment=not is_identity)
    return MnmfSolver(whitened.spectra, whitened.whitening, spatial_model, source_model)


MNMF = Method(
    name="mnmf",
    summary="NMF with a full-rank spatial covariance per source. Allows more sources than microphones.",
    paper="Sawada and others 2013, Multichannel extensions of non-negative matrix factorization",
    apply_pca=whiten_for_full_rank,
    build=_build_solver,
    defaults={"iterations": 10, "bases": 24, "variant": "spatial"},
    plain_defaults={"iterations": 200, "bases": 10},
    choices={"variant": ("spatial", "identity")},
    monotone=True,
    underdetermined=True,
    can_skip_pca=True,
    choose_window_ms=choose_window_ms,
    count_extra_arrays=lambda source_count, channel_count: 2 * channel_count + 4 * source_count,
)

T_MNMF = replace(
    MNMF,
    name="t-mnmf",
    summary="MNMF with a Student's t likelihood, which is more robust to outliers.",
    paper="K. Kitamura and others 2016, Student's t multichannel nonnegative matrix factorization",
    defaults={**MNMF.defaults, "nu": 10.0},
)
