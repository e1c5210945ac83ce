import inspect

import numpy as np
import pytest

import bsscli
from bsscli.api.messages import rename_flags
from bsscli.config.options import DECLARATIONS, STREAMING_OPTIONS
from tests.support.audio_fixtures import RATE, make_instantaneous_mixture

MIXTURE, SOURCES = make_instantaneous_mixture()


def test_signatures_and_docstrings_list_the_options():
    assert inspect.signature(bsscli.separate).parameters.keys() == {"audio", "rate", "reference", *DECLARATIONS}
    assert inspect.signature(bsscli.Stream).parameters.keys() == {"rate", "channels_in", *STREAMING_OPTIONS}
    assert inspect.signature(bsscli.separate_stft).parameters["method"].default == "auxiva"
    for function in (bsscli.separate, bsscli.separate_stft, bsscli.synchronize, bsscli.evaluate):
        assert all(f"{name}: " in function.__doc__ for name in inspect.signature(function).parameters)
        assert ">>>" in function.__doc__
        assert "--" not in function.__doc__


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("--fft-size and --window-ms both set it", "fft_size and window_ms both set it"),
        ("give --ref-mic 2, or omit --no-pca.", "give ref_mic=2, or omit pca=False."),
        ("--gamma 0.0035 is high; add --plain or --span all.", "gamma=0.0035 is high; add plain=True or span='all'."),
        ("use --method guided-cacgmm, or --update ip2", "use method='guided-cacgmm', or update='ip2'"),
        ("omit --method and its options", "omit method and its options"),
        ("not '--seed'; my --seed.rttm; a lower --width or", "not '--seed'; my --seed.rttm; a lower --width or"),
    ],
)
def test_rename_flags_gives_keywords_and_keeps_other_text(message, expected):
    assert rename_flags(message) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bsscli.separate(MIXTURE, RATE, fft_size=3), "^fft_size must be"),
        (lambda: bsscli.separate(MIXTURE, RATE, ref_mic=3), "Check channels and ref_mic"),
        (lambda: bsscli.separate(MIXTURE[:, 0], RATE), "with bsscli.synchronize"),
        (lambda: bsscli.Stream(RATE, 2, half_life=0), "^half_life must be"),
        (lambda: bsscli.synchronize([MIXTURE, MIXTURE], RATE, span="last"), "^span must be"),
    ],
)
def test_errors_name_keywords(call, message):
    with pytest.raises(bsscli.BssError, match=message):
        call()


def test_evaluate_names_lag_of_late_estimate():
    (warning,) = bsscli.evaluate([SOURCES[:, 0], np.roll(SOURCES[:, 1], 800)], SOURCES, RATE).warnings
    assert warning.startswith("estimate 2 lags reference 2 by 800 samples")
