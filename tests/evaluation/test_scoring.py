import fast_bss_eval.numpy as oracle
import numpy as np
import pytest
from scipy.signal import lfilter

import bsscli
from bsscli.evaluation.bss_eval import find_best_assignment
from bsscli.evaluation.scoring import score_estimates
from bsscli.evaluation.tracks import Track
from tests.support.audio_fixtures import RATE, make_modulated_noise


def make_degraded_estimates(sources, seed=1):
    """Return `sources` with crosstalk, filtering and noise, at different levels for each source."""
    rng = np.random.default_rng(seed)
    source_count = sources.shape[1]
    with_crosstalk = sources + np.roll(sources, 7, axis=0) @ rng.uniform(0.05, 0.3, (source_count, source_count))
    return lfilter([1, 0.4], [1, -0.3], with_crosstalk, axis=0) + rng.normal(size=sources.shape) * rng.uniform(
        1e-4, 5e-3, source_count
    )


def get_metric_values(evaluation, name):
    return [getattr(score, name) for score in evaluation.scores]


@pytest.mark.parametrize(("source_count", "seconds"), [(2, 2), (3, 3), (2, 71)])
def test_evaluate_matches_fast_bss_eval(source_count, seconds):
    sources = lfilter([1], [1, -0.8], make_modulated_noise(source_count, seconds), axis=0)
    estimates, mixture = make_degraded_estimates(sources), sources.sum(axis=1)
    evaluation = bsscli.evaluate(estimates, sources, RATE, mixture=mixture)

    sdr, sir, sar, _ = oracle.bss_eval_sources(sources.T, estimates.T)
    mixture_sdr = oracle.sdr(sources.T, np.tile(mixture, (source_count, 1)))
    expected = {"sdr": sdr, "sir": sir, "sar": sar, "sdr_improvement": sdr - mixture_sdr}
    expected["si_sdr"] = oracle.si_sdr(sources.T, estimates.T)
    for name, values in expected.items():
        assert get_metric_values(evaluation, name) == pytest.approx(values, abs=0.001), name


def test_evaluate_sdr_over_time_detects_interference_and_skips_silence():
    sources = make_modulated_noise(seconds=90)
    sources[60 * RATE :, 1] = 0
    estimates = sources + 0.01 * sources[:, ::-1]
    estimates[30 * RATE : 60 * RATE, 0] += sources[30 * RATE : 60 * RATE, 1]
    first, second = get_metric_values(bsscli.evaluate(estimates, sources, RATE), "sdr_over_time")
    assert first[1] == pytest.approx(0, abs=2)
    assert min(first[0], first[2]) > 20
    assert [sdr is None for sdr in second] == [False, False, True]


def test_evaluate_pairs_permuted_estimates():
    sources = make_modulated_noise(3)
    evaluation = bsscli.evaluate(make_degraded_estimates(sources)[:, [2, 0, 1]], sources, RATE)
    assert get_metric_values(evaluation, "reference") == [2, 0, 1]
    assert evaluation.get_estimate_order() == [1, 2, 0]


def test_score_estimates_uses_microphone_of_each_estimate():
    images = make_modulated_noise(4).reshape(-1, 2, 2)  # (samples, sources, microphones), all mutually independent
    references = [Track("reference", images[:, source]) for source in (0, 1)]
    estimates = [Track("estimate", images[:, source, [source]]) for source in (1, 0)]
    evaluation = score_estimates(estimates, references, RATE, None, microphones=[1, 0])
    assert get_metric_values(evaluation, "reference") == [1, 0]
    assert min(get_metric_values(evaluation, "sdr")) > 90


def test_find_best_assignment_is_optimal_where_greedy_is_not():
    assert find_best_assignment(np.array([[10, 9], [8, 0]])) == {0: 1, 1: 0}


def test_evaluate_gives_reason_for_undefined_metrics():
    sources = make_modulated_noise()
    estimates = make_degraded_estimates(sources)
    silent = bsscli.evaluate(estimates, sources * [1, 0], RATE)
    assert (silent.scores[1].sdr, silent.scores[1].reason) == (None, "reference 2 is silent, so it has no score.")
    assert silent.scores[0].sdr == pytest.approx(bsscli.evaluate(estimates, sources, RATE).scores[0].sdr)
    assert silent.scores[0].sir is None
    assert "estimate 1 is silent" in bsscli.evaluate(estimates * [0, 1], sources, RATE).scores[0].reason
    assert get_metric_values(bsscli.evaluate(estimates, sources[:, 1], RATE), "reference") == [None, 0]
    assert "reference 1 has no score" in bsscli.evaluate(estimates[:, 1], sources, RATE).warnings[0]


def test_evaluate_is_finite_for_perfect_estimates_and_duplicate_references():
    sources = make_modulated_noise()
    assert get_metric_values(bsscli.evaluate(sources, sources, RATE), "sdr") == pytest.approx([100, 100], abs=0.01)
    assert np.isfinite(
        get_metric_values(bsscli.evaluate(make_degraded_estimates(sources), sources[:, [0, 0]], RATE), "sar")
    ).all()


def test_evaluate_tolerates_only_small_length_differences():
    sources = make_modulated_noise()
    assert "100 samples shorter" in bsscli.evaluate(sources[:-100], sources, RATE).warnings[0]
    with pytest.raises(bsscli.InputError, match=r"lasts 1\.00 s but .* lasts 2\.00 s"):
        bsscli.evaluate(sources[:RATE], sources, RATE)


def test_evaluate_rejects_nonfinite_samples():
    sources = make_modulated_noise()
    nonfinite_references = sources.copy()
    nonfinite_references[5, 1] = np.inf
    with pytest.raises(bsscli.InputError, match=r"reference 2 .* not finite"):
        bsscli.evaluate(sources, nonfinite_references, RATE)
