"""Training examples: reverberant excerpts of every class, with the errors that separated outputs can have."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.fft import next_fast_len

from bsscli.dsp.stft import Stft

EXAMPLE_FRAME_COUNT = 96
MAX_LOG_SPEED_FACTOR = 0.18
UNSEPARATED_PROBABILITY = 0.35
"""Unseparated examples train the network on the spectral features of the classes."""
PAUSE_PROBABILITY, ABSENCE_PROBABILITY, LOW_RATE_PROBABILITY = 0.2, 0.03, 0.1
PERMUTATION_ERROR_PROBABILITIES = (0.4, 0.25, 0.1)
CROSSTALK_RANGE_DB = (-26, -2)
NOISE_RANGE_DB = (-60, -22)
RESPONSE_COUNT = 200


class TrainingExampleGenerator:
    """Applies every filter in one FFT of the whole excerpt, so each convolution is circular.

    A batch is computed at once on `device`. Spectra of excerpts have the shape (examples, frequencies).
    """

    def __init__(
        self, stft: Stft, rate: int, max_rt60: float, batch_size: int, device: str, rng: np.random.Generator
    ) -> None:
        self.stft, self.batch_size, self.device, self.rng = stft, batch_size, device, rng
        self.sample_count = EXAMPLE_FRAME_COUNT * stft.hop
        frequencies = np.fft.rfftfreq(self.sample_count, 1 / rate)
        self._warped_frequencies = self._to_tensor(np.log1p(frequencies / 150) / np.log1p(frequencies[-1] / 150))
        """The frequency of each bin on an approximately auditory scale from 0 to 1."""
        times, count = np.arange(self.sample_count) / rate, max(RESPONSE_COUNT, 16 * batch_size)
        self._room_responses = self._draw_responses(times, rng.uniform(0, max_rt60, count), (-8, 12))
        # The crosstalk of a long demixing filter has both causal and anticausal parts.
        two_sided_lags = np.minimum(times, 2 * (times[-1] - times) + 1 / rate)
        self._crosstalk_responses = self._draw_responses(two_sided_lags, rng.uniform(0.1, 2.5, count), (-20, 12))
        self._noise_spectra = self._draw_responses(0 * times, np.ones(count // 4), (-60, -60))

    def _to_tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values.astype(np.float32, copy=False)).to(self.device)

    def _draw_uniform(self, low: float, high: float) -> torch.Tensor:
        return self._to_tensor(self.rng.uniform(low, high, (self.batch_size, 1)))

    def _draw_condition(self, probability: float) -> torch.Tensor:
        return self._draw_uniform(0, 1) < probability

    def _draw_responses(self, lags: np.ndarray, rt60s: np.ndarray, drr_range_db: tuple[float, float]) -> torch.Tensor:
        """Return unit-power spectra of an impulse plus exponentially decaying noise. `lags` is in seconds."""
        decay = (-3 * self._to_tensor(lags) / self._to_tensor(rt60s[:, None] + 1e-9)).clip(-9)
        responses = self._to_tensor(self.rng.standard_normal(decay.shape, np.float32)) * 10**decay
        drr_db = self._to_tensor(self.rng.uniform(*drr_range_db, len(rt60s)))
        responses[:, 0] = responses.norm(dim=1) * 10 ** (drr_db / 20)
        return torch.fft.rfft(responses / responses.norm(dim=1, keepdim=True))

    def _choose_spectra(self, spectra: torch.Tensor) -> torch.Tensor:
        return spectra[self._draw_uniform(0, len(spectra) - 0.01)[:, 0].long()]

    def _draw_gain_curves(self, knot_count: int, std_db: float) -> torch.Tensor:
        """Return a random piecewise-linear gain for each frequency."""
        gains = self._to_tensor(10 ** (self.rng.normal(0, std_db, (self.batch_size, knot_count + 1)) / 20))
        positions = self._warped_frequencies * (knot_count - 1)
        return torch.lerp(gains[:, positions.long()], gains[:, positions.long() + 1], positions.frac())

    def _draw_noise(self, knot_count: int, std_db: float, level_db: torch.Tensor) -> torch.Tensor:
        gains = self._draw_gain_curves(knot_count, std_db) * 10 ** (level_db / 20)
        return self._choose_spectra(self._noise_spectra) * gains

    def _draw_source(self, signal: np.ndarray) -> torch.Tensor:
        """Return excerpts of `signal` with random speed, pauses, reverberation, equalization and level."""
        rng, bin_count = self.rng, len(self._warped_frequencies)
        length = next_fast_len(round(self.sample_count * np.exp(rng.uniform(-1, 1) * MAX_LOG_SPEED_FACTOR)), real=True)
        starts = rng.integers(max(1, len(signal) - length), size=self.batch_size)
        excerpts = self._to_tensor(np.array([np.resize(signal[start : start + length], length) for start in starts]))
        excerpts = excerpts / (excerpts.std(dim=1, keepdim=True) + 1e-9)
        times = torch.linspace(0, 1, length, device=self.device)
        envelopes = (100 * ((times - self._draw_uniform(0, 1)).abs() - self._draw_uniform(0.05, 0.4))).clip(0, 1)
        excerpts = torch.where(self._draw_condition(PAUSE_PROBABILITY), excerpts * envelopes, excerpts)
        spectra = torch.fft.rfft(excerpts, norm="ortho")[:, :bin_count]
        spectra = torch.nn.functional.pad(spectra, (0, bin_count - spectra.shape[1]))
        spectra[:, 0] = 0
        levels = self._draw_gain_curves(1, 6) * torch.where(self._draw_condition(ABSENCE_PROBABILITY), 0.02, 1)
        return spectra * self._choose_spectra(self._room_responses) * (self._draw_gain_curves(8, 4) * levels)

    def _simulate_separation(self, sources: torch.Tensor) -> torch.Tensor:
        """Return outputs that sum to the mixture, with crosstalk, amplified noise and permutation errors."""
        outputs, rng, source_count = sources.clone(), self.rng, len(sources)
        crosstalk_db, noise_db = self._draw_uniform(*CROSSTALK_RANGE_DB), self._draw_uniform(*NOISE_RANGE_DB)
        # Small arrays separate low frequencies least.
        crosstalk_db = crosstalk_db + self._draw_uniform(-3, 12) * (0.4 - self._warped_frequencies)
        for index, source in enumerate(sources):
            gains = self._draw_gain_curves(int(rng.integers(4, 60)), 4) * self._draw_gain_curves(4, 3)
            gains = (gains * 10 ** (crosstalk_db / 20)).clip(max=0.6)
            error = source * self._choose_spectra(self._crosstalk_responses) * gains + self._draw_noise(6, 6, noise_db)
            outputs[index] -= error
            outputs[(index + rng.integers(1, source_count)) % source_count] += error
        error_draw = self._draw_uniform(0, 1)
        for probability in PERMUTATION_ERROR_PROBABILITIES:
            half_width = self._draw_uniform(np.log(0.003), np.log(0.35)).exp()
            is_swapped = (self._warped_frequencies - self._draw_uniform(0, 1)).abs() < half_width
            # Swap either the whole band or a random subset of its bins.
            is_in_subset = self._choose_spectra(self._crosstalk_responses).imag > self._draw_uniform(-0.3, 0.3)
            is_swapped &= (is_in_subset | self._draw_condition(0.6)) & (error_draw < probability)
            pair = rng.choice(source_count, 2, replace=False).tolist()
            outputs[pair] = torch.where(is_swapped, outputs[pair[::-1]], outputs[pair])
        return outputs

    def draw_batch(self, class_signals: Sequence[np.ndarray]) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the STFTs of the outputs and of the true sources, each of shape (bins, classes, examples, frames)."""
        sources = torch.stack([self._draw_source(signal) for signal in class_signals])
        is_unseparated = self._draw_condition(UNSEPARATED_PROBABILITY)
        outputs = torch.where(is_unseparated, sources.mean(dim=0), self._simulate_separation(sources))
        outputs += self._draw_noise(3, 3, self._draw_uniform(*NOISE_RANGE_DB) - 15)
        bandwidth = torch.where(self._draw_condition(LOW_RATE_PROBABILITY), self._draw_uniform(0.4, 1), 2)
        is_in_band = torch.linspace(0, 1, sources.shape[2], device=self.device) < bandwidth
        signals = torch.fft.irfft(torch.cat([outputs, sources]) * is_in_band, norm="ortho")
        frames = torch.cat([signals, signals[..., : self.stft.hop]], dim=2).unfold(2, self.stft.size, self.stft.hop)
        spectra = torch.fft.rfft(frames * self._to_tensor(self.stft.window), norm="ortho")[..., :-1]
        output_spectra, source_spectra = spectra.permute(3, 0, 1, 2).contiguous().chunk(2, dim=1)
        return output_spectra, source_spectra
