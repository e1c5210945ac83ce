import json

import numpy as np
import pytest

from bsscli.evaluation.lag_detection import check_lag
from bsscli.evaluation.tracks import Track
from tests.support.audio_fixtures import RATE, make_modulated_noise, write_audio_file


@pytest.mark.parametrize(
    ("lag", "expected_text"), [(1006, "lags 2.wav by 1006 samples"), (-40, "leads 2.wav by 40 "), (7, "its SI-SDR")]
)
def test_evaluate_names_lag_and_sdr_variant(bss, lag, expected_text):
    sources = make_modulated_noise(2, seconds=8)
    for number, source in enumerate(sources.T, start=1):
        write_audio_file(f"{number}.wav", source)
    write_audio_file("shifted.wav", np.roll(sources[:, 1], lag) + 0.1 * sources[:, 0])
    result = bss("evaluate shifted.wav -r 1.wav -r 2.wav --json")
    assert expected_text in result.stderr
    assert json.loads(result.stdout)["sources"][0]["sdr_variant"] == "BSS Eval v3 (bss_eval_sources), 512 taps"


def test_check_lag_ignores_periodic_unrelated_and_silent_signals():
    noise = make_modulated_noise(2, seconds=3)
    periodic = np.tile(noise[:100, :1], (len(noise) // 100, 1))
    for estimate, reference in [(periodic, periodic), (noise[:, :1], noise[:, 1:]), (periodic, 0 * periodic)]:
        assert check_lag(Track("estimate", estimate), 0, [Track("reference", reference)], 0, RATE) == []
