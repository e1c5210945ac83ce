"""`bss check`"""

from pathlib import Path
from typing import Any

import click

from bsscli.cli import flags, terminal
from bsscli.config.option_types import FloatRange
from bsscli.errors import InputError
lazy from bsscli.io.input_discovery import find_inputs
lazy from bsscli.jobs.regression_check import CheckResult, RegressionCheck, write_junit
lazy from bsscli.reports.baseline import Baseline, read_baseline, write_baseline
lazy from bsscli.text import escape_unprintable, format_count, format_number

EXAMPLES = """\b
Examples:
  bss check recordings/ --baseline baseline.json --update -m ilrma
  bss check recordings/ --baseline baseline.json --junit results.xml
"""


@click.command(cls=flags.SeparationCommand, epilog=EXAMPLES)
@flags.inputs_argument
@click.option("--baseline", "baseline_path", required=True, type=flags.FILE, help="The recorded options and scores.")
@click.option("--update", "is_update", is_flag=True, help="Record the baseline from this run.")
@click.option(
    "--only", "name_pattern", default="*", metavar="PATTERN", help="Select recordings by name, as in 'day_1/*'."
)
@flags.typed_option("--tolerance", FloatRange(0, 200), "DB", "The maximum decrease of a source's SDR.", default=0.5)
@flags.typed_option("--min-sdr", FloatRange(-100, 100), "DB", "The minimum SDR of every source.")
@click.option("--junit", "junit_path", type=flags.FILE, help="Also write the results as JUnit XML.")
@flags.separation_options(update="--update-rule")
@flags.jobs_option
@flags.quiet_option
def check(
    input_paths: tuple[Path, ...],
    baseline_path: Path,
    is_update: bool,
    name_pattern: str,
    tolerance: float,
    min_sdr: float | None,
    junit_path: Path | None,
    max_workers: int | None,
    quiet: bool,
    **option_values: Any,
) -> None:
    """Fail if the SDR regresses from a baseline, for CI.

    Each INPUT needs its references in <stem>.refs/. It is separated with the options stored in the baseline,
    overridden by any given here. No audio is kept.
    """
    flags.check_output_path("--junit", junit_path, protected_paths=[baseline_path])
    baseline, baseline_name = read_baseline(baseline_path), escape_unprintable(baseline_path)
    if not baseline and not is_update:
        raise InputError(f"There is no baseline in {baseline_name}. Record one with --update.")
    option_overrides = flags.parse_given_options(option_values)
    regression_check = RegressionCheck(baseline, option_overrides, tolerance, min_sdr, is_update, name_pattern)
    with terminal.ProgressBar(quiet) as progress_bar:
        results = regression_check.check_recordings(find_inputs(input_paths), max_workers, progress_bar)

    _print_sdr_table(results, baseline)
    if junit_path:
        write_junit(junit_path, f"bss check {baseline_name}", results)
    for result in results:
        if result.failures or is_update:
            terminal.print_warnings(result.warnings)
        for failure in result.failures:
            terminal.print_error(failure)
    failed_count = sum(bool(result.failures) for result in results)
    if is_update and not failed_count:
        write_baseline(baseline_path, regression_check.build_updated_baseline(results))
        for dropped_name in map(escape_unprintable, regression_check.find_missing_names(results)):
            click.echo(f"Dropped {dropped_name}, which is not among the inputs. To keep it, update with --only.")
        click.echo(f"Recorded {format_count(len(results), 'file')} in {baseline_name}.")
    else:
        passed_count = len(results) - failed_count
        click.echo(f"{passed_count} passed, {failed_count} failed." + " Nothing was recorded." * is_update)
    raise SystemExit(bool(failed_count))


def _print_sdr_table(results: list[CheckResult], baseline: Baseline) -> None:
    rows = [["File", "Source", "Baseline SDR", "SDR", "Change"]]
    for result in results:
        baseline_sdrs = baseline[result.name].sdr if result.name in baseline else {}
        for source_name, sdr in result.entry.sdr.items() if result.entry else ():
            baseline_sdr = baseline_sdrs.get(source_name)
            change = "-" if baseline_sdr is None or sdr is None else f"{sdr - baseline_sdr:+.2f}"
            rows.append([result.name, source_name, format_number(baseline_sdr), format_number(sdr), change])
    if len(rows) > 1:
        terminal.print_table(rows, text_column_count=2)
