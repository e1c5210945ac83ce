"""Rank methods by their metrics over the same recordings and seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from bsscli.config.options import DECLARATIONS, Options, format_flag
from bsscli.errors import UsageError
from bsscli.io.atomic_writes import replace_atomically
from bsscli.io.input_discovery import InputRecording
from bsscli.io.output_directory import Report
from bsscli.jobs.execution.batch import run_trials
from bsscli.jobs.job import JobResult
from bsscli.methods import registry
from bsscli.progress import ProgressCallback
from bsscli.reports.csv_writer import format_csv_field, write_csv
from bsscli.text import compute_optional_mean, format_count, format_number


@dataclass(frozen=True)
class MethodStatistics:
    """Statistics of one method's metric over its runs. A run is one recording with one seed."""

    method: str
    mean: float | None
    standard_deviation: float | None
    seed_standard_deviation: float | None
    """The standard deviation over seeds, averaged over the recordings."""
    minimum: float | None
    mean_seconds: float | None
    """The time per run, excluding reading and scoring."""
    failure_count: int
    mean_by_recording: dict[str, float | None]


@dataclass(frozen=True)
class Comparison:
    ranking: list[MethodStatistics]
    """Sorted by failure count, then by descending mean, so that failing on hard recordings cannot improve a rank."""
    uses_blind_score: bool
    recording_names: list[str]
    seed_count: int
    errors: list[str]

    @property
    def caption(self) -> str:
        runs = f"{format_count(len(self.recording_names), 'recording')} and {format_count(self.seed_count, 'seed')}"
        if self.uses_blind_score:
            return f"Ranked by the blind score, an estimate, because references are missing; over {runs}."
        return f"Ranked by SDR improvement in dB, over {runs}."

    def build_ranking_table(self) -> list[list[str]]:
        metric_heading = "Blind score" if self.uses_blind_score else "SDR gain"
        rows = [["Rank", "Method", metric_heading, "Spread", "Seed spread", "Worst", "Seconds", "Failed"]]
        for rank, entry in enumerate(self.ranking, start=1):
            metrics = (entry.mean, entry.standard_deviation, entry.seed_standard_deviation, entry.minimum)
            seconds = format_number(entry.mean_seconds)
            rows.append(
                [str(rank), entry.method, *map(self._format_metric, metrics), seconds, str(entry.failure_count)]
            )
        return rows

    def build_recording_table(self) -> list[list[str]]:
        rows = [
            [name, *(self._format_metric(entry.mean_by_recording[name]) for entry in self.ranking)]
            for name in self.recording_names
        ]
        return [["Recording", *(entry.method for entry in self.ranking)], *rows]

    def write_csv(self, path: Path) -> None:
        # The keys, in this order, are the documented columns of `bss compare --csv`.
        rows = [
            {
                "rank": rank,
                "method": entry.method,
                "mean": entry.mean,
                "spread": entry.standard_deviation,
                "seed_spread": entry.seed_standard_deviation,
                "worst": entry.minimum,
                "seconds": entry.mean_seconds,
                "failed": entry.failure_count,
                "measure": "blind_score" if self.uses_blind_score else "sdr_improvement",
            }
            for rank, entry in enumerate(self.ranking, start=1)
        ]
        formatted_rows = ({column: format_csv_field(value) for column, value in row.items()} for row in rows)
        with replace_atomically(path) as temporary_path:
            write_csv(temporary_path, list(rows[0]), formatted_rows)

    def _format_metric(self, value: float | None) -> str:
        return format_number(value, digits=3 if self.uses_blind_score else 2)


def build_method_options(methods: Sequence[str], option_values: dict[str, Any]) -> list[Options]:
    """Build the options of each method. A method-specific option is passed only to the methods that support it."""
    method_specific = {name for name in option_values if DECLARATIONS[name].per_method}
    unsupported_by_all, method_options = set(method_specific), []
    for method in dict.fromkeys(map(str.lower, methods)):
        defaults = registry.get_requested_method(Options(method=method)).defaults
        unsupported = method_specific - defaults.keys()
        unsupported_by_all &= unsupported
        supported_values = {name: value for name, value in option_values.items() if name not in unsupported}
        method_options.append(Options(method=method, **supported_values))
        registry.validate_options(method_options[-1])
    if unsupported_by_all:
        raise UsageError(f"None of these methods has {format_flag(min(unsupported_by_all))}. See `bss methods NAME`.")
    return method_options


def compare_methods(
    recordings: Sequence[InputRecording],
    method_options: Sequence[Options],
    seed_count: int,
    max_workers: int,
    progress: ProgressCallback,
) -> Comparison:
    # Interleave the methods, so that a transient load on the machine affects their timings equally.
    trials = [
        (recording, replace(options, seed=options.seed + seed_offset))
        for recording in recordings
        for seed_offset in range(seed_count)
        for options in method_options
    ]
    results = run_trials(trials, max_workers, progress)
    use_blind_score = any(not result.report["references"] for result in results if result.report)
    method_count = len(method_options)
    ranking = [_compute_statistics(results[index::method_count], use_blind_score) for index in range(method_count)]
    ranking.sort(key=lambda entry: (entry.failure_count, math.inf if entry.mean is None else -entry.mean))
    errors = [f"{result.error} (with {result.job.options.method})" for result in results if result.error]
    recording_names = [recording.name for recording in recordings]
    return Comparison(ranking, use_blind_score, recording_names, seed_count, list(dict.fromkeys(errors)))


def _compute_statistics(results: Sequence[JobResult], use_blind_score: bool) -> MethodStatistics:
    metrics_by_recording: dict[str, list[float]] = {result.job.input.name: [] for result in results}
    for result in results:
        if result.report and (metric := _compute_metric(result.report, use_blind_score)) is not None:
            metrics_by_recording[result.job.input.name].append(metric)
    all_metrics = [metric for metrics in metrics_by_recording.values() for metric in metrics]
    return MethodStatistics(
        method=results[0].job.options.method,
        mean=compute_optional_mean(all_metrics),
        standard_deviation=_compute_optional_stdev(all_metrics),
        seed_standard_deviation=compute_optional_mean(map(_compute_optional_stdev, metrics_by_recording.values())),
        minimum=min(all_metrics, default=None),
        mean_seconds=compute_optional_mean(result.report.get("seconds") for result in results),
        failure_count=sum(result.status == "failed" for result in results),
        mean_by_recording={name: compute_optional_mean(metrics) for name, metrics in metrics_by_recording.items()},
    )


def _compute_metric(report: Report, use_blind_score: bool) -> float | None:
    if use_blind_score:
        return report.get("blind_score")
    improvements = {source["reference"]: source["sdr_improvement"] for source in report["sources"]}
    # An unmatched reference counts as 0 dB, so that omitting a hard source cannot raise the mean.
    return fmean(improvements.get(reference) or 0 for reference in report["references"])


def _compute_optional_stdev(values: Sequence[float]) -> float | None:
    return stdev(values) if len(values) > 1 else None
