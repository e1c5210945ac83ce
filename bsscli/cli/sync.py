"""`bss sync`"""

from pathlib import Path

import click

from bsscli.cli import flags, terminal
from bsscli.config import limits
from bsscli.config.options import DECLARATIONS
from bsscli.errors import UsageError
lazy from bsscli.jobs.synchronization import get_output_paths, write_synchronized_files
lazy from bsscli.text import escape_unprintable

EXAMPLES = """\b
Examples:
  bss sync camera.wav phone.wav
  bss sync anna.wav ben.wav guest.flac --out aligned --span all
"""


@click.command(epilog=EXAMPLES)
@click.argument("input_paths", metavar="FILE FILE...", nargs=-1, required=True, type=flags.FILE)
@click.option(
    "-o",
    "--out",
    "output_directory",
    type=flags.DIRECTORY,
    default="synchronized",
    show_default=True,
    metavar="DIR",
    help="Write each file to DIR/<stem>.wav.",
)
@flags.typed_option("--span", DECLARATIONS["span"].type, "first|all", DECLARATIONS["span"].help, default="first")
@click.option("--overwrite", is_flag=True, help="Allow replacing existing files in DIR.")
@flags.quiet_option
def sync(input_paths: tuple[Path, ...], output_directory: Path, span: str, overwrite: bool, quiet: bool) -> None:
    """Put the files of several recorders on one clock.

    Each FILE is aligned with the first by the sound that they share, and is written at the first one's sample rate.
    """
    if not 2 <= len(input_paths) <= limits.MAX_RECORDERS:
        raise UsageError(f"Give 2 to {limits.MAX_RECORDERS} files, one per recorder, not {len(input_paths)}.")
    with terminal.ProgressBar(quiet) as progress_bar:
        result = write_synchronized_files(input_paths, output_directory, span == "all", overwrite, progress_bar)
    terminal.print_warnings(result.warnings)
    rows = [["File", "Offset, s", "Drift, ppm"]]
    for path, alignment in zip(get_output_paths(input_paths, output_directory), result.alignments, strict=True):
        values = [f"{alignment.offset_seconds:+.4f}", f"{alignment.drift_ppm:+.2f}"]
        rows.append([escape_unprintable(path), *(values if alignment.shares_sound else ["-", "-"])])
    terminal.print_table(rows)
