"""The window search that initializes the methods: a blind separation, refined with successively doubled windows.

A long window covers more of the room impulse response, but yields too few frames for blind estimation. The demixing
filters of each window are therefore estimated from the previous window's outputs, which are masked at a short window
and used as the source variances. The search stops when the blind score no longer rises much.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bsscli.dsp.masks import EPSILON, build_masking_stft, compute_sharpened_masks, normalize_power
from bsscli.dsp.pca import Whitening
from bsscli.dsp.stft import Stft
from bsscli.evaluation.blind_metrics import compute_blind_score
from bsscli.numerics.assignment import find_best_permutations
from bsscli.numerics.linalg import compute_power
from bsscli.numerics.parallel import map_blocks
from bsscli.pipeline.analysis.microphone_layout import select_projection_channels
from bsscli.pipeline.preprocessing.trimming import count_occupied_bins
from bsscli.pipeline.stft_selection import build_quarter_hop_stft
from bsscli.progress import ProgressCallback
from bsscli.solvers.demixing.base import WhitenedSpectra
from bsscli.solvers.demixing.per_bin_ica import run_aligned_ica
from bsscli.solvers.demixing.warm_start import choose_component_count, fit_demixing_to_estimate
from bsscli.solvers.permutation.affinity import standardize_rows

SEARCH_RATE, NARROW_BAND_RATE = 16_000, 8_000
"""The windows are compared in the narrow band, which holds most of the energy, and only the best is then refined."""
MIN_GAIN_DB = 0.9
"""After a doubling that gains less, the next one nearly always loses."""
MAX_BLIND_START_WINDOWS = 3
MIN_BLIND_FRAMES_PER_SOURCE = 10
"""With fewer frames, ICA overfits the noise and the blind score is too optimistic."""
REFINEMENTS_PER_WINDOW = 2
JOINED_BLOCK_BINS = 32
SCORED_BIN_COUNT = 256
"""Up to 4 kHz."""
MAX_WINDOW_RATIO = 32
"""The maximum window length, as a multiple of the 64 ms masking window."""


@dataclass(frozen=True)
class Candidate:
    fft_size: int
    """The window length in samples, at the sample rate of the search."""
    spectra: np.ndarray
    """The masking-window STFT of the unit-power outputs, shape (bins, sources, frames)."""

    @cached_property
    def score(self) -> float:
        return compute_blind_score(compute_power(self.spectra[:SCORED_BIN_COUNT]))

    def compute_masked_spectra(self) -> np.ndarray:
        return map_blocks(lambda block: compute_sharpened_masks(block) * block.sum(axis=1, keepdims=True), self.spectra)


class WindowSearch:
    """Operates on signals decimated to about `search_rate`, so that time and result are independent of the rate."""

    def __init__(
        self, signals: np.ndarray, rate: float, bandwidth_fraction: float, search_rate: int = SEARCH_RATE
    ) -> None:
        """`signals` has shape (channels, samples). The outputs are images at the first, which must not be muffled.

        Only the lowest `bandwidth_fraction` of the spectrum is used.
        """
        self.decimation_factor = max(1, round(rate / search_rate))
        self.rate = rate / self.decimation_factor
        self.masking_stft = build_masking_stft(self.rate)
        self._full_rate_stft = Stft(
            self.masking_stft.size * self.decimation_factor, self.masking_stft.hop * self.decimation_factor
        )
        self._bandwidth_fraction, self._reference_signal = bandwidth_fraction, signals[:1]
        self.signals = (
            signals if self.decimation_factor == 1 else np.vstack([self._decimate(signal[None]) for signal in signals])
        )
        self.sample_count = self.signals.shape[1]
        self.initial_fft_size = 4 * self.masking_stft.size
        while self.initial_fft_size > max(self.sample_count / 8, self.masking_stft.size / 2):
            self.initial_fft_size //= 2
        self.scores: dict[int, float] = {}
        """The blind score of each evaluated window, keyed by its FFT size at the recording's sample rate."""

    def _decimate(self, signal: np.ndarray) -> np.ndarray:
        spectra = self._full_rate_stft.compute_stft(signal, self.masking_stft.bin_count)
        return self.masking_stft.compute_istft(spectra, -(-signal.shape[1] // self.decimation_factor))

    def _count_bins(self, stft: Stft) -> int:
        return count_occupied_bins(stft, self._bandwidth_fraction * self.decimation_factor)

    def compute_spectra(self, fft_size: int) -> np.ndarray:
        stft = build_quarter_hop_stft(fft_size)
        return stft.compute_stft(self.signals, self._count_bins(stft))

    def _build_candidate(self, fft_size: int, whitened: WhitenedSpectra, demixing: np.ndarray) -> Candidate:
        images = whitened.project_back(demixing, select_projection_channels(whitened.compute_mixing(demixing)))
        return self._analyze_outputs(
            fft_size, build_quarter_hop_stft(fft_size).compute_istft(images, self.sample_count)
        )

    def _analyze_outputs(self, fft_size: int, outputs: np.ndarray) -> Candidate:
        stft = self.masking_stft
        return Candidate(fft_size, stft.compute_stft(normalize_power(outputs), self._count_bins(stft)))

    def _run_blind_start(self, fft_size: int, source_count: int) -> Candidate:
        return self._build_candidate(fft_size, *run_aligned_ica(self.compute_spectra(fft_size), source_count))

    def _refine_candidates(self, starts: list[Candidate], fft_size: int) -> Candidate:
        """Estimate demixing filters at `fft_size` from each candidate in `starts`, and return the best result."""
        spectra, source_count = self.compute_spectra(fft_size), starts[0].spectra.shape[1]
        whitened = WhitenedSpectra(
            spectra, Whitening.fit(spectra, choose_component_count(source_count, spectra.shape[1]))
        )
        del spectra

        def refine_candidate(candidate: Candidate) -> Candidate:
            for _ in range(REFINEMENTS_PER_WINDOW):
                initial_estimate = build_quarter_hop_stft(fft_size).compute_stft(
                    self.masking_stft.compute_istft(candidate.compute_masked_spectra(), self.sample_count),
                    whitened.bin_count,
                )
                candidate = self._build_candidate(
                    fft_size, whitened, fit_demixing_to_estimate(whitened, initial_estimate)
                )
            return candidate

        return max(map(refine_candidate, starts), key=lambda candidate: candidate.score)

    def find_best_candidate(
        self, source_count: int, fft_size: int | None, outputs: np.ndarray | None, progress: ProgressCallback
    ) -> Candidate:
        """Return the candidate with the highest blind score.

        If `fft_size` is given, in samples at the recording's rate, return the last candidate that does not exceed it.
        Separated `outputs`, shape (sources, samples) at the search's rate, replace the blind starts.
        """
        size = self.initial_fft_size
        if outputs is None:
            first = self._run_blind_start(size, source_count)
        else:
            first = self._refine_candidates([self._analyze_outputs(size, outputs)], size)
        max_size = fft_size and fft_size / self.decimation_factor
        if self.rate < 1.5 * NARROW_BAND_RATE:
            return self._double_windows(first, max_size, outputs is None, progress)
        bandwidth_fraction = self._bandwidth_fraction * self.decimation_factor
        narrow = WindowSearch(self.signals, self.rate, bandwidth_fraction, NARROW_BAND_RATE)
        factor, bin_count = narrow.decimation_factor, narrow._count_bins(narrow.masking_stft)
        start = narrow._analyze_outputs(
            size // factor, narrow.masking_stft.compute_istft(first.spectra[:bin_count], narrow.sample_count)
        )
        best = narrow._double_windows(start, max_size and max_size / factor, outputs is None, progress)
        self.scores = {key * self.decimation_factor: score for key, score in narrow.scores.items()}
        if best is start:
            return first
        size = best.fft_size * factor
        return self._refine_candidates([Candidate(size, _replace_low_band(first.spectra, best.spectra))], size)

    def _double_windows(
        self, best: Candidate, fft_size: float | None, adds_blind_starts: bool, progress: ProgressCallback
    ) -> Candidate:
        source_count = best.spectra.shape[1]
        # Each bin has source_count² unknowns. With too few frames, a window overfits the noise and still scores well.
        data_limited_size = self.sample_count / max(2, source_count**2 / 3)
        max_fft_size = min(MAX_WINDOW_RATIO * self.masking_stft.size, data_limited_size, fft_size or np.inf)
        window_count = 1 + max(0, int(np.log2(max_fft_size / best.fft_size)))
        self.scores = {best.fft_size * self.decimation_factor: best.score}
        for window_index in range(1, window_count):
            progress("searching", window_index, window_count)
            # A longer window resolves closely spaced partials, so its permutation alignment can succeed where the first
            # window's failed.
            next_stft = build_quarter_hop_stft(2 * best.fft_size)
            add_blind_start = (
                adds_blind_starts
                and window_index < MAX_BLIND_START_WINDOWS
                and next_stft.count_frames(self.sample_count) >= MIN_BLIND_FRAMES_PER_SOURCE * source_count
            )
            starts = [best, self._run_blind_start(next_stft.size, source_count)] if add_blind_start else [best]
            candidate = self._refine_candidates(starts, next_stft.size)
            self.scores[candidate.fft_size * self.decimation_factor] = candidate.score
            if fft_size is None and candidate.score < best.score:
                break
            gain_db, best = candidate.score - best.score, candidate
            if fft_size is None and gain_db < MIN_GAIN_DB:
                break
        return best

    def synthesize_initial_estimate(self, candidate: Candidate) -> np.ndarray:
        """Return the masked outputs of `candidate` at the recording's sample rate, shape (sources, samples)."""
        masked, sample_count = candidate.compute_masked_spectra(), self._reference_signal.shape[1]
        if self._bandwidth_fraction * self.decimation_factor > 1:
            # Above the searched band, each source uses its mean mask over the upper half of that band.
            mean_masks = compute_sharpened_masks(candidate.spectra[len(masked) // 2 :]).mean(axis=0)
            upper_band = self._full_rate_stft.compute_stft(self._reference_signal)[
                len(masked) :, :, : mean_masks.shape[1]
            ]
            masked = np.concatenate(
                [masked[:, :, : upper_band.shape[2]], upper_band * mean_masks[:, : upper_band.shape[2]]]
            )
        return self._full_rate_stft.compute_istft(masked, sample_count)


def _replace_low_band(wide: np.ndarray, narrow: np.ndarray) -> np.ndarray:
    """Join two estimates of the same sources, shape (bins, sources, frames), in the source order of `narrow`.

    Each block of the upper band is matched by which source dominates it when, so a block permutation is corrected.
    """
    joined, frame_count = wide.copy(), min(wide.shape[2], narrow.shape[2])
    low, upper = np.split(joined[:, :, :frame_count], [len(narrow)])
    low[:] = narrow[:, :, :frame_count] * np.sqrt(compute_power(low).sum() / (compute_power(narrow).sum() + EPSILON))
    dominance = standardize_rows(compute_sharpened_masks(low[len(low) // 2 :]).mean(axis=0))
    for start in range(0, len(upper), JOINED_BLOCK_BINS):
        block = upper[start : start + JOINED_BLOCK_BINS]
        block_dominance = standardize_rows(compute_sharpened_masks(block).mean(axis=0))
        order = find_best_permutations((dominance @ block_dominance.T)[None])[0]
        block[:], dominance = block[:, order], (dominance + block_dominance[order]) / 2
    return joined
