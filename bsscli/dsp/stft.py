"""The short-time Fourier transform and its exact inverse."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bsscli.dsp.recording import read_padded
from bsscli.numerics.parallel import map_parallel, split_into_blocks


@dataclass(frozen=True)
class Stft:
    """An STFT with a Hann window of `size` samples. Frame t ends at sample (t + 1) · hop, so no sample is truncated."""

    size: int
    hop: int

    @property
    def bin_count(self) -> int:
        return self.size // 2 + 1

    def count_frames(self, sample_count: int) -> int:
        return (sample_count + self.size - 1) // self.hop

    def count_samples(self, frame_count: int) -> int:
        """Return the maximum signal length that gives `frame_count` frames."""
        return (frame_count + 1) * self.hop - self.size

    def compute_frequencies(self, rate: int) -> np.ndarray:
        return np.fft.rfftfreq(self.size, 1 / rate)

    def count_bins_below(self, frequency_hz: float, rate: int) -> int:
        return min(self.bin_count, int(frequency_hz * self.size / rate) + 1)

    @cached_property
    def window(self) -> np.ndarray:
        return np.hanning(self.size + 1)[:-1].astype(np.float32)

    @cached_property
    def dual_window(self) -> np.ndarray:
        """The canonical dual of `window`: the synthesis window that minimizes the squared reconstruction error."""
        hop_offsets = np.arange(self.size) % self.hop
        return (self.window / np.bincount(hop_offsets, self.window**2)[hop_offsets]).astype(np.float32)

    def analyze_frames(self, frames: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Window and transform time-domain `frames`, shape (..., size), into spectra, shape (..., bins)."""
        # With the default norm, NumPy would compute in double precision.
        return np.fft.rfft(frames * self.window, norm="ortho", out=out)

    def synthesize_frames(self, spectra: np.ndarray) -> np.ndarray:
        """Transform `spectra`, shape (..., bins), into float32 frames for overlap-add, shape (..., size)."""
        frames = np.empty((*spectra.shape[:-1], self.size), np.float32)
        np.fft.irfft(spectra.astype(np.complex64, copy=False), self.size, norm="ortho", out=frames)
        frames *= self.dual_window
        return frames

    def compute_stft(self, signals: np.ndarray, bin_count: int | None = None) -> np.ndarray:
        """Transform `signals`, shape (channels, samples), into complex64 spectra, shape (bins, channels, frames).

        If `bin_count` is given, only that many of the lowest bins are returned.
        """
        channel_count, sample_count = signals.shape
        frame_count = self.count_frames(sample_count)
        spectra: np.ndarray = np.empty((bin_count or self.bin_count, channel_count, frame_count), np.complex64)

        def transform_block(block: tuple[int, slice]) -> None:
            channel, frames = block
            samples = read_padded(
                signals[channel, :, None], (frames.start + 1) * self.hop - self.size, frames.stop * self.hop
            )
            segments = sliding_window_view(samples[:, 0], self.size)[:: self.hop]
            if len(spectra) == self.bin_count:
                self.analyze_frames(segments, out=spectra[:, *block].T)
            else:
                spectra[:, *block] = self.analyze_frames(segments)[:, :bin_count].T

        map_parallel(transform_block, self._split_frames(channel_count, frame_count))
        return spectra

    def compute_istft(self, spectra: np.ndarray, sample_count: int) -> np.ndarray:
        """Transform `spectra`, shape (bins, channels, frames), into float32 signals, shape (channels, samples).

        Missing high-frequency bins are treated as zero.
        """
        bin_count, channel_count, frame_count = spectra.shape
        overlap_factor = -(-self.size // self.hop)

        def overlap_add_block(block: tuple[int, slice]) -> np.ndarray:
            frame_spectra = spectra[:, *block].T
            if bin_count < self.bin_count:  # NumPy would pad them too, but then transform one frame at a time
                frame_spectra = np.zeros((len(frame_spectra), self.bin_count), np.complex64)
                frame_spectra[:, :bin_count] = spectra[:, *block].T
            segments = self.synthesize_frames(frame_spectra)
            hops = np.zeros((len(frame_spectra) + overlap_factor - 1, self.hop), np.float32)
            for shift in range(overlap_factor):
                hop_samples = segments[:, shift * self.hop : (shift + 1) * self.hop]
                hops[shift : shift + len(frame_spectra), : hop_samples.shape[1]] += hop_samples
            return hops

        blocks = self._split_frames(channel_count, frame_count)
        signals = np.zeros((channel_count, frame_count + overlap_factor - 1, self.hop), np.float32)
        for (channel, frame_slice), hops in zip(blocks, map_parallel(overlap_add_block, blocks), strict=True):
            signals[channel, frame_slice.start : frame_slice.start + len(hops)] += hops
        left_padding = self.size - self.hop
        return signals.reshape(channel_count, -1)[:, left_padding : left_padding + sample_count]

    def _split_frames(self, channel_count: int, frame_count: int) -> list[tuple[int, slice]]:
        """Return (channel, frame_slice) blocks, each with enough frames to fill a cache line in every bin."""
        frame_slices = split_into_blocks(frame_count, self.size, min_block_size=16)
        return [(channel, frame_slice) for channel in range(channel_count) for frame_slice in frame_slices]


class IdentityTransform:
    """The transform for time-domain methods, which treat the signals as a single real frequency bin."""

    size = hop = bin_count = 1

    def compute_frequencies(self, rate: int) -> np.ndarray:
        return np.zeros(1)

    def count_frames(self, sample_count: int) -> int:
        return sample_count

    def count_samples(self, frame_count: int) -> int:
        return frame_count

    def compute_stft(self, signals: np.ndarray, bin_count: int | None = None) -> np.ndarray:
        return signals[None]

    def compute_istft(self, spectra: np.ndarray, sample_count: int) -> np.ndarray:
        return spectra[0].real


Transform = Stft | IdentityTransform


def find_fast_fft_size(target_size: float, multiple: int = 4) -> int:
    """Return the size nearest to `target_size` that is `multiple` times a product of powers of 2, 3 and 5."""
    sizes = multiple * np.multiply.outer(np.outer(2 ** np.arange(21), 3 ** np.arange(5)), 5 ** np.arange(4)).ravel()
    return int(sizes[np.abs(sizes - target_size).argmin()])
