"""The spatial covariance models that are fitted by EM."""

from dataclasses import replace

import numpy as np

from bsscli.methods.full_rank.initialization import estimate_covariances_and_power, initialize_nmf_model
from bsscli.methods.full_rank.mnmf import MNMF
from bsscli.methods.problem import Problem, require
from bsscli.numerics import linalg
from bsscli.numerics.outer_products import NOISE_FLOOR
from bsscli.solvers.base import Solver
from bsscli.solvers.full_rank.base import SpatialCovariances, compute_principal_eigenvectors
from bsscli.solvers.full_rank.em import CovarianceEmSolver, MixingEmSolver, UnalignedEmSolver
from bsscli.source_models.constrained_nmf import build_partitioned_model
from bsscli.source_models.unconstrained import UnconstrainedVarianceModel

BLIND_NOISE_RANGE = (0.3, 1e-3)
"""The initial and final noise variance, relative to the power of a bin. Mixing vectors change only while it is high."""
WARM_START_NOISE_RANGE = (1e-4, 1e-6)
"""The same range after a warm start, which a higher noise variance would undo."""
MIXING_PERTURBATION = 0.03


def _draw_mixing_vectors(problem: Problem) -> np.ndarray:
    """Draw complex Gaussian vectors of approximately unit norm, (bins, sources, components, 1)."""
    whitened = problem.whitened
    shape = (whitened.bin_count, problem.source_count, whitened.channel_count, 2)
    return problem.rng.normal(scale=(2 * whitened.channel_count) ** -0.5, size=shape).view(complex)


def _build_loaded_covariances(mixing_vectors: np.ndarray) -> np.ndarray:
    """Add an isotropic term to each rank-1 covariance. EM would be slow to break the symmetry of equal covariances."""
    component_count = mixing_vectors.shape[2]
    return (2 * linalg.compute_gram(mixing_vectors) + np.eye(component_count) / component_count) / 3


def _build_em_mnmf_solver(problem: Problem) -> Solver:
    whitened, options = problem.whitened, problem.options
    if options.plain:
        # Each source starts at one microphone, because random mixing vectors would leave the bins misaligned.
        microphones = np.arange(problem.source_count) % whitened.channel_count
        vectors = whitened.whitening.matrix[:, :, microphones].swapaxes(1, 2)[..., None]
        perturbation = MIXING_PERTURBATION * _draw_mixing_vectors(problem)
        vectors = vectors / np.linalg.norm(vectors, axis=2, keepdims=True) + perturbation
        covariances, power, noise_range = _build_loaded_covariances(vectors), None, BLIND_NOISE_RANGE
    else:
        (covariances, power), noise_range = estimate_covariances_and_power(problem), WARM_START_NOISE_RANGE
    model = initialize_nmf_model(problem, power)
    if options.variant == "arberet":
        noise_covariance = noise_range[0] * whitened.build_identity(whitened.channel_count)
        spatial_model = SpatialCovariances(covariances, whitened.dtype, noise_covariance)
        return CovarianceEmSolver(whitened.spectra, whitened.whitening, spatial_model, model)
    # Rank-1 covariances with a low noise variance need double precision.
    model.bases, model.activations = model.bases.astype(float), model.activations.astype(float)
    if options.variant == "partitioned":
        model = build_partitioned_model(model, problem.rng, keep_source_assignment=power is not None)
    return MixingEmSolver(
        whitened.spectra.astype(complex),
        whitened.whitening,
        compute_principal_eigenvectors(covariances),
        model,
        np.geomspace(*noise_range, max(require(options.iterations), 1)).tolist(),
        require(options.anneal),
    )


def _build_full_rank_solver(problem: Problem) -> Solver:
    whitened = problem.whitened
    if problem.options.plain:
        power = linalg.compute_power(whitened.spectra).sum(axis=1) / problem.source_count + NOISE_FLOOR
        power = power[None].repeat(problem.source_count, axis=0)
        covariances = _build_loaded_covariances(_draw_mixing_vectors(problem))
    else:
        covariances, power = estimate_covariances_and_power(problem)
    solver_class = UnalignedEmSolver if problem.options.plain else CovarianceEmSolver
    spatial_model = SpatialCovariances(covariances, whitened.dtype)
    return solver_class(whitened.spectra, whitened.whitening, spatial_model, UnconstrainedVarianceModel(power))


EM_MNMF = replace(
    MNMF,
    name="em-mnmf",
    summary="Multichannel NMF by EM: point sources in noise, with --variant for pooled bases or full-rank sources.",
    paper="Ozerov and Févotte 2010, Multichannel nonnegative matrix factorization in convolutive mixtures",
    build=_build_em_mnmf_solver,
    defaults={**MNMF.defaults, "variant": "ozerov", "anneal": True},
    plain_defaults={"iterations": 200, "bases": 2},
    choices={"variant": ("ozerov", "partitioned", "arberet")},
    monotone=False,
    count_extra_arrays=lambda source_count, channel_count: 6 * channel_count + 10 * source_count,
)

FULL_RANK = replace(
    MNMF,
    name="full-rank",
    summary="A full-rank spatial covariance per source, with unconstrained variances. For underdetermined mixtures.",
    paper="Duong, Vincent and Gribonval 2010, Under-determined reverberant audio source separation using a full-rank "
    "spatial covariance model",
    build=_build_full_rank_solver,
    defaults={"iterations": 10},
    plain_defaults={"iterations": 200},
    choices={},
)
