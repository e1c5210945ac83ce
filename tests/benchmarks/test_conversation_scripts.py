"""Smoke tests of the scripts that simulate the analysis stage's training corpus and fit its classifiers."""

import copy
import json
import shutil
import sys

import numpy as np
import pytest
import soundfile

from bsscli.config.options import Options
from bsscli.dsp.activity import Turn, rasterize_turns
from bsscli.pipeline.analysis import classifiers
from tests.support.audio_fixtures import SAMPLE_DIRECTORY, write_audio_file
from tests.support.simulated_conversations import simulate_conversation
from tests.support.simulated_rooms import RATE, simulate_scene


def test_conversations_writes_references_that_match_mixture_and_turns(import_script, tmp_path, monkeypatch):
    script = import_script("conversations.py")
    for index, path in enumerate(sorted(SAMPLE_DIRECTORY.glob("t*_talkers.refs/*.wav"))):
        (tmp_path / f"speech/{index}").mkdir(parents=True)
        shutil.copy(path, tmp_path / f"speech/{index}")
    monkeypatch.setattr(script.pra, "inverse_sabine", lambda *_: (0.6, 2))  # two reflections simulate quickly
    arguments = [tmp_path / "speech", tmp_path, "--groups", "aligned", "--count", 1]
    monkeypatch.setattr(sys, "argv", ["conversations.py", *map(str, arguments)])
    script.main()

    (path,) = tmp_path.glob("aligned/*.wav")
    mixture, rate = soundfile.read(path)
    references = np.array([soundfile.read(file)[0] for file in sorted(path.with_suffix(".refs").iterdir())])
    snr_db = 10 * np.log10(references.sum(axis=0).var() / (mixture[:, 0] - references.sum(axis=0)).var())
    assert snr_db == pytest.approx(int(path.stem.rpartition("snr")[2]), abs=1.5)
    rows = Options(rttm=path.with_suffix(".rttm")).rttm.to_rows()
    turns = [Turn(int(speaker) - 1, start, end) for speaker, start, end in rows]
    activity = rasterize_turns(turns, len(references), np.arange(len(mixture)) / rate, margin=0.1)
    assert not activity.all(axis=1).any()
    assert (np.square(references * activity).sum(axis=1) > 0.999 * np.square(references).sum(axis=1)).all()


def test_fit_logistic_regression_recovers_coefficients(import_script):
    rng = np.random.default_rng(0)
    values = rng.normal(size=4000)
    labels = rng.logistic(size=len(values)) < 2 * values - 1
    examples = [({"value": value}, label, 1) for value, label in zip(values, labels, strict=True)]
    coefficients = import_script("fit_classifiers.py").fit_logistic_regression(examples)
    assert coefficients == pytest.approx({"value": 2, "intercept": -1}, abs=0.15)


def test_fit_classifiers_refits_every_shipped_coefficient(import_script, tmp_path, monkeypatch):
    script, shipped = import_script("fit_classifiers.py"), copy.deepcopy(classifiers.load_coefficients())
    meeting = simulate_conversation()
    scenes = {"turns/0": (meeting.mixture, meeting.references), "simultaneous/0": simulate_scene(2, 3, seconds=3)}
    for name, (mixture, references) in scenes.items():
        write_audio_file(tmp_path / f"{name}.wav", mixture, rate=RATE)
        for index, reference in enumerate(references.T):
            write_audio_file(tmp_path / f"{name}.refs/{index}.wav", reference, rate=RATE)
    # The script updates the loaded coefficients in place, so it gets a copy.
    loaded = copy.deepcopy(shipped)
    monkeypatch.setattr(classifiers, "load_coefficients", lambda *_: loaded)
    monkeypatch.setattr(classifiers, "COEFFICIENTS_PATH", tmp_path / "classifiers.json")
    monkeypatch.setattr(sys, "argv", ["fit_classifiers.py", str(tmp_path)])
    script.main()

    fitted = json.loads((tmp_path / "classifiers.json").read_text())
    assert fitted.keys() == shipped.keys()
    for name, coefficients in fitted.items():
        assert coefficients.keys() == shipped[name].keys()
        assert coefficients != shipped[name]
        assert np.isfinite(list(coefficients.values())).all()
