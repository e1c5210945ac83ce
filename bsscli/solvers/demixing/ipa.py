"""Iterative projection with adjustment (Scheibler 2021), an update rule as defined in `update_rules`."""

import numpy as np

from bsscli.numerics import linalg
from bsscli.numerics.linalg import compute_power, conjugate_transpose, dot, matvec

BISECTION_STEPS, NEWTON_STEPS = 8, 4
MIN_RELATIVE_COEFFICIENT = 1e-12
"""The floor of the last |c|, relative to max h. It turns the degenerate case c = 0 into a limit of the general one."""


def update_ipa(demixing: np.ndarray, covariances: np.ndarray) -> None:
    """For each source, minimize jointly over its filter and over the multiple of it that the other filters subtract."""
    source_count, channel_count = demixing.shape[1:]
    if channel_count == 1:
        demixing[:] = 1 / np.sqrt(covariances[..., 0].real)
        return
    square = demixing
    if source_count < channel_count:
        # The optimal background filters are an orthonormal complement of W, and their covariance is the identity.
        complement = np.linalg.qr(conjugate_transpose(demixing), "complete").Q[..., source_count:]
        square = np.asfortranarray(np.concatenate([demixing, conjugate_transpose(complement)], axis=1))
    factors = linalg.factorize_ldl(covariances)
    for source in range(source_count):
        row = square[:, source, None].copy(order="F")
        covariance_products = np.array(np.broadcast_to(row.conj(), square.shape), order="F")
        covariance_products[:, :source_count] = matvec(covariances, row.conj())
        power = dot(row, covariance_products).real
        steering = dot(square, covariance_products) / power
        columns = linalg.invert(square).swapaxes(1, 2)
        solutions = linalg.solve_ldl(factors[:, source, None], columns).swapaxes(1, 2)
        precision = linalg.matmul(columns.conj(), solutions)
        others = np.delete(np.arange(channel_count), source)
        steering[:, others] += _compute_adjustment(precision, steering, power, others)
        square -= steering[:, :, None] * row
        quadratic_form = dot(steering.conj(), matvec(precision, steering)).real
        square[:, source] = matvec(solutions, steering).conj() / np.sqrt(quadratic_form)[:, None]
    demixing[:] = square[:, :source_count]


def _compute_adjustment(
    precision: np.ndarray, steering: np.ndarray, power: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Return the optimal change of `steering[:, others]`, given the inverse weighted covariance K of the outputs."""
    scales, projected = power[:, others] ** -0.5, matvec(precision, steering)
    eigenvalues, eigenvectors = linalg.eigh(precision[:, others[:, None], others] * scales[:, None] * scales[..., None])
    eigenvalues, basis = np.asfortranarray(eigenvalues), np.asfortranarray(scales[..., None] * eigenvectors)
    coefficients = matvec(conjugate_transpose(basis), projected[:, others])
    floor = MIN_RELATIVE_COEFFICIENT * eigenvalues[:, -1]
    coefficients[:, -1] = np.where(np.abs(coefficients[:, -1]) < floor, floor, coefficients[:, -1])
    distances = _solve_secular_equation(dot(steering.conj(), projected).real, eigenvalues, compute_power(coefficients))
    return matvec(basis, coefficients / distances)


def _solve_secular_equation(offset: np.ndarray, poles: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Solve λ = κ + Σ |c|² (2λ − h)/(λ − h)² for λ > max h, given κ, ascending h and |c|². Return λ − h.

    The unknown is λ − max h, which can be far below the rounding error of λ.
    """
    largest = poles[:, -1]
    gaps, linear_weights, quadratic_weights = largest[:, None] - poles, 2 * weights, weights * poles

    def compute_residual(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inverses = 1 / (gaps + excess[:, None])
        return offset - largest - excess + dot(linear_weights + quadratic_weights * inverses, inverses), inverses

    high = np.maximum(2 * largest, offset + np.sqrt(8 * weights.sum(axis=1)))
    low = np.sqrt(quadratic_weights[:, -1] / high)
    for _ in range(BISECTION_STEPS):
        middle = np.sqrt(low * high)
        is_below_root = compute_residual(middle)[0] > 0
        low, high = np.where(is_below_root, middle, low), np.where(is_below_root, high, middle)
    # The residual is convex and decreasing, so Newton's method converges monotonically from below.
    for _ in range(NEWTON_STEPS):
        residual, inverses = compute_residual(low)
        low += residual / (1 + dot(linear_weights + 2 * quadratic_weights * inverses, np.square(inverses)))
    return gaps + low[:, None]
