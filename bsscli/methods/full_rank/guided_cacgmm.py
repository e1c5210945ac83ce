"""Guided source separation, from the turns of `--rttm` or of the analysis."""

import numpy as np

from bsscli.config.options import Options
from bsscli.dsp.activity import rasterize_turns
from bsscli.errors import UsageError
from bsscli.methods.base import Method
from bsscli.methods.pca import keep_principal_components
from bsscli.methods.problem import Problem, require
from bsscli.solvers.full_rank.cacgmm import CacgmmSolver
from bsscli.solvers.full_rank.guided_cacgmm import AdaptiveGuidedCacgmmSolver, GuidedCacgmmSolver

MAX_COMPONENTS = 4
GIVEN_MARGIN_SECONDS, ESTIMATED_MARGIN_SECONDS = 0.3, 3
"""How far outside its turns a source may be active. Estimated turns miss much of the overlap."""


def _apply_pca(problem: Problem) -> Problem:
    keeps_all = problem.options.plain or not problem.options.pca
    return keep_principal_components(problem, problem.channel_count if keeps_all else MAX_COMPONENTS)


def _build_solver(problem: Problem) -> CacgmmSolver:
    guidance, options, stft = require(problem.guidance), problem.options, problem.stft
    times = (np.arange(1, problem.spectra.shape[2] + 1) * stft.hop - stft.size / 2) / problem.rate
    use_mvdr = options.variant == "mvdr"
    activity = rasterize_turns(
        guidance.turns, problem.source_count, times, stft.size / problem.rate / 2 * options.plain
    )
    if options.plain:
        return GuidedCacgmmSolver(problem.whitened, activity, use_mvdr)
    margin = GIVEN_MARGIN_SECONDS if guidance.is_given else ESTIMATED_MARGIN_SECONDS
    allowed = rasterize_turns(guidance.turns, problem.source_count, times, margin)
    if not guidance.is_given:
        allowed |= ~activity.any(axis=0)
    speech_presence = guidance.noise.estimate_speech_presence(problem.spectra, problem.frequencies)
    return AdaptiveGuidedCacgmmSolver(problem.whitened, activity, allowed, speech_presence, use_mvdr)


def _validate_options(options: Options) -> None:
    if options.doa:
        raise UsageError("guided-cacgmm follows the turns, not directions; omit --doa.")


GUIDED_CACGMM = Method(
    name="guided-cacgmm",
    summary="Spatial clustering guided by who speaks when. For conversations, with any number of talkers.",
    paper="Boeddeker and others 2018, Front-end processing for the CHiME-5 dinner party scenario",
    apply_pca=_apply_pca,
    build=_build_solver,
    defaults={"iterations": 4, "variant": "wiener"},
    plain_defaults={"iterations": 20, "variant": "mvdr"},
    choices={"variant": ("wiener", "mask", "mvdr")},
    validate_options=_validate_options,
    underdetermined=True,
    can_skip_pca=True,
    uses_turns=True,
)
