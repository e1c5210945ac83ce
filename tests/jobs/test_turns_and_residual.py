"""--rttm, speakers.rttm and the residual, through the command line and the Python API."""

import json
from pathlib import Path

import numpy as np
import pytest

import bsscli
from bsscli.config.options import Options
from bsscli.io.input_discovery import find_inputs
from tests.support.audio_fixtures import (
    FAST_FLAGS,
    FAST_OPTIONS,
    RATE,
    load_report,
    make_instantaneous_mixture,
    read_audio_file,
    read_directory_bytes,
    write_audio_file,
    write_mixture,
)

RESULT_DIRECTORY = Path("separated/talk")
ROWS = [("zoe", 0.0, 1.25), ("zoe", 0.5, 1.0), ("alice", 0.75, 2.0)]
THREE_SOURCE_MIXTURE = make_instantaneous_mixture(count=3)[0] + 0.01
"""Two outputs leave an audible residual of this mixture, which also has a DC offset."""


def write_turns(path="turns.rttm", **rows_by_recording):
    lines = [
        f"SPEAKER {recording_id} 1 {start} {end - start} <NA> <NA> {speaker} <NA> <NA>\n"
        for recording_id, rows in rows_by_recording.items()
        for speaker, start, end in rows
    ]
    Path(path).write_text("".join(lines))


def read_turns(directory=RESULT_DIRECTORY):
    return Options(rttm=Path(directory, "speakers.rttm")).rttm


def make_conversation():
    """Return a stereo mixture and its sources, of which one is active from 0 to 2 s and the other from 1.5 to 4 s."""
    times = np.arange(4 * RATE) / RATE
    sources = 0.1 * np.random.default_rng(0).normal(size=(len(times), 2)) * np.c_[times < 2, times > 1.5]
    return sources @ [[1, 0.5], [0.5, 1]], sources * [1, 0.5]


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_separate_turns_follow_the_order_of_the_references(order):
    mixture, sources = make_conversation()
    result = bsscli.separate(mixture, RATE, reference=sources[:, order], **FAST_OPTIONS)
    assert result.turns == [
        bsscli.Turn(order[0], 0, pytest.approx(2, abs=0.2)),
        bsscli.Turn(order[1], pytest.approx(1.5, abs=0.2), 4),
    ]
    active_seconds = [result.source_details[source]["active_seconds"] for source in order]
    assert active_seconds == pytest.approx([2, 2.5], abs=0.2)
    assert result.residual is None


def test_separate_writes_the_turns_with_file_stems_as_ids(bss):
    path = write_audio_file("my talk.wav", make_conversation()[0])
    assert "on a 2-microphone array (count given)" in bss(f"separate {FAST_FLAGS} -n 2", path).stdout
    turns = bsscli.separate(read_audio_file(path), RATE, sources=2, **FAST_OPTIONS).turns
    rttm = read_turns("separated/my talk")
    assert list(rttm.recordings) == ["my_talk"]
    assert rttm.to_rows() == tuple((f"source_{turn.source + 1}", turn.start, turn.end) for turn in turns)


def test_separate_reports_given_turns_and_its_options_repeat_the_run(bss):
    audio = read_audio_file(write_mixture("talk.wav"))
    write_turns(any_id=ROWS)
    bss(f"separate talk.wav {FAST_FLAGS} --rttm turns.rttm")
    report = load_report()
    assert [source["active_seconds"] for source in report["sources"]] == [1.25, 1.25]
    assert read_turns().to_rows() == (("source_1", 0, 1.25), ("source_1", 0.5, 1), ("source_2", 0.75, 2))
    Path("turns.rttm").unlink()
    result = bsscli.separate(audio, RATE, **report["options"])
    assert result.turns == [bsscli.Turn(0, 0, 1.25), bsscli.Turn(0, 0.5, 1), bsscli.Turn(1, 0.75, 2)]
    assert np.array_equal(result.sources[:, 0], read_audio_file(RESULT_DIRECTORY / "source_1.wav"))


