"""Counting of sources that sound at once: add ICA outputs until one of them is not a source of its own."""

from collections.abc import Iterator

import numpy as np

from bsscli.dsp.gcc_phat import compute_gcc_phat
from bsscli.dsp.masks import EPSILON, build_masking_stft
from bsscli.evaluation import blind_metrics
from bsscli.numerics.linalg import compute_power
from bsscli.numerics.outer_products import OutputPower
from bsscli.numerics.smoothing import compute_moving_average
from bsscli.pipeline.analysis.background import estimate_speech_share
from bsscli.pipeline.analysis.block_features import compute_harmonicity
from bsscli.pipeline.analysis.classifiers import compute_log_odds
from bsscli.pipeline.stft_selection import build_stft_for_duration
from bsscli.solvers.demixing.per_bin_ica import run_aligned_ica

WINDOW_MS = 256
MAX_FREQUENCY_HZ = 3500
MIN_SPEECH_SHARE = 0.17


def count_simultaneous_sources(signals: np.ndarray, rate: int, requires_speech: bool = False) -> int:
    """Estimate the source count of `signals`, shape (channels, samples), from 1 to the channel count.

    With `requires_speech`, an output that holds little speech is noise, and no source.
    """
    source_count = 1
    for outputs, features in iterate_output_features(signals, rate):
        if (log_odds := compute_source_log_odds(features)) > 0:
            if requires_speech and min(estimate_speech_share(output, rate) for output in outputs) < MIN_SPEECH_SHARE:
                break
            source_count = len(outputs)
        elif len(outputs) > source_count + 1 or log_odds < -3:  # one narrow rejection can be a poor separation
            break
    return source_count


def compute_source_log_odds(features: dict[str, float]) -> float:
    """Return the log-odds that every output is a source: neither part of another output, nor noise."""
    return min(float(compute_log_odds(name, features)) for name in ("distinct_outputs", "directional_outputs"))


def iterate_output_features(signals: np.ndarray, rate: int) -> Iterator[tuple[np.ndarray, dict[str, float]]]:
    """Separate into 2, 3, ... outputs. Yield them, shape (outputs, samples), with their features."""
    stft = build_stft_for_duration(min(WINDOW_MS, 1000 * signals.shape[1] / rate / 8), rate)
    short_stft = build_masking_stft(rate)
    bin_count, short_bin_count = (each.count_bins_below(MAX_FREQUENCY_HZ, rate) for each in (stft, short_stft))
    spectra = stft.compute_stft(signals, bin_count)
    for output_count in range(2, len(signals) + 1):
        whitened, demixing = run_aligned_ica(spectra, output_count)
        mixing = whitened.compute_mixing(demixing)
        gains = compute_power(mixing).sum(axis=1, dtype=np.float32)
        power = OutputPower(whitened, demixing).compute_all_bins().swapaxes(0, 1) * gains[:, :, None]
        outputs = stft.compute_istft(
            whitened.project_back(demixing, compute_power(mixing).sum(axis=0).argmax(axis=0)), signals.shape[1]
        )
        short_power = compute_power(short_stft.compute_stft(outputs, short_bin_count)) + EPSILON
        yield outputs, _describe_outputs(power[bin_count // 16 :], short_power) | _describe_direct_paths(mixing)


def _describe_direct_paths(mixing: np.ndarray) -> dict[str, float]:
    """A source has a direct path of its own, which is a peak in GCC-PHAT. Noise and reverberation have none."""
    bin_count, channel_count, output_count = mixing.shape
    cross_spectra = mixing * np.roll(mixing, 1, axis=1).conj()
    correlations = np.maximum(compute_gcc_phat(cross_spectra, 8 * bin_count) * 4, 0)
    peaks = correlations.max(axis=0).mean(axis=0) + 0.01
    profiles = (correlations**2).reshape(-1, output_count)
    profiles /= np.linalg.norm(profiles, axis=0) + EPSILON
    return {
        "min_direct_path": float(peaks.min()),
        "direct_path_ratio": float(peaks.min() / peaks.max()),
        "direct_path_overlap": float(np.triu(profiles.T @ profiles, 1).max()),
        "spare_channel_fraction": 1 - output_count / channel_count,
    }


def _describe_outputs(power: np.ndarray, short_power: np.ndarray) -> dict[str, float]:
    """Both arguments have shape (bins, outputs, frames), at the long and the short window.

    A surplus output holds reverberation, a second position of a moving source, or noise. The first two repeat another
    output's onsets and pitch; the last has neither, and never dominates.
    """
    output_count = power.shape[1]
    pairs = np.triu_indices(output_count, 1)

    def compute_max_correlation(values: np.ndarray) -> float:
        rows = (values - values.mean(axis=2, keepdims=True)).swapaxes(0, 1).reshape(output_count, -1)
        rows /= np.linalg.norm(rows, axis=1, keepdims=True) + EPSILON
        return float((rows @ rows.T)[pairs].max())

    levels = np.log(short_power / short_power.mean(axis=2, keepdims=True) + 0.03)[len(short_power) // 32 :]
    band_levels = compute_moving_average(levels, 15, 0, "edge")
    harmonicity = np.stack([compute_harmonicity(row) for row in short_power.swapaxes(0, 1)], axis=1) ** 2
    shares = power / (power.sum(axis=1, keepdims=True) + EPSILON)
    energy = np.sqrt(power.mean(axis=2) + EPSILON).sum(axis=0)
    contrast = band_levels.std(axis=2).mean(axis=0) + 0.01
    voicing = harmonicity.max(axis=0).mean(axis=1) + 0.01
    return {
        "inverse_count": 1 / output_count,
        "min_peak_ratio": blind_metrics.compute_min_peak_power_ratio(power),
        "min_short_peak_ratio": blind_metrics.compute_min_peak_power_ratio(short_power[len(short_power) // 16 :]),
        "dominance_db": blind_metrics.compute_dominance_db(power) + 10 * np.log10(np.log2(output_count)),
        "share_persistence": float(np.std(shares.mean(axis=0), axis=1).min() * output_count),
        "bin_correlation": float(blind_metrics.compute_pairwise_envelope_correlation(power).mean(axis=0).max()),
        "band_correlation": compute_max_correlation(band_levels),
        "onset_correlation": compute_max_correlation(np.maximum(band_levels[..., 2:] - band_levels[..., :-2], 0)),
        "ripple_correlation": compute_max_correlation(levels - band_levels),
        "pitch_correlation": compute_max_correlation(harmonicity),
        "log_min_modulation": float(np.log(levels.mean(axis=0).std(axis=1).min() + 0.01)),
        "log_min_voicing": float(np.log(voicing.min()).clip(3)),
        "log_min_contrast": float(np.log(contrast.min())),
        "log_contrast_ratio": float(np.log(contrast.min() / contrast.max())),
        "log_voicing_ratio": float(np.log(voicing.min() / voicing.max()).clip(-2)),
        "log_energy_ratio": float(np.log(energy.min() / energy.max()).clip(-3)),
    }
