"""Files that bss 0.1.0 wrote in format 1 must stay readable and usable."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from bsscli.io.output_directory import list_result_files, read_intact_report, read_reference_channel
from bsscli.reports.baseline import read_baseline, write_baseline
from tests.support.audio_fixtures import FAST_FLAGS, load_report, read_directory_bytes, write_mixture

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "format_1"
RESULT_DIRECTORY = Path("separated/song")


@pytest.fixture(autouse=True)
def copy_fixtures(bss):
    shutil.copytree(FIXTURE_DIRECTORY, Path.cwd(), dirs_exist_ok=True)


def read_summary_rows():
    with Path("separated/summary.csv").open(newline="", encoding="utf-8-sig") as file:
        return {row["input"]: row for row in csv.DictReader(file)}


def test_stored_result_is_recognized_and_intact():
    assert list_result_files(RESULT_DIRECTORY) == {"report.json", "source_1.flac", "source_2.flac"}
    assert read_intact_report(RESULT_DIRECTORY) == load_report(RESULT_DIRECTORY)
    assert read_reference_channel(RESULT_DIRECTORY / "source_2.flac") == 1


def test_stored_result_evaluates_to_its_recorded_metrics(bss):
    scores = json.loads(bss("evaluate separated/song -r inputs/song.refs --json").stdout)["sources"]
    for score, stored in zip(scores, load_report(RESULT_DIRECTORY)["sources"], strict=True):
        assert score["reference"] == stored["reference"]
        for metric in ("sdr", "sir", "sar", "si_sdr"):
            assert score[metric] == pytest.approx(stored[metric], abs=0.01)


def test_stored_result_is_replaced_for_the_same_audio(bss):
    stored_report = load_report(RESULT_DIRECTORY)
    bss(f"separate inputs/song.flac {FAST_FLAGS}")
    assert read_directory_bytes(RESULT_DIRECTORY).keys() == {
        "report.json",
        "source_1.wav",
        "source_2.wav",
        "speakers.rttm",
    }
    report = load_report(RESULT_DIRECTORY)
    assert report.keys() >= stored_report.keys()
    assert report["options"].keys() >= stored_report["options"].keys()
    assert report["sources"][0].keys() >= stored_report["sources"][0].keys()


def test_stored_result_is_protected_from_different_audio(bss):
    assert "--overwrite" in bss(f"separate {FAST_FLAGS}", write_mixture("song.wav"), status=1).stderr
    assert read_directory_bytes(RESULT_DIRECTORY) == read_directory_bytes(FIXTURE_DIRECTORY / RESULT_DIRECTORY)


def test_stored_summary_keeps_its_rows_when_extended(bss):
    stored_row = read_summary_rows()["inputs/song.flac"]
    write_mixture("more/talk.wav")
    bss(f"separate more {FAST_FLAGS}")
    rows = read_summary_rows()
    assert rows.keys() == {"inputs/song.flac", "more/talk.wav"}
    assert rows["inputs/song.flac"].items() >= stored_row.items()


def test_stored_baseline_survives_a_round_trip():
    write_baseline(Path("copy.json"), read_baseline(Path("baseline.json")))
    assert Path("copy.json").read_text() == Path("baseline.json").read_text()


def test_stored_baseline_passes_and_detects_a_regression(bss):
    assert "1 passed" in bss("check inputs --baseline baseline.json").output
    assert "16.96" in bss("check inputs --baseline baseline.json --iterations 0", status=1).stderr


def test_stored_model_separates_and_names_its_classes(bss):
    bss("separate inputs/song.flac -m idlma --model model.npz --plain")
    sources = load_report(RESULT_DIRECTORY)["sources"]
    assert {source["name"]: Path(source["reference"]).stem for source in sources} == {
        "notes": "notes",
        "voice": "voice",
    }
    # bss 0.1.0 scores 23.9 and 20.7 dB.
    assert min(source["sdr"] for source in sources) > 19
