"""The regression check: separate recordings again, and compare their SDRs with a baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from bsscli.config.options import Options
from bsscli.errors import InputError
from bsscli.io.atomic_writes import replace_atomically
from bsscli.io.input_discovery import InputRecording, get_references_directory
from bsscli.io.output_directory import Report
from bsscli.jobs.execution.batch import run_trials
from bsscli.jobs.job import JobResult
from bsscli.methods import registry
from bsscli.progress import ProgressCallback
from bsscli.reports.baseline import Baseline, BaselineEntry
from bsscli.text import escape_unprintable, format_count


@dataclass(frozen=True)
class CheckResult:
    name: str
    failures: list[str]
    """Messages that start with the file name. The list is empty if the recording passed."""
    entry: BaselineEntry | None = None
    seconds: float = 0
    warnings: list[str] = field(default_factory=list)
    """Warnings of the run, which may explain the failures."""
    is_error: bool = False
    """Whether the separation itself failed, so that nothing was compared."""


@dataclass(frozen=True)
class RegressionCheck:
    baseline: Baseline
    option_overrides: dict[str, Any]
    """The separation options on the command line."""
    tolerance_db: float
    min_sdr_db: float | None
    is_update: bool
    """Whether a new baseline is being recorded. If so, the existing one supplies only its options."""
    name_pattern: str = "*"
    """A glob that selects recordings by name. The others are not run, reported as missing, or dropped."""

    def check_recordings(
        self, recordings: Sequence[InputRecording], max_workers: int | None, progress: ProgressCallback
    ) -> list[CheckResult]:
        selected = [recording for recording in recordings if fnmatchcase(_get_key(recording), self.name_pattern)]
        if not selected:
            raise InputError(f"No input matches --only {self.name_pattern}. Names have no suffix, as in day_1/talk.")
        trials = [(recording, self._resolve_options(_get_key(recording))) for recording in selected]
        results = [self._check_job_result(job_result) for job_result in run_trials(trials, max_workers, progress)]
        missing_names = [] if self.is_update else self.find_missing_names(results)
        message = "is in the baseline but missing from the inputs. Restore it, or drop it with --update."
        return results + [CheckResult(name, [f"{name} {message}"]) for name in map(escape_unprintable, missing_names)]

    def find_missing_names(self, results: Sequence[CheckResult]) -> list[str]:
        """Return the names in the baseline that match `name_pattern` but were not among the inputs."""
        unchecked_names = self.baseline.keys() - {result.name for result in results}
        return sorted(name for name in unchecked_names if fnmatchcase(name, self.name_pattern))

    def build_updated_baseline(self, results: Sequence[CheckResult]) -> Baseline:
        unselected = {name: entry for name, entry in self.baseline.items() if not fnmatchcase(name, self.name_pattern)}
        return unselected | {result.name: result.entry for result in results if result.entry}

    def _resolve_options(self, name: str) -> Options:
        """Merge the overrides into the stored options. For an update or a different method, they replace them."""
        stored_options = self.baseline[name].options if name in self.baseline else {}
        overrides = self.option_overrides
        changes_method = "method" in overrides and overrides["method"].lower() != stored_options.get("method", "auto")
        if changes_method or (self.is_update and overrides.keys() - {"threads"}):
            stored_options = {}
        options = Options(**stored_options | overrides)
        registry.validate_options(options)
        return options

    def _check_job_result(self, job_result: JobResult) -> CheckResult:
        recording, report = job_result.job.input, job_result.report
        name = _get_key(recording)
        if job_result.error:
            return CheckResult(name, [job_result.error], is_error=True)
        entry = BaselineEntry.from_report(report, job_result.job.options.model)
        if not entry.sdr:
            references_directory = escape_unprintable(get_references_directory(recording.paths[0]))
            failures = [f"its references are missing. Put them in {references_directory}."]
        elif self.is_update:
            failures = list(self._check_min_sdr(entry))
        elif name not in self.baseline:
            failures = ["it is not in the baseline. Add it with --update."]
        else:
            failures = [*self._compare_entries(self.baseline[name], entry), *self._check_min_sdr(entry)]
        failures = [f"{recording.name}: {message}" for message in failures]
        warnings = [f"{recording.name}: {message}" for message in _collect_warnings(report)]
        return CheckResult(name, failures, entry, report["seconds"], warnings)

    def _compare_entries(self, expected: BaselineEntry, actual: BaselineEntry) -> Iterator[str]:
        for name in sorted(actual.sdr.keys() - expected.sdr.keys()):
            yield f"reference {name} is not in the baseline. Add it with --update."
        for name, expected_sdr in expected.sdr.items():
            if name not in actual.sdr:
                yield f"reference {escape_unprintable(name)} is missing. Restore it, or drop it with --update."
                continue
            if actual.references[name] != expected.references.get(name):
                yield f"reference {name} differs from the baseline audio. Restore it, or accept it with --update."
            if expected_sdr is None:
                continue
            if (actual_sdr := actual.sdr[name]) is None:
                yield f"source {name} had an SDR of {expected_sdr:.2f} dB, and now has none."
            elif round(expected_sdr - actual_sdr, 2) > self.tolerance_db:
                yield (
                    f"the SDR of source {name} fell from {expected_sdr:.2f} to {actual_sdr:.2f} dB, "
                    f"by more than the tolerance of {self.tolerance_db:g} dB."
                )

    def _check_min_sdr(self, entry: BaselineEntry) -> Iterator[str]:
        if self.min_sdr_db is None:
            return
        for name, sdr in entry.sdr.items():
            if sdr is None or sdr < self.min_sdr_db:
                description = "no SDR" if sdr is None else f"an SDR of {sdr:.2f} dB"
                yield f"source {name} has {description}, below the minimum of {self.min_sdr_db:g} dB."


def _collect_warnings(report: Report) -> Iterator[str]:
    source_count, reference_count = len(report["sources"]), len(report["references"])
    if report["sources_estimated"] and reference_count and source_count != reference_count:
        yield (
            f"the estimated source count is {source_count}, but it has {format_count(reference_count, 'reference')}. "
            f"Record it with --sources {reference_count}."
        )
    yield from report["warnings"]


def _get_key(recording: InputRecording) -> str:
    """Return the name under which the baseline stores `recording`."""
    return escape_unprintable(recording.relative_path.as_posix())


def write_junit(path: Path, suite_name: str, results: Sequence[CheckResult]) -> None:
    error_count = sum(result.is_error for result in results)
    failure_count = sum(bool(result.failures) for result in results) - error_count
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name=suite_name,
        tests=str(len(results)),
        failures=str(failure_count),
        errors=str(error_count),
        time=f"{sum(result.seconds for result in results):.3f}",
    )
    for result in results:
        test_case = ElementTree.SubElement(suite, "testcase", classname=suite_name, name=result.name)
        test_case.set("time", str(result.seconds))
        if result.failures:
            failure = ElementTree.SubElement(
                test_case, "error" if result.is_error else "failure", message=result.failures[0]
            )
            failure.text = "\n".join(result.failures + result.warnings)
    ElementTree.indent(root)
    with replace_atomically(path) as temporary_path:
        ElementTree.ElementTree(root).write(temporary_path, encoding="utf-8", xml_declaration=True)
