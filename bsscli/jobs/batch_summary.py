"""Maintain summary.csv, which has one row per input of all batches that wrote to an output directory."""

import csv
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from bsscli.errors import BssError
from bsscli.evaluation.scoring import METRIC_NAMES
from bsscli.io.atomic_writes import replace_atomically
from bsscli.jobs.job import JobResult
from bsscli.reports.csv_writer import format_csv_field, write_csv
from bsscli.reports.json_report import compute_mean_metric, get_source_directions
from bsscli.text import describe_error, escape_unprintable

SUMMARY_FILENAME = "summary.csv"
_REQUIRED_COLUMNS = [
    "input",
    "output",
    "status",
    "method",
    "sources",
    *METRIC_NAMES,
    "confidence",
    "seconds",
    "warnings",
    "error",
]
"""The leading columns of every summary. Append new columns to COLUMNS, so that stored summaries remain readable."""
COLUMNS = [*_REQUIRED_COLUMNS, "directions"]

SummaryRow = dict[str, str]


def build_row(result: JobResult) -> SummaryRow:
    job, report = result.job, result.report
    values: dict[str, object] = {"input": job.input.name, "output": escape_unprintable(job.input.relative_path)}
    values |= {"status": result.status, "error": result.error}
    if report:
        values |= {name: report.get(name) for name in ("method", "confidence", "seconds")}
        values |= {name: compute_mean_metric(report, name) for name in METRIC_NAMES}
        values |= {"sources": len(report["sources"]), "warnings": " ".join(report["warnings"])}
        values |= {"directions": get_source_directions(report) or None}
    return {name: format_csv_field(value) for name, value in values.items()}


def format_status_counts(rows: Sequence[SummaryRow]) -> str:
    counts = Counter(row["status"] for row in rows)
    return ", ".join(f"{counts[status]} {status}" for status in ("done", "skipped", "failed")) + "."


def update_summary(output_root: Path, rows: Sequence[SummaryRow], create: bool) -> list[str]:
    """Merge `rows` into the summary, keeping the rows of other inputs and other processes. Return the warnings."""
    path = output_root / SUMMARY_FILENAME
    try:
        if rows and (create or path.exists()):
            with replace_atomically(path) as temporary_path:
                rows_by_input = {row["input"]: row for row in (*_read_rows(path), *rows)}
                write_csv(temporary_path, COLUMNS, (rows_by_input[name] for name in sorted(rows_by_input)))
    except UnicodeDecodeError:
        return [
            f"{escape_unprintable(path)} was not written, because it is not UTF-8 text. "
            "Save it as CSV UTF-8 or move it, and rerun with --resume."
        ]
    except (BssError, OSError, csv.Error) as error:
        return [f"{escape_unprintable(path)} was not written. {describe_error(error)}"] if create else []
    return []


def _read_rows(path: Path) -> list[SummaryRow]:
    if not path.exists():
        return []
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        header = reader.fieldnames or []
        if header != COLUMNS[: max(len(header), len(_REQUIRED_COLUMNS))]:
            raise BssError("The existing file lacks the header of a bss summary. Move it, and rerun with --resume.")
        return list(reader)
