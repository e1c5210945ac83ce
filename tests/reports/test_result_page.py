"""The files that --html writes, and their size."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from bsscli import extras
from bsscli.reports import plots
from bsscli.reports.result_page import write_page
from tests.support.audio_fixtures import (
    FAST_FLAGS,
    load_report,
    read_audio_file,
    read_directory_bytes,
    write_audio_file,
)


@pytest.mark.parametrize(
    ("ref_mic", "expected_channels"),
    [("own", {"mixture.wav": 0, "mixture_mic2.wav": 1}), ("all", {"mixture.wav": [0, 1]})],
)
def test_write_page_writes_each_reference_microphone(bss, talk, ref_mic, expected_channels):
    bss(f"separate talk.wav {FAST_FLAGS} --ref-mic {ref_mic} --html")
    assert read_directory_bytes("separated/talk", "mixture*").keys() == expected_channels.keys()
    for filename, channels in expected_channels.items():
        assert np.array_equal(read_audio_file(Path("separated/talk", filename)), read_audio_file(talk)[:, channels])


def test_write_page_size_and_memory_are_bounded(bss, talk):
    bss(f"separate talk.wav {FAST_FLAGS}")
    report, directory = load_report(), Path("separated/talk")
    rate, seconds = 1000, 3600
    recording = np.random.default_rng(0).standard_normal((rate * seconds, 1), np.float32)
    write_audio_file(directory / "source_1.wav", recording, "FLOAT", rate)
    turn_lines = (f"SPEAKER talk 1 {start} 0.5 <NA> <NA> source_1 <NA> <NA>\n" for start in range(0, seconds, 3))
    (directory / "speakers.rttm").write_text("".join(turn_lines))
    report |= {"sources": report["sources"][:1], "warnings": ["A warning."] * 5000, "cost": []}
    report["audio"] |= {"rate": rate, "samples": len(recording)}
    report["analysis"]["channels"][1]["damage"] = [
        {"kind": "transient", "start_seconds": start, "end_seconds": start + 0.1} for start in range(seconds)
    ]
    assert plots.render_spectrograms([recording], rate)  # so that the imports of the first call are not counted

    tracemalloc.start()
    write_page(report, recording, directory)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < recording.nbytes
    assert (directory / "report.html").stat().st_size < 200_000
    page = (directory / "report.html").read_text(encoding="utf-8")
    assert "4900 more are in" in page
    assert "3500 more are in" in page


def test_render_charts_covers_each_diagnostic():
    source = {"direction_degrees": -30, "sdr_over_time": {"step_seconds": 30, "sdr": [9, None, 7]}}
    directivity = {"degrees": [-90, 0, 90], "hertz": [500, 1000], "gain_db": [[[0, -9, None], [0, -9, -20]]]}
    report = {"sources": [source], "directivity": directivity, "cost": [3, 2, 1], "cost_iterations": [0, 1, 2]}
    titles = [chart.title for chart in plots.render_charts(report, ["Anna"])]
    assert titles == ["SDR over time", "Directions, off broadside", "Directivity of Anna", "Cost"]


def test_render_charts_omits_a_cost_of_two_points():
    assert plots.render_charts({"sources": [{}], "cost": [2, 1], "cost_iterations": [0, 4]}, ["Anna"]) == []


def test_write_page_files_belong_to_the_result(bss, talk):
    bss(f"separate talk.wav {FAST_FLAGS}")
    bss(f"separate talk.wav {FAST_FLAGS} --html --resume")
    assert read_directory_bytes("separated/talk").keys() >= {"report.html", "mixture.wav"}
    assert "mixture.wav" not in bss("evaluate separated/talk -r talk.refs").stdout
    bss(f"separate talk.wav {FAST_FLAGS}")
    assert read_directory_bytes("separated/talk").keys() == {
        "report.json",
        "source_1.wav",
        "source_2.wav",
        "speakers.rttm",
    }


def test_separate_reports_missing_plots_extra_before_separation(bss, talk, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    assert 'pip install ".[plots]"' in bss("separate talk.wav --html", status=1).stderr
    assert not Path("separated").exists()
