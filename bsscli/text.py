"""Formatting of names, numbers and exceptions as text that is safe to display."""

import os
import re
from collections.abc import Iterable
from statistics import fmean

from bsscli.errors import BssError

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def escape_unprintable(name: object) -> str:
    """Return `name` with control characters and non-UTF-8 bytes replaced by escape sequences."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(name))


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def format_number(value: float | None, digits: int = 2) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def compute_optional_mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the `values` that are not None, or None if there are none."""
    present = [value for value in values if value is not None]
    return fmean(present) if present else None


def format_bytes(byte_count: float) -> str:
    return f"{byte_count / 1e9:.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.1f} MB"


def describe_error(error: Exception) -> str:
    """Return the user-facing message for `error`. If BSS_DEBUG is set, re-raise an unexpected exception instead."""
    if isinstance(error, BssError):
        return escape_unprintable(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Close other programs, or lower --jobs."
    if isinstance(error, OSError):
        path_suffix = f": {escape_unprintable(error.filename)}" if error.filename else ""
        return (
            f"{error.strerror or error}{path_suffix}. Check the path, its permissions and the free space on its disk."
        )
    if os.environ.get("BSS_DEBUG"):
        raise error
    return (
        f"bss has a bug: {escape_unprintable(repr(error))}. Please report it with the traceback that BSS_DEBUG=1 gives."
    )
