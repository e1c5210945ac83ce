"""Validation and conversion of the arrays and sample rates that callers pass."""

from typing import Any

import numpy as np

from bsscli.errors import InputError, UsageError
from bsscli.evaluation.tracks import Track

_MAX_TRACKS = 1024


def validate_rate(rate: Any, allow_fraction: bool = False) -> int:
    """With `allow_fraction`, for methods whose result does not depend on it, `rate` is rounded to 1 Hz or more."""
    is_positive = isinstance(rate, int | float | np.integer | np.floating) and 0 < rate < 2**31
    if not is_positive or not (allow_fraction or float(rate).is_integer()):
        raise UsageError(f"rate must be a positive {'number' if allow_fraction else 'integer'} in Hz, not {rate!r}.")
    return max(1, round(float(rate)))


def convert_to_array(values: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length; give a rectangular array.") from None


def convert_to_float32(values: Any, name: str) -> np.ndarray:
    """Convert real `values` to float32. PCM integers are scaled as in an audio file, so that full scale is 1."""
    array = convert_to_array(values, name)
    if array.dtype.kind not in "fiu":
        raise InputError(f"{name} must be an array of real numbers, not of {array.dtype}.")
    if array.dtype.kind != "f" and array.itemsize <= 4:
        full_scale = np.float32(2 ** (8 * array.itemsize - 1))
        return array.astype(np.float32) / full_scale - (array.dtype.kind == "u")
    with np.errstate(over="ignore"):  # values that overflow are rejected later as non-finite
        return np.asarray(array, np.float32, order="C")


def convert_to_audio(values: Any, name: str) -> np.ndarray:
    array = convert_to_float32(values, name)
    if array.ndim == 1:
        return array[:, None]
    if array.ndim != 2 or array.shape[1] == 0:
        raise InputError(f"{name} must have the shape (samples, channels), not {array.shape}.")
    _reject_transposed(array, name)
    return array


def _reject_transposed(array: np.ndarray, name: str) -> None:
    if 0 < array.shape[0] < array.shape[1]:
        raise InputError(f"{name} has the shape {array.shape}, but samples must come first; transpose it with `.T`.")


def convert_to_tracks(sources: Any, name: str) -> list[Track]:
    if not isinstance(sources, list | tuple):
        array = np.atleast_2d(convert_to_float32(sources, name).T).T
        _reject_transposed(array, name)
        sources = array.swapaxes(0, 1)
    if not 0 < len(sources) <= _MAX_TRACKS:
        raise InputError(
            f"Expected 1 to {_MAX_TRACKS} {name}s, not {len(sources)}; "
            f"give one array for each {name}, or one array of shape (samples, sources)."
        )
    names = [f"{name} {index + 1}" for index in range(len(sources))]
    return [Track(label, convert_to_audio(source, label)) for label, source in zip(names, sources, strict=True)]
