"""The optimality conditions of ISS2, IPA and FIVE, on random weighted covariances."""

import numpy as np
import pytest
from scipy.optimize import minimize

from bsscli.numerics.linalg import compute_gram, compute_log_gram_determinant
from bsscli.solvers.demixing.update_rules import UPDATE_RULES, update_five, update_ip
from tests.support.synthetic_problems import draw_complex_normal


def draw_problem(source_count, channel_count=None, bin_count=20):
    rng, channel_count = np.random.default_rng(source_count), channel_count or source_count
    covariances = compute_gram(draw_complex_normal(rng, bin_count, source_count, channel_count, channel_count + 1))
    return draw_complex_normal(rng, bin_count, source_count, channel_count), covariances


def apply_rule(rule, demixing, covariances):
    demixing = np.array(demixing, order="F")
    rule(demixing, np.asfortranarray(covariances))
    return demixing


def compute_correlations(demixing, covariances):
    """Return ⟨φⱼ yⱼ yₘ*⟩, shape (bins, j, m)."""
    return np.einsum("fja,fjab,fmb->fjm", demixing, covariances, demixing.conj())


def compute_objective(demixing, covariances):
    return np.einsum("fjj->f", compute_correlations(demixing, covariances)).real - compute_log_gram_determinant(
        demixing
    )


def test_update_iss2_equals_ip2_for_two_sources():
    problem = draw_problem(2)
    actual, expected = (apply_rule(UPDATE_RULES[name], *problem) for name in ("iss2", "ip2"))
    np.testing.assert_allclose(compute_gram(actual[..., None]), compute_gram(expected[..., None]), atol=1e-9)


@pytest.mark.parametrize(("source_count", "last_pair"), [(3, [2, 0]), (4, [2, 3])])
def test_update_iss2_decorrelates_all_outputs_from_last_pair(source_count, last_pair):
    demixing, covariances = draw_problem(source_count)
    correlations = compute_correlations(apply_rule(UPDATE_RULES["iss2"], demixing, covariances), covariances)
    assert np.abs(correlations - np.eye(source_count))[:, :, last_pair].max() < 1e-9


@pytest.mark.parametrize("source_count", [2, 3, 4])
def test_update_ipa_leaves_no_gain_for_another_step_on_last_source(source_count):
    """The last step is optimal over its own filter, so an IP step for that source changes nothing."""
    demixing, covariances = draw_problem(source_count)
    correlations = compute_correlations(apply_rule(UPDATE_RULES["ipa"], demixing, covariances), covariances)
    assert np.abs(correlations[:, -1] - np.eye(source_count)[-1]).max() < 1e-9


@pytest.mark.parametrize("is_degenerate", [False, True])
def test_update_ipa_matches_brute_force_minimization(is_degenerate):
    """In the degenerate case, c = 0 at the start, which is a stationary point but not the minimum."""
    demixing, covariances = draw_problem(2, bin_count=1)
    if is_degenerate:
        demixing, covariances = np.eye(2)[None] + 0j, np.array([[np.diag([4, 0.5]), np.diag([0.3, 2])]]) + 0j
    expected = demixing
    for source in range(2):

        def adjust(parameters, start=expected, source=source):
            values, adjusted = parameters.view(complex), start.copy()
            adjusted[0, 1 - source] -= values[0] * start[0, source]
            adjusted[0, source] = values[1:]
            return adjusted

        result = minimize(
            lambda parameters: compute_objective(adjust(parameters), covariances)[0], np.arange(6.0) / 5, tol=1e-7
        )
        expected = adjust(result.x)
    actual = apply_rule(UPDATE_RULES["ipa"], demixing, covariances)
    assert compute_objective(actual, covariances) == pytest.approx(result.fun, abs=1e-5)


def test_update_five_gives_unit_weighted_power_and_fixed_point_of_overiva():
    demixing, covariances = draw_problem(1, 4)
    updated = apply_rule(update_five, demixing, covariances)
    np.testing.assert_allclose(compute_correlations(updated, covariances), 1)
    np.testing.assert_allclose(apply_rule(update_ip, updated, covariances), updated, atol=1e-9)
    iterated = apply_rule(update_ip, demixing, covariances)
    assert (compute_objective(updated, covariances) < compute_objective(iterated, covariances)).all()
