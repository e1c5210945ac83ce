"""`bss evaluate`"""

from pathlib import Path

import click

from bsscli.cli import flags, terminal
lazy from bsscli.jobs.evaluation import evaluate_files
lazy from bsscli.reports.json_report import build_score_table, serialize_json

EXAMPLES = """\b
Examples:
  bss evaluate one.wav two.wav -r alice.wav -r bob.wav
  bss evaluate separated/talk -r talk.refs --mix talk.wav --json
"""


@click.command(epilog=EXAMPLES)
@click.argument("estimate_paths", metavar="ESTIMATE...", nargs=-1, required=True, type=flags.PATH)
@flags.reference_option("A reference signal, or a directory of them; repeatable.", required=True)
@click.option("--mix", "mixture_path", type=flags.FILE, help="The unprocessed mixture, for the SDR improvement.")
@click.option(
    "--channel",
    type=click.IntRange(1),
    metavar="K",
    help="The channel to score in multichannel files. By default the first or, for a source that bss wrote, "
    "its reference microphone.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON instead of a table.")
@flags.quiet_option
def evaluate(
    estimate_paths: tuple[Path, ...],
    reference_paths: tuple[Path, ...],
    mixture_path: Path | None,
    channel: int | None,
    as_json: bool,
    quiet: bool,
) -> None:
    """Score any tool's outputs against references.

    Each ESTIMATE, a file or a directory of files, is paired with its best-matching reference. SDR, SIR and SAR are
    BSS Eval v3, with 512-tap distortion filters.
    """
    with terminal.ProgressBar(quiet) as progress_bar:
        report = evaluate_files(estimate_paths, reference_paths, mixture_path, channel, progress_bar)
    terminal.print_warnings(report["warnings"])
    if as_json:
        click.echo(serialize_json(report))
    else:
        terminal.print_table(build_score_table(report), text_column_count=2)
