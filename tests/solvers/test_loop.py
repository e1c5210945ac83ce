import numpy as np
import pytest

from bsscli.errors import InputError
from bsscli.solvers.base import Solver
from bsscli.solvers.loop import run_solver


class FakeSolver(Solver):
    def __init__(self, cost_function):
        self.cost_function, self.iteration = cost_function, 0

    def step(self):
        self.iteration += 1

    def compute_cost(self):
        return self.cost_function(self.iteration)

    def build_filter(self):
        raise NotImplementedError


def test_run_solver_stops_on_convergence_only_if_may_stop():
    assert max(run_solver(FakeSolver(lambda iteration: -min(iteration, 12)), 99, early_stopping=True)) == 20
    assert max(run_solver(FakeSolver(lambda iteration: -min(iteration, 12)), 99, early_stopping=False)) == 99


def test_run_solver_rejects_non_finite_cost():
    with pytest.raises(InputError, match="broke down"):
        run_solver(FakeSolver(lambda iteration: np.nan if iteration > 2 else 0), 9, early_stopping=False)
