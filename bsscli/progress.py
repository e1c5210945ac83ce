"""The callback through which the pipeline reports progress."""

from collections.abc import Callable

ProgressCallback = Callable[[str, float, float], None]
"""Called with the stage name, the completed amount of work, and the total amount of work in that stage."""


def ignore_progress(stage: str, completed: float, total: float) -> None:
    pass
