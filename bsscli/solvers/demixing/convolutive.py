"""Joint dereverberation and demixing (Ikeshita et al. 2019): y = W x − H x̄, where x̄ stacks past frames.

H is absent from the determinant, so the cost and the source model's updates are those of the solver without taps.
An update rule takes the rows [−H, W], shape (bins, outputs, size), and the weighted covariances of [x̄; x], shape
(bins, outputs, size, size). It updates the rows in place.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bsscli.dsp.pca import Whitening, apply_filters
from bsscli.dsp.wpe import solve_prediction_filters
from bsscli.numerics import linalg
from bsscli.numerics.outer_products import NOISE_FLOOR, OutputPower
from bsscli.numerics.parallel import map_parallel, split_into_blocks
from bsscli.solvers.base import Solver, SpatialFilter
from bsscli.solvers.demixing.base import DemixingSolver, WhitenedSpectra
from bsscli.solvers.demixing.convolutive_filter import ConvolutiveFilter, ReverberationPredictor, stack_past_frames
from bsscli.solvers.demixing.update_rules import update_ip
from bsscli.solvers.full_rank.wiener_filter import MultichannelWienerFilter

ConvolutiveUpdateRule = Callable[[np.ndarray, np.ndarray], None]


def update_convolutive_ip(rows: np.ndarray, covariances: np.ndarray) -> None:
    """IP in the factorized form (Nakatani et al. 2020): one WPE step per output, then IP on its prediction error."""
    output_count = rows.shape[1]
    past, current = slice(-output_count), slice(-output_count, None)
    filters = solve_prediction_filters(covariances, output_count, 0)
    error_covariances = covariances[..., current, current] - covariances[..., current, past] @ filters
    update_ip(rows[..., current], error_covariances)
    rows[..., past] = -np.matvec(filters.conj(), rows[..., current])


def update_convolutive_iss(rows: np.ndarray, covariances: np.ndarray) -> None:
    """T-ISS (Nakashima et al. 2021): subtract from all outputs a multiple of each output, then of each entry of x̄."""
    _, output_count, size = rows.shape
    for output in range(output_count):
        row = rows[:, output, None].copy()
        products = np.matvec(covariances, row.conj())
        power = (row * products).sum(axis=2).real
        steering = (rows * products).sum(axis=2) / power
        steering[:, output] = 1 - 1 / np.sqrt(power[:, output])
        rows -= steering[:, :, None] * row
    for index in range(size - output_count):
        rows[..., index] -= np.vecdot(covariances[..., index, :], rows) / covariances[..., index, index].real


CONVOLUTIVE_UPDATE_RULES: dict[str, ConvolutiveUpdateRule] = {
    "ip": update_convolutive_ip,
    "iss": update_convolutive_iss,
}


class StoredOutputPower(OutputPower):
    """Output power of shape (outputs, bins, frames) that is no function of the current frame alone."""

    def __init__(self, observations: WhitenedSpectra, power: np.ndarray) -> None:
        self.observations, self.blocks, self._power = observations, observations.blocks, power

    def compute_block(self, bin_slice: slice) -> np.ndarray:
        return self._power[:, bin_slice].copy()

    def compute_frame_power(self) -> np.ndarray:
        return self._power.sum(axis=1)


class ConvolutiveSolver(Solver):
    """Adds taps, starting at H = 0, to a `solver` whose W is square and whose source model is Gaussian.

    As in `PackedOuterProducts`, white noise of power `NOISE_FLOOR` is part of the data [x̄; x].
    """

    def __init__(
        self, solver: DemixingSolver, spectra: np.ndarray, delays: range, update_rule: ConvolutiveUpdateRule
    ) -> None:
        """x̄ holds the channels `spectra`, shape (bins, channels, frames), at `delays` in frames."""
        self.solver, self.spectra, self.delays, self.update_rule = solver, spectra, delays, update_rule
        bin_count, channel_count, frame_count = spectra.shape
        output_count, regressor_count = solver.demixing.shape[1], len(delays) * channel_count
        self.tap_whitening = Whitening.fit(spectra, channel_count).matrix
        self.tap_spectra = apply_filters(self.tap_whitening, spectra)
        self.taps = np.zeros((bin_count, output_count, regressor_count), complex)
        """H, for the whitened channels `tap_spectra`."""
        size = regressor_count + output_count
        self.blocks = split_into_blocks(bin_count, 2 * size * (frame_count + output_count * size))
        self.power = solver.build_output_power().compute_all_bins()

    def step(self) -> None:
        solver, outputs = self.solver, StoredOutputPower(self.solver.whitened, self.power)
        solver.fit_model(outputs)
        map_parallel(lambda bins: self._update_block(bins, solver.model.compute_weights(outputs, bins)), self.blocks)
        gain = solver.normalize()
        self.taps *= np.sqrt(gain)[:, :, None]
        self.power *= gain.T[:, :, None]

    def _update_block(self, bins: slice, weights: np.ndarray) -> None:
        past = stack_past_frames(self.tap_spectra[bins], self.delays)
        stacked = np.concatenate([past, self.solver.whitened.spectra[bins]], axis=1, dtype=complex)
        adjoint = linalg.conjugate_transpose(stacked) / stacked.shape[2]
        covariances = np.stack([(stacked * each[:, None]) @ adjoint for each in weights], axis=1)
        covariances += weights.mean(axis=2, dtype=float).T[:, :, None, None] * (NOISE_FLOOR * np.eye(stacked.shape[1]))
        rows = np.concatenate([-self.taps[bins], self.solver.demixing[bins]], axis=2)
        self.update_rule(rows, covariances)
        self.taps[bins], self.solver.demixing[bins] = -rows[..., : past.shape[1]], rows[..., past.shape[1] :]
        noise_power = NOISE_FLOOR * linalg.compute_power(rows).sum(axis=2, keepdims=True)
        self.power[:, bins] = (linalg.compute_power(rows @ stacked) + noise_power).swapaxes(0, 1)

    def compute_cost(self) -> float:
        return self.solver.compute_output_cost(StoredOutputPower(self.solver.whitened, self.power))

    def build_filter(self) -> SpatialFilter:
        whitened, (bin_count, channel_count, _) = self.solver.whitened, self.spectra.shape
        filters = whitened.compute_mixing(self.solver.demixing) @ self.taps
        filters = filters.reshape(bin_count, -1, channel_count) @ self.tap_whitening
        predictor = ReverberationPredictor(filters.reshape(bin_count, channel_count, -1), self.delays)
        spatial_filter = self.solver.build_filter()
        if isinstance(spatial_filter, MultichannelWienerFilter):
            dereverberated = self.spectra - predictor.predict_reverberation(self.spectra)
            fitted_spectra = apply_filters(whitened.whitening.matrix, dereverberated)
            spatial_filter = replace(spatial_filter, fitted_spectra=fitted_spectra)
        return ConvolutiveFilter(predictor, spatial_filter)
