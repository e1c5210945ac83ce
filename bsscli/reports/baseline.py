"""The baseline file of `bss check`: the options and scores of each recording."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bsscli.config import limits
from bsscli.config.options import Options
from bsscli.config.side_files import read_limited_bytes
from bsscli.errors import InputError
from bsscli.io.atomic_writes import replace_atomically
from bsscli.io.output_directory import Report
from bsscli.methods import registry
from bsscli.reports.json_report import make_json_safe, serialize_json
from bsscli.text import escape_unprintable

BASELINE_FORMAT = 1


@dataclass(frozen=True)
class BaselineEntry:
    """The recorded options and scores of one recording."""

    options: dict[str, Any]
    """Only the options that differ from the defaults, so that a changed default is checked too.
    In the file, `model` is relative to the baseline's directory."""
    sdr: dict[str, float | None]
    """SDR in dB by reference filename, or None for a reference that no source was scored against."""
    references: dict[str, str]
    """The first 16 hexadecimal digits of each reference's audio SHA-256, by filename."""

    @classmethod
    def from_report(cls, report: Report, model_path: str | None) -> BaselineEntry:
        defaults = make_json_safe(Options().to_report_dict())
        options = report["requested_options"] | {"model": model_path}
        sdr = {source["reference"]: source["sdr"] for source in report["sources"] if source["sdr"] is not None}
        paths = {Path(reference).name: reference for reference in report["references"]}
        return cls(
            options={name: value for name, value in options.items() if value != defaults.get(name)},
            sdr={name: round(sdr[path], 2) if path in sdr else None for name, path in paths.items()},
            references={name: sha256[:16] for name, sha256 in zip(paths, report["references_sha256"], strict=True)},
        )


Baseline = dict[str, BaselineEntry]
"""Entries by the recording's path relative to the input directory, without the suffix."""


def read_baseline(path: Path) -> Baseline:
    """Read and validate a baseline. A missing or empty file gives an empty baseline."""
    if not path.exists() or not (content := read_limited_bytes(path, limits.MAX_BASELINE_BYTES, "--baseline").strip()):
        return {}
    try:
        stored = json.loads(content)
        if stored["format"] != BASELINE_FORMAT:
            raise ValueError(f"its format is {stored['format']!r}, and this version reads {BASELINE_FORMAT}")
        return {name: _parse_entry(entry, path.parent) for name, entry in stored["files"].items()}
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{escape_unprintable(path)} is not a baseline ({cause}). "
            "Restore it, or delete it and record it with --update."
        ) from None


def _parse_entry(entry: dict[str, Any], directory: Path) -> BaselineEntry:
    # Validation loads the model, and --update must be able to replace one that is missing.
    if not (parsed_options := Options(**entry["options"])).model:
        registry.validate_options(parsed_options)
    for sdr in entry["sdr"].values():
        if sdr is not None and not (isinstance(sdr, int | float) and math.isfinite(sdr)):
            raise ValueError(f"the SDR {sdr!r} is not a number")
    options = entry["options"]
    if options.get("model"):
        options = options | {"model": str(directory / options["model"])}
    return BaselineEntry(options, entry["sdr"], dict(entry["references"]))


def _serialize_entry(entry: BaselineEntry, directory: Path) -> dict[str, Any]:
    """The keys are part of the file format, so they do not derive from the attribute names."""
    options = entry.options
    if options.get("model"):
        model_path = Path(options["model"])
        model_path = model_path.parent.resolve() / model_path.name
        with suppress(ValueError):  # A path on another Windows drive has no relative form.
            model_path = model_path.relative_to(directory.resolve(), walk_up=True)
        options = options | {"model": model_path.as_posix()}
    return {"options": options, "sdr": entry.sdr, "references": entry.references}


def write_baseline(path: Path, baseline: Baseline) -> None:
    entries = {name: _serialize_entry(baseline[name], path.parent) for name in sorted(baseline)}
    content = (serialize_json({"format": BASELINE_FORMAT, "files": entries}, indent=2) + "\n").encode()
    if len(content) > limits.MAX_BASELINE_BYTES:
        raise InputError(
            f"{escape_unprintable(path)} would exceed the limit of {limits.MAX_BASELINE_BYTES / 1e6:g} MB for "
            "--baseline. Split the inputs over several baselines."
        )
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
