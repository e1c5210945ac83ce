"""Proximal operators. Each returns the minimizer of weight × function + ½‖· − input‖²."""

from functools import cache
from math import log1p, sqrt

import numpy as np

from bsscli.numerics import linalg
from bsscli.numerics.linalg import clip_below


def prox_log_determinant(matrices: np.ndarray, weight: float) -> np.ndarray:
    """Apply the proximal operator of −log|det W| to a stack of square matrices. It increases each singular value."""
    eigenvalues, eigenvectors = linalg.eigh(linalg.compute_gram(matrices))
    gains = (1 + np.sqrt(1 + 4 * weight / np.maximum(eigenvalues, 1e-30))) / 2
    return linalg.matmul(
        eigenvectors * gains[..., None, :], linalg.matmul(linalg.conjugate_transpose(eigenvectors), matrices)
    )


def prox_perspective(values: np.ndarray, variances: np.ndarray, weight: float) -> tuple[np.ndarray, np.ndarray]:
    """Apply the proximal operator of |y|²/v, jointly in complex y and real v (Combettes and Müller 2020).

    The solution s = v + 2·weight is the root of s³ − c s² = d, clipped below at 2·weight.
    """
    min_root = 2 * weight
    c, d = variances + min_root, linalg.compute_power(values)
    d *= weight
    # Newton's method converges monotonically from above, so start at the minimum of three upper bounds on the root.
    lower_bound = clip_below(c, min_root)
    cube_root = np.exp(np.log(d + 1e-30) / 3)  # numpy.cbrt is vectorized only with AVX-512
    root = np.minimum(d / np.square(lower_bound), cube_root)
    root += lower_bound
    np.minimum(root, np.sqrt((d + 1e-20) / clip_below(-variances, 1e-30)), out=root)
    clip_below(root, min_root, out=root)
    for _ in range(4 if root.dtype == np.float32 else 8):
        excess = root - c
        next_root = root + excess
        excess += next_root
        next_root *= root
        next_root += np.divide(d, root, out=root)
        next_root /= excess
        clip_below(next_root, min_root, out=root)
    variances = root - min_root
    return values * np.divide(variances, root, out=root), variances


def prox_log_sum(values: np.ndarray, weight: float, offset: float) -> np.ndarray:
    """Apply the proximal operator of log(|r| + offset), for real r (Prater-Bennette et al. 2022)."""
    threshold = _compute_log_sum_threshold(weight, offset)
    half_sum = np.abs(values)
    half_sum += offset
    half_sum *= 0.5
    root = np.sqrt(clip_below(np.square(half_sum) - weight, 0))
    root += half_sum
    root -= offset
    root *= np.subtract(values > threshold, values < -threshold, dtype=np.int8)
    return root


@cache
def _compute_log_sum_threshold(weight: float, offset: float) -> float:
    """Find by bisection the largest input for which the minimizer is zero."""
    low, high = 2 * sqrt(weight) - offset, weight / offset
    if weight <= offset**2:
        return high
    for _ in range(100):
        middle = (low + high) / 2
        root = (middle - offset) / 2 + sqrt(max((middle + offset) ** 2 / 4 - weight, 0))
        zero_is_better = root * (root - 2 * middle) / (2 * weight) + log1p(root / offset) > 0
        low, high = (middle, high) if zero_is_better else (low, middle)
    return low
