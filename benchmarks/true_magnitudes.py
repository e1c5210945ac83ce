"""Compare IDLMA with oracle magnitudes in place of its network against the least-squares filter at the same window.

python benchmarks/true_magnitudes.py SCENE_DIRECTORY [--window-ms X]
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import fast_bss_eval
import numpy as np
import soundfile

import bsscli
from bsscli.dsp.pca import Whitening, apply_filters
from bsscli.dsp.stft import Stft
from bsscli.neural.inference import NeuralVarianceEstimator
from bsscli.numerics.linalg import compute_power, conjugate_transpose


def measure_sdr_improvements(path: Path, window_ms: float) -> np.ndarray:
    """Return the SDR improvement in dB of the least-squares filter, and of IDLMA without and with its post-filter."""
    mixture, rate = soundfile.read(path)
    references = np.array([soundfile.read(source)[0] for source in sorted(path.with_suffix(".refs").iterdir())])

    def compute_oracle_variances(estimator: NeuralVarianceEstimator, spectra: np.ndarray) -> np.ndarray:
        padded = np.pad(references / mixture[:, 0].std(), [(0, 0), (0, rate)])
        return compute_power(estimator.stft.compute_stft(padded))[:, :, : spectra.shape[2]] + 1e-12

    with patch.object(NeuralVarianceEstimator, "estimate_variances", compute_oracle_variances):
        results = [
            bsscli.separate(mixture, rate, method="idlma", window_ms=window_ms, post_filter=post_filter)
            for post_filter in (False, True)
        ]
    stft = Stft(results[0].options["fft_size"], results[0].options["hop"])
    spectra = stft.compute_stft(mixture.T)
    whitened = apply_filters(Whitening.fit(spectra).matrix, spectra)
    least_squares = stft.compute_istft(
        stft.compute_stft(references) @ conjugate_transpose(whitened) / whitened.shape[2] @ whitened, len(mixture)
    )
    unprocessed, *scores = (
        fast_bss_eval.sdr(references, outputs.astype(float)).mean()
        for outputs in (mixture.T[[0, 0]], least_squares, *(result.sources.T for result in results))
    )
    return np.array(scores) - unprocessed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scene_directory", type=Path, help="scenes of two sources, each with its <scene>.refs/")
    parser.add_argument("--window-ms", type=float, default=256, help="the least-squares filter overfits longer windows")
    args = parser.parse_args()
    short_paths = [path for path in sorted(args.scene_directory.glob("*.wav")) if soundfile.info(path).duration <= 20]
    least_squares, linear, post_filtered = np.mean(
        [measure_sdr_improvements(path, args.window_ms) for path in short_paths], axis=0
    )
    print(
        f"{len(short_paths)} scenes: least-squares filter {least_squares:.1f} dB; "
        f"IDLMA {post_filtered:.1f} dB, or {linear:.1f} dB without the post-filter"
    )


if __name__ == "__main__":
    main()
