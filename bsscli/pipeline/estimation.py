"""Estimation of a separator from an excerpt: method selection, STFT selection, iterations and realignment."""

from dataclasses import dataclass, replace

import numpy as np

from bsscli.config.options import Options
from bsscli.dsp.stft import IdentityTransform, Transform
from bsscli.errors import InputError
from bsscli.methods import registry
from bsscli.methods.base import Method
from bsscli.methods.problem import Problem
from bsscli.numerics.assignment import apply_permutations, find_best_permutations
from bsscli.numerics.linalg import compute_power
from bsscli.pipeline.analysis.method_selection import choose_method
from bsscli.pipeline.analysis.microphone_layout import has_unequal_channels
from bsscli.pipeline.initialization.turn_based import estimate_outputs_from_activity
from bsscli.pipeline.initialization.window_search import WindowSearch
from bsscli.pipeline.memory import needs_whole_recording
from bsscli.pipeline.postprocessing.confidence import estimate_confidence, estimate_panned_confidence
from bsscli.pipeline.postprocessing.tracking_filter import choose_tracking_strength
from bsscli.pipeline.preprocessing import trimming
from bsscli.pipeline.preprocessing.muffled_channels import select_full_band_channel
from bsscli.pipeline.result import EstimationDiagnostics
from bsscli.pipeline.separator import StftSeparator
from bsscli.pipeline.stft_selection import (
    PLAIN_WINDOW_MS,
    build_quarter_hop_stft,
    build_requested_stft,
    build_stft_for_duration,
)
from bsscli.progress import ProgressCallback
from bsscli.solvers.base import Solver
from bsscli.solvers.loop import run_solver


@dataclass(frozen=True)
class EstimationResult:
    separator: StftSeparator
    options: Options
    """The options, with every automatic choice resolved."""
    fixed_order: bool
    """Whether the method or `--doa` defines the source order."""
    energy: np.ndarray
    """Shape (sources, channels). Unless `ref_mic` is set, every column holds the energy at the default reference."""
    tracking_strength: float
    """The weight of the time-varying post-filter."""
    diagnostics: EstimationDiagnostics
    warnings: tuple[str, ...]


def estimate_separator(
    signals: np.ndarray,
    activity: np.ndarray | None,
    rate: int,
    options: Options,
    positions: np.ndarray | None,
    progress: ProgressCallback,
) -> EstimationResult:
    """Estimate a separator from unit-power `signals`, shape (channels, samples). `options.sources` must be resolved.

    If the sources take turns, `activity` says when each is active, as booleans of shape (sources, samples).
    """
    source_count = int(options.sources)
    if not needs_whole_recording(options):
        sounding = trimming.find_sounding_samples(signals, rate)
        signals, activity = signals[:, sounding], None if activity is None else activity[:, sounding]
    method = choose_method(signals, rate, source_count, options)
    check_source_count(method, source_count, len(signals))
    reference = 0 if options.plain else select_full_band_channel(signals, rate)
    stft, bin_count, initial_estimate, window_scores = _select_stft(
        method, signals, reference, activity, rate, options, progress
    )
    resolved = registry.apply_method_defaults(options, method)
    if not method.time_domain:
        resolved = replace(resolved, window_ms=None, fft_size=stft.size, hop=stft.hop)

    spectra = stft.compute_stft(signals, bin_count)  # STFT
    problem = method.apply_pca(Problem(spectra, source_count, resolved, stft, rate, initial_estimate, positions))  # PCA
    solver = method.build(problem)  # initialize
    costs = iterate_solver(solver, resolved.iterations or 0, options, progress)  # solve
    separator, solver_diagnostics = StftSeparator(solver.build_filter(), stft, bin_count), solver.get_diagnostics()
    del solver, problem
    separator, images = _project_back_and_realign(
        separator, spectra, reference, initial_estimate, method
    )  # project back
    del initial_estimate
    outputs = stft.compute_istft(images, signals.shape[1])  # inverse STFT
    del images

    mixing, is_automatic = separator.mixing, options.ref_mic is None and not options.plain and positions is None
    if is_automatic and mixing is not None and has_unequal_channels(mixing, separator.compute_frequencies(rate)):
        options, resolved = replace(options, ref_mic="own"), replace(resolved, ref_mic="own")
    energy = _compute_source_energy(separator, spectra, outputs, options)
    if method.time_domain and (gains := separator.mixing) is not None:
        metrics, warnings = estimate_panned_confidence(outputs, signals, gains[0], reference, rate)
    else:
        metrics, warnings = estimate_confidence(outputs, signals, rate)
    # The post-filter would only degrade an output that is already masked, or the exact solution of an instantaneous
    # mixture.
    post_filter = (
        options.post_filter and separator.spatial_filter.is_linear and not (options.plain or method.time_domain)
    )
    return EstimationResult(
        separator=replace(separator, source_tap_count=0 if options.plain else resolved.taps or 0),
        options=replace(resolved, post_filter=post_filter, iterations=resolved.iterations and max(costs)),
        fixed_order=method.fixes_order(resolved),
        energy=energy,
        tracking_strength=choose_tracking_strength(outputs, rate) if post_filter else 0,
        diagnostics=EstimationDiagnostics(
            window_scores, costs, solver_diagnostics, metrics.get("blind_score"), metrics.get("confidence")
        ),
        warnings=(*solver_diagnostics.warnings, *warnings),
    )


