"""Linear algebra on batches of small matrices, shape (..., rows, columns).

At these sizes, LAPACK's overhead per matrix far exceeds the arithmetic. These functions loop over the few rows and
vectorize along the batch axes, which is fastest when the batch is stored in Fortran order.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from bsscli.numerics.parallel import map_blocks, map_parallel, split_into_blocks

MAX_VECMAT_ROWS = 3
EIGH_COST_PER_VALUE = 20
"""Relative to a chain of array passes."""


@contextmanager
def use_small_ufunc_buffers() -> Iterator[None]:
    """NumPy copies broadcast operands whose rows are shorter than its buffer, which can dominate an operation."""
    with np.errstate():
        np.setbufsize(256)
        yield


def conjugate_transpose(matrices: np.ndarray) -> np.ndarray:
    return matrices.conj().swapaxes(-1, -2)


def compute_power(values: np.ndarray) -> np.ndarray:
    """Return |values|², elementwise."""
    magnitude = np.abs(values)
    return np.multiply(magnitude, magnitude, out=magnitude)


def compute_mean_power(spectra: np.ndarray) -> np.ndarray:
    """Return the power of `spectra`, shape (bins, channels, frames), averaged over the channels."""
    return map_blocks(lambda block: compute_power(block).mean(axis=1), spectra)


def clip_below(values: np.ndarray, floor: float, out: np.ndarray | None = None) -> np.ndarray:
    """Return max(`values`, `floor`). On large arrays, `numpy.maximum` with a scalar takes over twice as long."""
    return values.clip(floor, np.inf, out=out)


def dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return Σ `left` · `right` over the last axis, without conjugation."""
    total = left[..., 0] * right[..., 0]
    for index in range(1, left.shape[-1]):
        total += left[..., index] * right[..., index]
    return total


