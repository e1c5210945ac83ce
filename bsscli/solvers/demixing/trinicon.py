"""Second-order TRINICON (Buchner et al. 2005), which adapts FIR demixing filters w in the time domain.

For each output q, the natural gradient is Σ r ∗ wⱼ over the other outputs j, truncated to the filter length. r is the
cross-correlation of outputs q and j, divided by the power of q in each block. The convolutions are computed by FFT:
a block is a few frames of the STFT, and the filters are a quarter of a frame long.
"""

import operator
from collections.abc import Iterable
from functools import reduce

import numpy as np
lazy from scipy.fft import irfft, rfft

from bsscli.dsp.pca import Whitening
from bsscli.dsp.projection_back import project_back
from bsscli.numerics import linalg
from bsscli.numerics.outer_products import NOISE_FLOOR
from bsscli.solvers.base import DemixingFilter, Solver, SpatialFilter
from bsscli.solvers.demixing.base import WhitenedSpectra
from bsscli.solvers.demixing.time_varying import TimeVaryingFilter
from bsscli.solvers.demixing.warm_start import fit_demixing_to_estimate

FRAMES_PER_BLOCK = 2
STEP_SIZE = 0.003
ONLINE_BLOCK_COUNT, ONLINE_STEP_COUNT = 8, 10
FORGETTING_FACTOR = 0.2
"""The weight of the previous filters in each block-online update."""


def _add_all(terms: Iterable[np.ndarray]) -> np.ndarray:
    """For a few short terms, this is faster than stacking them for `numpy.sum`."""
    total: np.ndarray = reduce(operator.add, terms)
    return total


def _flatten_to_real(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1).view(values.real.dtype)


