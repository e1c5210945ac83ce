"""The outer products x xᴴ of a multichannel spectrogram, packed as real vectors.

Output powers and weighted covariances are both linear in x xᴴ, so each is one real matrix product per frequency bin.
"""

from functools import cache

import numpy as np

from bsscli.numerics.linalg import compute_power, compute_weighted_means, matmul_source_major
from bsscli.numerics.parallel import map_parallel, split_into_blocks, sum_parallel

MAX_CACHE_BYTES = 2**29
"""Outer products that exceed this size are recomputed on each use."""
MIN_GIL_RELEASE_SIZE = 501
"""NumPy releases the GIL during a matrix product only if the result has this many elements, whatever its duration."""
NOISE_FLOOR = 1e-5
"""The power of the white noise that is assumed to be added to whitened spectra."""


@cache
def _get_upper_triangle_indices(channel_count: int) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = np.triu_indices(channel_count, 1)
    return rows, columns


def compute_outer_products(spectra: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Return x xᴴ for `spectra`, shape (bins, M, frames), packed with shape (bins, M², frames).

    The packing order is the diagonal, then the real and then the imaginary parts of the upper triangle.
    """
    bin_count, channel_count, frame_count = spectra.shape
    if out is None:
        out = np.empty((bin_count, channel_count**2, frame_count), spectra.real.dtype)
    out[:, :channel_count] = compute_power(spectra)
    real, imaginary = np.split(out[:, channel_count:], 2, axis=1)
    conjugate, start = spectra.conj(), 0
    for row in range(channel_count - 1):
        upper_triangle = spectra[:, row, None] * conjugate[:, row + 1 :]
        stop = start + upper_triangle.shape[1]
        real[:, start:stop], imaginary[:, start:stop], start = upper_triangle.real, upper_triangle.imag, stop
    return out


def unpack_hermitian(packed: np.ndarray) -> np.ndarray:
    """Unpack (..., M²), ordered as in `compute_outer_products`, into complex128 (..., M, M) in Fortran order."""
    channel_count = round(packed.shape[-1] ** 0.5)
    rows, columns = _get_upper_triangle_indices(channel_count)
    packed = packed.T
    upper_triangle = np.empty((len(rows), *packed.shape[1:]), complex)
    upper_triangle.real, upper_triangle.imag = (
        packed[channel_count : channel_count + len(rows)],
        packed[channel_count + len(rows) :],
    )
    transposed = np.empty((channel_count, channel_count, *packed.shape[1:]), complex)
    transposed[range(channel_count), range(channel_count)] = packed[:channel_count]
    transposed[columns, rows] = upper_triangle
    transposed[rows, columns] = upper_triangle.conj()
    return transposed.T


def compute_power_coefficients(filters: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """For `filters` (..., M), return the vectors (..., M²) whose inner product with packed x xᴴ is the output power."""
    *batch_shape, channel_count = filters.shape
    conjugates = filters.T.conj().reshape(1, channel_count, -1)
    packed = compute_outer_products(conjugates, np.empty((1, channel_count**2, conjugates.shape[2]), dtype))[0]
    packed[channel_count:] *= 2
    return np.ascontiguousarray(packed.reshape(-1, *batch_shape[::-1]).T)


class PackedOuterProducts:
    """The outer products of `spectra`, shape (bins, channels, frames), in blocks of bins and in the same precision.

    The spectra must have approximately unit power. Diagonal loading, equivalent to weak white noise, is added to every
    x xᴴ. It keeps powers positive, covariances invertible and every cost bounded below. Because it is part of the data,
    the proofs that the updates decrease the cost still hold.
    """

    def __init__(self, spectra: np.ndarray) -> None:
        self.spectra = spectra
        self.bin_count, self.channel_count, self.frame_count = spectra.shape
        self.dtype = spectra.real.dtype
        self.blocks = split_into_blocks(
            self.bin_count,
            self.channel_count * self.frame_count,
            min_block_size=-(-MIN_GIL_RELEASE_SIZE // self.channel_count**3),
        )
        self._cache = None
        if spectra.nbytes * self.channel_count // 2 <= MAX_CACHE_BYTES:
            self._cache = cached_products = np.empty(
                (self.bin_count, self.channel_count**2, self.frame_count), self.dtype
            )
            map_parallel(lambda bin_slice: self._compute_block(bin_slice, cached_products[bin_slice]), self.blocks)

    def _compute_block(self, bin_slice: slice, out: np.ndarray | None = None) -> np.ndarray:
        products = compute_outer_products(self.spectra[bin_slice], out)
        diagonal = products[:, : self.channel_count]
        # In high-power time-frequency bins, rounding error alone could make an output power negative.
        relative_loading = 8 * np.finfo(self.dtype).eps
        diagonal += diagonal.sum(axis=1, keepdims=True) * relative_loading + NOISE_FLOOR
        return products

    def get_block(self, bin_slice: slice) -> np.ndarray:
        """Return x xᴴ with its diagonal loading, shape (bins, channels², frames). Callers must not modify it."""
        return self._compute_block(bin_slice) if self._cache is None else self._cache[bin_slice]

    def compute_weighted_covariances(self, weights: np.ndarray, bin_slice: slice) -> np.ndarray:
        """Return ⟨φ x xᴴ⟩, shape (bins, sources, channels²), packed for `unpack_hermitian`.

        The `weights` φ have shape (sources, bins, frames), or (sources, frames) when all bins share them.
        """
        products = self.get_block(bin_slice)
        if weights.ndim == 2:
            sums = (products.reshape(-1, self.frame_count) @ weights.T).reshape(len(products), -1, len(weights))
            return sums.swapaxes(1, 2) / self.frame_count
        return compute_weighted_means(weights, products)


class OutputPower:
    """The power |W x|², computed block by block, for W = `demixing` of shape (bins, sources, channels)."""

    def __init__(self, observations: PackedOuterProducts, demixing: np.ndarray) -> None:
        self.observations = observations
        self.blocks = observations.blocks
        coefficient_blocks = split_into_blocks(len(demixing), demixing[0].size * observations.channel_count)
        self._coefficients = np.concatenate(
            map_parallel(
                lambda bin_slice: compute_power_coefficients(demixing[bin_slice], observations.dtype),
                coefficient_blocks,
            )
        )

    def compute_block(self, bin_slice: slice) -> np.ndarray:
        """Return the power in `bin_slice` as a new array, shape (sources, bins, frames)."""
        return matmul_source_major(self._coefficients[bin_slice], self.observations.get_block(bin_slice))

    def compute_all_bins(self) -> np.ndarray:
        """Return the power in all bins as a new array, shape (sources, bins, frames)."""
        return np.concatenate(map_parallel(self.compute_block, self.blocks), axis=1)

    def compute_frame_power(self) -> np.ndarray:
        """Return the power summed over all bins, shape (sources, frames)."""

        def sum_block_power(bin_slice: slice) -> np.ndarray:
            coefficients = self._coefficients[bin_slice].swapaxes(0, 1)
            products = self.observations.get_block(bin_slice)
            return coefficients.reshape(len(coefficients), -1) @ products.reshape(-1, products.shape[-1])

        return sum_parallel(sum_block_power, self.blocks)
