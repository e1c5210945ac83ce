"""Smoke tests of the benchmark scripts, which use and patch internal names that no type checker sees."""

import json
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest

import bsscli
from benchmarks.quality import ABLATIONS, apply_ablation, read_scenes
from tests.support.audio_fixtures import SAMPLE_DIRECTORY, read_audio_file

BENCHMARK_DIRECTORY = Path(__file__).parents[2] / "benchmarks"
SCRIPT_PATHS = sorted(path.relative_to(BENCHMARK_DIRECTORY).as_posix() for path in BENCHMARK_DIRECTORY.rglob("*.py"))


@pytest.fixture
def run_script(import_script, monkeypatch, capsys):
    def run_main(relative_path, *arguments):
        monkeypatch.setattr(sys, "argv", [relative_path, *map(str, arguments)])
        import_script(relative_path).main()
        return capsys.readouterr().out

    return run_main


@pytest.mark.parametrize("relative_path", SCRIPT_PATHS)
def test_script_is_importable(import_script, relative_path):
    assert import_script(relative_path).__doc__


def compute_ablation_signature():
    """Return the audio and the window scores of a separation that reaches every component in ABLATIONS."""
    mixture = read_audio_file(SAMPLE_DIRECTORY / "four_microphones.wav")[32_000:80_000:4, :3]
    result = bsscli.separate(mixture, 4000, method="ilrma", sources=2, iterations=1, threads=1)
    return result.sources.tobytes(), result.details["windows"]


@pytest.fixture(scope="module")
def default_signature():
    return compute_ablation_signature()


@pytest.mark.parametrize("name", ABLATIONS)
def test_apply_ablation_changes_result(name, default_signature):
    with apply_ablation(name):
        assert (compute_ablation_signature() == default_signature) is (name == "nothing")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [([], "rank correlation"), (["--without", "post-filter"], "without post-filter"), (["--failures"], "warned in")],
)
def test_quality_prints_report(run_script, corpus_directory, flags, expected):
    assert expected in run_script("quality.py", corpus_directory, "--method", "fastica", "--threads", 1, *flags)


def test_quality_rejects_unknown_ablation(run_script, corpus_directory):
    with pytest.raises(SystemExit, match="'postfilter' is not an ablation"):
        run_script("quality.py", corpus_directory, "--without", "postfilter")


def test_true_magnitudes_separates_with_oracle_variances(import_script, corpus_directory):
    script = import_script("true_magnitudes.py")
    path = corpus_directory / "live/two_talkers.wav"
    assert min(script.measure_sdr_improvements(path, window_ms=128)) > 6


def test_classical_measures_room_mixture(import_script, monkeypatch):
    classical = import_script("classical.py")
    monkeypatch.setattr(classical, "ROOM_SCENE_COUNT", 1)
    monkeypatch.setattr(classical, "ROOM_SCENE_SECONDS", 1)
    utterances = [read_audio_file(path) for path in sorted(SAMPLE_DIRECTORY.glob("two_talkers.refs/*.wav"))]
    metrics = dict(classical.measure_room_mixtures(utterances, np.random.default_rng(0)))
    assert {"gss", "bssa streaming, stationary noise"} <= metrics.keys()
    assert np.isfinite(list(metrics.values())).all()


def test_scenes_writes_scene_that_quality_reads(import_script, tmp_path):
    speech_paths = sorted(SAMPLE_DIRECTORY.glob("two_talkers.refs/*.wav"))
    import_script("scenes.py").write_scene(tmp_path / "pair/00", "pair", speech_paths, None, np.random.default_rng(3))
    ((group, mixture, _, references),) = read_scenes(tmp_path)
    assert group == "pair"
    assert np.std(mixture[:, 0] - references.sum(axis=1)) < 0.1 * np.std(mixture[:, 0])


