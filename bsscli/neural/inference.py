"""Inference with a trained network on separated outputs, at the sample rate of the recording."""

from functools import lru_cache

import numpy as np

from bsscli.dsp.residual import redistribute_residual
from bsscli.dsp.stft import Stft, find_fast_fft_size
from bsscli.neural.model_file import TrainedModel, load_model
from bsscli.neural.network import enhance_outputs, predict_variances
from bsscli.numerics.assignment import find_best_permutations
from bsscli.numerics.linalg import compute_power
from bsscli.numerics.parallel import map_parallel

MAX_SEGMENT_FRAMES = 256
EPSILON = 1e-20


class NeuralVarianceEstimator:
    """Uses an STFT with the model's window duration, so the bin frequencies match the model's without resampling."""

    def __init__(self, model: TrainedModel, rate: int) -> None:
        self.model = model
        fft_size = find_fast_fft_size(model.stft.size * rate / model.rate)
        self.stft = Stft(fft_size, fft_size // 2)
        self._modeled_bin_count = min(model.stft.size // 2, self.stft.bin_count)

    def _run_network(self, power: np.ndarray) -> np.ndarray:
        """Predict variances from the power of each output and of their sum, (modeled bins, classes + 1, frames)."""
        padded = np.pad(power, [(0, self.model.stft.size // 2 - len(power)), (0, 0), (0, 0)])[:, :, None]
        segments = np.array_split(padded, -(-power.shape[2] // MAX_SEGMENT_FRAMES), axis=3)
        variances = map_parallel(lambda segment: predict_variances(self.model.weights, segment), segments)
        return np.concatenate(variances, axis=3)[: len(power), :, 0] + EPSILON

    def split_power(self, signal: np.ndarray) -> np.ndarray:
        """Divide the power of one unseparated `signal` among the classes: shape (modeled bins, classes, frames)."""
        class_count = len(self.model.classes)
        power = compute_power(self.stft.compute_stft(signal[None], self._modeled_bin_count))
        variances = self._run_network(power * np.array([[class_count**-2]] * class_count + [[1]], np.float32))
        return (power + EPSILON) * (variances / variances.sum(axis=1, keepdims=True))

    def extract_first_class(self, signal: np.ndarray) -> np.ndarray:
        """Return the part of one unseparated `signal` that belongs to the model's first class."""
        spectra = self.stft.compute_stft(signal[None]).repeat(len(self.model.classes), axis=1) / len(self.model.classes)
        enhance_outputs(spectra, compute_power(spectra), self.estimate_variances(spectra))
        return self.stft.compute_istft(spectra[:, :1], len(signal))[0]

    def estimate_variances(self, spectra: np.ndarray) -> np.ndarray:
        """Estimate the variance of each class from outputs in class order. Both are (bins, classes, frames)."""
        power, cutoff = compute_power(spectra) + EPSILON, self._modeled_bin_count
        mixture_power = compute_power(spectra[:cutoff].sum(axis=1, keepdims=True))
        predicted = self._run_network(np.hstack([power[:cutoff], mixture_power]))
        # Above the model's bandwidth, each output takes its gain in the model's top octave.
        top_octave = slice(cutoff // 2, cutoff)
        power[cutoff:] *= predicted[top_octave].sum(axis=0) / power[top_octave].sum(axis=0)
        power[:cutoff] = predicted
        return power

    def find_class_permutation(self, outputs: np.ndarray) -> np.ndarray:
        """Return, for each class, the index of its best match in `outputs`, (sources, samples); then the rest."""
        scores = []
        for power in map(self.split_power, outputs):
            weights = np.sqrt(power.sum(axis=1))
            scores.append(np.einsum("fct,ft->c", power, 1 / weights) / weights.sum())
        untrained_count = len(outputs) - len(self.model.classes)
        return find_best_permutations(np.pad(np.transpose(scores), [(0, untrained_count), (0, 0)])[None])[0]

    def apply_masks(self, outputs: np.ndarray) -> np.ndarray:
        """Re-estimate `outputs`, (classes, samples), from their sum, with masks proportional to variance squared."""
        spectra = self.stft.compute_stft(outputs)
        masks = self.estimate_variances(spectra)
        masks /= masks.max(axis=1, keepdims=True)
        np.square(np.maximum(masks, 1e-6, out=masks), out=masks)
        masks /= masks.sum(axis=1, keepdims=True)
        return self.stft.compute_istft(masks * spectra.sum(axis=1, keepdims=True), outputs.shape[1])

    def apply_post_filter(self, outputs: np.ndarray, mixture: np.ndarray) -> np.ndarray:
        """Attenuate `outputs`, (classes, samples), toward their variances, and redistribute the removed signal.

        The residual, `mixture` minus the sum of `outputs`, is also redistributed in the time-frequency bins where it
        is small relative to the total variance.
        """
        spectra, residual = np.split(
            self.stft.compute_stft(np.vstack([outputs, mixture - outputs.sum(axis=0)])), [-1], 1
        )
        variances = self.estimate_variances(spectra)
        enhance_outputs(spectra, compute_power(spectra), variances)
        redistribute_residual(spectra, residual, variances, noise_power=compute_power(residual))
        return self.stft.compute_istft(spectra, outputs.shape[1])


@lru_cache(maxsize=1)
def load_speech_estimator(rate: int) -> NeuralVarianceEstimator:
    """Return the estimator of the bundled model, whose first class is speech."""
    return NeuralVarianceEstimator(load_model(None), rate)
