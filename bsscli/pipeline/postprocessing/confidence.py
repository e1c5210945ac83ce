"""The confidence in a separation, and the warning that explains a failure.

`benchmarks/fit_confidence.py` fits the models. Guided outputs have their own, because masks make them disjoint even
where the separation has failed.
"""

from pathlib import Path

import numpy as np

from bsscli.dsp.masks import EPSILON
from bsscli.evaluation import blind_metrics
from bsscli.numerics.linalg import compute_power
from bsscli.pipeline.analysis.classifiers import compute_log_odds
from bsscli.pipeline.postprocessing.confidence_features import (
    compute_active_spectra,
    compute_confidence_features,
    normalize_outputs,
)

COEFFICIENTS_PATH = Path(__file__).with_name("confidence.json")
MIN_CONFIDENCE = 0.4
MAX_SURPLUS_PROBABILITY = 0.8
"""Above this, a surplus output is reported at any confidence; above 0.5, as the cause of a low one."""
MAX_NOISE_FLOOR_DB = -10
"""Dense, reverberant speech alone has a floor of nearly this level."""
MIN_SPATIAL_DISTANCE = 0.6
MAX_ENVELOPE_CORRELATION = 0.33


def estimate_confidence(
    outputs: np.ndarray, signals: np.ndarray, rate: int, is_guided: bool = False
) -> tuple[dict[str, float], list[str]]:
    """Return the blind score, the confidence and at most one warning for `outputs`, shape (sources, samples).

    `signals` is the unit-power mixture, shape (channels, samples).
    """
    if len(outputs) == 1:
        return {}, []
    power = compute_power(compute_active_spectra(outputs, signals, rate))
    features = compute_confidence_features(power, compute_active_spectra(signals, signals, rate))
    confidence, surplus_probability = (
        float(1 / (1 + np.exp(-compute_log_odds(get_model_name(target, is_guided), features, COEFFICIENTS_PATH))))
        for target in ("gain", "surplus")
    )
    blind_score = blind_metrics.compute_blind_score(normalize_outputs(power))
    metrics = {"blind_score": round(blind_score, 2), "confidence": round(confidence, 2)}
    has_failed = metrics["confidence"] < MIN_CONFIDENCE
    if surplus_probability > (0.5 if has_failed else MAX_SURPLUS_PROBABILITY):
        return metrics, [_describe_surplus_output(features)]
    return metrics, [_describe_failure(features, len(signals))] if has_failed else []


def get_model_name(target: str, is_guided: bool) -> str:
    return f"{'guided' if is_guided else 'unguided'}_{target}"


def _have_same_position(features: dict[str, float]) -> bool:
    return bool(features["log_spatial_distance"] < np.log(MIN_SPATIAL_DISTANCE))


def _describe_surplus_output(features: dict[str, float]) -> str:
    cause = (
        "two come from the same position, so one source seems split in two"
        if _have_same_position(features)
        else "one seems to hold only noise or a part of another source"
    )
    return f"Not every output is a separated source: {cause}. Try a lower --sources."


def _describe_failure(features: dict[str, float], channel_count: int) -> str:
    if features["noise_floor_db"] > MAX_NOISE_FLOOR_DB:
        cause = (
            f"steady noise or sustained sound is only {abs(features['noise_floor_db']):.0f} dB below the recording's "
            "level. Record closer to the sources, or with more microphones."
        )
    elif _have_same_position(features):
        cause = (
            "two outputs come from nearly the same position. Move the sources apart as seen from the microphones, or "
            "the microphones closer to them."
        )
    else:
        cause = (
            "the outputs overlap in time and frequency. If more sources are audible than there are outputs, raise "
            f"--sources; otherwise record closer to them, or with more than {channel_count} microphones. A studio mix "
            "cannot be separated by position."
        )
    return f"Little seems separated: {cause}"


def estimate_panned_confidence(
    outputs: np.ndarray, signals: np.ndarray, gains: np.ndarray, reference: int, rate: int
) -> tuple[dict[str, float], list[str]]:
    """Estimate the confidence for an instantaneous mixture with `gains`, shape (channels, sources).

    `outputs` are the images at channel `reference`. The panning is compensated first, because a source that is weak at
    that channel is not a separation failure.
    """
    pan_gains = np.abs(gains[reference]) / np.abs(gains).max(axis=0)
    return estimate_confidence(outputs / (pan_gains[:, None] + EPSILON).astype(outputs.dtype), signals, rate)


def have_correlated_envelopes(outputs: np.ndarray, rate: int) -> bool:
    """Return whether `outputs`, shape (sources, samples), have the correlated envelopes that a shared source causes."""
    power = compute_power(compute_active_spectra(outputs, outputs.sum(axis=0, keepdims=True), rate))
    return blind_metrics.compute_envelope_correlation(normalize_outputs(power)) > MAX_ENVELOPE_CORRELATION
