"""Demixing under a source model that correlates adjacent bins, by vectorwise coordinate descent (Kondo et al. 2020)."""

import numpy as np

from bsscli.numerics import linalg
from bsscli.numerics.outer_products import OutputPower, unpack_hermitian
from bsscli.numerics.parallel import map_parallel
from bsscli.solvers.base import Solver, SpatialFilter
from bsscli.solvers.demixing.base import WhitenedSpectra
from bsscli.solvers.demixing.regularized import update_vcd
from bsscli.source_models.psdtf import PsdtfModel, compute_pair_products


class IpsdtaSolver(Solver):
    def __init__(self, whitened: WhitenedSpectra, demixing: np.ndarray, model: PsdtfModel) -> None:
        self.whitened, self.model = whitened, model
        self.demixing = np.array(demixing, complex, order="F")

    def _compute_outputs(self, bins: slice) -> np.ndarray:
        spectra = self.whitened.spectra[bins]
        return linalg.matmul_source_major(np.ascontiguousarray(self.demixing[bins], spectra.dtype), spectra)

    def compute_products(self) -> np.ndarray:
        """Return y yᴴ for each pair of bins, shape (sources, pairs, 4, frames)."""
        power = OutputPower(self.whitened, self.demixing)
        products = np.empty((*self.model.bases.shape[:3], self.whitened.frame_count), self.whitened.dtype)

        def fill_block(pairs: slice) -> None:
            bins = slice(2 * pairs.start, 2 * pairs.stop)
            products[:, pairs] = compute_pair_products(self._compute_outputs(bins), power.compute_block(bins))

        map_parallel(fill_block, self.model.blocks)
        return products

    def step(self) -> None:
        products = self.compute_products()
        self.model.update_bases(products)
        self.model.update_activations(products)
        frame_weights = self.model.compute_frame_weights(products)[:, None]
        map_parallel(lambda pairs: self._update_demixing(pairs, frame_weights), self.model.blocks)
        gain = 1 / linalg.compute_power(self.demixing).sum(axis=2)
        self.demixing *= np.sqrt(gain)[:, :, None]
        self.model.rescale(gain.T)

    def _update_demixing(self, pairs: slice, frame_weights: np.ndarray) -> None:
        """Update the lower bin of each pair with the upper bin fixed, and then the reverse."""
        precision = self.model.compute_precision(pairs) * frame_weights
        coupling = precision[:, :, 2] + 1j * precision[:, :, 3]
        lower_bins, upper_bins = (slice(2 * pairs.start + offset, 2 * pairs.stop, 2) for offset in range(2))
        self._update_bins(lower_bins, upper_bins, precision[:, :, 0], coupling)
        self._update_bins(upper_bins, lower_bins, precision[:, :, 1], coupling.conj())

    def _update_bins(self, bins: slice, neighbor_bins: slice, weights: np.ndarray, coupling: np.ndarray) -> None:
        """`weights` and `coupling` are the row of the weighted R⁻¹ for `bins`, each (sources, pairs, frames)."""
        demixing, whitened = self.demixing[bins], self.whitened
        covariances = unpack_hermitian(whitened.compute_weighted_covariances(weights[:, : len(demixing)], bins))
        pair_count = min(len(demixing), len(self.demixing[neighbor_bins]))  # An odd last bin has no neighbor.
        neighbors = (self._compute_outputs(neighbor_bins)[:, :pair_count] * coupling[:, :pair_count]).swapaxes(0, 1)
        correlations = np.vecdot(neighbors[:, :, None], whitened.spectra[bins][:pair_count, None])
        linear = np.zeros_like(demixing)
        linear[:pair_count] = correlations
        update_vcd(demixing, covariances, linear / -whitened.frame_count)

    def compute_cost(self) -> float:
        bin_count, source_count, _ = self.demixing.shape
        loss = self.model.compute_cost(self.compute_products()) / self.whitened.frame_count
        return float(loss - linalg.compute_log_gram_determinant(self.demixing).sum()) / (bin_count * source_count)

    def build_filter(self) -> SpatialFilter:
        return self.whitened.build_filter(self.demixing)
