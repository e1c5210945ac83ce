"""Demixing whose source model is fitted to consistent spectrograms (Kitamura and Yatabe 2020)."""

import numpy as np

from bsscli.dsp.stft import Transform
from bsscli.numerics.linalg import compute_power
from bsscli.numerics.outer_products import NOISE_FLOOR, OutputPower
from bsscli.solvers.demixing.base import DemixingSolver, WhitenedSpectra

MIN_POWER_FRACTION = 1e-6
"""The floor on the power of an output at the first microphone, relative to the total power of its bin."""


class ConsistentOutputPower(OutputPower):
    """The output power after an inverse STFT and an STFT, which spread a misaligned bin over the adjacent bins."""

    def __init__(self, whitened: WhitenedSpectra, demixing: np.ndarray, stft: Transform) -> None:
        super().__init__(whitened, demixing)
        # Adjacent bins have compatible scales only after projection back.
        waveforms = stft.compute_istft(whitened.project_back(demixing), stft.count_samples(whitened.frame_count))
        self._spectra = stft.compute_stft(waveforms, whitened.bin_count).swapaxes(0, 1)
        gains = compute_power(whitened.compute_mixing(demixing)[:, 0, :, None]).swapaxes(0, 1)
        self._inverse_gains = (1 / np.maximum(gains, MIN_POWER_FRACTION * gains.sum(axis=0))).astype(whitened.dtype)

    def compute_block(self, bins: slice) -> np.ndarray:
        power = np.multiply(compute_power(self._spectra[:, bins]), self._inverse_gains[:, bins], order="C")
        power += NOISE_FLOOR
        return power


class ConsistentDemixingSolver(DemixingSolver):
    def __init__(self, initial_solver: DemixingSolver, stft: Transform) -> None:
        super().__init__(
            initial_solver.whitened, initial_solver.demixing, initial_solver.model, initial_solver.update_rule
        )
        self.stft = stft

    def build_output_power(self) -> OutputPower:
        return ConsistentOutputPower(self.whitened, self.demixing, self.stft)
