"""Linear demixing by alternating updates of a source model and the demixing matrices."""

import numpy as np

from bsscli.dsp.pca import Whitening, apply_filters
from bsscli.dsp.projection_back import project_back
from bsscli.numerics import linalg
from bsscli.numerics.outer_products import OutputPower, PackedOuterProducts, unpack_hermitian
from bsscli.numerics.parallel import map_parallel, split_into_blocks
from bsscli.solvers.base import DemixingFilter, Solver, SpatialFilter
from bsscli.solvers.demixing.update_rules import UpdateRule
from bsscli.source_models.base import SourceModel

MIN_MATRICES_PER_BLOCK = 256
"""The `linalg` kernels are vectorized over bins and have a fixed overhead per matrix entry."""


class WhitenedSpectra(PackedOuterProducts):
    """Whitened spectra, with the whitening transform that maps results back to the channels."""

    def __init__(self, spectra: np.ndarray, whitening: Whitening) -> None:
        super().__init__(apply_filters(whitening.matrix, spectra))
        self.whitening = whitening
        self.matrix_blocks = split_into_blocks(
            self.bin_count, self.channel_count**3, min_block_size=MIN_MATRICES_PER_BLOCK
        )
        """Blocks of frequency bins for operations on the per-bin matrices."""

    def build_identity(self, source_count: int) -> np.ndarray:
        """Return the demixing matrices that select the first `source_count` components."""
        return np.array(
            np.broadcast_to(
                np.eye(source_count, self.channel_count), (self.bin_count, source_count, self.channel_count)
            ),
            complex,
            order="F",
        )

    def compute_mixing(self, demixing: np.ndarray) -> np.ndarray:
        """Return the mixing matrices from the outputs of `demixing` to the channels: (bins, channels, sources)."""
        return linalg.matmul(np.asfortranarray(self.whitening.inverse), linalg.invert(demixing))

    def project_back(self, demixing: np.ndarray, reference_channels: np.ndarray | int = 0) -> np.ndarray:
        """Project the outputs back to one reference channel, or to one per source. Return (bins, sources, frames)."""
        filters = project_back(demixing, self.compute_mixing(demixing), np.reshape(reference_channels, (-1, 1)))
        return apply_filters(filters[:, :, 0], self.spectra)

    def build_filter(self, demixing: np.ndarray) -> DemixingFilter:
        """Convert demixing matrices for the whitened components into a filter for the channels."""
        return DemixingFilter(
            linalg.matmul(demixing, np.asfortranarray(self.whitening.matrix)), self.compute_mixing(demixing)
        )


class DemixingSolver(Solver):
    """Estimates W, shape (bins, sources, components), by maximizing the likelihood of W x under the source model."""

    def __init__(
        self, whitened: WhitenedSpectra, demixing: np.ndarray, model: SourceModel, update_rule: UpdateRule
    ) -> None:
        self.whitened, self.model, self.update_rule = whitened, model, update_rule
        self.demixing = np.array(demixing, complex, order="F")

    def build_output_power(self) -> OutputPower:
        return OutputPower(self.whitened, self.demixing)

    def step(self) -> None:
        outputs, whitened = self.build_output_power(), self.whitened
        self.fit_model(outputs)
        packed_covariances = np.concatenate(
            map_parallel(
                lambda bins: whitened.compute_weighted_covariances(self.model.compute_weights(outputs, bins), bins),
                whitened.blocks,
            )
        )
        map_parallel(
            lambda bins: self.update_demixing(bins, unpack_hermitian(packed_covariances[bins])), whitened.matrix_blocks
        )
        if self.model.is_scale_invariant:
            self.normalize()

    def fit_model(self, outputs: OutputPower) -> None:
        self.model.fit(outputs)

    def update_demixing(self, bins: slice, covariances: np.ndarray) -> None:
        self.update_rule(self.demixing[bins], covariances)

    def normalize(self) -> np.ndarray:
        """Scale each output to unit power in every bin, and return the power gains, shape (bins, sources).

        For whitened input, an output's power is its row's squared norm.
        """
        gain = 1 / linalg.compute_power(self.demixing).sum(axis=2)
        self.demixing *= np.sqrt(gain)[:, :, None]
        self.model.rescale(gain.T)
        return gain

    def compute_cost(self) -> float:
        return self.compute_output_cost(self.build_output_power())

    def compute_output_cost(self, outputs: OutputPower) -> float:
        bin_count, source_count, _ = self.demixing.shape
        loss = self.model.compute_cost(outputs) / self.whitened.frame_count
        return float(loss - linalg.compute_log_gram_determinant(self.demixing).sum()) / (bin_count * source_count)

    def build_filter(self) -> SpatialFilter:
        return self.whitened.build_filter(self.demixing)
