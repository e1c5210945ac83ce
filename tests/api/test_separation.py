from pathlib import Path

import numpy as np
import pytest
import soundfile

import bsscli
from tests.support.audio_fixtures import FAST_FLAGS, FAST_OPTIONS, RATE, make_instantaneous_mixture, read_audio_file

MIXTURE, SOURCES = make_instantaneous_mixture()


def separate_with_fast_options(audio=MIXTURE, rate=RATE, **options):
    return bsscli.separate(audio, rate, **FAST_OPTIONS | options)


def test_separate_prints_nothing_and_writes_no_file(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    result = separate_with_fast_options()
    assert (result.sources.shape, result.sources.dtype, result.scores) == (SOURCES.shape, np.float32, None)
    assert capfd.readouterr() == ("", "")
    assert not any(Path().iterdir())


def test_separate_matches_cli_for_float_integer_and_list_input(bss, talk):
    bss(f"separate talk.wav {FAST_FLAGS}")
    written = np.column_stack([read_audio_file(f"separated/talk/source_{number}.wav") for number in (1, 2)])
    for audio in (
        read_audio_file(talk),
        soundfile.read(talk, dtype="int16")[0],
        read_audio_file(talk).tolist(),
    ):
        assert np.array_equal(separate_with_fast_options(audio, reference=SOURCES).sources, written)


def test_separate_references_change_only_source_order():
    forward, backward = (
        separate_with_fast_options(reference=SOURCES),
        separate_with_fast_options(reference=[SOURCES[:, 1], SOURCES[:, 0]]),
    )
    assert np.array_equal(forward.sources, backward.sources[:, ::-1])
    assert any(np.array_equal(separate_with_fast_options().sources, result.sources) for result in (forward, backward))
    assert [score.reference for score in backward.scores] == [0, 1]
    assert min(score.sdr for score in forward.scores) > 15


def test_separate_resolved_options_reproduce_output():
    first = bsscli.separate(MIXTURE, RATE)
    assert np.array_equal(bsscli.separate(MIXTURE, RATE, **first.options).sources, first.sources)


def test_separate_ref_mic_all_adds_microphone_axis():
    assert separate_with_fast_options(ref_mic="all").sources.shape == (len(MIXTURE), 2, 2)


@pytest.mark.parametrize(("options", "order"), [({}, [1, 0]), ({"ref_mic": "own"}, [0, 1])])
def test_separate_permutes_diagnostics_with_sources(options, order):
    forward, backward = (
        separate_with_fast_options(reference=references, mic_spacing=0.1, **options)
        for references in (SOURCES, SOURCES[:, ::-1])
    )
    gain_db = forward.details["directivity"]["gain_db"]
    assert gain_db[0] != gain_db[1]
    assert np.array_equal(backward.sources, forward.sources[:, order])
    assert backward.source_details == [forward.source_details[source] for source in order]
    assert backward.details["directivity"]["gain_db"] == [gain_db[source] for source in order]
    assert [score.reference for score in backward.scores] == [1 - forward.scores[source].reference for source in order]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"audio": MIXTURE.T}, bsscli.InputError, "transpose"),
        ({"reference": SOURCES.T}, bsscli.InputError, "transpose"),
        ({"audio": MIXTURE[:, 0]}, bsscli.InputError, "mono|one channel"),
        ({"audio": MIXTURE[None]}, bsscli.InputError, r"\(samples, channels\)"),
        ({"audio": "talk.wav"}, bsscli.InputError, "real numbers"),
        ({"audio": [[1, 2], [3]]}, bsscli.InputError, "differ in length"),
        ({"rate": 0.5}, bsscli.UsageError, "rate must be a positive integer"),
        ({"iteration": 3}, bsscli.UsageError, "Did you mean 'iterations'"),
        ({"bases": 3}, bsscli.UsageError, "bases"),
    ],
)
def test_separate_rejects_invalid_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        separate_with_fast_options(**arguments)
