from types import SimpleNamespace

import numpy as np
import pytest

from bsscli.numerics.linalg import conjugate_transpose
from bsscli.solvers.demixing.proximal_operators import prox_log_determinant, prox_log_sum, prox_perspective
from bsscli.solvers.loop import run_solver
from tests.support.synthetic_problems import build_solver, run_steps


def run_reference_step(s, x, rho=100, alpha=1.1, gamma=0.0025, epsilon=1e-3):
    """Apply Algorithms 1 and 2 of Watarai et al. 2024 to the state `s`, in the notation of the paper."""
    kappa, eye = x.shape[2] / 160, np.eye(s.b.shape[2])
    w = (s.w - s.u_w + (s.y - s.u_y).swapaxes(0, 1) @ conjugate_transpose(x) / kappa) @ np.linalg.inv(
        x @ conjugate_transpose(x) / kappa + np.eye(x.shape[1])
    )
    xi_w, xi_y = alpha * w + (1 - alpha) * s.w, alpha * (w @ x).swapaxes(0, 1) + (1 - alpha) * s.y
    s.w = prox_log_determinant(xi_w + s.u_w, 1 / rho)

    b = ((s.r - s.u_r) @ conjugate_transpose(s.free_h) + s.b - s.u_b) @ np.linalg.inv(
        s.free_h @ conjugate_transpose(s.free_h) + eye
    )
    xi_b = alpha * b + (1 - alpha) * s.b
    s.free_h = np.linalg.inv(conjugate_transpose(xi_b) @ xi_b + eye) @ (
        conjugate_transpose(xi_b) @ (s.r - s.u_r) + s.h - s.u_h
    )
    xi_h, xi_r = alpha * s.free_h + (1 - alpha) * s.h, alpha * b @ s.free_h + (1 - alpha) * s.r
    s.b, s.h = np.maximum(xi_b + s.u_b, 0), np.maximum(xi_h + s.u_h, 0)
    s.u_b, s.u_h = s.u_b + xi_b - s.b, s.u_h + xi_h - s.h

    s.r = (xi_r + s.u_r + s.r1 - s.u_r1 + s.r2 - s.u_r2) / 3
    xi_1, xi_2 = alpha * s.r + (1 - alpha) * s.r1, alpha * s.r + (1 - alpha) * s.r2
    s.y, s.r1 = prox_perspective(xi_y + s.u_y, xi_1 + s.u_r1, 1 / rho)
    s.r2 = prox_log_sum(xi_2 + s.u_r2, gamma / rho, epsilon)
    s.u_w, s.u_y, s.u_r = s.u_w + xi_w - s.w, s.u_y + xi_y - s.y, s.u_r + xi_r - s.r
    s.u_r1, s.u_r2 = s.u_r1 + xi_1 - s.r1, s.u_r2 + xi_2 - s.r2


@pytest.mark.parametrize("channel_count", [2, 3])
def test_step_matches_reference_implementation(channel_count):
    solver, spectra = build_solver("admm-ilrma", sources=channel_count, channels=channel_count)
    left, _, right = np.linalg.svd(spectra, full_matrices=False)
    x = left @ right * np.sqrt(spectra.shape[2] / 160)
    y, names = x.swapaxes(0, 1), ["w", "y", "r", "r1", "r2", "b", "h"]
    bases, activations = solver.b.value.copy(), solver.h.value.copy()
    state = SimpleNamespace(w=np.eye(channel_count), y=y, r=abs(y), r1=abs(y), r2=abs(y), b=bases, h=activations)
    vars(state).update({f"u_{name}": 0 for name in names}, free_h=activations.copy())
    # Negative factors activate the nonnegativity constraints, so that their dual updates are tested.
    solver.b.value[::2, 0] = state.b[::2, 0] = -50
    solver.h.value[:, :, 0] = state.h[:, :, 0] = -50
    for _ in range(3):
        run_reference_step(state, x)
    run_steps(solver, 3)
    for name in names:
        np.testing.assert_allclose(getattr(solver, name).value, getattr(state, name), atol=1e-9)
        np.testing.assert_allclose(getattr(solver, name).dual, getattr(state, f"u_{name}"), atol=1e-9)
    assert min(np.abs(state.u_b).max(), np.abs(state.u_h).max()) > 1e-3


@pytest.mark.parametrize("frame_count", [60, 2000])
def test_warm_start_converges_at_any_frame_count(frame_count):
    solver, _ = build_solver("admm-ilrma", plain=False, frames=frame_count, bases=2)
    assert max(run_solver(solver, 1000, early_stopping=True)) < 1000
    residuals = solver.get_diagnostics().residuals
    assert 0 < residuals["outputs"] < 0.05
    assert 0 < residuals["variances"] < 0.02
