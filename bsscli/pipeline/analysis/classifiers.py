"""Logistic regression models for the decisions of the analysis. `benchmarks/fit_classifiers.py` fits them."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

COEFFICIENTS_PATH = Path(__file__).with_name("classifiers.json")


def load_coefficients(path: Path = COEFFICIENTS_PATH) -> dict[str, dict[str, float]]:
    """Return the same object on every call for `path`, so that a fitting script can update it."""
    return _read_json(path)


@cache
def _read_json(path: Path) -> dict[str, dict[str, float]]:
    return json.loads(path.read_bytes())


def compute_log_odds(classifier: str, features: Mapping[str, ArrayLike], path: Path = COEFFICIENTS_PATH) -> np.ndarray:
    coefficients = load_coefficients(path)[classifier]
    terms = (coefficients[name] * np.asarray(values) for name, values in features.items())
    return np.asarray(sum(terms) + coefficients["intercept"])
