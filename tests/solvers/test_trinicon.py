import numpy as np
import pytest

from bsscli.solvers.demixing import trinicon
from tests.support.synthetic_problems import STFT, build_solver, draw_low_rank_mixture, run_steps


@pytest.mark.parametrize("plain", [False, True])
def test_step_keeps_uncorrelated_outputs(plain):
    given = draw_low_rank_mixture(frames=40)
    given[0][:, 0, ::2] = given[0][:, 1, 1::2] = 0
    solver, _ = build_solver("trinicon", plain=plain, given=(given[0], None))
    initial_taps = solver.taps
    np.testing.assert_allclose(run_steps(solver, 2).taps, initial_taps, atol=1e-12)


@pytest.mark.parametrize("source_count", [2, 3])
def test_step_matches_time_domain_gradient(source_count, monkeypatch):
    """The step size is so small that its limit per bin has no effect."""
    monkeypatch.setattr(trinicon, "STEP_SIZE", 1e-7)
    rng, tap_count, lags = np.random.default_rng(0), STFT.size // 4, np.arange(STFT.size // 4)
    blocks = rng.normal(size=(3, source_count, STFT.size - 2 * tap_count)) * rng.uniform(0.5, 2, (3, source_count, 1))
    spectra = np.fft.rfft(blocks, STFT.size).T.repeat(trinicon.FRAMES_PER_BLOCK, axis=2)
    solver, _ = build_solver("trinicon", source_count, source_count, plain=False, given=(spectra, None))
    solver.taps[..., :tap_count] += 0.3 * rng.normal(size=(source_count, source_count, tap_count))
    taps, expected = solver.taps[..., :tap_count], np.zeros((source_count, source_count, tap_count))
    for block in blocks:
        outputs = [sum(map(np.convolve, filters, block, strict=True)) for filters in taps]
        for output, other in np.argwhere(1 - np.eye(source_count)):
            power = np.mean(np.abs(np.fft.rfft(outputs[output], STFT.size)) ** 2)
            correlation = np.correlate(outputs[output], outputs[other], "full") / power
            expected[output] += taps[other] @ correlation[len(outputs[0]) - 1 + lags - lags[:, None]] / len(blocks)
    updated_taps = run_steps(solver, 1).taps
    np.testing.assert_allclose((taps - updated_taps[..., :tap_count]) / 1e-7, expected, atol=1e-4)
    assert not updated_taps[..., tap_count:].any()


def test_online_filter_is_causal():
    spectra, _ = draw_low_rank_mixture(frames=40)
    changed = np.concatenate([spectra[..., :30], spectra[:, ::-1, 30:]], axis=2)
    first, second = (
        run_steps(build_solver("trinicon", given=(values, None))[0], 1).build_filter().segments
        for values in (spectra, changed)
    )

    def compute_channel_ratios(segments):
        return np.array([item.demixing[:, 0, 1] / item.demixing[:, 0, 0] for item, _ in segments])

    differences = np.abs(compute_channel_ratios(first) - compute_channel_ratios(second)).max(axis=1)
    assert differences[:15].max() < 1e-9 < differences[15:].min()
