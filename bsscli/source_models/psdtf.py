"""The source model of IPSDTA: positive semidefinite tensor factorization over pairs of adjacent frequency bins.

Each pair has a 2×2 covariance R = Σₖ hₖ Bₖ per frame. Matrices are packed as in `compute_outer_products`. An odd bin
count is completed with an empty bin.
"""

from collections.abc import Sequence

import numpy as np

from bsscli.numerics import linalg
from bsscli.numerics.hermitian import HermitianInverses, apply_congruence, pack_hermitian, solve_riccati
from bsscli.numerics.outer_products import NOISE_FLOOR, unpack_hermitian
from bsscli.numerics.parallel import map_parallel, split_into_blocks, sum_parallel
from bsscli.source_models.nmf import MIN_FACTOR

TRACE_FACTORS = np.array([1, 1, 2, 2], np.float32)[:, None]
"""For packed A and B, tr(A B) is the sum of `TRACE_FACTORS` · A · B."""


def split_into_pairs(values: np.ndarray, padding: float) -> np.ndarray:
    """Reshape (sources, bins, columns) to (sources, pairs, 2, columns), adding a bin of `padding` if necessary."""
    if values.shape[1] % 2:
        values = np.pad(values, ((0, 0), (0, 1), (0, 0)), constant_values=padding)
    return values.reshape(len(values), -1, 2, values.shape[2])


