"""The start of the window search for sources that take turns. It needs no permutation alignment."""

import numpy as np

from bsscli.config.options import Options
from bsscli.dsp.activity import extract_turns
from bsscli.dsp.noise_estimation import estimate_noise
from bsscli.methods.full_rank.guided_cacgmm import GUIDED_CACGMM
from bsscli.methods.problem import Guidance
from bsscli.pipeline.guided_separation import resolve_guided_options, separate_by_turns


def estimate_outputs_from_activity(signals: np.ndarray, rate: int, activity: np.ndarray) -> np.ndarray | None:
    """Return masked outputs, shape (sources, samples), or None if a source is never active.

    `activity`, shape (sources, steps), covers the same time as `signals`.
    """
    if not activity.any(axis=1).all():
        return None
    turns = extract_turns(activity, signals.shape[1] / rate / activity.shape[1], 0, 0)
    options = resolve_guided_options(Options(variant="mask", denoise=False), GUIDED_CACGMM, rate, signals.shape[1])
    guidance = Guidance(turns, False, estimate_noise(signals, rate))
    return separate_by_turns(signals, rate, guidance, options, [0], np.zeros(len(activity), int)).images[:, 0]