@pytest.fixture
def speed(import_script, monkeypatch):
    """speed.py on one-second scenes, with one call and a fixed duration in place of each timing loop."""
    script = import_script("speed.py")
    simulate_scene = script.simulate_scene

    def run_two_iterations(run_iterations):
        run_iterations(2)
        return 1.0

    def call_once(function, repeat_count):
        function()
        return 1.0

    monkeypatch.setattr(script, "measure_iteration_seconds", run_two_iterations)
    monkeypatch.setattr(script, "measure_seconds", call_once)
    monkeypatch.setattr(script, "simulate_scene", lambda *_: simulate_scene(1, 2, 16_000))
    return script


@pytest.mark.parametrize("method", ["fastica", "infomax", "ilrma"])
def test_speed_runs_own_iterations(speed, method):
    assert speed.measure_own_iteration(method, speed.simulate_scene()[0], 16_000) == 1


def test_speed_runs_peer_iterations(speed):
    assert speed.compare_iteration_with_peer("auxiva", speed.SMALL_SHAPE) == "1000.0 | 1.0"


def test_speed_reports_ilrma_settings(speed, monkeypatch, capsys):
    monkeypatch.setattr(speed, "ILRMA_SETTINGS", [(1, 2, 512, 3)])
    speed.report_settings([])
    assert "| 1 s, 2 channels, window 512, 3 bases | 1000.0 | 1000 | 1.0 |" in capsys.readouterr().out


def test_quality_reports_best_peer_of_each_group(run_script, tmp_path):
    scores = {"crashing": {"room/1": 9, "room/2": None}, "steady": {"room/1": 4, "room/2": 6}}
    (tmp_path / "peers.json").write_text(json.dumps(scores))
    assert run_script("quality.py", tmp_path, "--peers").split() == ["room", "2", "scenes,", "5.00", "dB,", "steady"]


def test_speed_reports_hardware_limits(speed, monkeypatch, capsys):
    monkeypatch.setattr(speed, "BANDWIDTH_VALUE_COUNT", 1000)
    speed.report_hardware_limits([])
    assert "ns per bin and source" in capsys.readouterr().out


@pytest.fixture
def common(import_script):
    return import_script("reproductions/common.py")


@pytest.fixture
def reproduction_args(corpus_directory, tmp_path):
    return Namespace(corpus=corpus_directory, every=1, starts=1, figures=tmp_path)


@pytest.fixture
def scene(common, reproduction_args):
    return common.read_recorded_scenes(reproduction_args, "live")[0]


def test_reproduction_measures_sdr_improvement(common, scene):
    options = common.select_options("auxiva", {"fft_size": 1024, "bases": 2, "iterations": 20, "update": "ip2"})
    assert common.measure_sdr_improvements([scene], 1, **options)[0] > 1


def test_admm_reads_sparse_variances(import_script, scene, monkeypatch):
    admm = import_script("reproductions/admm.py")
    monkeypatch.setattr(admm, "ITERATIONS", [0, 2])
    curve, zero_fraction = admm.track_convergence(scene, **admm.METHODS["ADMM-ILRMA"])
    assert np.isfinite(curve).all()
    assert 0 <= zero_fraction <= 1


def test_artificial_measures_every_method(import_script, monkeypatch):
    artificial = import_script("reproductions/artificial.py")
    monkeypatch.setattr(artificial, "ITERATION_COUNT", 2)
    for options in artificial.METHODS.values():
        assert np.isfinite(artificial.measure_sdr_improvement(options, 0, True, **artificial.DEFAULT_PARAMETERS))


def test_convergence_writes_both_plots(import_script, common, reproduction_args, monkeypatch, capsys):
    convergence = import_script("reproductions/convergence.py")
    monkeypatch.setattr(convergence, "ITERATIONS", [1])
    monkeypatch.setattr(convergence, "DIRECTIVITY_ITERATION_COUNT", 1)
    monkeypatch.setitem(convergence.ROOM_OPTIONS, "rt60", 0)
    convergence.report_directivity(reproduction_args)
    convergence.report_convergence(reproduction_args)
    assert {path.stem for path in reproduction_args.figures.glob("*.png")} == {"convergence", "directivity"}
    assert "Bins that take the beamformer" in capsys.readouterr().out
