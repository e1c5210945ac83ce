"""The blind spatial subtraction array, which extracts one talker from diffuse noise."""

from collections import deque

import numpy as np

from bsscli.config.options import Options
from bsscli.errors import UsageError
from bsscli.methods.base import Method
from bsscli.methods.classical.online_auxiva import WINDOW_MS, build_online_demixer
from bsscli.methods.pca import whiten_all_channels
from bsscli.methods.problem import Problem, require
from bsscli.solvers.base import DemixingFilter, SpatialFilter
from bsscli.solvers.demixing.bssa import BssaConfig, BssaSolver
from bsscli.solvers.demixing.spatial_subtraction import split_target_and_noise

LOADING_DECAY_SECONDS = 4
"""In diffuse noise, a filter that is estimated from a shorter interval cancels part of the target."""
PAUSE_HISTORY_SECONDS = 6
"""The length of the most recent interval of a stream that is searched for pauses of the target."""


def _build_config(problem: Problem) -> BssaConfig:
    options = problem.options
    return BssaConfig(
        positions=require(problem.positions),
        frequencies=problem.frequencies,
        target_doa=np.array(options.doa) if options.doa else None,
        is_published_variant=options.variant == "published",
        subtraction_factor=require(options.subtraction),
        gain_floor=require(options.floor),
    )


def _build_solver(problem: Problem) -> BssaSolver:
    return BssaSolver(problem.spectra, problem.whitened, _build_config(problem))


class StreamingBssa:
    """Estimates the subtraction filter one frame at a time."""

    def __init__(self, problem: Problem) -> None:
        bin_count, channel_count, _ = problem.spectra.shape
        self._config = config = _build_config(problem)
        if config.target_doa is None:
            demixing = np.full((bin_count, 1, channel_count), 1 / channel_count)
        else:
            demixing = config.design_delay_and_sum(config.target_doa)
        self._demixer = build_online_demixer(problem, demixing, "ip", "gauss", LOADING_DECAY_SECONDS)
        history_frame_count = round(PAUSE_HISTORY_SECONDS * problem.rate / problem.stft.hop) + 1
        self._powers: deque[np.ndarray] = deque(maxlen=history_frame_count)
        self._filter: SpatialFilter | None = None

    def push(self, frame: np.ndarray) -> SpatialFilter:
        previous_filter = self._demixer.filters
        demixing_filter = self._demixer.push(frame)
        if frame.any() or not self._powers:
            self._powers.append(split_target_and_noise(demixing_filter, frame[:, :, None])[1][:, :, 0])
        if self._filter is None or demixing_filter is not previous_filter:
            self._filter = self._build_subtraction_filter(demixing_filter)
        return self._filter

    def _build_subtraction_filter(self, demixing_filter: DemixingFilter) -> SpatialFilter:
        if self._config.is_published_variant:
            return self._config.build_published_filter(demixing_filter)
        return self._config.build_calibrated_filter(demixing_filter, np.moveaxis(np.array(self._powers), 0, 2))


def _validate_options(options: Options) -> None:
    if options.doa and len(options.doa) > 1:
        raise UsageError(f"bssa extracts one target, but --doa has {len(options.doa)} directions; give only one.")
    if options.sources not in ("auto", 1, 2):
        raise UsageError(f"bssa writes one target and the residual, not {options.sources} sources; omit --sources.")


BSSA = Method(
    name="bssa",
    summary="Extracts one talker from diffuse noise by subtracting ICA's noise estimate. Also writes the residual.",
    paper="Takahashi and others 2009, Blind spatial subtraction array for speech enhancement in noisy environment",
    apply_pca=whiten_all_channels,
    build=_build_solver,
    defaults={"iterations": 10, "variant": "calibrated", "subtraction": 2.0, "floor": 0.1},
    plain_defaults={"iterations": 50, "variant": "published", "subtraction": 1.4, "floor": 0.2},
    choices={"variant": ("calibrated", "published")},
    validate_options=_validate_options,
    monotone=True,
    needs_geometry=True,
    uses_initial_estimate=False,
    choose_window_ms=lambda source_count, channel_count: WINDOW_MS,
    fixes_order=lambda options: True,
    get_source_count=lambda options: 1,
    output_count=2,
)
