from pathlib import Path

import numpy as np
import pytest

from tests.support.audio_fixtures import FAST_FLAGS, RATE, load_report, read_audio_file, write_audio_file, write_mixture
from tests.support.simulated_recorders import record, simulate_close_microphones

FILTERS_PATH = "separated/talk/filters.npz"


@pytest.fixture
def saved_filters(bss, talk):
    bss(f"separate talk.wav {FAST_FLAGS} --save-filters")


def test_apply_writes_result_of_another_recording(bss, saved_filters):
    write_mixture("show.wav", references=True, seed=1)
    bss(f"apply {FILTERS_PATH} show.wav --format flac")
    report = load_report("separated/show")
    assert report["files"].keys() == {"source_1.flac", "source_2.flac", "speakers.rttm"}
    assert [source["reference"][-5:] for source in report["sources"]] == ["1.wav", "2.wav"]
    assert min(source["sdr"] for source in report["sources"]) > 15
    assert all(source["active_seconds"] for source in report["sources"])


def test_apply_resume_compares_the_filters(bss, saved_filters):
    command = f"apply {FILTERS_PATH} talk.wav -o applied --resume"
    bss(command)
    bss(f"separate talk.wav {FAST_FLAGS} --save-filters")
    assert "skipped" in bss(command).output
    bss(f"separate talk.wav {FAST_FLAGS} --save-filters --ref-mic 2")
    assert "skipped" not in bss(command).output


def test_separate_resume_adds_missing_filters(bss, talk):
    bss(f"separate talk.wav {FAST_FLAGS}")
    bss(f"separate talk.wav {FAST_FLAGS} --resume --save-filters")
    assert "filters.npz" in load_report()["files"]


def test_apply_rejects_other_rate_other_file_and_loss_of_filters(bss, saved_filters):
    write_audio_file("fast.wav", read_audio_file("talk.wav"), rate=16_000)
    assert (
        "8000 Hz, but the recording has 2 channels at 16000" in bss(f"apply {FILTERS_PATH} fast.wav", status=1).output
    )
    assert "not a file of filters" in bss("apply fast.wav talk.wav", status=2).output
    assert "would replace its own input" in bss(f"apply {FILTERS_PATH} talk.wav", status=1).output
    assert Path(FILTERS_PATH).exists()


def test_apply_warns_of_silent_channel(bss, saved_filters):
    write_audio_file("show.wav", read_audio_file("talk.wav") * [1, 0])
    assert "Channel 2 is silent" in bss(f"apply {FILTERS_PATH} show.wav").output


def test_filters_need_merged_files_on_one_clock(bss):
    first, second = simulate_close_microphones()[:, : 8 * RATE]
    for stem, signal in {"anna": first, "ben": second, "late": record(second, offset_seconds=0.3)}.items():
        write_audio_file(f"{stem}.wav", signal)
    flags = f"{FAST_FLAGS} --sync --ref-mic own --save-filters"
    bss(f"separate --merge anna.wav ben.wav {flags}")
    bss("apply separated/anna/filters.npz --merge anna.wav ben.wav -o applied --name-template {name}")
    assert np.allclose(
        read_audio_file("applied/anna/ben.wav"), read_audio_file("separated/anna/source_2.wav"), atol=1e-5
    )
    for command in (f"separate {flags}", "apply separated/anna/filters.npz"):
        assert "share one clock" in bss(f"{command} --merge anna.wav late.wav -o rejected", status=1).output
