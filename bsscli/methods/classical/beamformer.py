"""Beamformers: non-iterative baselines that need the directions of arrival."""

from bsscli.dsp.beamformers import design_delay_and_sum, design_null_beamformer
from bsscli.methods.base import Method
from bsscli.methods.classical.steering import build_steering_vectors, has_doa
from bsscli.methods.pca import skip_pca
from bsscli.methods.problem import Problem, require
from bsscli.solvers.demixing.beamformer import BeamformerSolver, design_mvdr_beamformer

BEAMFORMER_DESIGNS = {
    "null": lambda steering, spectra: design_null_beamformer(steering),
    "delay-and-sum": lambda steering, spectra: design_delay_and_sum(steering),
    "mvdr": design_mvdr_beamformer,
}


def _build_solver(problem: Problem) -> BeamformerSolver:
    steering = build_steering_vectors(problem)
    return BeamformerSolver(BEAMFORMER_DESIGNS[require(problem.options.variant)](steering, problem.spectra), steering)


BEAMFORMER = Method(
    name="beamformer",
    summary="Delay-and-sum, null or MVDR filters steered at the sources. Baselines: reverberation limits them.",
    paper="Van Veen and Buckley 1988, Beamforming: a versatile approach to spatial filtering",
    apply_pca=skip_pca,
    build=_build_solver,
    defaults={"variant": "null"},
    choices={"variant": tuple(BEAMFORMER_DESIGNS)},
    needs_geometry=True,
    uses_initial_estimate=False,
    fixes_order=has_doa,
)
