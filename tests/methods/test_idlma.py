"""Separation with a trained model, and validation of the model file. These tests do not need PyTorch."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import resample_poly

import bsscli
from bsscli.config.options import Options
from bsscli.dsp.stft import Stft
from bsscli.errors import UsageError
from bsscli.methods.pca import whiten_for_demixing
from bsscli.methods.problem import Problem
from bsscli.neural import model_file
from bsscli.neural.inference import NeuralVarianceEstimator
from bsscli.numerics.linalg import conjugate_transpose
from bsscli.solvers.demixing.idlma import IdlmaSolver
from bsscli.solvers.demixing.update_rules import UPDATE_RULES
from tests.support import simulated_rooms
from tests.support.audio_fixtures import load_report, read_audio_file, write_audio_file
from tests.support.synthetic_music import synthesize_notes


def simulate_speech_over_music(degrees=(-40, 35)):
    rng = np.random.default_rng(0)
    dry = np.array([simulated_rooms.synthesize_speech(1, 6, rng)[0], synthesize_notes(6, rng)])
    images = 0.05 * simulated_rooms.simulate_images(dry / dry.std(axis=1, keepdims=True), degrees, 2, rng)
    return images.sum(axis=0).T + 1e-4 * rng.normal(size=(dry.shape[1], 2)), images[:, 0].T


@pytest.fixture
def song_path(bss):
    return write_audio_file("song.wav", simulate_speech_over_music()[0])


@pytest.mark.parametrize("degrees", [(-40, 35), (35, -40)])
@pytest.mark.parametrize("plain", [False, True])
def test_idlma_with_bundled_model_orders_speech_first(degrees, plain):
    mixture, references = simulate_speech_over_music(degrees)
    order, snr = simulated_rooms.match_sources(
        bsscli.separate(mixture, simulated_rooms.RATE, method="idlma", plain=plain).sources, references
    )
    assert order == [0, 1]
    assert snr > 10


def test_report_source_names_are_independent_of_reference_order(bss, song_path):
    references = simulate_speech_over_music()[1]
    bss(
        "separate song.wav -m idlma -r",
        write_audio_file("notes.wav", references[:, 1]),
        "-r",
        write_audio_file("talk.wav", references[:, 0]),
    )
    sources = load_report("separated/song")["sources"]
    assert [(source["name"], source["reference"]) for source in sources] == [
        ("speech", "talk.wav"),
        ("background", "notes.wav"),
    ]


def test_apply_masks_corrects_swapped_band():
    references, stft = simulate_speech_over_music()[1], Stft(1024, 256)
    spectra = stft.compute_stft(references.T)
    spectra[100:180] = spectra[100:180, ::-1].copy()
    swapped = stft.compute_istft(spectra, len(references))
    repaired = NeuralVarianceEstimator(model_file.load_model(None), simulated_rooms.RATE).apply_masks(swapped)
    assert (
        simulated_rooms.compute_mean_snr(repaired.T, references)
        > simulated_rooms.compute_mean_snr(swapped.T, references) + 4
    )


def test_idlma_separates_above_model_bandwidth():
    mixture, references = simulate_speech_over_music()
    # Mirrored about 12 kHz, the same scene also fills 8 to 12 kHz.
    mixture, references = (resample_poly(audio, 3, 1) for audio in (mixture, references))
    mirror = (-1.0) ** np.arange(len(references))[:, None]
    sources = bsscli.separate(mixture * (1 + 0.3 * mirror), 3 * simulated_rooms.RATE, method="idlma").sources
    high_band, reference_high_band = (resample_poly(audio, 1, 3) for audio in (sources * mirror, 0.3 * references))
    order, snr = simulated_rooms.match_sources(high_band, reference_high_band)
    assert order == [0, 1]
    assert snr > 8


@pytest.mark.parametrize("nu", [None, 10])
def test_idlma_solver_with_oracle_magnitudes_approaches_optimal_filter(nu):
    rng, stft = np.random.default_rng(1), Stft(256, 64)
    images = simulated_rooms.simulate_images(simulated_rooms.synthesize_speech(2, 8, rng), (-40, 35), 2, rng, echo=0.05)
    spectra, references = stft.compute_stft(images.sum(axis=0)), stft.compute_stft(images[:, 0])
    problem = whiten_for_demixing(Problem(spectra, 2, Options(), stft, simulated_rooms.RATE))
    initialization = problem.whitened, problem.initialize_demixing()
    solver = IdlmaSolver(initialization, spectra, lambda outputs: references, UPDATE_RULES["ip"], 10, nu, ("a", "b"))
    costs = []
    for _ in range(10):
        solver.step()
        costs.append(solver.compute_cost())
    assert np.diff(costs).max() < 1e-5

    whitened = initialization[0]
    optimal = references @ conjugate_transpose(whitened.spectra) / whitened.frame_count @ whitened.spectra
    actual, optimal = (
        simulated_rooms.match_sources(stft.compute_istft(outputs, images.shape[2]).T, images[:, 0].T)
        for outputs in (whitened.project_back(solver.demixing), optimal)
    )
    assert actual[0] == [0, 1]
    assert actual[1] > optimal[1] - 2


def test_idlma_does_not_import_pytorch(song_path):
    command = [sys.executable, "-X", "importtime", "-m", "bsscli", "separate", song_path, "-m", "idlma"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "bsscli.neural.network" in log
    assert "torch" not in log


def test_resume_compares_model_content(bss, song_path):
    def separate_with_model(model):
        bss("separate song.wav -m idlma --resume --model", model)
        result = load_report("separated/song")
        return [source["name"] for source in result["sources"]], result["options"]["model"]

    model = model_file.load_model(None)
    model.save(Path("a.npz"))
    model.save(Path("b.npz"))
    assert separate_with_model("a.npz") == separate_with_model("b.npz") == (["speech", "background"], "a.npz")
    replace(model, classes=("talk", "band")).save(Path("a.npz"))
    assert separate_with_model("a.npz") == (["talk", "band"], "a.npz")
    assert read_audio_file("separated/song/source_1.wav").any()


def test_idlma_source_count_defaults_to_class_count_and_cannot_be_lower():
    mixture = simulated_rooms.simulate_scene(sources=3, channels=3)[0]
    assert bsscli.separate(mixture, simulated_rooms.RATE, method="idlma").sources.shape[1] == 2
    with pytest.raises(UsageError, match=r"2 classes \(speech, background\)"):
        bsscli.separate(mixture, simulated_rooms.RATE, method="idlma", sources=1)


def test_bundled_model_is_at_most_5_mb():
    assert model_file.BUNDLED_MODEL_PATH.stat().st_size <= 5e6


def make_altered_model_writer(header=None, **arrays):
    def write_model(path):
        with np.load(model_file.BUNDLED_MODEL_PATH) as archive:
            fields = json.loads(archive["header"].item()) | (header or {})
            np.savez(path, **{**archive, "header": json.dumps(fields), **arrays})

    return write_model


class UnpicklingDetector:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def write_model_with_flipped_bit(path):
    content = bytearray(model_file.BUNDLED_MODEL_PATH.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("write_file", "expected_message"),
    [
        (lambda path: None, "cannot be opened"),
        (lambda path: path.mkdir(), "cannot be opened"),
        (lambda path: path.write_text("hello"), "not a model"),
        (lambda path: np.savez(path, weights=np.ones(3)), "not a model"),
        (lambda path: path.write_bytes(model_file.BUNDLED_MODEL_PATH.read_bytes()[:50_000]), "damaged"),
        (write_model_with_flipped_bit, "damaged"),
        (make_altered_model_writer({"format": 2}), "has format 2"),
        (make_altered_model_writer({"rate": 0}), "damaged"),
        (make_altered_model_writer({"classes": ["a", "b", "c"]}), "damaged"),
        (make_altered_model_writer(prior=np.full((48, 1), np.nan, np.float32)), "damaged"),
        (make_altered_model_writer(prior=np.array([UnpicklingDetector()])), "damaged"),
    ],
)
def test_separate_rejects_invalid_model_file(bss, song_path, write_file, expected_message):
    write_file(Path("bad.npz"))
    message = bss("separate song.wav -m idlma --model bad.npz", status=2).stderr
    assert "bad.npz" in message
    assert expected_message in message
    assert not Path("unpickled").exists()
