"""Detection of channels that are exact copies or mixes of others, from the covariance of the whole recording."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import nnls

MAX_COPY_RESIDUAL = 3e-5
MAX_COMBINATION_RESIDUAL = 1e-6
"""A channel is redundant if its relative residual power, predicted from one channel or from all, is below these."""
MIN_PEAK_RATIO = 1.02
"""Of two copies at equal power, one is clipped if the other's peak is higher by this factor."""
MIN_INPUT_WEIGHT = 0.05
"""A channel with less than this fraction of the largest weight is not an input of a mix."""
MAX_CANCELLATION = 1.5
"""The limit on the summed power of a mix's inputs, relative to its own. It tells a + b from b + (a − b)."""


@dataclass(frozen=True)
class Derivation:
    """How a channel was derived from others."""

    inputs: tuple[int, ...]
    processing: str = ""
    """An adjective, such as "clipped", or empty for an exact copy or mix."""

    @classmethod
    def from_weights(cls, channels: list[int], weights: np.ndarray) -> Derivation:
        is_input = np.abs(weights) >= MIN_INPUT_WEIGHT * np.abs(weights).max()
        return cls(tuple(sorted(np.compress(is_input, channels).tolist())))


def find_redundant_channels(
    correlation: np.ndarray, peaks: np.ndarray, rounding_noise: np.ndarray, protected: int | None
) -> dict[int, Derivation]:
    """Return the channels to exclude so that the others are linearly independent. `protected` is never one of them.

    `peaks` and the power of the `rounding_noise` describe each channel at unit power. Linear dependence is symmetric,
    but a mixer only adds, so the microphones are the channels that are no nonnegative combination of the others.
    Where that does not decide, the earlier channel is kept.
    """
    kept = sorted(range(len(correlation)), key=lambda channel: channel != protected)
    derivations = {}
    for channel in kept[1:]:
        original = max(kept[: kept.index(channel)], key=lambda other: abs(correlation[other, channel]))
        if 1 - correlation[original, channel] ** 2 < MAX_COPY_RESIDUAL + rounding_noise[[original, channel]].sum():
            is_clipped = original != protected and peaks[channel] > MIN_PEAK_RATIO * peaks[original]
            excluded, retained = (original, channel) if is_clipped else (channel, original)
            derivations[excluded] = Derivation((retained,), "clipped" if is_clipped else "")
            kept.remove(excluded)

    for nonnegative in (True, False):
        for channel in [channel for channel in reversed(kept) if channel != protected]:
            others = [other for other in kept if other != channel]
            if len(others) < 2:
                break
            weights = _fit_exact_mix(correlation, rounding_noise, channel, others, nonnegative)
            if weights is not None:
                derivations[channel] = Derivation.from_weights(others, weights)
                kept.remove(channel)
    return derivations


def _fit_exact_mix(
    correlation: np.ndarray, rounding_noise: np.ndarray, channel: int, others: list[int], nonnegative: bool
) -> np.ndarray | None:
    """Return the weights with which `others` add up to `channel`, or None if there are none."""
    gram = correlation[np.ix_(others, others)] + 1e-9 * np.eye(len(others))
    cross = correlation[others, channel]

    def is_exact(weights: np.ndarray) -> bool:
        noise = rounding_noise[channel] + np.minimum(weights**2, 1) @ rounding_noise[others]
        return bool(1 - 2 * weights @ cross + weights @ gram @ weights < MAX_COMBINATION_RESIDUAL + noise)

    if not is_exact(weights := np.linalg.solve(gram, cross)):
        return None
    if not nonnegative:
        return weights
    factor = np.linalg.cholesky(gram)
    weights = nnls(factor.T, np.linalg.solve(factor, cross))[0]
    return weights if is_exact(weights) and weights @ weights < MAX_CANCELLATION else None