def _compute_block_power(responses: np.ndarray, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return wᴴ w for each output's filters, shaped like a block of `products`, and the power, (outputs, blocks)."""
    coefficients = responses[:, :, None].conj() * responses[:, None]
    power = _flatten_to_real(coefficients) @ _flatten_to_real(products).T / products.shape[3]
    return coefficients, np.abs(power) + NOISE_FLOOR


def _fit_responses(inputs: np.ndarray, initial_estimate: np.ndarray) -> np.ndarray:
    """Return the filters from `inputs` to the sources' images in the first input, shape (outputs, inputs, bins)."""
    whitened = WhitenedSpectra(inputs, Whitening.fit(inputs, inputs.shape[1]))
    fitted = whitened.build_filter(fit_demixing_to_estimate(whitened, initial_estimate))
    return project_back(fitted.demixing, fitted.mixing, [0])[:, :, 0].transpose(1, 2, 0)


class TriniconSolver(Solver):
    """The offline algorithm. Each iteration uses all blocks of `spectra`, shape (bins, channels, frames)."""

    tolerance = 0
    """The cost has long plateaus, so there is no early stopping."""

    def __init__(
        self,
        spectra: np.ndarray,
        whitened: WhitenedSpectra,
        source_count: int,
        fft_size: int,
        initial_estimate: np.ndarray | None,
    ) -> None:
        bin_count, channel_count, frame_count = spectra.shape
        self.whitened, self.tap_count = whitened, max(1, fft_size // 4)
        # The natural gradient never leaves the span of the initial outputs, which are sums over groups of channels.
        groups = np.arange(channel_count) * source_count // channel_count == np.arange(source_count)[:, None]
        self._input_filters = groups @ whitened.whitening.inverse
        inputs = groups.astype(spectra.dtype) @ spectra
        block_count = -(-frame_count // FRAMES_PER_BLOCK)
        self.products = np.zeros((block_count, source_count, source_count, bin_count), spectra.dtype)
        """x xᴴ per block."""
        for index, frame in enumerate(np.ascontiguousarray(inputs.T)):
            self.products[index // FRAMES_PER_BLOCK] += frame[:, None] * frame.conj() / FRAMES_PER_BLOCK
        self.taps = np.zeros((source_count, source_count, fft_size), whitened.dtype)
        """Shape (outputs, inputs, fft_size), zero from `tap_count` on."""
        if initial_estimate is None:
            self.taps[..., self.tap_count // 2] = np.eye(source_count)
        else:
            impulse_responses = irfft(_fit_responses(inputs, initial_estimate), fft_size)
            self.taps[..., : self.tap_count] = impulse_responses[..., np.arange(self.tap_count) - self.tap_count // 2]

    def _compute_responses(self, taps: np.ndarray) -> np.ndarray:
        """Return the frequency responses, shape (outputs, inputs, bins)."""
        responses: np.ndarray = rfft(taps)
        return responses[..., : self.whitened.bin_count]

    @linalg.use_small_ufunc_buffers()
    def descend_gradient(self, products: np.ndarray, step_count: int) -> np.ndarray:
        """Return the taps after `step_count` gradient steps on the blocks `products`, with the block powers fixed."""
        taps, (source_count, _, fft_size) = self.taps.copy(), self.taps.shape
        responses = self._compute_responses(taps)
        coefficients, power = _compute_block_power(responses, products)
        weights = STEP_SIZE / (len(products) * power)
        covariances = (weights @ _flatten_to_real(products)).view(products.dtype).reshape(coefficients.shape)
        # Limiting the step in each bin prevents divergence where another output is far more powerful.
        curvature = ((coefficients.sum(axis=0) - coefficients).conj() * covariances).sum(axis=(1, 2))
        covariances *= (1 / fft_size / (1 + 2 * np.abs(curvature))).astype(products.dtype)[:, None, None]
        other_indices = [np.roll(range(source_count), shift) for shift in range(1, source_count)]
        for step in range(step_count if other_indices else 0):
            responses = self._compute_responses(taps) if step else responses
            rows = _add_all(responses[:, index, None] * covariances[:, index] for index in range(source_count))
            gradient = _add_all(
                _add_all((rows * others.conj()).swapaxes(0, 1))[:, None] * others
                for others in (responses.take(indices, axis=0) for indices in other_indices)
            )
            taps[..., : self.tap_count] -= irfft(gradient, fft_size, norm="forward")[..., : self.tap_count]
        return taps

    def step(self) -> None:
        self.taps = self.descend_gradient(self.products, step_count=1)

    def compute_cost(self) -> float:
        responses = self._compute_responses(self.taps)
        log_determinants = linalg.compute_log_gram_determinant(responses.transpose(2, 0, 1).astype(complex))
        log_power = np.log(_compute_block_power(responses, self.products)[1])
        return float(log_power.mean(dtype=float) - log_determinants.mean() / len(responses))

    def _build_demixing_filter(self, taps: np.ndarray) -> DemixingFilter:
        """Project each output back by least squares, because FIR filters can be nearly singular in single bins."""
        responses, whitening = self._compute_responses(taps).transpose(2, 0, 1), self.whitened.whitening
        demixing = linalg.normalize_rows(linalg.matmul(responses, self._input_filters))
        mixing = linalg.matmul(whitening.inverse, linalg.conjugate_transpose(demixing))
        return DemixingFilter(linalg.matmul(demixing, whitening.matrix), mixing)

    def build_filter(self) -> SpatialFilter:
        return self._build_demixing_filter(self.taps)


class OnlineTriniconSolver(TriniconSolver):
    """The block-online algorithm. An iteration is a pass over the recording, and the result varies with time."""

    _history: tuple[np.ndarray, ...] = ()

    def step(self) -> None:
        first_stop = min(ONLINE_BLOCK_COUNT, len(self.products))
        history = [self.taps] * (first_stop - 1)
        for stop in range(first_stop, len(self.products) + 1):
            taps = self.descend_gradient(self.products[stop - first_stop : stop], ONLINE_STEP_COUNT)
            self.taps = taps + FORGETTING_FACTOR * (self.taps - taps)
            history.append(self.taps)
        self._history = tuple(history)

    def build_filter(self) -> SpatialFilter:
        if not self._history:
            return super().build_filter()
        return TimeVaryingFilter([(self._build_demixing_filter(taps), FRAMES_PER_BLOCK) for taps in self._history])
