"""Translation of messages, which are written for the command line, into the terms of the Python API."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from bsscli.config.option_types import Boolean
from bsscli.config.options import DECLARATIONS
from bsscli.errors import BssError
from bsscli.methods import registry

_FLAG_PATTERN = re.compile(
    r"(?<![^\s(])--(?P<flag>[a-z]+(?:-[a-z]+)*)(?![\w/-]|\.\w)(?: (?P<value>\w(?:[\w-]|\.\d)*))?"
)
"""A flag that stands as a word, and so is not part of a quoted value or a path, with the word that follows it."""
_NUMBER_PATTERN = re.compile(r"\d+(\.\d+)?(e-?\d+)?")
_FUNCTIONS_BY_FLAG = {"merge": "bsscli.synchronize"}


def rename_flags(message: str) -> str:
    """Replace each flag by its keyword: `--fft-size` by `fft_size`, `--no-pca` by `pca=False`, `--span all` by
    `span='all'`."""
    return _FLAG_PATTERN.sub(_format_keyword, message)


@contextmanager
def rename_flags_in_errors() -> Iterator[None]:
    """Apply `rename_flags` to the message of a BssError. It decorates each function that takes options."""
    try:
        yield
    except BssError as error:
        error.args = (rename_flags(str(error)),)
        raise


def _format_keyword(match: re.Match[str]) -> str:
    flag, value = match["flag"], match["value"]
    name, following_text = flag.removeprefix("no-").replace("-", "_"), f" {value}" if value else ""
    if name not in DECLARATIONS:
        return _FUNCTIONS_BY_FLAG.get(flag, f"--{flag}") + following_text
    if isinstance(DECLARATIONS[name].type, Boolean):
        return f"{name}={not flag.startswith('no-')}{following_text}"
    if value and _NUMBER_PATTERN.fullmatch(value):
        return f"{name}={value}"
    return f"{name}={value!r}" if value in _collect_named_values(name) else name + following_text


def _collect_named_values(name: str) -> set[str]:
    if name == "method":
        return {"auto", *registry.METHODS}
    choices = {choice for method in registry.METHODS.values() for choice in method.choices.get(name, ())}
    return choices.union(getattr(DECLARATIONS[name].type, "keywords", ()))
