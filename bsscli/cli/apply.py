"""`bss apply`"""

from pathlib import Path
from typing import Any

import click

from bsscli.cli import flags
from bsscli.cli.separation_jobs import add_job_options, run_separation_jobs
from bsscli.config.options import DECLARATIONS, Options
lazy from bsscli.io.filters_file import read_filters
lazy from bsscli.jobs.job import SavedFilters

EXAMPLES = """\b
Examples:
  bss separate sound_check.wav --save-filters
  bss apply separated/sound_check/filters.npz show.wav
  bss apply filters.npz --merge anna.wav ben.wav --name-template "{name}"
"""


@click.command(epilog=EXAMPLES)
@click.argument("filters_path", metavar="FILTERS", type=flags.FILE)
@flags.inputs_argument
@click.option("--merge", is_flag=True, help="Treat the inputs as the channels of one recording.")
@click.option(
    "--sync/--no-sync", default=None, help="With --merge, check that the files share one clock.  [default: on]"
)
@add_job_options
@flags.separation_options(exclude=DECLARATIONS.keys() - {"threads"})
def apply(filters_path: Path, sync: bool | None, threads: Any, **values: Any) -> None:
    """Separate recordings with saved filters.

    FILTERS comes from `bss separate --save-filters`. Each INPUT is a recording of the same setup: the same channels,
    sample rate, gains and positions. The outputs are those of `bss separate`.
    """
    options = Options(sync=sync, threads=threads)
    run_separation_jobs(options, saved_filters=SavedFilters(filters_path, read_filters(filters_path)), **values)
