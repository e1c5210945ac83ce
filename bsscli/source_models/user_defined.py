"""A source model that is a user's function from the output power to the weights."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from bsscli.errors import UsageError
from bsscli.numerics.outer_products import OutputPower
from bsscli.source_models.base import SourceModel


class UserDefinedModel(SourceModel):
    """Calls `function` once per iteration with the power, shape (sources, bins, frames).

    The density is unknown, so the cost is that of a Gaussian whose variances are the reciprocals of the last weights.
    """

    def __init__(self, function: Callable[[np.ndarray], ArrayLike]) -> None:
        self.function = function
        self._weights = np.ones((1, 1, 1), np.float32)

    def fit(self, outputs: OutputPower) -> None:
        power = outputs.compute_all_bins()
        weights = np.asarray(self.function(power))
        shape = (1,) * (3 - weights.ndim) + weights.shape
        if len(shape) != 3 or any(size not in (1, expected) for size, expected in zip(shape, power.shape, strict=True)):
            raise UsageError(
                f"source_model returned the shape {weights.shape}, which does not broadcast to (sources, bins, frames) "
                f"= {power.shape}. When reducing an axis, pass keepdims=True."
            )
        if weights.dtype.kind not in "fiub" or not (weights.min() >= 0 and weights.max() <= np.finfo(power.dtype).max):
            raise UsageError("source_model must return real weights that are finite and not negative.")
        self._weights = np.ascontiguousarray(
            np.broadcast_to(weights, (len(power), shape[1], power.shape[2])), power.dtype
        )

    def compute_weights(self, outputs: OutputPower, bins: slice) -> np.ndarray:
        return self._weights[:, 0] if self._weights.shape[1] == 1 else self._weights[:, bins]

    def compute_cost(self, outputs: OutputPower) -> float:
        log_weights = np.log(self._weights + np.finfo(self._weights.dtype).tiny)
        return float((self._weights * outputs.compute_all_bins() - log_weights).sum(dtype=float))
