"""Separation of close microphones: each track, less what the other tracks explain."""

from dataclasses import replace

import numpy as np

from bsscli.config.options import Options
from bsscli.dsp.echo_cancellation import cancel_echoes
from bsscli.dsp.masks import EPSILON, build_masking_stft, compute_limiter_gains, find_recorded_frames
from bsscli.dsp.noise_estimation import estimate_noise
from bsscli.dsp.pca import apply_filters
from bsscli.methods import registry
from bsscli.methods.base import Method
from bsscli.methods.problem import Problem, require
from bsscli.numerics.linalg import compute_power
from bsscli.numerics.parallel import map_blocks
from bsscli.numerics.smoothing import compute_moving_average
from bsscli.pipeline.analysis.result import Analysis
from bsscli.pipeline.chunked_estimation import ChunkedEstimator
from bsscli.pipeline.guided_separation import WIENER_WINDOWS_MS, build_wiener_stft
from bsscli.pipeline.postprocessing.localization import SourceLocation
from bsscli.pipeline.preprocessing.preprocessor import PreprocessedRecording
from bsscli.pipeline.result import EstimationDiagnostics, EstimationSummary
from bsscli.solvers.bleed import BleedFilter
from bsscli.solvers.demixing.close_microphones import fit_bleed_filters
from bsscli.solvers.full_rank.guided_wiener import CLOSE_DOMINANCE, apply_guided_wiener_filter
from bsscli.solvers.loop import run_solver

LAST_WINDOW_WEIGHT = 0.7
"""The rest stays with the short window, which is better for a talker who moves."""
MAX_WIENER_HZ = 8000
LINEAR_WINDOW_MS, MAX_LINEAR_HZ, MAX_COHERENCE_HZ = 512, 4000, 1000
MIN_SIGNIFICANT_FRACTION = 0.1
MIN_CANCELLATION_DB = 2
NOISE_SCALE = 0.3
"""The noise stays in the tracks, so an overestimate would leave bleed with it."""
LINEAR_ERROR_RATIO = 0.5
MAX_REMOVAL_RATIO = 4
"""After the linear stage, a time-frequency bin changes by at most this times its remaining bleed, plus
`LINEAR_ERROR_RATIO` times what that stage removed."""


class BleedEstimator(ChunkedEstimator):
    def __init__(self, recording: PreprocessedRecording, analysis: Analysis, method: Method, options: Options) -> None:
        self.recording, self.method, self.bleed_db = recording, method, require(analysis.close_microphones).bleed_db
        channel_count = recording.audio.shape[1]
        self.options = replace(
            registry.apply_method_defaults(options, method),
            sources=channel_count,
            ref_mic="own",
            post_filter=False,
            denoise=None,
        )
        self.reference_channels, self.values_per_sample = np.arange(channel_count)[:, None], 4 * channel_count
        self._costs: dict[int, float] = {}

    def separate_chunk(self, start: int, stop: int) -> np.ndarray:
        rate, stft = self.recording.rate, build_masking_stft(self.recording.rate)
        signals = self.recording.read_trusted_signals(start, stop)
        # A predicted channel is all bleed, and would cancel the tracks from which it was predicted.
        predicted = signals * self.recording.mask.rasterize_damage("dropout", start, stop)
        signals = cancel_echoes(signals - predicted, rate, np.isfinite(self.bleed_db))
        linear, bleed_db = _subtract_coherent_bleed(signals, self.bleed_db, rate)
        spectra = stft.compute_stft(linear)
        solver = self.method.build(Problem(spectra, len(signals), self.options, stft, rate, bleed_db=bleed_db))
        costs = run_solver(solver, require(self.options.iterations), early_stopping=False)
        self._costs, bleed_filter = self._costs or costs, solver.build_filter()
        assert isinstance(bleed_filter, BleedFilter)
        del solver
        tracks = stft.compute_istft(bleed_filter.compute_own_spectra(spectra), stop - start)
        _apply_wiener_filters(tracks, signals, rate)

        # Nothing is added where a recorder was off.
        is_recorded = find_recorded_frames(stft.compute_stft(signals, 64))
        removed = map_blocks(
            lambda *blocks: _limit_removal(*blocks) * is_recorded,
            stft.compute_stft(signals - linear),
            stft.compute_stft(linear - tracks),
            bleed_filter.bleed,
        )
        return signals + predicted - stft.compute_istft(removed, stop - start)

    def summarize(self) -> EstimationSummary:
        diagnostics = EstimationDiagnostics(costs=self._costs)
        return EstimationSummary(self.options, True, diagnostics, [SourceLocation()] * len(self.bleed_db), [])


