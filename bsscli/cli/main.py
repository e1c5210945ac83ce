"""The `bss` command group, and the exit status of every failure."""

import io
import os
import signal
import sys
from typing import Any

import click

import bsscli
from bsscli.cli.apply import apply
from bsscli.cli.check import check
from bsscli.cli.compare import compare
from bsscli.cli.evaluate import evaluate
from bsscli.cli.methods import methods
from bsscli.cli.mix import mix
from bsscli.cli.separate import separate
from bsscli.cli.stream import stream
from bsscli.cli.sync import sync
from bsscli.cli.train import train
from bsscli.errors import UsageError
lazy from bsscli.text import describe_error

INTERRUPTED_EXIT_STATUS = 130

EXAMPLES = """\b
Examples:
  bss separate talk.wav                 write separated/talk/source_1.wav, ...
  bss separate talk.wav -m ilrma -n 2   choose the method and the source count
  bss separate recordings/ --resume     a directory tree, on all cores
  bss methods                           list the methods

\b
Exit status: 0 success, 1 an input or a check failed, 2 usage error,
130 interrupted.
"""


class _ErrorHandlingGroup(click.Group):
    """A command group that converts exceptions into error messages and exit statuses."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.ClickException, click.exceptions.Exit, BrokenPipeError:
            raise
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED_EXIT_STATUS)
        except Exception as error:
            exception_type = click.UsageError if isinstance(error, UsageError) else click.ClickException
            raise exception_type(describe_error(error)) from None


@click.group(
    cls=_ErrorHandlingGroup,
    commands=[separate, apply, sync, evaluate, methods, compare, check, mix, train, stream],
    epilog=EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(bsscli.__version__, prog_name="bss", message="%(prog)s %(version)s")
def bss() -> None:
    """Blind source separation of multichannel recordings."""


def main() -> None:
    # bss runs its own threads and processes; a BLAS thread pool in each would oversubscribe the cores.
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    # Raise SystemExit on SIGTERM, so that the stack unwinds and removes partially written files.
    signal.signal(signal.SIGTERM, lambda signal_number, frame: sys.exit(128 + signal_number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # An unencodable file name must not raise.
    bss(prog_name="bss")