def test_separate_resume_compares_only_the_turns_of_the_recording(bss):
    write_mixture("talk.wav")

    def get_status(**rows_by_recording):
        write_turns(**rows_by_recording)
        return json.loads(bss(f"separate talk.wav {FAST_FLAGS} --rttm turns.rttm --resume --json").stdout)["status"]

    assert get_status(talk=ROWS) == "done"
    assert get_status(other=ROWS[:1], talk=ROWS[::-1]) == "skipped"
    assert get_status(talk=ROWS[1:]) == "done"
    (RESULT_DIRECTORY / "speakers.rttm").unlink()
    assert get_status(talk=ROWS[1:]) == "done"


def test_separate_batch_fails_only_inputs_with_an_unknown_or_ambiguous_id(bss):
    for name in ("talk", "unknown", "a/twin", "b/twin"):
        write_mixture(f"inputs/{name}.wav")
    write_turns(twin=ROWS[:1], talk=ROWS)
    stderr = bss(f"separate inputs {FAST_FLAGS} --rttm turns.rttm --jobs 1", status=1).stderr
    assert "1 done, 0 skipped, 3 failed" in stderr
    assert "'unknown', only 'twin' (line 1), 'talk' (line 2)" in stderr
    assert "2 inputs have the recording id 'twin'" in stderr
    assert len(read_turns().to_rows()) == len(ROWS)


def test_separate_does_not_replace_its_rttm_input(bss):
    bss(f"separate {FAST_FLAGS}", write_mixture("talk.wav"))
    write_turns(RESULT_DIRECTORY / "speakers.rttm", talk=ROWS)
    before = read_directory_bytes(RESULT_DIRECTORY)
    assert "its own input" in bss(f"separate talk.wav --rttm {RESULT_DIRECTORY}/speakers.rttm", status=1).stderr
    assert read_directory_bytes(RESULT_DIRECTORY) == before


def test_check_stores_the_turns_in_the_baseline(bss, talk):
    write_turns(talk=ROWS, other=ROWS[:1])
    bss(f"check talk.wav --baseline baseline.json --update {FAST_FLAGS} --rttm turns.rttm")
    stored_rows = json.loads(Path("baseline.json").read_text())["files"]["talk"]["options"]["rttm"]
    assert list(map(tuple, stored_rows)) == ROWS
    write_turns(talk=[("zoe", 0, 9)])
    assert "1 passed" in bss("check talk.wav --baseline baseline.json").stdout
    assert "turns.rttm, line 1," in bss("check talk.wav --baseline baseline.json --rttm turns.rttm", status=1).stderr


@pytest.mark.parametrize(("ref_mic", "channels"), [(2, 1), ("all", slice(None))])
def test_separate_residual_completes_the_reference_channel(ref_mic, channels):
    result = bsscli.separate(THREE_SOURCE_MIXTURE, RATE, sources=2, ref_mic=ref_mic, **FAST_OPTIONS)
    assert np.allclose(result.sources.sum(axis=1) + result.residual, THREE_SOURCE_MIXTURE[:, channels], atol=1e-6)


def test_separate_has_no_residual_for_different_reference_channels():
    assert bsscli.separate(THREE_SOURCE_MIXTURE, RATE, sources=2, ref_mic="own", **FAST_OPTIONS).residual is None


def test_separate_residual_file_shares_the_gain_and_is_not_a_source(bss):
    mixture = 30 * THREE_SOURCE_MIXTURE
    write_audio_file("talk.wav", mixture, "FLOAT")
    bss(f"separate talk.wav {FAST_FLAGS} -n 2 --format flac --html")
    report = load_report()
    assert report["output_gain_db"] < 0
    total = sum(read_audio_file(RESULT_DIRECTORY / f"{stem}.flac") for stem in ("source_1", "source_2", "residual"))
    assert np.allclose(total, mixture[:, 0] * 10 ** (report["output_gain_db"] / 20), atol=1e-5)
    page = (RESULT_DIRECTORY / "report.html").read_text(encoding="utf-8")
    assert 'src="residual.flac"' in page
    assert "on a 3-microphone array" in page

    scores = json.loads(bss("evaluate separated/talk -r separated/talk/source_1.flac --json").stdout)["sources"]
    assert [Path(score["file"]).stem for score in scores] == ["source_1", "source_2"]
    assert [recording.paths for recording in find_inputs([Path()])] == [(Path("talk.wav"),)]
    bss(f"separate talk.wav {FAST_FLAGS} -n 3")
    assert not list(RESULT_DIRECTORY.glob("residual.*"))
