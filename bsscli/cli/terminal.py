"""Terminal output: results go to stdout; progress, warnings and errors go to stderr."""

import sys
from collections.abc import Iterable, Sequence
from threading import Lock
from typing import Any, Self

import click
lazy from tqdm import tqdm

_BAR_FORMAT = "{desc:15} {percentage:3.0f}%|{bar}| {elapsed}, ETA {remaining}"
_STAGE_SHARES = {
    "reading": 0.02,
    "synchronizing": 0.25,
    "checking": 0.04,
    "dereverberating": 0.4,
    "analyzing": 0.2,
    "searching": 0.25,
    "estimating": 0.3,
    "separating": 0.9,
} | dict.fromkeys(["scoring", "writing", "training", "files"], 1.0)
"""By the first word of a stage's name, its approximate share of the work that remains when it starts."""
_DEFAULT_STAGE_SHARE = 0.1


class RunProgress:
    """Converts the progress of successive stages to a fraction of the whole run, which never decreases.

    The stages are not known in advance, so each takes a share of the remainder. One that is skipped or stops early
    leaves its share to the later ones.
    """

    def __init__(self) -> None:
        self._stage, self._stage_start, self._fraction = "", 0.0, 0.0

    def update_fraction(self, stage: str, completed: float, total: float) -> float:
        if stage != self._stage:
            self._stage, self._stage_start = stage, self._fraction
        share = _STAGE_SHARES.get(stage.partition(" ")[0], _DEFAULT_STAGE_SHARE) * (1 - self._stage_start)
        stage_fraction = completed / total if completed < total else 1.0
        self._fraction = max(self._fraction, self._stage_start + share * stage_fraction)
        return self._fraction


class ProgressBar:
    """A progress callback that draws one bar for the whole run, if stderr is a terminal and `quiet` is false."""

    def __init__(self, quiet: bool) -> None:
        self._is_visible = not quiet and sys.stderr is not None and sys.stderr.isatty()
        self._bar: Any = None
        self._run_progress, self._lock = RunProgress(), Lock()

    def __call__(self, stage: str, completed: float, total: float) -> None:
        if not self._is_visible:
            return
        with self._lock:  # Recorders are synchronized on several threads.
            if self._bar is None:
                self._bar = tqdm(
                    desc=stage,
                    total=1.0,
                    miniters=0,
                    smoothing=0.1,
                    leave=False,
                    dynamic_ncols=True,
                    bar_format=_BAR_FORMAT,
                )
            self._bar.update(self._run_progress.update_fraction(stage, completed, total) - self._bar.n)
            if stage != self._bar.desc:
                self._bar.set_description_str(stage)

    def clear(self) -> None:
        """Erase the bar before a line is printed. The next update redraws it."""
        if self._bar is not None:
            self._bar.clear()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()


def print_table(rows: Sequence[Sequence[str]], text_column_count: int = 1, indent: str = "") -> None:
    """Print `rows`, of which the first is the header. Columns after the first `text_column_count` are right-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row_index, row in enumerate(rows):
        padded_fields = [
            field.ljust(width) if column_index < text_column_count else field.rjust(width)
            for column_index, (field, width) in enumerate(zip(row, widths, strict=True))
        ]
        click.secho(indent + "  ".join(padded_fields).rstrip(), bold=row_index == 0)


def print_warnings(warnings: Iterable[str], input_name: str = "") -> None:
    for warning in warnings:
        prefix = f"{input_name}: " if input_name and not warning.startswith(f"{input_name} ") else ""
        click.echo(f"{click.style('Warning:', fg='yellow')} {prefix}{warning}", err=True)


def print_error(message: str) -> None:
    click.echo(f"{click.style('Error:', fg='red')} {message}", err=True)


def print_status(message: str) -> None:
    click.echo(message, err=True)
