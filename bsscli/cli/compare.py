"""`bss compare`"""

from pathlib import Path
from typing import Any

import click

from bsscli.cli import flags, terminal
from bsscli.config.option_types import IntegerRange
lazy from bsscli.io.input_discovery import find_inputs
lazy from bsscli.jobs.comparison import build_method_options, compare_methods
lazy from bsscli.reports.html import write_html

EXAMPLES = """\b
Examples:
  bss compare talk.wav -m ilrma -m auxiva
  bss compare recordings/ -m ilrma -m auxiva --seeds 5 --csv ranks.csv --html ranks.html
"""


@click.command(cls=flags.SeparationCommand, epilog=EXAMPLES)
@flags.inputs_argument
@click.option(
    "-m",
    "--method",
    "methods",
    multiple=True,
    required=True,
    metavar="NAME",
    shell_complete=flags.complete_method_name,
    help="A method to compare; repeatable.",
)
@flags.reference_option("A reference signal, for a single input; repeatable. By default, the files in <stem>.refs/.")
@flags.typed_option("--seeds", IntegerRange(1, 1000), "N", "Runs per method and recording, from --seed up.", default=3)
@click.option("--csv", "csv_path", type=flags.FILE, help="Also write the ranking as CSV.")
@click.option("--html", "html_path", type=flags.FILE, help="Also write the ranking and per-recording metrics as HTML.")
@flags.separation_options(exclude=["method"])
@flags.typed_option("--jobs", IntegerRange(1, 1024), "N", "Parallel runs; above 1, timings are noisier.", default=1)
@flags.quiet_option
def compare(
    input_paths: tuple[Path, ...],
    methods: tuple[str, ...],
    reference_paths: tuple[Path, ...],
    seeds: int,
    csv_path: Path | None,
    html_path: Path | None,
    jobs: int,
    quiet: bool,
    **option_values: Any,
) -> None:
    """Rank methods by quality and time on the same recordings.

    The metric is the SDR improvement if every INPUT has references, and otherwise the blind score. No audio is kept.
    """
    flags.check_output_path("--csv", csv_path)
    flags.check_output_path("--html", html_path)
    method_options = build_method_options(methods, flags.parse_given_options(option_values))
    recordings = find_inputs(input_paths, references=reference_paths)
    with terminal.ProgressBar(quiet) as progress_bar:
        comparison = compare_methods(recordings, method_options, seeds, jobs, progress_bar)

    terminal.print_table(comparison.build_ranking_table(), text_column_count=2)
    click.echo(comparison.caption)
    if csv_path:
        comparison.write_csv(csv_path)
    if html_path:
        write_html(html_path, "comparison.html", comparison=comparison)
    for error in comparison.errors:
        terminal.print_error(error)
    raise SystemExit(bool(comparison.errors))