def _select_stft(
    method: Method,
    signals: np.ndarray,
    reference: int,
    activity: np.ndarray | None,
    rate: int,
    options: Options,
    progress: ProgressCallback,
) -> tuple[Transform, int, np.ndarray | None, dict[int, float]]:
    """Return the STFT, its number of occupied bins, and the window search's initial estimate and scores, if it runs."""
    if method.time_domain:
        return IdentityTransform(), 1, None, {}
    source_count, stft = int(options.sources), build_requested_stft(options, rate, signals.shape[1])
    method_window_ms = method.choose_window_ms(source_count, len(signals))
    bandwidth_fraction = 1.0 if options.plain else trimming.estimate_bandwidth_fraction(signals, rate)
    if (
        not method.uses_initial_estimate
        or options.plain
        or method.uses_own_alignment(options)
        or source_count > len(signals)
    ):
        stft = stft or build_stft_for_duration(method_window_ms or PLAIN_WINDOW_MS, rate)
        return stft, trimming.count_occupied_bins(stft, bandwidth_fraction), None, {}
    search = WindowSearch(np.roll(signals, -reference, axis=0) if reference else signals, rate, bandwidth_fraction)
    outputs = None if activity is None else estimate_outputs_from_activity(search.signals, round(search.rate), activity)
    best = search.find_best_candidate(
        source_count, stft.size if stft and not method_window_ms else None, outputs, progress
    )
    stft = stft or (
        build_stft_for_duration(method_window_ms, rate)
        if method_window_ms
        else build_quarter_hop_stft(best.fft_size * search.decimation_factor)
    )
    bin_count = trimming.count_occupied_bins(stft, bandwidth_fraction)
    return stft, bin_count, stft.compute_stft(search.synthesize_initial_estimate(best), bin_count), search.scores


def iterate_solver(
    solver: Solver, max_iterations: int, options: Options, progress: ProgressCallback
) -> dict[int, float]:
    return run_solver(
        solver,
        max_iterations,
        early_stopping=options.iterations is None and not options.plain,
        progress=lambda iteration: progress("estimating", iteration, max_iterations),
    )


def _project_back_and_realign(
    separator: StftSeparator, spectra: np.ndarray, reference: int, initial_estimate: np.ndarray | None, method: Method
) -> tuple[StftSeparator, np.ndarray]:
    """Return the separator and its images at channel `reference`, with each bin aligned to `initial_estimate`."""
    images = separator.compute_images(spectra, [reference])[:, :, 0]
    if initial_estimate is None or not method.realigns_permutations or method.output_count is not None:
        return separator, images
    permutations = _align_to_initial_estimate(images, initial_estimate)
    return separator.permute_sources(permutations), apply_permutations(images, permutations)


def _compute_source_energy(
    separator: StftSeparator, spectra: np.ndarray, outputs: np.ndarray, options: Options
) -> np.ndarray:
    if options.ref_mic is None:
        return np.tile(np.vecdot(outputs, outputs)[:, None], spectra.shape[1])
    channels = range(spectra.shape[1])
    return np.transpose(
        [compute_power(separator.compute_images(spectra, [channel])).sum(axis=(0, 2, 3)) for channel in channels]
    )


def check_source_count(method: Method, source_count: int, channel_count: int) -> None:
    if source_count > channel_count and not method.underdetermined:
        alternatives = ", ".join(name for name, other in registry.METHODS.items() if other.underdetermined)
        raise InputError(
            f"{method.name} cannot find {source_count} sources with {channel_count} usable channels; "
            f"lower --sources, or use one of {alternatives}."
        )


def _align_to_initial_estimate(images: np.ndarray, initial_estimate: np.ndarray) -> np.ndarray:
    """Return the per-bin permutations that match `images` to `initial_estimate`, shape (bins, sources).

    The global source order stays the one that the solver has for most of the energy.
    """
    cross_power = compute_power(np.vecdot(initial_estimate[:, :, None], images[:, None]).astype(complex))
    explained_energy = cross_power / (np.vecdot(initial_estimate, initial_estimate).real[:, :, None] + 1e-30)
    return find_best_permutations(explained_energy)[:, find_best_permutations(explained_energy.sum(axis=0).T[None])[0]]
