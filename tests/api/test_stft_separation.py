import runpy
import sys

import numpy as np
import pytest

import bsscli
from bsscli.dsp.stft import Stft
from bsscli.methods.registry import METHODS
from tests.support.audio_fixtures import SAMPLE_DIRECTORY, write_mixture
from tests.support.simulated_rooms import RATE, SPACING, simulate_scene

SPECTRA = Stft(256, 128).compute_stft(simulate_scene(seconds=2.0)[0].T).astype(complex)
WAVEFORM_METHODS = {"fastica", "infomax", "guided-cacgmm", "bleed-wiener", "idlma", "consistent-ilrma"}


def compute_agreement_db(expected, actual):
    return 20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(expected - actual))


def project_back(demixing):
    return np.linalg.inv(demixing)[:, 0, :, None] * (demixing @ SPECTRA)


@pytest.mark.parametrize("density", ["laplace", "gauss"])
def test_separate_stft_auxiva_agrees_with_pyroomacoustics(density):
    peer = pytest.importorskip("pyroomacoustics.bss")
    _, demixing = peer.auxiva(SPECTRA.transpose(2, 0, 1), n_iter=30, model=density, return_filters=True)
    fit = bsscli.separate_stft(SPECTRA, method="auxiva", update="ip", density=density, iterations=30)
    assert compute_agreement_db(project_back(demixing), fit.sources) > 30


def test_separate_stft_callback_and_start_resume_the_iterations():
    calls = []
    fit = bsscli.separate_stft(SPECTRA, iterations=4, callback=lambda *arguments: calls.append(arguments))
    iterations, matrices, costs = zip(*calls, strict=True)
    assert iterations == (1, 2, 3, 4)
    assert list(costs) == sorted(costs, reverse=True) == list(fit.costs.values())[1:]
    assert np.array_equal(matrices[-1], fit.demixing)
    assert compute_agreement_db(project_back(fit.demixing), fit.sources) > 80
    resumed = bsscli.separate_stft(1e-30 * SPECTRA, iterations=2, initial_demixing=matrices[1])
    assert compute_agreement_db(fit.sources, 1e30 * resumed.sources) > 60


@pytest.mark.parametrize("shape", [(2, 1, SPECTRA.shape[2]), (2, len(SPECTRA), SPECTRA.shape[2])])
def test_separate_stft_source_model_can_restate_a_built_in_one(shape):
    def compute_weights(power):
        return np.broadcast_to(1 / power.mean(axis=1, keepdims=True), shape)

    expected = bsscli.separate_stft(SPECTRA, iterations=5, density="gauss").sources
    actual = bsscli.separate_stft(SPECTRA, iterations=5, source_model=compute_weights).sources
    assert compute_agreement_db(expected, actual) > 60


@pytest.mark.parametrize("name", METHODS)
def test_separate_stft_runs_every_method_that_needs_only_spectra(name):
    method = METHODS[name]
    options = {"method": name, "rate": RATE} | ({"iterations": 1} if "iterations" in method.defaults else {})
    options |= {"mic_spacing": SPACING} if method.needs_geometry else {}
    if name in WAVEFORM_METHODS:
        with pytest.raises(bsscli.UsageError, match="needs the waveforms"):
            bsscli.separate_stft(SPECTRA, **options)
        return
    sources = bsscli.separate_stft(SPECTRA[:, :, :40], **options).sources
    assert sources.shape == (len(SPECTRA), 1 if name == "five" else 2, 40)
    assert np.isfinite(sources).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"spectra": SPECTRA.transpose(2, 0, 1)}, r"\(bins, channels, frames\)"),
        ({"spectra": SPECTRA.real}, "complex"),
        ({"spectra": SPECTRA * [[1], [0]]}, r"spectra\[:, 1\] is zero"),
        ({"initial_demixing": np.ones((2, 2))}, "linearly independent"),
        ({"initial_demixing": np.eye(3)}, "must have the shape"),
        ({"initial_demixing": np.eye(2), "method": "mnmf"}, "cannot start"),
        ({"source_model": lambda power: power.mean(axis=1)}, "keepdims"),
        ({"source_model": lambda power: -power}, "not negative"),
        ({"source_model": np.reciprocal, "method": "ilrma"}, "omit method"),
        ({"method": "beamformer", "mic_spacing": SPACING}, "give rate"),
        ({"ref_mic": 2}, "ref_mic does not apply"),
        ({"sources": 3}, "lower sources"),
    ],
)
def test_separate_stft_rejects_invalid_arguments(arguments, message):
    with pytest.raises(bsscli.BssError, match=message):
        bsscli.separate_stft(**{"spectra": SPECTRA} | arguments)


def test_example_plots_sdr_of_custom_source_model(tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib")
    recording_path, figure_path = write_mixture(tmp_path / "talk.wav", references=True), tmp_path / "sdr.svg"
    arguments = [recording_path, figure_path, "--iterations", 2, "--window-seconds", 0.032]
    monkeypatch.setattr(sys, "argv", ["example", *map(str, arguments)])
    runpy.run_path(SAMPLE_DIRECTORY.parent / "examples/custom_source_model.py", run_name="__main__")
    assert float(capsys.readouterr().out.split()[-2]) > 15
    assert "Subband" in figure_path.read_text(encoding="utf-8")
