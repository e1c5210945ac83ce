"""Per-bin whitening, with dimension reduction by PCA when fewer components than channels are requested."""

from dataclasses import dataclass

import numpy as np

from bsscli.numerics.linalg import conjugate_transpose, eigh
from bsscli.numerics.parallel import map_blocks, map_parallel, split_into_blocks

MIN_RELATIVE_EIGENVALUE = 1e-10
"""Relative to the largest eigenvalue in the bin. Below it, float32 spectra contain only rounding error."""


def apply_filters(filters: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """Apply `filters` (bins, outputs, channels) to `spectra` (bins, channels, frames) in the precision of `spectra`."""
    filters = np.ascontiguousarray(filters, spectra.dtype)
    result = np.empty((len(spectra), filters.shape[1], spectra.shape[2]), spectra.dtype)
    map_parallel(
        lambda bin_slice: np.matmul(filters[bin_slice], spectra[bin_slice], out=result[bin_slice]),
        split_into_blocks(len(spectra), spectra[0].size),
    )
    return result


def compute_covariance(spectra: np.ndarray) -> np.ndarray:
    """Return ⟨x xᴴ⟩, shape (bins, channels, channels), in double precision: close microphones are nearly collinear."""

    def sum_outer_products(block: np.ndarray) -> np.ndarray:
        block = block.astype(np.promote_types(block.dtype, float))
        return block @ conjugate_transpose(block)

    return map_blocks(sum_outer_products, spectra, cost_per_value=2) / spectra.shape[2]


@dataclass(frozen=True)
class Whitening:
    matrix: np.ndarray
    """The matrix Q, shape (bins, components, channels), such that Q x has identity covariance."""
    inverse: np.ndarray
    """The least-squares projection back to the microphones, shape (bins, channels, components)."""

    @classmethod
    def fit(cls, spectra: np.ndarray, component_count: int | None = None) -> Whitening:
        """Fit PCA whitening to `component_count` components, strongest first, or symmetric (ZCA) whitening if None."""
        eigenvalues, eigenvectors = eigh(compute_covariance(spectra))
        eigenvalues = np.maximum(
            eigenvalues, MIN_RELATIVE_EIGENVALUE * (eigenvalues[:, -1:] + 1e-10 * eigenvalues.max()) + 1e-40
        )
        scales, eigenvectors = (
            np.sqrt(eigenvalues[:, None, ::-1][..., :component_count]),
            eigenvectors[..., ::-1][..., :component_count],
        )
        if component_count is None:
            return cls(
                (eigenvectors / scales) @ conjugate_transpose(eigenvectors),
                (eigenvectors * scales) @ conjugate_transpose(eigenvectors),
            )
        return cls(conjugate_transpose(eigenvectors / scales), eigenvectors * scales)

    def restrict_to_row_space(self, filters: np.ndarray) -> Whitening:
        """Return the whitening restricted to the row space of `filters`, shape (bins, outputs, components)."""
        basis = np.linalg.qr(conjugate_transpose(filters)).Q
        return Whitening(conjugate_transpose(basis) @ self.matrix, self.inverse @ basis)
