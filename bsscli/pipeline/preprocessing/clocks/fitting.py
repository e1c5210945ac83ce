"""A robust fit of a clock to the lag changes of links: a slowly wandering drift, and a few jumps."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import sparse
lazy from scipy.linalg import solveh_banded

from bsscli.pipeline.preprocessing.clocks.segments import Links, Segments

KNOT_SECONDS, MAX_KNOTS = 10, 1000
DRIFT_RATE, DRIFT_RATE_SECONDS = 0.01e-6, 600
"""The prior of the drift's change per second: its standard deviation, and the correlation time of a temperature."""
MAX_DRIFT_ERROR = 30e-6
"""An upper bound on the difference between the drift at any time and that of the first, linear estimate."""
MIN_JUMP_SECONDS = 0.001
MAX_SWAY_SECONDS = 0.0003
"""The lag change that a seated talker's movements cause: 10 cm."""
MIN_RESIDUAL_SECONDS = 3e-6
POSITION_EXPONENT = 24
"""The curve relies on the links in which the talker has moved least: a similarity that is 3% lower halves a weight."""
MIN_JUMP_LINKS, MIN_JUMP_AGREEMENT = 3, 0.6


@dataclass(frozen=True)
class LagCurve:
    """The lag in seconds, beyond that of the linear estimate and up to a constant."""

    knot_times: np.ndarray
    knot_lags: np.ndarray
    jump_indices: np.ndarray
    """The index of the first segment after each jump."""
    jump_sizes: np.ndarray
    segment_lags: np.ndarray
    """The lag at each segment, with the jumps."""
    residual_seconds: float
    """The robust standard deviation of the links' errors, which is mostly the talkers' movement."""


def fit_lag_curve(segments: Segments, links: Links, max_path_change: float) -> LagCurve:
    """Fit the curve. A change of the shift by over `max_path_change` seconds is a jump, even if no link spans it."""
    shift_changes = np.diff(segments.shifts)
    shift_changes *= np.abs(shift_changes) > max_path_change
    lags = _fit_piecewise_constant(links, shift_changes)
    changes = np.diff(lags)
    jump_indices = 1 + np.flatnonzero(np.abs(changes) > MIN_JUMP_SECONDS + MAX_DRIFT_ERROR * np.diff(segments.times))
    while True:
        curve = _fit_smooth_curve(segments.times, links, lags, jump_indices)
        agrees = np.abs(links.lag_changes - links.compute_differences(curve.segment_lags)) < MAX_SWAY_SECONDS
        is_confirmed = shift_changes[jump_indices - 1] != 0
        for position, index in enumerate(jump_indices):
            spans = (links.earlier < index) & (links.later >= index)
            is_confirmed[position] |= (
                abs(curve.jump_sizes[position]) > MIN_JUMP_SECONDS
                and (spans & agrees).sum() >= MIN_JUMP_LINKS
                and np.average(agrees[spans], weights=links.weights[spans]) > MIN_JUMP_AGREEMENT
            )
        if is_confirmed.all():
            return curve
        jump_indices = jump_indices[is_confirmed]


def _fit_piecewise_constant(links: Links, expected_changes: np.ndarray) -> np.ndarray:
    """Return a lag for each segment that satisfies most links, and that rarely departs from `expected_changes`.

    Iteratively reweighted least squares minimizes the L1 norm, and then a concave loss that keeps each jump whole.
    """
    count = len(expected_changes) + 1
    earlier, later = np.append(links.earlier, np.arange(count - 1)), np.append(links.later, np.arange(1, count))
    changes = np.append(links.lag_changes, expected_changes)
    prior_weights = np.append(links.weights / links.weights.mean(), np.ones(count - 1))
    weights = prior_weights
    for exponent in [1] * 20 + [2] * 10:
        bands = np.zeros(((later - earlier).max() + 1, count))
        np.add.at(bands, (later - earlier, earlier), -weights)
        bands[0] = np.bincount(earlier, weights, count) + np.bincount(later, weights, count)
        bands[0, 0] += 1  # the first lag is zero
        gradient = np.bincount(later, weights * changes, count) - np.bincount(earlier, weights * changes, count)
        lags = solveh_banded(bands, gradient, lower=True)
        errors = np.abs(changes - lags[later] + lags[earlier]) / (MAX_SWAY_SECONDS / 3)
        weights = prior_weights * np.maximum((1 + errors) ** -exponent, 1e-8)
    return lags


def _fit_smooth_curve(times: np.ndarray, links: Links, initial_lags: np.ndarray, jump_indices: np.ndarray) -> LagCurve:
    """Fit a linear spline with jumps by reweighted least squares, with a Cauchy loss and a prior on the drift."""
    knot_count = int(np.clip(np.ptp(times) / KNOT_SECONDS + 1, 2, MAX_KNOTS))
    knot_times, spacing = np.linspace(times[0], times[-1], knot_count, retstep=True)
    positions = (times - times[0]) / spacing
    columns, rows = np.minimum(positions.astype(int), knot_count - 2), np.arange(len(times))
    values = np.append(columns + 1 - positions, positions - columns)
    basis = sparse.csr_array((values, (np.tile(rows, 2), np.append(columns, columns + 1))))
    basis = sparse.hstack([basis, sparse.csr_array(1.0 * (rows[:, None] >= jump_indices))], format="csr")
    design = basis[links.later] - basis[links.earlier]

    # Whiten the second differences of the lag, which are a first-order autoregressive process.
    curvature = np.diff(np.eye(knot_count, basis.shape[1]), 2, axis=0) / (DRIFT_RATE * spacing**2)
    correlation = np.exp(-spacing / DRIFT_RATE_SECONDS)
    curvature[1:] = (curvature[1:] - correlation * curvature[:-1]) / np.sqrt(1 - correlation**2)
    prior_means = np.append(np.zeros(knot_count), np.diff(initial_lags)[jump_indices - 1])
    prior_precisions = np.zeros(len(prior_means))
    prior_precisions[0] = MIN_RESIDUAL_SECONDS**-2
    prior_precisions[1:] = 1.0  # weak: it only determines what no link does
    prior = curvature.T @ curvature + np.diag(prior_precisions)

    errors, residual = links.lag_changes - links.compute_differences(initial_lags), MAX_SWAY_SECONDS / 3
    # The errors of short links measure the talkers' movement, whether or not the curve already follows the drift.
    lengths = links.compute_differences(times)
    is_short = lengths <= max(KNOT_SECONDS, lengths.min())
    # Links share their segments, and a talker's position persists: two segments make one observation.
    link_weights = links.weights * links.relative_similarities**POSITION_EXPONENT
    link_weights *= len(times) / 2 / link_weights.sum()
    for _ in range(8):
        weights = link_weights / (residual**2 + errors**2 / 4)
        normal_matrix = (design.T @ (design * weights[:, None])).toarray() + prior
        gradient = design.T @ (weights * links.lag_changes) + prior_precisions * prior_means
        coefficients = np.linalg.solve(normal_matrix, gradient)
        errors = links.lag_changes - design @ coefficients
        median_error = np.quantile(
            np.abs(errors[is_short]), 0.5, weights=links.weights[is_short], method="inverted_cdf"
        )
        residual = max(MIN_RESIDUAL_SECONDS, 1.48 * float(median_error))
    knot_lags, jump_sizes = np.split(coefficients, [knot_count])
    return LagCurve(knot_times, knot_lags, jump_indices, jump_sizes, basis @ coefficients, residual)
