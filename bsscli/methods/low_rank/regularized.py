"""ILRMA with a spatial prior that regularizes the demixing filters toward a null beamformer."""

from dataclasses import replace

import numpy as np

from bsscli.dsp.beamformers import design_null_beamformer, replace_singular_with_identity
from bsscli.dsp.doa import compute_steered_response
from bsscli.methods.classical.steering import build_steering_vectors, has_doa
from bsscli.methods.low_rank.ilrma import ILRMA
from bsscli.methods.problem import Problem, require
from bsscli.numerics import linalg
from bsscli.numerics.assignment import find_best_permutations
from bsscli.numerics.outer_products import OutputPower
from bsscli.solvers.demixing.base import DemixingSolver
from bsscli.solvers.demixing.regularized import RegularizedDemixingSolver
from bsscli.solvers.demixing.update_rules import update_ip
from bsscli.source_models.nmf import NmfModel

MIN_GAIN = 1e-3


def _build_solver(problem: Problem) -> RegularizedDemixingSolver:
    whitened, demixing, options = problem.whitened, problem.initialize_demixing(), problem.options
    steering = build_steering_vectors(problem)
    beamformer = design_null_beamformer(steering)
    # The penalty applies to the filters for the microphones. Dividing by the RMS of a bin makes it scale-invariant.
    bin_rms = np.linalg.norm(whitened.whitening.inverse, axis=(1, 2), keepdims=True) / steering.shape[1] ** 0.5
    model = NmfModel(*problem.draw_nmf_factors())
    if problem.initial_estimate is None:
        demixing = replace_singular_with_identity(
            replace_singular_with_identity(beamformer) @ whitened.whitening.inverse / bin_rms, 1e6
        )
    else:
        responses = compute_steered_response(whitened.compute_mixing(demixing), steering).sum(axis=0)
        demixing = demixing[:, find_best_permutations(responses[None])[0]]
        model.warm_up(OutputPower(whitened, demixing))
        # Project back to the first microphone, to match the scale of the beamformer.
        gains = whitened.compute_mixing(demixing)[:, 0] / bin_rms[:, 0]
        gains[np.abs(gains) < MIN_GAIN] = MIN_GAIN
        demixing = demixing * gains[:, :, None]
        model.rescale(linalg.compute_power(gains).T)

    def compute_prior_weight(iteration: int) -> float:
        annealing_factor = max(0.5 - iteration / max(require(options.iterations), 1), 0) if options.anneal else 1
        return require(options.weight) * annealing_factor

    initial_solver = DemixingSolver(whitened, demixing, model, update_ip)
    return RegularizedDemixingSolver(
        initial_solver, whitened.whitening.matrix * bin_rms, beamformer, compute_prior_weight
    )


REGULARIZED_ILRMA = replace(
    ILRMA,
    name="regularized-ilrma",
    summary="ILRMA regularized toward the source directions. For a known geometry; outputs follow --doa.",
    paper="Mitsui and others 2018, Vectorwise coordinate descent algorithm for spatially regularized ILRMA",
    build=_build_solver,
    defaults={"iterations": 10, "bases": 24, "weight": 0.1, "anneal": True},
    plain_defaults={"iterations": 100, "bases": 2, "weight": 10.0},
    choices={},
    monotone=False,
    needs_geometry=True,
    can_skip_pca=False,
    fixes_order=has_doa,
)
