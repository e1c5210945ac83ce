"""Method selection for `--method auto`."""

from dataclasses import replace

import numpy as np

from bsscli.config.options import DECLARATIONS, Options
from bsscli.dsp.delay_detection import is_instantaneous
from bsscli.dsp.masks import EPSILON, build_masking_stft, normalize_power
from bsscli.dsp.pca import compute_covariance
from bsscli.errors import UsageError
from bsscli.methods import registry
from bsscli.methods.base import Method
from bsscli.numerics.linalg import compute_power
from bsscli.pipeline.analysis.close_microphones import LEVEL_BINS, compute_channel_levels, find_close_microphones
from bsscli.pipeline.analysis.excerpt_selection import read_excerpt
from bsscli.pipeline.analysis.result import Analysis
from bsscli.pipeline.postprocessing.confidence import have_correlated_envelopes
from bsscli.pipeline.preprocessing.preprocessor import PreprocessedRecording
from bsscli.solvers.demixing.instantaneous import JointDiagonalizationSolver
from bsscli.solvers.loop import run_solver

CLOSE_MICROPHONE_METHOD = "bleed-wiener"
GUIDED_METHOD = "guided-cacgmm"
UNDERDETERMINED_METHOD = "full-rank"
OVERDETERMINED_METHOD = "ilrma-shared"
MAX_OVERDETERMINED_CHANNELS, MAX_OVERDETERMINED_VALUES = 8, 4_000_000
"""`OVERDETERMINED_METHOD` demixes every channel, so its time and memory grow much faster with them than `ilrma`'s."""
MIN_LEVEL_CONTRAST_DB = 4
MAX_COHERENCE_RATIO = 0.25
"""Gains that truly mix the sources reduce the coherence between close microphones to less than this fraction."""


def choose_chunked_method(recording: PreprocessedRecording, analysis: Analysis, options: Options) -> Method | None:
    """Return the method for close microphones or for turns, if one was requested or suits the recording."""
    if options.method != "auto":
        method = registry.get_method(options.method)
        return method if method.uses_turns or method.needs_close_microphones else None
    channel_count, turn_taking = recording.audio.shape[1], analysis.turn_taking
    has_track_per_source = analysis.close_microphones and analysis.source_count == channel_count
    if (
        has_track_per_source
        and options.ref_mic == "own"
        and not options.denoise
        and not (turn_taking and turn_taking.names)
    ):
        name = CLOSE_MICROPHONE_METHOD
    elif turn_taking and not options.plain:
        name = GUIDED_METHOD
    else:
        return None
    if analysis.source_count <= channel_count:
        if _has_stft_options(options) or not options.post_filter:
            return None
        signals = read_excerpt(recording, analysis.segments[0].excerpt_intervals)
        # ICA with one output keeps only the first principal component, and nearly all of the noise with it.
        if analysis.source_count > 1 and _choose_instantaneous_method(signals, recording.rate, analysis.source_count):
            return None
    return registry.get_method(name) if _accepts_options(name, options) else None


def can_exceed_channel_count(options: Options) -> bool:
    """Return whether `options` leave a method for more talkers than channels."""
    if options.method == "auto":
        return _accepts_options(GUIDED_METHOD, options)
    return registry.get_method(options.method).underdetermined


def _accepts_options(method_name: str, options: Options) -> bool:
    try:
        registry.validate_options(replace(options, method=method_name))
    except UsageError:
        return False
    return True


def choose_method(signals: np.ndarray, rate: int, source_count: int, options: Options) -> Method:
    """Return the requested method, or select one for `signals`, shape (channels, samples)."""
    if options.method != "auto":
        return registry.get_method(options.method)
    if source_count > len(signals):
        registry.validate_options(replace(options, method=UNDERDETERMINED_METHOD))
        return registry.get_method(UNDERDETERMINED_METHOD)
    if not _has_stft_options(options) and (method := _choose_instantaneous_method(signals, rate, source_count)):
        return method
    within_limits = len(signals) <= MAX_OVERDETERMINED_CHANNELS and signals.size <= MAX_OVERDETERMINED_VALUES
    if 4 <= 2 * source_count <= len(signals) and within_limits and options.pca and not options.plain:
        return registry.get_method(OVERDETERMINED_METHOD)
    return registry.get_method(registry.DEFAULT_METHOD)


def _has_stft_options(options: Options) -> bool:
    """Return whether `options` sets a value that only an STFT-domain method supports."""
    names = [name for name, declaration in DECLARATIONS.items() if declaration.per_method]
    names += ["fft_size", "window_ms", "hop", "doa"]
    return not options.pca or any(getattr(options, name) is not None for name in names)


def _choose_instantaneous_method(signals: np.ndarray, rate: int, source_count: int) -> Method | None:
    """Return a time-domain method if the mixture is instantaneous, and None otherwise."""
    if not is_instantaneous(signals, rate):
        return None
    solver = JointDiagonalizationSolver(signals, source_count, rate)
    run_solver(solver, 20, early_stopping=True)
    # The second-order cost is far more accurate, but needs sources whose relative levels vary over time.
    if solver.compute_min_level_contrast_db() < MIN_LEVEL_CONTRAST_DB:
        return registry.get_method("fastica")
    # Talkers at close microphones can also show no constant delay, but gains cannot cancel their crosstalk.
    outputs = solver.build_filter().compute_images(signals[None], [0])[0, :, 0]
    if have_correlated_envelopes(outputs, rate):
        return None
    spectra, output_spectra = (_compute_low_band(each, rate) for each in (signals, outputs))
    if find_close_microphones(compute_channel_levels(spectra)) and (
        _compute_coherence(output_spectra) > MAX_COHERENCE_RATIO * _compute_coherence(spectra)
    ):
        return None
    infomax = registry.get_method("infomax")
    return replace(infomax, defaults={**infomax.defaults, "update": "second-order"})


def _compute_low_band(signals: np.ndarray, rate: int) -> np.ndarray:
    stft = build_masking_stft(rate)
    return stft.compute_stft(normalize_power(signals), min(LEVEL_BINS.stop, stft.bin_count))


def _compute_coherence(spectra: np.ndarray) -> float:
    """Return the mean magnitude-squared coherence of the most coherent pair of channels."""
    covariance = compute_covariance(spectra[LEVEL_BINS])
    power = np.einsum("fii->fi", covariance).real + EPSILON
    return float(np.triu((compute_power(covariance) / power[:, :, None] / power[:, None]).mean(axis=0), 1).max())
