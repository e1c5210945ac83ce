"""The gate skips no scene, and the baselines of its generated scenes can detect a regression."""

import json
import subprocess
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from bsscli.cli.main import bss
from bsscli.methods.registry import METHODS
from tests.support.audio_fixtures import FAST_FLAGS, write_mixture

SCENE_NAMES = ["two_talkers", "two_trumpets", "duet[1]"]


@pytest.fixture
def gate(import_script, monkeypatch):
    """The gate script, which runs `bss` in this process, without workers, to save start-up time."""

    def run_in_process(command):
        result = CliRunner().invoke(bss, [*map(str, command[3:]), "--jobs=1"], catch_exceptions=False)
        print(result.output)
        return subprocess.CompletedProcess(command, result.exit_code)

    module = import_script("gate.py")
    monkeypatch.setattr(module, "subprocess", SimpleNamespace(run=run_in_process))
    return module


@pytest.fixture
def baseline_path(gate, tmp_path, monkeypatch):
    """A baseline that the gate has just recorded for short scenes with SCENE_NAMES, in the same directory."""
    monkeypatch.setattr(gate, "prepare_inputs", lambda *_: ([tmp_path], FAST_FLAGS.split()))
    monkeypatch.setattr(gate, "BASELINE_DIRECTORY", tmp_path)
    for name in SCENE_NAMES:
        write_mixture(tmp_path / f"{name}.wav", references=True, seconds=1)
    assert gate.check_method("auxiva", update=True)
    return tmp_path / "auxiva.json"


@pytest.mark.parametrize(
    ("name", "drop_db", "expected"),
    [("two_talkers", 1, True), ("two_talkers", 2, False), ("two_trumpets", 1, False), ("duet[1]", 1, False)],
)
def test_check_method_applies_tolerance_of_each_scene(gate, baseline_path, name, drop_db, expected):
    baseline = json.loads(baseline_path.read_text())
    baseline["files"][name]["sdr"]["1.wav"] += drop_db
    baseline_path.write_text(json.dumps(baseline))
    assert gate.check_method("auxiva", update=False) is expected


def test_check_method_fails_for_scene_missing_from_baseline(gate, baseline_path, capsys):
    write_mixture(baseline_path.with_name("solo.wav"), references=True, seconds=1)
    assert not gate.check_method("auxiva", update=False)
    assert "not in the baseline" in capsys.readouterr().out


def test_check_method_fails_for_scene_missing_from_inputs(gate, baseline_path):
    baseline_path.with_name("two_trumpets.wav").unlink()
    assert not gate.check_method("auxiva", update=False)


def test_baselines_exist_for_every_method(gate):
    assert {path.stem for path in gate.BASELINE_DIRECTORY.iterdir()} == {"auto", *METHODS}


def test_prepare_inputs_adds_conversations_only_for_auto(gate, tmp_path):
    auto_names, auxiva_names = (
        set(gate.list_scene_names(gate.prepare_inputs(method, tmp_path)[0], tmp_path / "missing.json"))
        for method in ("auto", "auxiva")
    )
    assert auxiva_names == gate.read_baseline(gate.BASELINE_DIRECTORY / "auxiva.json").keys()
    assert auto_names == auxiva_names | {"conversations/meeting"}


def test_prepare_inputs_gives_guided_method_only_conversations(gate, tmp_path):
    input_paths, _ = gate.prepare_inputs("guided-cacgmm", tmp_path)
    assert gate.list_scene_names(input_paths, tmp_path / "missing.json") == ["meeting"]


@pytest.mark.parametrize("method", ["fastica", "infomax", "bssa", "bleed-wiener"])
def test_baselines_of_generated_scenes_exceed_minimum_sdr(gate, method, tmp_path):
    [input_path], _ = gate.prepare_inputs(method, tmp_path)
    scenes = json.loads((gate.BASELINE_DIRECTORY / f"{method}.json").read_text())["files"]
    assert scenes.keys() == {path.stem for path in input_path.glob("*.wav")}
    assert min(sdr for scene in scenes.values() for sdr in scene["sdr"].values()) >= gate.MIN_GENERATED_SDR_DB
