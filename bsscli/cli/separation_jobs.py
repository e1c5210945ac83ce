"""The flags, the execution and the output that `bss separate` and `bss apply` share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from bsscli.cli import flags, terminal
from bsscli.config.options import Options
from bsscli.io.name_template import DEFAULT_NAME_TEMPLATE, NameTemplate
lazy from bsscli import extras
lazy from bsscli.io.input_discovery import find_inputs
lazy from bsscli.io.output_directory import REPORT_FILENAME
lazy from bsscli.jobs import batch_summary
lazy from bsscli.jobs.execution.batch import run_batch
lazy from bsscli.jobs.job import Job, JobResult, SavedFilters
lazy from bsscli.reports.json_report import (
    build_score_table,
    compute_mean_metric,
    describe_sources,
    format_findings,
    format_headline,
    serialize_json,
)
lazy from bsscli.text import escape_unprintable

_JOB_OPTIONS = [
    click.option(
        "-o",
        "--out",
        "output_root",
        type=flags.DIRECTORY,
        default="separated",
        show_default=True,
        metavar="DIR",
        help="Write the result of each input to DIR/<stem>/.",
    ),
    flags.reference_option(
        "A reference signal, to score and order the outputs; repeatable. By default, the files in <stem>.refs/."
    ),
    flags.format_option,
    click.option(
        "--name-template",
        "template_text",
        default=DEFAULT_NAME_TEMPLATE,
        show_default=True,
        metavar="T",
        help="The sources' filenames, from {index}, {input} and {name}: the input file, track name, speaker or class.",
    ),
    flags.jobs_option,
    click.option(
        "--scheduler",
        "scheduler_address",
        metavar="ADDRESS",
        help="Run on this Dask cluster, which must share the file system.",
    ),
    click.option(
        "--resume", is_flag=True, help="Skip inputs that have a result of the same audio, options and version."
    ),
    click.option("--overwrite", is_flag=True, help="Allow replacing the results of different audio."),
    click.option("--json", "as_json", is_flag=True, help="Print one line of JSON per input."),
    click.option("--html", "write_html", is_flag=True, help="Also write report.html, with plots and audio players."),
    flags.quiet_option,
]


def add_job_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add a flag for each keyword of `run_separation_jobs`, except the inputs, `merge` and those of filters."""
    for option in reversed(_JOB_OPTIONS):
        command = option(command)
    return command


def run_separation_jobs(
    options: Options,
    *,
    input_paths: tuple[Path, ...],
    output_root: Path,
    reference_paths: tuple[Path, ...],
    merge: bool,
    output_format: str,
    template_text: str,
    max_workers: int | None,
    scheduler_address: str | None,
    resume: bool,
    overwrite: bool,
    as_json: bool,
    write_html: bool,
    quiet: bool,
    save_filters: bool = False,
    saved_filters: SavedFilters | None = None,
) -> None:
    """Run one job per recording, print the results, and exit with status 1 if any failed."""
    name_template = NameTemplate(template_text)
    if write_html:
        extras.require_extra("plots", "--html")
    recordings = find_inputs(input_paths, out=output_root, references=reference_paths, merge=merge)
    jobs = [
        Job(
            recording,
            output_root,
            options,
            output_format,
            write_html,
            resume,
            overwrite,
            name_template,
            save_filters,
            saved_filters,
        )
        for recording in recordings
    ]
    is_batch = len(jobs) > 1 or (not merge and recordings[0].paths[0] not in input_paths)

    summary_rows, errors = [], []
    try:
        with (
            terminal.ProgressBar(quiet) as progress_bar,
            run_batch(jobs, max_workers, scheduler_address, progress_bar) as results,
        ):
            for result in results:
                progress_bar.clear()
                summary_rows.append(batch_summary.build_row(result))
                errors += [result.error] * bool(result.error)
                _print_result(result, as_json, is_batch)
    except KeyboardInterrupt:
        if is_batch:
            terminal.print_status(
                f"{len(summary_rows)} of {len(jobs)} inputs were finished. To continue, rerun with --resume."
            )
        raise
    finally:
        terminal.print_warnings(batch_summary.update_summary(output_root, summary_rows, create=is_batch))
    if is_batch:
        terminal.print_status(batch_summary.format_status_counts(summary_rows))
    for error in errors:
        terminal.print_error(error)
    raise SystemExit(bool(errors))


def _print_result(result: JobResult, as_json: bool, is_batch: bool) -> None:
    input_name, report = result.job.input.name, result.report
    output_directory = escape_unprintable(result.job.output_directory)
    prefix = f"{input_name} -> {output_directory}"
    if result.status == "done":
        terminal.print_warnings(report["warnings"], input_name)
    if as_json:
        fields = report | {"output": output_directory} if report else {"error": result.error}
        click.echo(serialize_json(fields | {"input": input_name, "status": result.status}))
    elif result.status == "failed":
        if is_batch:
            terminal.print_status(f"{input_name}: failed")
    elif result.status == "skipped":
        click.echo(f"{prefix}: skipped, already done")
    elif is_batch:
        sdr = compute_mean_metric(report, "sdr")
        sdr_text = "" if sdr is None else f", SDR {sdr:.2f} dB"
        click.echo(f"{prefix}: {format_headline(report, with_findings=True)}{sdr_text}")
    else:
        click.echo(f"{prefix}: {format_headline(report)}")
        click.echo(f"  {format_findings(report)}")
        for source, labels in zip(report["sources"], describe_sources(report), strict=True):
            if labels:
                click.echo(f"  {source['file']}: {', '.join(labels)}")
        if report["references_sha256"]:
            terminal.print_table(build_score_table(report), text_column_count=2, indent="  ")
        else:
            click.echo("  " + "  ".join([*report["files"], REPORT_FILENAME]))
