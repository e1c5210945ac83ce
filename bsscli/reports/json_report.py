"""Serialization of report.json, and text summaries of its metrics."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bsscli.config.limits import SENSOR_METHODS
from bsscli.evaluation.bss_eval import SDR_VARIANT
from bsscli.evaluation.scoring import METRIC_NAMES, SEGMENT_SECONDS, Score
from bsscli.evaluation.tracks import Track
from bsscli.io.output_directory import Report
from bsscli.text import compute_optional_mean, escape_unprintable, format_count, format_number

_METRIC_HEADINGS = {"sdr": "SDR", "sdr_improvement": "SDR gain", "sir": "SIR", "sar": "SAR", "si_sdr": "SI-SDR"}
MIN_REPORTED_NOISE_DB = -35
"""Background noise below this level, relative to the recording, is not mentioned in the summary."""


def make_json_safe(value: Any) -> Any:
    """Convert `value` to strict JSON types: tuples and arrays become lists, and non-finite floats become None."""
    if isinstance(value, dict):
        return {key: make_json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [make_json_safe(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if hasattr(value, "tolist"):
        return make_json_safe(value.tolist())
    return value if value is None or isinstance(value, int | str) else escape_unprintable(value)


def serialize_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(make_json_safe(value), indent=indent, allow_nan=False, ensure_ascii=indent is None)


def build_score_entry(file: str, score: Score, references: Sequence[Track]) -> dict[str, Any]:
    """Build one item of the report's `sources`. Its keys are part of the file format."""
    entry: dict[str, Any] = {
        "file": file,
        "sdr": _round_metric(score.sdr),
        "sdr_improvement": _round_metric(score.sdr_improvement),
        "sir": _round_metric(score.sir),
        "sar": _round_metric(score.sar),
        "si_sdr": _round_metric(score.si_sdr),
        "reference": None if score.reference is None else references[score.reference].name,
    }
    if score.sdr is not None:
        entry["sdr_variant"] = SDR_VARIANT
    if score.reason:
        entry["reason"] = score.reason
    if score.sdr_over_time:
        entry["sdr_over_time"] = {"step_seconds": SEGMENT_SECONDS, "sdr": list(map(_round_metric, score.sdr_over_time))}
    return entry


def _round_metric(value: float | None) -> float | None:
    return None if value is None else round(value, 3)


def compute_mean_metric(report: Report, name: str) -> float | None:
    return compute_optional_mean(source[name] for source in report["sources"])


def get_source_directions(report: Report) -> list[float]:
    """Return each source's direction of arrival in degrees, or an empty list if no array geometry was given."""
    return [source["direction_degrees"] for source in report["sources"] if "direction_degrees" in source]


def describe_sources(report: Report) -> list[list[str]]:
    """Return the labels that identify each source: its name, nearest microphone, direction and talk time."""
    templates = {"name": "{}", "microphones": "microphone {[0]}", "direction_degrees": "from {:.0f}°"}
    if report["options"].get("ref_mic") != "own":
        del templates["microphones"]
    if report["analysis"]["turn_taking"]:
        templates["active_seconds"] = "active for {:.1f} s"
    return [
        [escape_unprintable(template.format(source[key])) for key, template in templates.items() if key in source]
        for source in report["sources"]
    ]


def build_score_table(report: Report) -> list[list[str]]:
    """Format the scores as rows of text: a heading row, one row per source, and a row of means."""
    rows = [["Source", "Reference", *(_METRIC_HEADINGS[name] for name in METRIC_NAMES)]]
    references = _shorten_paths([source["reference"] or "-" for source in report["sources"]])
    for source, reference in zip(report["sources"], references, strict=True):
        rows.append([source["file"], reference, *(format_number(source[name]) for name in METRIC_NAMES)])
    return [*rows, ["Mean, in dB", "", *(format_number(compute_mean_metric(report, name)) for name in METRIC_NAMES)]]


def _shorten_paths(paths: list[str]) -> list[str]:
    """Reduce `paths` to their filenames, unless that would make two different paths equal."""
    names = [Path(path).name for path in paths]
    return names if len(set(names)) == len(set(paths)) else paths


def format_findings(report: Report) -> str:
    """Describe the analysis, as in "4 talkers and background noise, on a 2-microphone array (count estimated)"."""
    analysis = report["analysis"]
    count, channel_count = analysis["estimated_count"] or analysis["source_count"], analysis["channel_count"]
    sources = format_count(count, "talker" if analysis["turn_taking"] and count > 1 else "source")
    if analysis["noise_db"] is not None and analysis["noise_db"] > MIN_REPORTED_NOISE_DB:
        sources += " and background noise"
    if report["method"] in SENSOR_METHODS:
        layout = f"{channel_count} channels"
    elif analysis["layout"] == "close":
        layout = f"{channel_count} close microphones"
    else:
        layout = f"{'an' if channel_count in (8, 11) else 'a'} {channel_count}-microphone array"
    return f"{sources}, on {layout} (count {analysis['count_origin']})"


def format_headline(report: Report, with_findings: bool = False) -> str:
    """Summarize the method, output count or findings, window length and confidence in one line."""
    sources = format_findings(report) if with_findings else format_count(len(report["sources"]), "source")
    parts = [report["method"], sources]
    if fft_size := report["options"].get("fft_size"):
        parts.append(f"{1000 * fft_size / report['audio']['rate']:.0f} ms window")
    if report.get("confidence") is not None:
        parts.append(f"confidence {report['confidence']:.2f}")
    return ", ".join(parts)
