"""Separation of spectra that the caller computed, by a method as published."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Never

import numpy as np
from numpy.typing import ArrayLike

from bsscli.config.options import Options
from bsscli.dsp.stft import Stft
from bsscli.errors import UsageError
from bsscli.methods import registry
from bsscli.methods.base import Method
from bsscli.methods.problem import Problem
from bsscli.numerics import linalg
from bsscli.pipeline.estimation import check_source_count
from bsscli.pipeline.postprocessing.localization import get_microphone_positions
from bsscli.solvers.base import DemixingFilter, Solver, SpatialFilter
from bsscli.solvers.loop import run_solver
from bsscli.source_models.user_defined import UserDefinedModel

type WeightFunction = Callable[[np.ndarray], ArrayLike]
type IterationCallback = Callable[[int, np.ndarray | None, float], object]

CUSTOMIZABLE_METHOD = "auxiva"
"""It has no state but the demixing matrices, so a user-defined source model can take the place of its own."""
NOMINAL_RATE_HZ = 16_000


@dataclass(frozen=True, eq=False)
class StftResult:
    """The result of `bsscli.separate_stft`."""

    sources: np.ndarray
    """The source images at the first channel, shape (bins, sources, frames)."""
    demixing: np.ndarray | None
    """Before projection back, shape (bins, sources, channels). None for a method without demixing matrices."""
    mixing: np.ndarray | None
    """The inverse of `demixing`, shape (bins, channels, sources), or None like it."""
    costs: dict[int, float]
    """The evaluated costs by iteration number: all of them with a callback."""


@dataclass(frozen=True)
class _UnknownStft(Stft):
    """The caller's transform, of which only the frequency grid is known."""

    def compute_stft(self, *arguments: object, **keywords: object) -> Never:
        raise UsageError("This method needs the waveforms, not only their spectra; use bsscli.separate.")

    compute_istft = compute_stft


def separate_spectra(
    spectra: np.ndarray,
    rate: int | None,
    options: Options,
    initial_demixing: np.ndarray | None,
    compute_weights: WeightFunction | None,
    callback: IterationCallback | None,
) -> StftResult:
    """Separate complex `spectra`, shape (bins, channels, frames), which are finite and not all zero."""
    method = registry.get_method(options.method)
    _check_method(method, options, rate, compute_weights)
    registry.validate_options(options)
    bin_count, channel_count, _ = spectra.shape
    if options.sources == "auto":
        default_count = len(options.doa or ()) or method.get_source_count(options) or channel_count
        options = replace(options, sources=default_count if initial_demixing is None else initial_demixing.shape[1])
    source_count = int(options.sources)
    check_source_count(method, source_count, channel_count)
    if initial_demixing is not None and source_count < channel_count:
        if not method.can_skip_pca or options.update in ("iss", "iss2"):
            raise UsageError(
                f"With these options, {method.name} needs initial_demixing with one row for each of the "
                f"{channel_count} channels, not {source_count}; omit initial_demixing, or pass fewer channels."
            )
        options = replace(options, pca=False)
    options = registry.apply_method_defaults(options, method)
    # One scale for all channels gives the solvers unit power without changing the problem.
    scale = np.abs(spectra).max()
    normalized = np.ascontiguousarray(spectra / scale, np.complex64)
    rms = np.sqrt(linalg.compute_power(normalized).mean(dtype=float))
    normalized /= np.float32(rms)
    scale = float(scale * rms)
    fft_size = options.fft_size or max(2 * (bin_count - 1), 1)
    stft = _UnknownStft(fft_size, options.hop or max(fft_size // 4, 1))
    if stft.bin_count < bin_count:
        raise UsageError(f"fft_size={fft_size} gives {stft.bin_count} bins, but spectra has {bin_count}; omit it.")
    positions = get_microphone_positions(options, channel_count, tuple(range(channel_count)))
    problem = method.apply_pca(
        Problem(normalized, source_count, options, stft, rate or NOMINAL_RATE_HZ, positions=positions)
    )
    if initial_demixing is None and method.name == CUSTOMIZABLE_METHOD and source_count == channel_count:
        initial_demixing = np.eye(channel_count)  # Unlike in `Problem`, the bins keep their levels, as published.
    solver = _build_solver(method, problem, initial_demixing, compute_weights)

    def get_demixing(spatial_filter: SpatialFilter) -> np.ndarray | None:
        return spatial_filter.demixing / scale if isinstance(spatial_filter, DemixingFilter) else None

    def report_iteration(iteration: int, cost: float) -> None:
        if callback:  # The filter of an online method varies with time, and building it takes a pass over the frames.
            callback(iteration, None if method.is_online else get_demixing(solver.build_filter()), cost)

    costs = run_solver(
        solver, options.iterations or 0, early_stopping=False, callback=report_iteration if callback else None
    )
    spatial_filter = solver.build_filter()
    sources = spatial_filter.compute_images(normalized, [0])[:, :, 0].astype(spectra.dtype) * scale
    mixing = spatial_filter.mixing * scale if isinstance(spatial_filter, DemixingFilter) else None
    return StftResult(sources, get_demixing(spatial_filter), mixing, costs)


def _check_method(method: Method, options: Options, rate: int | None, compute_weights: WeightFunction | None) -> None:
    if method.time_domain or method.uses_turns or method.needs_close_microphones or "model" in method.defaults:
        raise UsageError(f"{method.name} needs the waveforms, not only their spectra; use bsscli.separate.")
    if rate is None and (options.has_geometry or method.is_online):
        raise UsageError(f"With these options, {method.name} needs the sample rate in Hz; give rate.")
    if compute_weights and (method.name != CUSTOMIZABLE_METHOD or options.density):
        raise UsageError(f"source_model replaces the density of {CUSTOMIZABLE_METHOD}; omit method and density.")


def _build_solver(
    method: Method, problem: Problem, initial_demixing: np.ndarray | None, compute_weights: WeightFunction | None
) -> Solver:
    if initial_demixing is not None and problem.components is not None:
        demixing = initial_demixing @ problem.whitened.whitening.inverse
        if demixing.shape[1] <= demixing.shape[2]:
            # For whitened input, a row's squared norm is its output power. Each source gets a mean power of 1.
            demixing = demixing / np.sqrt(linalg.compute_power(demixing).sum(axis=2).mean(axis=0))[:, None]
            problem = replace(problem, fitted_demixing=np.asfortranarray(demixing, complex))
    if compute_weights:
        return problem.build_demixing_solver(UserDefinedModel(compute_weights))
    solver = method.build(problem)
    uses_start = problem.fitted_demixing is not None and np.array_equal(
        getattr(solver, "demixing", ()), problem.fitted_demixing
    )
    if initial_demixing is not None and not uses_start:
        raise UsageError(f"{method.name} cannot start from given demixing matrices; omit initial_demixing.")
    return solver