def compute_pair_products(outputs: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Return y yᴴ, shape (sources, pairs, 4, frames). `power` is |`outputs`|² with the noise floor."""
    pairs = split_into_pairs(outputs, 0)
    cross = pairs[:, :, :1] * pairs[:, :, 1:].conj()
    return np.concatenate([split_into_pairs(power, NOISE_FLOOR), cross.real, cross.imag], axis=2)


def _compute_trace_of_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return TRACE_FACTORS.T @ (left * right)


class PsdtfModel:
    """`bases` B has shape (sources, pairs, 4, K), and `activations` h has shape (sources, K, frames).

    The likelihood is Gaussian or, if `nu` is given, Student's t over all bins of a frame. The argument `products` of
    the methods is the result of `compute_pair_products`.
    """

    def __init__(self, diagonal_bases: np.ndarray, activations: np.ndarray, nu: float | None) -> None:
        """Start as the NMF with bases `diagonal_bases`, shape (sources, bins, K)."""
        diagonals = split_into_pairs(diagonal_bases, NOISE_FLOOR)
        self.bases = np.concatenate([diagonals, np.zeros_like(diagonals)], axis=2)
        self.activations, self.nu = activations, nu
        self.bin_count = 2 * diagonals.shape[1]
        self.blocks: Sequence[slice] = split_into_blocks(diagonals.shape[1], 4 * activations[:, 0].size)
        """Blocks of pairs."""

    def _invert_covariances(self, pairs: slice) -> HermitianInverses:
        source_count, basis_count, frame_count = self.activations.shape
        covariances = self.bases[:, pairs].reshape(source_count, -1, basis_count) @ self.activations
        return HermitianInverses(covariances.reshape(-1, 4, frame_count))

    def compute_precision(self, pairs: slice) -> np.ndarray:
        """Return R⁻¹, shape (sources, pairs, 4, frames)."""
        return self._invert_covariances(pairs).packed.reshape(len(self.bases), -1, 4, self.activations.shape[2])

    def _compute_distances(self, products: np.ndarray) -> np.ndarray:
        """Return yᴴ R⁻¹ y, summed over the pairs, shape (sources, 1, frames)."""
        return sum_parallel(
            lambda pairs: _compute_trace_of_product(self.compute_precision(pairs), products[:, pairs]).sum(1, float),
            self.blocks,
        )

    def compute_frame_weights(self, products: np.ndarray) -> np.ndarray:
        """Return the weight π that Student's t gives each frame, shape (sources, 1, frames). The Gaussian's is 1."""
        if self.nu is None:
            return np.ones_like(self.activations[:, :1])
        weights = (self.nu + 2 * self.bin_count) / (self.nu + 2 * self._compute_distances(products))
        return weights.astype(products.dtype)

    def _compute_gradient_parts(self, products: np.ndarray, pairs: slice) -> list[np.ndarray]:
        """Return R⁻¹ y yᴴ R⁻¹ and R⁻¹, each with shape (sources, pairs · 4, frames)."""
        precision, data = self.compute_precision(pairs), products[:, pairs]
        # For 2×2 matrices, P S P = tr(P S) P − det(P) adj(S).
        upper, lower, real, imaginary = np.split(precision, 4, axis=2)
        correction = data[:, :, [1, 0, 2, 3]]
        correction *= upper * lower - real * real - imaginary * imaginary
        negative = _compute_trace_of_product(precision, data) * precision
        negative[:, :, :2] -= correction[:, :, :2]
        negative[:, :, 2:] += correction[:, :, 2:]
        return [part.reshape(len(part), -1, part.shape[3]) for part in (negative, precision)]

    def update_bases(self, products: np.ndarray) -> None:
        weighted_activations = self.activations * self.compute_frame_weights(products)

        def update_block(pairs: slice) -> None:
            bases, parts = self.bases[:, pairs], self._compute_gradient_parts(products, pairs)
            negative, positive = (
                unpack_hermitian((part @ weights.swapaxes(1, 2)).reshape(bases.shape).swapaxes(2, 3))
                for part, weights in zip(parts, (weighted_activations, self.activations), strict=True)
            )
            updated = solve_riccati(positive, apply_congruence(unpack_hermitian(bases.swapaxes(2, 3)), negative))
            bases[:] = pack_hermitian(updated, bases.dtype).swapaxes(2, 3)
            # Limit the coherence of each basis, and thus of every sum of bases, so that R stays invertible.
            linalg.clip_below(bases[:, :, :2], MIN_FACTOR, out=bases[:, :, :2])
            limit = np.sqrt(bases[:, :, 0] * bases[:, :, 1]) * (1 - 1000 * np.finfo(bases.dtype).eps)
            bases[:, :, 2:] *= (limit / np.maximum(np.hypot(bases[:, :, 2], bases[:, :, 3]), limit))[:, :, None]

        map_parallel(update_block, self.blocks)

    def update_activations(self, products: np.ndarray) -> None:
        def compute_block_parts(pairs: slice) -> list[np.ndarray]:
            coefficients = (self.bases[:, pairs] * TRACE_FACTORS).reshape(len(self.bases), -1, self.bases.shape[3])
            return [coefficients.swapaxes(1, 2) @ part for part in self._compute_gradient_parts(products, pairs)]

        negative, positive = sum_parallel(compute_block_parts, self.blocks)
        ratio = linalg.clip_below(self.compute_frame_weights(products) * negative / positive, 0)
        activations = linalg.clip_below(self.activations * np.sqrt(ratio), MIN_FACTOR)
        scale = activations.mean(axis=2)
        self.activations = activations / scale[:, :, None]
        self.bases *= scale[:, None, None]

    def rescale(self, gain: np.ndarray) -> None:
        """Rescale the model after the output power has been multiplied by `gain`, shape (sources, bins)."""
        gains = split_into_pairs(gain[:, :, None], 1)
        self.bases[:, :, :2] *= gains
        self.bases[:, :, 2:] *= np.sqrt(gains.prod(axis=2, keepdims=True))

    def compute_cost(self, products: np.ndarray) -> float:
        """Return the negative log-likelihood, summed over sources, bins and frames."""
        loss = self._compute_distances(products)
        if self.nu is not None:
            loss = (self.bin_count + self.nu / 2) * np.log1p(2 / self.nu * loss)
        terms = map_parallel(lambda pairs: self._invert_covariances(pairs).compute_log_determinant(), self.blocks)
        return float(loss.sum()) + sum(terms)
