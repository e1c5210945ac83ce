"""The multichannel Wiener filter, for any model with covariance Σ = Σₙ rₙ Gₙ in each time-frequency bin."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bsscli.dsp.pca import Whitening, apply_filters
from bsscli.dsp.residual import redistribute_residual
from bsscli.numerics.linalg import compute_power
from bsscli.numerics.parallel import map_parallel, split_into_blocks
from bsscli.source_models.nmf import GradientFunction, NmfModel
from bsscli.source_models.unconstrained import UnconstrainedVarianceModel


class SpatialModel(Protocol):
    """The spatial covariances Gₙ. Methods take the whitened spectra of a block, shape (bins, components, frames)."""

    def compute_gradient_parts(self, spectra: np.ndarray, bins: slice) -> GradientFunction:
        """Return the gradient function of the negative log-likelihood with respect to the variances rₙ."""

    def filter_spectra(self, spectra: np.ndarray, bins: slice, variance: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return `rows` Gₙ Σ⁻¹ x, shape (bins, sources, rows, frames), for `rows` (bins, rows, components)."""

    def compute_principal_directions(self) -> np.ndarray:
        """Return the principal direction of each Gₙ, shape (bins, components, sources)."""


def split_bins_for_covariances(spectra: np.ndarray) -> list[slice]:
    """Split the bins into blocks small enough that one matrix per time-frequency bin fits in the CPU cache."""
    return split_into_blocks(len(spectra), 2 * spectra.shape[1] ** 2 * spectra.shape[2])


@dataclass(frozen=True)
class MultichannelWienerFilter:
    """For input other than `fitted_spectra`, the filter first refits the variances, with the Gₙ fixed."""

    whitening: Whitening
    spatial: SpatialModel
    variances: NmfModel | UnconstrainedVarianceModel
    fitted_spectra: np.ndarray
    """The whitened spectra that `variances` was fitted to."""
    is_linear = False

    @property
    def mixing(self) -> np.ndarray:
        return self.whitening.inverse @ self.spatial.compute_principal_directions()

    def compute_images(
        self, spectra: np.ndarray, reference_channels: Sequence[int], start_frame: int = 0
    ) -> np.ndarray:
        whitened, variances = apply_filters(self.whitening.matrix, spectra), self.variances
        blocks = split_into_blocks(len(whitened), 2 * whitened[0].size)
        if not np.array_equal(whitened, self.fitted_spectra):
            variances = variances.refit_activations(
                whitened.shape[2], lambda bins: self.spatial.compute_gradient_parts(whitened[bins], bins), blocks
            )
        rows = self.whitening.inverse[:, list(reference_channels)]

        def filter_block(bins: slice) -> np.ndarray:
            variance = variances.compute_variance(bins)
            images = self.spatial.filter_spectra(whitened[bins], bins, variance, rows[bins])
            images *= variance.swapaxes(0, 1)[:, :, None]
            # The residual holds the noise term and the discarded components.
            residual = spectra[bins, list(reference_channels)] - images.sum(axis=1)
            redistribute_residual(images, residual[:, None], weights=compute_power(images) + 1e-20)
            return images.astype(spectra.dtype, copy=False)

        return np.concatenate(map_parallel(filter_block, blocks))
