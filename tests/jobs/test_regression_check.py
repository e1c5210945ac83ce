import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bsscli.config import limits
from bsscli.neural.model_file import BUNDLED_MODEL_PATH
from tests.support.audio_fixtures import FAST_FLAGS, FAST_OPTIONS, make_modulated_noise, write_audio_file, write_mixture
from tests.support.simulated_rooms import simulate_scene

CHECK_COMMAND = "check in --baseline baseline.json"


@pytest.fixture
def baseline_path(bss):
    write_mixture("in/talk.wav", references=True)
    bss(f"{CHECK_COMMAND} --update {FAST_FLAGS}")
    return Path("baseline.json")


def test_check_passes_new_baseline_and_update_is_reproducible(bss, baseline_path):
    initial_bytes = baseline_path.read_bytes()
    assert json.loads(initial_bytes)["files"]["talk"]["options"] == FAST_OPTIONS
    assert "1 passed, 0 failed" in bss(f"{CHECK_COMMAND} --tolerance 0").stdout
    bss(f"{CHECK_COMMAND} --update")
    assert baseline_path.read_bytes() == initial_bytes


def test_check_regression_reports_file_source_and_sdr(bss, baseline_path):
    baseline_sdr = json.loads(baseline_path.read_text())["files"]["talk"]["sdr"]["2.wav"]
    error = bss(f"{CHECK_COMMAND} --iterations 0 --junit junit.xml", status=1).stderr
    assert f"talk.wav: the SDR of source 2.wav fell from {baseline_sdr:.2f} to" in error
    suite = ElementTree.parse("junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("1", "1")
    assert suite.get("errors") == "0"
    assert float(suite.get("time")) == float(suite.find("testcase").get("time"))
    assert suite.find("testcase/failure").get("message") in error
    bss(f"{CHECK_COMMAND} --iterations 0 --tolerance 200")


@pytest.mark.parametrize(
    ("modify_files", "expected_message"),
    [
        (
            lambda: write_audio_file("in/talk.refs/1.wav", make_modulated_noise(1, seed=9)),
            "reference 1.wav differs from the baseline audio",
        ),
        (lambda: Path("in/talk.refs/2.wav").unlink(), "reference 2.wav is missing"),
        (lambda: shutil.rmtree("in/talk.refs"), "its references are missing"),
        (lambda: Path("in/talk.wav").rename("in/other.wav"), "talk is in the baseline but missing"),
        (lambda: write_mixture("in/new.wav", references=True), "new.wav: it is not in the baseline"),
        (lambda: Path("in/talk.wav").write_text("?"), "not audio"),
        (lambda: Path("baseline.json").unlink(), "no baseline"),
    ],
)
def test_check_fails_on_missing_or_modified_files(bss, baseline_path, modify_files, expected_message):
    modify_files()
    assert expected_message in bss(CHECK_COMMAND, status=1).stderr


def test_check_enforces_min_sdr_with_and_without_update(bss, baseline_path):
    initial_bytes = baseline_path.read_bytes()
    assert "below the minimum of 90 dB" in bss(f"{CHECK_COMMAND} --min-sdr 90", status=1).stderr
    result = bss(f"{CHECK_COMMAND} --update {FAST_FLAGS} --iterations 0 --min-sdr 10", status=1)
    assert "below the minimum of 10 dB" in result.stderr
    assert "Nothing was recorded" in result.stdout
    assert baseline_path.read_bytes() == initial_bytes


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_check_reads_baseline_with_bom_and_crlf(bss, baseline_path, encoding):
    baseline_path.write_text(baseline_path.read_text(), encoding=encoding, newline="\r\n")
    bss(CHECK_COMMAND)


@pytest.mark.parametrize(
    "text",
    [
        "notes",
        pytest.param("[" * 200_000, id="nested"),
        '{"format": 2, "files": {}}',
        '{"format": 1, "files": {"talk": {"options": {}, "sdr": {"1.wav": NaN}}}}',
    ],
)
def test_check_update_rejects_and_preserves_invalid_baseline(bss, baseline_path, text):
    baseline_path.write_text(text)
    assert "is not a baseline" in bss(f"{CHECK_COMMAND} --update", status=1).stderr
    assert baseline_path.read_text() == text


def test_check_only_preserves_unselected_entries_and_update_reports_dropped_entries(bss, baseline_path):
    write_mixture("in/day/new.wav", references=True)
    Path("in/talk.wav").unlink()
    assert "Dropped" not in bss(f"{CHECK_COMMAND} --update {FAST_FLAGS} --only 'day/*'").stdout
    assert list(json.loads(baseline_path.read_text())["files"]) == ["day/new", "talk"]
    assert "1 passed, 0 failed" in bss(f"{CHECK_COMMAND} --only day/new").stdout
    assert "No input matches" in bss(f"{CHECK_COMMAND} --only nothing", status=1).stderr
    assert "Dropped talk" in bss(f"{CHECK_COMMAND} --update").stdout
    assert list(json.loads(baseline_path.read_text())["files"]) == ["day/new"]


def test_check_warns_if_source_count_differs_from_reference_count(bss):
    mixture, references = simulate_scene(3, 3, seconds=6)
    write_audio_file("in/talk.wav", mixture)
    for index in range(2):
        write_audio_file(f"in/talk.refs/{index}.wav", references[:, index])
    assert "source count is 3, but it has 2 references" in bss(f"{CHECK_COMMAND} --update").stderr
    assert "source count is" not in bss(CHECK_COMMAND).stderr
    assert "source count is 3" in bss(f"{CHECK_COMMAND} --min-sdr 90", status=1).stderr


def test_check_reports_failed_separation_as_junit_error(bss, baseline_path):
    Path("in/talk.wav").write_text("?")
    bss(f"{CHECK_COMMAND} --junit junit.xml", status=1)
    suite = ElementTree.parse("junit.xml").find("testsuite")
    assert (suite.get("failures"), suite.get("errors")) == ("0", "1")
    assert "talk.wav" in suite.find("testcase/error").get("message")


def test_check_rejects_oversized_baseline(bss):
    Path("baseline.json").touch()
    os.truncate("baseline.json", limits.MAX_BASELINE_BYTES + 1)
    assert "limit of 64 MB for --baseline" in bss(CHECK_COMMAND, status=2).stderr


def test_check_update_records_model_relative_to_baseline(bss, monkeypatch):
    write_mixture("in/talk.wav", references=True)
    shutil.copy(BUNDLED_MODEL_PATH, "custom.npz")
    Path("ci").mkdir()
    bss("check in --baseline ci/baseline.json --update -m idlma --plain --iterations 1 --model custom.npz")
    assert json.loads(Path("ci/baseline.json").read_text())["files"]["talk"]["options"]["model"] == "../custom.npz"
    monkeypatch.chdir("ci")
    bss("check ../in --baseline baseline.json")
    Path("../custom.npz").unlink()
    assert "custom.npz cannot be opened" in bss("check ../in --baseline baseline.json", status=2).stderr