def _limit_removal(cancelled: np.ndarray, filtered: np.ndarray, bleed: np.ndarray) -> np.ndarray:
    """Return what the linear stage `cancelled`, plus what the later stages `filtered` out, up to a limit.

    The limit bounds any error of the filters by the power of the `bleed` itself, so that no track gets worse.
    """
    limits = MAX_REMOVAL_RATIO * (bleed + 0.3 * compute_moving_average(bleed, 5))
    limits += LINEAR_ERROR_RATIO * compute_power(cancelled)
    return cancelled + filtered * compute_limiter_gains(filtered, limits)


def _subtract_coherent_bleed(signals: np.ndarray, bleed_db: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each channel less what filters predict of it from the others, and the level of the remaining bleed.

    Levels alone overstate the bleed if a track's own source never pauses, so the filters also bound `bleed_db`.
    """
    stft = build_wiener_stft(LINEAR_WINDOW_MS, rate, signals.shape[1])
    spectra = stft.compute_stft(signals, stft.count_bins_below(MAX_LINEAR_HZ, rate))
    demixing = fit_bleed_filters(spectra, bleed_db)
    band = slice(stft.count_bins_below(MAX_COHERENCE_HZ, rate))
    weights = np.sqrt(compute_power(spectra[band]).mean(axis=2)) + EPSILON
    weights /= weights.sum(axis=0)
    # A few significant bins arise by chance, even between isolated tracks.
    demixing *= np.einsum("fkj,fj->kj", demixing[band] != 0, weights) > MIN_SIGNIFICANT_FRACTION
    gains = np.diagonal(np.linalg.inv(demixing + 1e-9 * np.eye(len(signals))), axis1=1, axis2=2)
    # Projection back. A large gain means that the bin's matrix is nearly singular, and so unreliable.
    is_reliable = (np.abs(gains - 1) < 1).all(axis=1)
    cancellation = is_reliable[:, None, None] * (np.eye(len(signals)) - gains[:, :, None] * demixing)
    coherent = np.einsum("fkj,fj->jk", np.abs(cancellation[band]), weights)
    remaining_db = np.minimum(bleed_db - MIN_CANCELLATION_DB, 20 * np.log10(coherent + 1e-7))
    return signals - stft.compute_istft(apply_filters(cancellation, spectra), signals.shape[1]), remaining_db


def _apply_wiener_filters(tracks: np.ndarray, signals: np.ndarray, rate: int) -> None:
    """Refine `tracks` in place. Unlike a gain, these filters also cancel the bleed under a track's own source."""
    noise, channels = estimate_noise(signals, rate), np.arange(len(signals))
    for milliseconds in WIENER_WINDOWS_MS:
        stft = build_wiener_stft(milliseconds, rate, signals.shape[1])
        bin_count = stft.count_bins_below(MAX_WIENER_HZ, rate)
        spectra, previous = stft.compute_stft(signals, bin_count), stft.compute_stft(tracks, bin_count)
        covariance = NOISE_SCALE * noise.get_covariance(stft.compute_frequencies(rate)[:bin_count])
        gains = np.ones(spectra[:, 0].shape, np.float32)
        own = apply_guided_wiener_filter(
            spectra, map_blocks(compute_power, previous), channels, covariance, gains, None, CLOSE_DOMINANCE
        )
        weight = LAST_WINDOW_WEIGHT if milliseconds == WIENER_WINDOWS_MS[-1] else 1
        corrections = map_blocks(np.subtract, own[:, :, 0], previous)
        tracks += weight * stft.compute_istft(corrections, signals.shape[1])