def matvec(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Multiply `matrices`, shape (..., rows, columns), by `vectors`, shape (..., columns), giving (..., rows)."""
    return dot(matrices, vectors[..., None, :])


def matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left @ right`."""
    return dot(left[..., :, None, :], right.swapaxes(-1, -2)[..., None, :, :])


def normalize_rows(matrices: np.ndarray) -> np.ndarray:
    """Scale each row to unit norm. For whitened observations, such filters have unit output power."""
    return np.asfortranarray(matrices / np.sqrt(compute_power(matrices).sum(axis=-1, keepdims=True) + 1e-60))


def matmul_few_rows(left: np.ndarray, right: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Return `left @ right` through BLAS, for a large `right`.

    Except with AVX-512, OpenBLAS takes a global lock and repacks the operands for every matrix product. For few rows,
    a vector-matrix product per row is up to three times as fast, and scales with the threads.
    """
    if left.shape[-2] > MAX_VECMAT_ROWS or np.iscomplexobj(left):
        return np.matmul(left, right, out=out)
    return np.vecmat(left, right[..., None, :, :], out=out)


def matmul_source_major(matrices: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return (bins, sources, rows) @ (bins, rows, frames) in the source models' layout: (sources, bins, frames)."""
    result = np.empty((matrices.shape[1], len(features), features.shape[2]), features.dtype)
    matmul_few_rows(matrices, features, out=result.swapaxes(0, 1))
    return result


def compute_weighted_means(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Average `weights` (sources, bins, frames) times `features` (bins, rows, frames) to (bins, sources, rows)."""
    return matmul_few_rows(weights.swapaxes(0, 1), features.mT) / features.shape[2]


def compute_determinant(matrices: np.ndarray) -> np.ndarray:
    if matrices.shape[-1] != 2:
        return np.linalg.det(matrices)
    return matrices[..., 0, 0] * matrices[..., 1, 1] - matrices[..., 0, 1] * matrices[..., 1, 0]


def compute_gram(matrices: np.ndarray) -> np.ndarray:
    """Return the Gram matrices W Wᴴ."""
    return dot(matrices[..., :, None, :], matrices.conj()[..., None, :, :])


def compute_log_gram_determinant(matrices: np.ndarray) -> np.ndarray:
    """Return log det(W Wᴴ), which is 2 log|det W| for square matrices."""
    if matrices.shape[-2] < matrices.shape[-1]:
        return np.log(np.abs(compute_determinant(compute_gram(matrices))))
    return np.log(compute_power(compute_determinant(matrices)))


def invert(matrices: np.ndarray) -> np.ndarray:
    """Return the inverses of square `matrices`, or the pseudo-inverses of wide ones."""
    if matrices.shape[-2] < matrices.shape[-1]:
        return np.asfortranarray(matmul(conjugate_transpose(matrices), invert(compute_gram(matrices))))
    if matrices.shape[-1] == 3:
        return _invert_by_cofactors(matrices)
    if matrices.shape[-1] != 2:
        return np.asfortranarray(np.linalg.inv(matrices))
    scale = 1 / compute_determinant(matrices)
    result = np.empty_like(matrices)
    result[..., 0, 0] = matrices[..., 1, 1] * scale
    result[..., 1, 1] = matrices[..., 0, 0] * scale
    result[..., 0, 1] = matrices[..., 0, 1] * -scale
    result[..., 1, 0] = matrices[..., 1, 0] * -scale
    return result


def _invert_by_cofactors(matrices: np.ndarray) -> np.ndarray:
    """Invert 3×3 matrices. Column i of the adjugate is the cross product of the two rows other than row i."""
    result = np.empty_like(matrices, order="F")
    for row, column in np.ndindex(3, 3):
        first_row, second_row = matrices[..., column - 2, :], matrices[..., column - 1, :]
        result[..., row, column] = (
            first_row[..., row - 2] * second_row[..., row - 1] - first_row[..., row - 1] * second_row[..., row - 2]
        )
    result *= 1 / dot(matrices[..., 0, :], result[..., 0])[..., None, None]
    return result


def factorize_ldl(matrices: np.ndarray, overwrite: bool = False) -> np.ndarray:
    """Factorize positive definite matrices as L D Lᴴ for `solve_ldl`, with L below the diagonal and 1/D on it."""
    factors = matrices if overwrite else matrices.copy(order="F")
    size = factors.shape[-1]
    for pivot in range(size):
        factors[..., pivot, pivot] = 1 / factors[..., pivot, pivot].real
        subcolumn = factors[..., pivot + 1 :, pivot]
        subcolumn_conjugate = subcolumn.conj()
        subcolumn *= factors[..., pivot, pivot, None]
        for offset, column in enumerate(range(pivot + 1, size)):
            factors[..., column:, column] -= subcolumn[..., offset:] * subcolumn_conjugate[..., offset, None]
    return factors


def solve_ldl(factors: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Solve U x = b, for `factors` = `factorize_ldl(U)` and b = `vectors`, shape (..., size)."""
    solution = vectors.copy(order="F")
    size = factors.shape[-1]
    for row in range(size - 1):
        solution[..., row + 1 :] -= factors[..., row + 1 :, row] * solution[..., row, None]
    solution *= np.diagonal(factors, axis1=-2, axis2=-1)
    for row in range(size - 1, 0, -1):
        solution[..., :row] -= factors[..., row, :row].conj() * solution[..., row, None]
    return solution


def eigh(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues in ascending order and the eigenvectors as columns, like `numpy.linalg.eigh`."""
    if matrices.shape[-1] == 2:
        return _eigh_2x2(matrices[..., 0, 0].real, matrices[..., 0, 1], matrices[..., 1, 1].real)
    batch = matrices.reshape(-1, *matrices.shape[-2:])
    blocks = split_into_blocks(len(batch), EIGH_COST_PER_VALUE * matrices.shape[-1] ** 2)
    results = map_parallel(lambda block: np.linalg.eigh(batch[block]), blocks)
    eigenvalues, eigenvectors = map(np.concatenate, zip(*results, strict=True))
    return eigenvalues.reshape(matrices.shape[:-1]), eigenvectors.reshape(matrices.shape)


def _eigh_2x2(
    upper_diagonal: np.ndarray, off_diagonal: np.ndarray, lower_diagonal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Diagonalize [[upper_diagonal, off_diagonal], [off_diagonal*, lower_diagonal]] by one Jacobi rotation."""
    magnitude, mean_diagonal, half_difference = (
        np.abs(off_diagonal),
        (upper_diagonal + lower_diagonal) / 2,
        (upper_diagonal - lower_diagonal) / 2,
    )
    phase = np.divide(off_diagonal, magnitude, out=np.ones_like(off_diagonal), where=magnitude > 0)
    angle, radius = np.arctan2(magnitude, half_difference).T / 2, np.sqrt(magnitude**2 + half_difference**2)
    cosine, sine = np.cos(angle), np.sin(angle)
    eigenvectors = np.array([[-sine * phase.T, cosine], [cosine * phase.T, sine]])
    return np.stack([mean_diagonal - radius, mean_diagonal + radius], axis=-1), eigenvectors.T


def compute_generalized_eigenvectors(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve `left` u = μ `right` u for positive definite 2×2 pairs. Return u as columns, in ascending order of μ."""
    # Whitening by the Cholesky factor of `right` reduces this to an ordinary Hermitian eigenproblem.
    pivot = right[..., 0, 0].real
    multiplier = right[..., 0, 1] / pivot
    schur_complement = right[..., 1, 1].real - compute_power(multiplier) * pivot
    off_diagonal = left[..., 0, 1] - left[..., 0, 0].real * multiplier
    lower_diagonal = (left[..., 1, 1] - multiplier.conj() * off_diagonal - left[..., 1, 0] * multiplier).real
    _, eigenvectors = _eigh_2x2(
        left[..., 0, 0].real / pivot,
        off_diagonal / np.sqrt(pivot * schur_complement),
        lower_diagonal / schur_complement,
    )
    eigenvectors[..., 1, :] *= 1 / np.sqrt(schur_complement)[..., None]
    eigenvectors[..., 0, :] *= 1 / np.sqrt(pivot)[..., None]
    eigenvectors[..., 0, :] -= multiplier[..., None] * eigenvectors[..., 1, :]
    return eigenvectors


def solve_nonnegative_least_squares(
    gram: np.ndarray, targets: np.ndarray, allowed: np.ndarray | bool = True, iteration_count: int = 60
) -> np.ndarray:
    """Minimize ½ cᵀ G c − cᵀ b over c ≥ 0 for each column b of `targets`, by accelerated projected gradient.

    c is zero where `allowed` is false. An estimated `gram` G with a unit diagonal can be indefinite, so it is loaded.
    """
    eigenvalues = np.linalg.eigvalsh(gram)
    loading = 0.02 + max(0, -eigenvalues[0])
    step = 1 / (eigenvalues[-1] + loading)
    solution = previous = np.zeros(targets.shape)
    for iteration in range(iteration_count):
        point = solution + iteration / (iteration + 3) * (solution - previous)
        previous, solution = (
            solution,
            np.maximum(point + step * (targets - gram @ point - loading * point), 0) * allowed,
        )
    return solution
