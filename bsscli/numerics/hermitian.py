"""Batches of Hermitian matrices, shape (..., M, M), or packed as real vectors as in `compute_outer_products`."""

from collections.abc import Callable

import numpy as np

from bsscli.numerics import linalg
from bsscli.numerics.outer_products import unpack_hermitian


def pack_hermitian(matrices: np.ndarray, dtype: np.dtype, off_diagonal_scale: float = 1) -> np.ndarray:
    """Pack Hermitian `matrices`, shape (..., M, M), into real vectors, shape (..., M²)."""
    rows, columns = np.triu_indices(matrices.shape[-1], 1)
    upper_triangle = off_diagonal_scale * matrices[..., rows, columns]
    parts = [np.diagonal(matrices, axis1=-2, axis2=-1).real, upper_triangle.real, upper_triangle.imag]
    return np.ascontiguousarray(np.concatenate(parts, axis=-1), dtype)


def compute_trace_coefficients(matrices: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """For G of shape (..., M, M), return the vectors (..., M²) whose inner product with a packed A is tr(G A)."""
    return pack_hermitian(matrices, dtype, off_diagonal_scale=2)


def compute_trace(matrices: np.ndarray) -> np.ndarray:
    return np.einsum("...ii", matrices).real


def map_eigenvalues(matrices: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Apply `function` to the eigenvalues of `matrices`. It receives them in ascending order, shape (..., M)."""
    eigenvalues, eigenvectors = linalg.eigh(matrices)
    return linalg.matmul(eigenvectors * function(eigenvalues)[..., None, :], linalg.conjugate_transpose(eigenvectors))


def limit_condition_number(matrices: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Floor the eigenvalues relative to the largest, so that sums of the `matrices` are invertible in `dtype`."""
    return map_eigenvalues(
        matrices,
        lambda eigenvalues: np.maximum(eigenvalues, 1000 * np.finfo(dtype).eps * eigenvalues[..., -1:] + 1e-12),
    )


def apply_congruence(transform: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Return A B Aᴴ, for A = `transform` and B = `matrices`."""
    return linalg.matmul(linalg.matmul(transform, matrices), linalg.conjugate_transpose(transform))


def solve_riccati(coefficient: np.ndarray, right_hand_side: np.ndarray) -> np.ndarray:
    """Return the positive semidefinite solution G of G C G = D, for C = `coefficient` and D = `right_hand_side`."""
    eigenvalues, eigenvectors = linalg.eigh(coefficient)
    eigenvalue_roots = np.sqrt(np.maximum(eigenvalues, 1e-14 * eigenvalues[..., -1:]))[..., None, :]
    inner_root = map_eigenvalues(
        apply_congruence(linalg.conjugate_transpose(eigenvectors * eigenvalue_roots), right_hand_side),
        lambda inner_eigenvalues: np.sqrt(np.maximum(inner_eigenvalues, 0)),
    )
    return apply_congruence(eigenvectors / eigenvalue_roots, inner_root)


class HermitianInverses:
    """The inverses of one positive definite matrix per time-frequency bin, packed with shape (bins, M², frames)."""

    def __init__(self, packed_matrices: np.ndarray) -> None:
        self.size = round(packed_matrices.shape[1] ** 0.5)
        if self.size == 2:
            upper_diagonal, lower_diagonal, real, imaginary = packed_matrices.swapaxes(0, 1)
            self._pivots = (upper_diagonal * lower_diagonal - real * real - imaginary * imaginary)[:, :, None]
            self.packed = packed_matrices[:, [1, 0, 2, 3]]
            self.packed /= self._pivots.swapaxes(1, 2)
            self.packed[:, 2:] *= -1
            return
        factors = linalg.factorize_ldl(unpack_hermitian(packed_matrices.swapaxes(1, 2)))
        self._pivots = 1 / np.diagonal(factors, axis1=-2, axis2=-1).real
        identity = np.broadcast_to(np.eye(self.size, dtype=complex), factors.shape)
        self._unpacked = linalg.solve_ldl(factors[:, :, None], identity).swapaxes(2, 3)
        self.packed = np.ascontiguousarray(pack_hermitian(self._unpacked, packed_matrices.dtype).swapaxes(1, 2))

    def compute_log_determinant(self) -> float:
        """Return the log-determinant of the original matrices, summed over all time-frequency bins."""
        return float(np.log(self._pivots).sum(dtype=float))

    def multiply(self, spectra: np.ndarray) -> np.ndarray:
        """Multiply each vector of `spectra`, shape (bins, M, frames), by the inverse of its time-frequency bin."""
        if self.size != 2:
            solution = linalg.matvec(self._unpacked, np.asfortranarray(spectra.swapaxes(1, 2)))
            return np.ascontiguousarray(solution.swapaxes(1, 2), spectra.dtype)
        off_diagonal = np.empty_like(spectra[:, 0])
        off_diagonal.real, off_diagonal.imag = self.packed[:, 2], self.packed[:, 3]
        solution = spectra * self.packed[:, :2]
        solution[:, 0] += off_diagonal * spectra[:, 1]
        solution[:, 1] += np.conjugate(off_diagonal, out=off_diagonal) * spectra[:, 0]
        return solution
