"""Checks for optional dependencies, with installation instructions."""

from importlib.util import find_spec

from bsscli.errors import BssError

_MODULE_BY_EXTRA = {
    "plots": "matplotlib",
    "cluster": "distributed",
    "rooms": "pyroomacoustics",
    "train": "torch",
    "video": "av",
}


def require_extra(extra: str, feature: str) -> None:
    if find_spec(_MODULE_BY_EXTRA[extra]) is None:
        raise BssError(f'{feature} needs the {extra} extra. In a clone of bss, run: pip install ".[{extra}]"')
