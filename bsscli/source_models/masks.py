"""Source models given by a time-frequency mask, which replaces a proximal operator (Yatabe and Kitamura 2019)."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
lazy from scipy.fft import dct

from bsscli.numerics.linalg import clip_below, use_small_ufunc_buffers
from bsscli.numerics.outer_products import NOISE_FLOOR, OutputPower
from bsscli.numerics.parallel import map_parallel, split_into_blocks, sum_parallel

CEPSTRAL_THRESHOLD = 0.08


class MaskModel(ABC):
    """Its input V is scaled by 1/√frame_count, and has shape (bins, 2, sources, frames): real and imaginary parts."""

    @abstractmethod
    def fit(self, compute_block: Callable[[slice], np.ndarray], blocks: Sequence[slice]) -> None:
        """Compute the mask of V. Call `compute_block`, which returns V in a block of bins, exactly once per block."""

    @abstractmethod
    def get_mask(self, bins: slice) -> np.ndarray:
        """Return gains from 0 to 1, shape (bins, sources, frames), or (1, sources, frames) if the bins share them."""

    def compute_penalty(self, outputs: OutputPower) -> float:
        """Return the function whose proximal operator the mask is, or 0 if there is none."""
        return 0.0


class GroupThresholdMask(MaskModel):
    """Laplace IVA: the proximal operator, with step 1/`rho`, of `weight` times the sum of the norms of the frames."""

    def __init__(self, weight: float, rho: float) -> None:
        self.weight, self.threshold = weight, weight / rho

    def fit(self, compute_block: Callable[[slice], np.ndarray], blocks: Sequence[slice]) -> None:
        def sum_block_power(bins: slice) -> np.ndarray:
            values = compute_block(bins)
            return np.einsum("fpnt,fpnt->nt", values, values)

        norms = np.sqrt(sum_parallel(sum_block_power, blocks))
        self._mask = 1 - self.threshold / clip_below(norms[None], self.threshold)

    def get_mask(self, bins: slice) -> np.ndarray:
        return self._mask

    def compute_penalty(self, outputs: OutputPower) -> float:
        norms = np.sqrt(outputs.compute_frame_power() / outputs.observations.frame_count)
        return self.weight * float(norms.sum(dtype=float))


class HarmonicMask(MaskModel):
    """HVA: a Wiener-like mask from spectra that keep only their strong cepstral peaks (Yatabe and Kitamura 2021)."""

    def __init__(self, shape: tuple[int, int, int], dtype: np.dtype) -> None:
        """`shape` is (bins, sources, frames)."""
        self._mask = np.empty((*shape[1:], shape[0]), dtype)
        """Shape (sources, frames, bins), so that the cepstral transforms run on contiguous rows."""

    def fit(self, compute_block: Callable[[slice], np.ndarray], blocks: Sequence[slice]) -> None:
        source_count, frame_count, bin_count = self._mask.shape

        def store_log_power(bins: slice) -> None:
            values = compute_block(bins)
            power = np.einsum("fpnt,fpnt->fnt", values, values)
            power += NOISE_FLOOR / frame_count
            self._mask[:, :, bins] = np.log(power, out=power).transpose(1, 2, 0)

        @use_small_ufunc_buffers()
        def replace_log_power_by_mask(frames: slice) -> None:
            roots = enhance_harmonics(self._mask[:, frames]) if bin_count > 1 else self._mask[:, frames]
            roots *= 1 / source_count
            np.exp(roots, out=roots)
            total = reduce(operator.mul, [roots] * source_count).sum(axis=0)
            np.multiply(roots, total ** (-1 / source_count), out=self._mask[:, frames])

        map_parallel(store_log_power, blocks)
        map_parallel(replace_log_power_by_mask, split_into_blocks(frame_count, 2 * bin_count * source_count))

    def get_mask(self, bins: slice) -> np.ndarray:
        return np.ascontiguousarray(self._mask[:, :, bins].transpose(2, 0, 1))


def enhance_harmonics(log_power: np.ndarray, threshold: float = CEPSTRAL_THRESHOLD) -> np.ndarray:
    """Shrink the cepstral coefficients of the log magnitude that are below `threshold`. Bins are on the last axis."""
    mean = log_power.mean(axis=-1, keepdims=True)
    cepstrum = dct(log_power - mean, type=1, norm="forward", overwrite_x=True)
    # The gain (1 − cos πg)/2 is sin²(πg/2), and the cepstrum of the power is twice that of the magnitude.
    gains = cepstrum * (np.pi / 4 / threshold)
    np.sin(gains.clip(-np.pi / 2, np.pi / 2, out=gains), out=gains)
    cepstrum *= np.square(gains, out=gains)
    enhanced: np.ndarray = dct(cepstrum, type=1, overwrite_x=True)
    enhanced += mean
    return enhanced
