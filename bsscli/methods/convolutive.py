"""Joint dereverberation and separation: ILRMA and FastMNMF2 with prediction taps.

With `--plain`, the taps and the demixing matrices share one STFT, as published. No window suits both, so by default the
demixing is that of the cascade with WPE, and synthesis fits each source's taps in WPE's short STFT.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bsscli.dsp.masks import find_recorded_frames
from bsscli.methods.full_rank.fastmnmf import FASTMNMF, build_fastmnmf_solver
from bsscli.methods.low_rank.ilrma import ILRMA, build_ilrma_solver
from bsscli.methods.problem import Problem, require
from bsscli.solvers.base import Solver
from bsscli.solvers.demixing.base import DemixingSolver
from bsscli.solvers.demixing.convolutive import CONVOLUTIVE_UPDATE_RULES, ConvolutiveSolver

MIN_FRAMES_PER_REGRESSOR = 4
"""With fewer, the taps would cancel the sources of a short clip."""
DEFAULTS, PLAIN_DEFAULTS = {"taps": 32, "dereverb": True}, {"taps": 4, "dereverb": False}


def _build_solver(build_demixing_solver: Callable[[Problem], DemixingSolver], problem: Problem) -> Solver:
    solver, options = build_demixing_solver(problem), problem.options
    if not options.plain:
        return solver
    frame_count = int(find_recorded_frames(problem.spectra).any(axis=0).sum())
    tap_count = min(require(options.taps), frame_count // (MIN_FRAMES_PER_REGRESSOR * problem.channel_count))
    if not tap_count:
        return solver
    # Frames that overlap by more than half a window would predict the direct sound.
    delay = math.ceil(problem.stft.size / (2 * problem.stft.hop))
    rule = CONVOLUTIVE_UPDATE_RULES[require(options.update)]
    return ConvolutiveSolver(solver, problem.spectra, range(delay, delay + tap_count), rule)


ILRMA_T = replace(
    ILRMA,
    name="ilrma-t",
    summary="ILRMA that also removes reverberation, with prediction taps for each source.",
    paper="Ikeshita and others 2019, Independent low-rank matrix analysis with decorrelation learning",
    build=partial(_build_solver, build_ilrma_solver),
    defaults={**ILRMA.defaults, **DEFAULTS},
    plain_defaults={**ILRMA.plain_defaults, **PLAIN_DEFAULTS},
    choices={"update": tuple(CONVOLUTIVE_UPDATE_RULES)},
    can_skip_pca=False,
    count_extra_arrays=lambda source_count, channel_count: 4 * channel_count + source_count,
)

AR_FASTMNMF = replace(
    FASTMNMF,
    name="ar-fastmnmf",
    summary="FastMNMF2 that also removes reverberation, with prediction taps for each source.",
    paper="Sekiguchi and others 2021, Autoregressive fast multichannel nonnegative matrix factorization for joint "
    "blind source separation and dereverberation",
    build=partial(_build_solver, build_fastmnmf_solver),
    defaults={**FASTMNMF.defaults, **DEFAULTS},
    plain_defaults={**FASTMNMF.plain_defaults, **PLAIN_DEFAULTS},
    choices={"update": tuple(CONVOLUTIVE_UPDATE_RULES)},
    count_extra_arrays=lambda source_count, channel_count: 7 * channel_count + 4 * source_count,
)
