"""The low-rank source model of ILRMA (Kitamura et al. 2016): Itakura-Saito NMF (Févotte et al. 2009)."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Self

import numpy as np

from bsscli.numerics.linalg import clip_below, matmul_few_rows
from bsscli.numerics.outer_products import OutputPower
from bsscli.numerics.parallel import sum_parallel
from bsscli.source_models.base import GaussianModel

WARM_UP_ITERATIONS, FULL_WARM_UP_ITERATIONS, WARM_UP_BIN_STRIDE = 32, 8, 4
MIN_FACTOR = 1e-8
"""The floor of the NMF factors. Products of smaller values are subnormal in float32, which is many times slower."""

GradientFunction = Callable[[np.ndarray], Sequence[np.ndarray]]
"""Maps variances of shape (sources, bins, frames), which it may overwrite, to the negative and positive parts of the
gradient of a cost with respect to them. Multiplicative updates need nothing else from the cost.
"""
BlockGradientFactory = Callable[[slice], GradientFunction]
"""Builds the gradient function for a block of frequency bins."""


def compute_gaussian_gradient_parts(power: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    precision = np.divide(1, variance, out=variance)
    negative = np.square(precision)
    negative *= power
    return negative, precision


class NmfModel(GaussianModel):
    """Gaussian sources with variance B H, for bases B (sources, bins, K) and activations H (sources, K, frames)."""

    update_exponent = 0.5
    """The exponent of the multiplicative update that guarantees a non-increasing cost."""

    def __init__(self, bases: np.ndarray, activations: np.ndarray) -> None:
        # The bases are contiguous along the bins, like their gradients.
        self.bases, self.activations = np.ascontiguousarray(bases.mT).mT, activations

    def compute_variance(self, bins: slice) -> np.ndarray:
        return self.bases[:, bins] @ self.activations

    def compute_gradient_parts(self, power: np.ndarray, variance: np.ndarray) -> Sequence[np.ndarray]:
        return compute_gaussian_gradient_parts(power, variance)

    def fit(self, outputs: OutputPower) -> None:
        self.update_factors(
            lambda bins: partial(self.compute_gradient_parts, outputs.compute_block(bins)), outputs.blocks
        )

    def warm_up(self, outputs: OutputPower) -> None:
        self.fit_to_power(outputs.compute_all_bins(), outputs.blocks)

    def fit_to_power(self, power: np.ndarray, blocks: Sequence[slice], bin_stride: int = WARM_UP_BIN_STRIDE) -> None:
        """Run the warm-up iterations against `power`, shape (sources, bins, frames).

        The early iterations mainly find the activations, for which every `bin_stride`-th bin is enough.
        """

        def update(remaining_iterations: int) -> None:
            stride = 1 if remaining_iterations <= FULL_WARM_UP_ITERATIONS else bin_stride
            self.update_factors(
                lambda bins: partial(self.compute_gradient_parts, power[:, bins]),
                [slice(bins.start, bins.stop, stride) for bins in blocks],
            )

        self._run_warm_up(update)

    def refit_activations(
        self, frame_count: int, gradient_factory: BlockGradientFactory, blocks: Sequence[slice]
    ) -> Self:
        """Return a model with the same bases and with activations fitted to `frame_count` new frames."""
        refitted = copy(self)
        refitted.activations = self.activations.mean(axis=2, keepdims=True).repeat(frame_count, axis=2)

        def compute_block_gradient_parts(bins: slice) -> list[np.ndarray]:
            return refitted._compute_activation_gradient_parts(gradient_factory(bins), bins)

        refitted._run_warm_up(
            lambda _: refitted.update_activations(*sum_parallel(compute_block_gradient_parts, blocks))
        )
        return refitted

    def _run_warm_up(self, update: Callable[[int], None]) -> None:
        # Doubling the exponent converges about twice as fast and is stable in practice (Févotte and Idier 2011).
        self.update_exponent *= 2
        for remaining_iterations in range(WARM_UP_ITERATIONS, 0, -1):
            update(remaining_iterations)
        self.update_exponent /= 2

    def update_factors(self, gradient_factory: BlockGradientFactory, blocks: Sequence[slice]) -> None:
        """Update the bases, then the activations."""

        def update_block(bins: slice) -> list[np.ndarray]:
            """Update a block of bases and, while it is in the CPU cache, return its term of the activation gradient."""
            gradient_function = gradient_factory(bins)
            parts = gradient_function(self.compute_variance(bins))
            self.update_bases(bins, *(matmul_few_rows(self.activations, part.mT).mT for part in parts))
            del parts  # lets the next arrays reuse the cached memory
            return self._compute_activation_gradient_parts(gradient_function, bins)

        self.update_activations(*sum_parallel(update_block, blocks))
        self.normalize_factors()

    def _compute_activation_gradient_parts(self, gradient_function: GradientFunction, bins: slice) -> list[np.ndarray]:
        parts = gradient_function(self.compute_variance(bins))
        return [matmul_few_rows(self.bases[:, bins].mT, part) for part in parts]

    def update_bases(self, bins: slice, negative: np.ndarray, positive: np.ndarray) -> None:
        self.apply_multiplicative_update(self.bases[:, bins], negative, positive)

    def update_activations(self, negative: np.ndarray, positive: np.ndarray) -> None:
        self.apply_multiplicative_update(self.activations, negative, positive)

    def normalize_factors(self) -> None:
        """Normalize the activations to unit mean. The cost depends only on B H, so B or H could drift to overflow."""
        self.transfer_scale_to_bases(self.activations.mean(axis=2))

    def transfer_scale_to_bases(self, scale: np.ndarray) -> None:
        """Divide the activations and multiply the bases by `scale`, shape (sources, K)."""
        self.activations /= scale[:, :, None]
        self.bases *= scale[:, None, :]

    def apply_multiplicative_update(self, factor: np.ndarray, negative: np.ndarray, positive: np.ndarray) -> None:
        """Multiply `factor` in place by (negative / positive) ** update_exponent. Overwrites `negative`."""
        negative /= positive
        negative **= self.update_exponent
        negative *= factor
        clip_below(negative, MIN_FACTOR, out=factor)

    def rescale(self, gain: np.ndarray) -> None:
        self.bases *= gain[:, :, None].astype(self.bases.dtype)


def draw_random_factors(
    shape: tuple[int, int, int], basis_count: int, dtype: np.dtype, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw uniformly distributed bases and activations for variances of `shape`, (sources, bins, frames)."""
    source_count, bin_count, frame_count = shape
    return (
        rng.uniform(MIN_FACTOR, 1, (source_count, bin_count, basis_count)).astype(dtype),
        rng.uniform(MIN_FACTOR, 1, (source_count, basis_count, frame_count)).astype(dtype),
    )
