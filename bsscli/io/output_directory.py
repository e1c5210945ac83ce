"""The result directory: which files bss owns in it, and how a new result replaces them."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from bsscli.errors import BssError
from bsscli.io.atomic_writes import defer_signals
from bsscli.text import escape_unprintable

REPORT_FORMAT = 1
REPORT_FILENAME = "report.json"
PAGE_FILENAME = "report.html"
MIXTURE_FILENAME = "mixture.wav"
"""The reference microphone's signal, which report.html plays for comparison with the sources."""
MIXTURE_FILENAME_TEMPLATE = "mixture_mic{microphone}.wav"
"""The same for each reference microphone other than the first source's."""
_MIXTURE_STEM_PATTERN = re.compile(r"mixture(_mic\d+)?")
TURNS_FILENAME = "speakers.rttm"
FILTERS_FILENAME = "filters.npz"
RESIDUAL_STEM = "residual"
_JOURNAL_FILENAME = ".replacing.json"
"""Lists the old and new files during a replacement, so that bss still owns them if the process is killed."""
_RESULT_FILENAME_PATTERN = re.compile(
    r"(?!\.)[^/\\:\x00-\x1f\ud800-\udfff]{1,250}\.(wav|flac)|report\.(json|html)|speakers\.rttm|filters\.npz"
)
"""The files that a report may list, and so have deleted: no separator or drive can lead out of its directory."""

Report = dict[str, Any]


def read_report(path: Path) -> Report | None:
    """Return the report at `path`, or None if the file is missing, invalid or not written by bss."""
    with suppress(OSError, ValueError, TypeError, KeyError, RecursionError):
        report = json.loads(path.read_bytes())
        if (
            report["format"] == REPORT_FORMAT
            and report["audio"]["sha256"]
            and all(map(_RESULT_FILENAME_PATTERN.fullmatch, report["files"]))
        ):
            return report
    return None


def _read_manifest(directory: Path) -> Report | None:
    """Read the list of owned files: the journal of an interrupted replacement, or else the report."""
    return read_report(directory / _JOURNAL_FILENAME) or read_report(directory / REPORT_FILENAME)


def list_result_files(directory: Path) -> set[str]:
    """Return the filenames in `directory` that belong to a result."""
    manifest = _read_manifest(directory)
    return {REPORT_FILENAME, *manifest["files"]} if manifest else set()


def list_non_source_files(directory: Path) -> set[str]:
    """Return the filenames of the audio of a result in `directory` that is not a separated source."""
    return {name for name in list_result_files(directory) if is_reserved_stem(Path(name).stem)}


def is_reserved_stem(stem: str) -> bool:
    """Return whether `stem` is that of the residual or of a mixture, so that no source may have it."""
    return stem == RESIDUAL_STEM or bool(_MIXTURE_STEM_PATTERN.fullmatch(stem))


def read_reference_channel(path: Path) -> int | None:
    """Return the 1-based microphone of the first channel of `path`, or None if it is not a source of a result."""
    sources = (read_report(path.parent / REPORT_FILENAME) or {}).get("sources", [])
    return next((source["microphones"][0] for source in sources if source["file"] == path.name), None)


def compute_file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_intact_report(directory: Path) -> Report | None:
    """Return the report in `directory` if every file that it lists matches its SHA-256, else None."""
    report = None if (directory / _JOURNAL_FILENAME).exists() else read_report(directory / REPORT_FILENAME)
    with suppress(OSError):
        if report and all(
            compute_file_sha256(directory / name) == expected_sha256
            for name, expected_sha256 in report["files"].items()
        ):
            return report
    return None


def is_input_file(path: Path, input_paths: Iterable[Path]) -> bool:
    """Return whether `path` is one of `input_paths` under any name, such as through a link."""
    return path.exists() and any(input_path.exists() and path.samefile(input_path) for input_path in input_paths)


def check_replaceable(
    directory: Path, names: Iterable[str], audio_sha256: str, input_paths: Sequence[Path], overwrite: bool
) -> None:
    """Raise BssError if writing `names` in `directory` would replace an input or a file that bss does not own.

    Replacing the result of audio whose hash differs from `audio_sha256` requires `overwrite`.
    """
    if os.path.lexists(directory) and not directory.is_dir():
        raise BssError(
            f"{escape_unprintable(directory)} is a file, so it cannot hold the result. Choose another --out."
        )
    owned_names = list_result_files(directory)
    for path in (directory / name for name in sorted(owned_names.union(names))):
        if is_input_file(path, input_paths):
            raise BssError(f"The result would replace its own input, {escape_unprintable(path)}. Choose another --out.")
        if os.path.lexists(path) and not _is_owned(path, owned_names):
            raise BssError(
                f"{escape_unprintable(path)} already exists, and no report lists it as written by bss. "
                "Move it, or choose another --out."
            )
    manifest = _read_manifest(directory)
    if manifest and manifest["audio"]["sha256"] != audio_sha256 and not overwrite:
        raise BssError(
            f"{escape_unprintable(directory)} holds the result of different audio. "
            "Choose another --out, or pass --overwrite."
        )


def _is_owned(path: Path, owned_names: set[str]) -> bool:
    """Return whether the existing `path` is one of `owned_names`, which a file system may match regardless of case."""
    if path.name in owned_names:
        return True
    is_alias = path.name not in {entry.name for entry in path.parent.iterdir()}
    return is_alias and any(name.casefold() == path.name.casefold() for name in owned_names)


def publish_result(staging_directory: Path, directory: Path, report: Report) -> None:
    """Move a finished result into `directory`. The report is moved last, so its presence implies a complete result."""
    if not directory.exists():
        with suppress(OSError):  # a job with a nested result may have just created the directory
            staging_directory.rename(directory)
            return
    previous_names = list_result_files(directory)
    journal = {
        "format": REPORT_FORMAT,
        "audio": report["audio"],
        "files": sorted(previous_names.union(report["files"])),
    }
    (staging_directory / _JOURNAL_FILENAME).write_text(json.dumps(journal))
    with defer_signals():
        (staging_directory / _JOURNAL_FILENAME).replace(directory / _JOURNAL_FILENAME)
        for name in (REPORT_FILENAME, *previous_names):
            (directory / name).unlink(missing_ok=True)
        for name in (*report["files"], REPORT_FILENAME):
            (staging_directory / name).replace(directory / name)
        (directory / _JOURNAL_FILENAME).unlink()
