"""The iteration loop that runs every solver."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from bsscli.errors import InputError
from bsscli.solvers.base import Solver

COST_INTERVAL_ITERATIONS = 5
"""Iterations between evaluations of the cost. Without early stopping, the interval is four times as long."""


def run_solver(
    solver: Solver,
    max_iterations: int,
    *,
    early_stopping: bool,
    progress: Callable[[int], None] = lambda iteration: None,
    callback: Callable[[int, float], None] | None = None,
) -> dict[int, float]:
    """Run `max_iterations` iterations or, if `early_stopping`, until the solver converges.

    Return the evaluated costs by iteration number, including iteration 0 and the last iteration run. With a
    `callback`, every iteration is evaluated, and the callback receives its number and its cost.
    """
    interval = 1 if callback else COST_INTERVAL_ITERATIONS if early_stopping else 4 * COST_INTERVAL_ITERATIONS
    with _report_breakdown():
        costs = {0: _compute_finite_cost(solver)}
    for iteration in range(1, max_iterations + 1):
        with _report_breakdown():
            solver.step()
            progress(iteration)
            if iteration % interval and iteration < max_iterations:
                continue
            costs[iteration] = _compute_finite_cost(solver)
        if callback:
            callback(iteration, costs[iteration])
        if (
            early_stopping
            and iteration < max_iterations
            and solver.has_converged((costs[iteration - interval] - costs[iteration]) / interval)
        ):
            break
    return costs


@contextmanager
def _report_breakdown() -> Iterator[None]:
    try:
        yield
    except FloatingPointError, np.linalg.LinAlgError:
        raise InputError(
            "The method broke down numerically on this recording (non-finite cost or singular matrix). "
            "Use its default options, or another --method."
        ) from None


def _compute_finite_cost(solver: Solver) -> float:
    if not math.isfinite(cost := solver.compute_cost()):
        raise FloatingPointError
    return cost
