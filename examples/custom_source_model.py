"""Plot the SDR against the iteration for a source model of your own, beside AuxIVA's two built-in ones.

Usage: python examples/custom_source_model.py [RECORDING [FIGURE]]

The true sources of RECORDING, at its first microphone, must be in <stem>.refs/ beside it. It needs the `plots` extra.
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile
from matplotlib.figure import Figure
from scipy.ndimage import uniform_filter1d
from scipy.signal import ShortTimeFFT

import bsscli

SAMPLE_PATH = Path(__file__).parents[1] / "sample_audio" / "two_talkers.wav"


def compute_subband_weights(power):
    """Return 1 / variance, where a bin's variance mixes its frame's power with that of the bins around it.

    `power` and the result have the shape (sources, bins, frames).
    """
    local_power = uniform_filter1d(power, power.shape[1] // 8, axis=1)
    return 2 / (local_power + power.mean(axis=1, keepdims=True))


def measure_sdr_curve(audio, references, rate, window_seconds, **options):
    """Return the mean SDR in dB after each iteration of `separate_stft` with `options`."""
    window_length = round(window_seconds * rate)
    stft = ShortTimeFFT.from_window("hann", rate, window_length, window_length * 3 // 4)
    spectra = stft.stft(audio.T).swapaxes(0, 1)
    sdrs_db = []

    def score_iteration(iteration, demixing, cost):
        images = np.linalg.inv(demixing)[:, 0, :, None] * (demixing @ spectra)  # Projection back to channel 1.
        sources = stft.istft(images.swapaxes(0, 1), k1=len(audio)).T
        sdrs_db.append(np.mean([score.sdr for score in bsscli.evaluate(sources, references, rate).scores]))

    bsscli.separate_stft(spectra, callback=score_iteration, **options)
    return sdrs_db


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recording", nargs="?", type=Path, default=SAMPLE_PATH)
    parser.add_argument("figure", nargs="?", type=Path, default="sdr.png")
    parser.add_argument("--iterations", type=int, default=30)
    parser.add_argument("--window-seconds", type=float, default=0.256)
    arguments = parser.parse_args()
    audio, rate = soundfile.read(arguments.recording)
    references = [soundfile.read(path)[0] for path in sorted(arguments.recording.with_suffix(".refs").iterdir())]

    models = {
        "Laplace": {"density": "laplace"},
        "Gauss": {"density": "gauss"},
        "Subband": {"source_model": compute_subband_weights},
    }
    figure = Figure(layout="constrained")
    axes = figure.add_subplot(xlabel="Iteration", ylabel="SDR, dB")
    for label, options in models.items():
        sdrs_db = measure_sdr_curve(
            audio, references, rate, arguments.window_seconds, iterations=arguments.iterations, **options
        )
        axes.plot(range(1, len(sdrs_db) + 1), sdrs_db, label=label)
        print(f"{label}: {sdrs_db[-1]:.1f} dB")
    axes.legend()
    figure.savefig(arguments.figure)


if __name__ == "__main__":
    main()
