"""Online AuxIVA, which updates its filters frame by frame."""

from dataclasses import replace

import numpy as np

from bsscli.errors import InputError
from bsscli.methods.base import Method
from bsscli.methods.pca import skip_pca
from bsscli.methods.problem import Problem, require
from bsscli.solvers.demixing.online import OnlineDemixer, UpdateSchedule, VarianceFunction
from bsscli.solvers.demixing.time_varying import OnlineAuxivaSolver
from bsscli.solvers.demixing.update_rules import UPDATE_RULES

VARIANCE_FUNCTIONS: dict[str, VarianceFunction] = {
    "blend": lambda power, frame_power: np.sqrt(power * frame_power),
    "gauss": lambda power, frame_power: frame_power,
    "laplace": lambda power, frame_power: np.sqrt(frame_power),
}
"""`blend` is the geometric mean of the power of a time-frequency bin and the mean power of its frame."""
WINDOW_MS = 128
UPDATE_INTERVAL_SECONDS = 0.192
REWEIGHTING_WINDOW_SECONDS = 2.0
LOADING_DECAY_SECONDS = 0.1
REALIGNMENT_INTERVAL_SECONDS = 8.0
WARM_UP_SECONDS = 10


def build_online_demixer(
    problem: Problem, demixing: np.ndarray, update_rule: str, density: str, loading_decay_seconds: float
) -> OnlineDemixer:
    """Build the demixer of a streaming method. With `--plain`, it updates at every frame and never reweights one."""
    frame_rate = problem.frame_rate
    schedule = UpdateSchedule(require(problem.options.half_life) * frame_rate, loading_decay_seconds * frame_rate)
    if not problem.options.plain:
        update_interval = max(1, round(UPDATE_INTERVAL_SECONDS * frame_rate))
        reweighted_count = update_interval * max(4, round(REWEIGHTING_WINDOW_SECONDS * frame_rate / update_interval))
        realignment_interval = REALIGNMENT_INTERVAL_SECONDS * frame_rate if demixing.shape[1] > 1 else np.inf
        schedule = replace(
            schedule, interval=update_interval, recent=reweighted_count, realignment=realignment_interval
        )
    return OnlineDemixer(
        demixing, problem.frequencies, frame_rate, schedule, UPDATE_RULES[update_rule], VARIANCE_FUNCTIONS[density]
    )


def build_streaming_auxiva(problem: Problem) -> OnlineDemixer:
    bin_count, channel_count, _ = problem.spectra.shape
    update_rule, is_overdetermined = require(problem.options.update), problem.source_count < channel_count
    if is_overdetermined and update_rule != "ip":
        raise InputError(f"--update {update_rule} cannot use spare channels online; use ip, or select --channels.")
    # DCT rows use every channel, so that no output is initialized on a silent channel and remains there.
    dct_rows = np.cos(np.outer(range(problem.source_count), np.arange(channel_count) + 0.5) * np.pi / channel_count)
    demixing = np.broadcast_to(dct_rows if is_overdetermined else np.eye(channel_count), (bin_count, *dct_rows.shape))
    return build_online_demixer(problem, demixing, update_rule, require(problem.options.density), LOADING_DECAY_SECONDS)


def _build_solver(problem: Problem) -> OnlineAuxivaSolver:
    warm_up_frame_count = round(WARM_UP_SECONDS * problem.rate / problem.stft.hop)
    return OnlineAuxivaSolver(build_streaming_auxiva(problem), problem.spectra, warm_up_frame_count)


ONLINE_AUXIVA = Method(
    name="online-auxiva",
    summary="Updates its filters frame by frame, so it tracks moving talkers. The default of `bss stream`.",
    paper="Taniguchi and others 2014, An auxiliary-function approach to online independent vector analysis for "
    "real-time blind source separation",
    apply_pca=skip_pca,
    build=_build_solver,
    defaults={"iterations": 1, "update": "ip", "density": "blend", "half_life": 1.5},
    plain_defaults={"iterations": 0, "density": "gauss"},
    choices={"update": tuple(UPDATE_RULES), "density": tuple(VARIANCE_FUNCTIONS)},
    uses_initial_estimate=False,
    choose_window_ms=lambda source_count, channel_count: WINDOW_MS,
    count_extra_arrays=lambda source_count, channel_count: source_count * channel_count,
)
