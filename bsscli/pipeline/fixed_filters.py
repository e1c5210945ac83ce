"""Time-invariant linear filters from the input channels to the sources, which apply to any recording of one setup."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from bsscli.dsp.pca import apply_filters
from bsscli.dsp.recording import Recording
from bsscli.dsp.stft import Transform
from bsscli.errors import InputError
from bsscli.numerics.parallel import use_threads
from bsscli.pipeline.preprocessing.channel_moments import ChannelMoments
from bsscli.pipeline.result import Layout
from bsscli.pipeline.synthesis import MAX_BLOCK_VALUES
from bsscli.text import format_count


@dataclass(frozen=True, eq=False, repr=False)
class FixedFilters:
    """Every channel axis covers all channels of the input, at their own levels. An unused channel has zeros."""

    rate: int
    stft: Transform
    coefficients: np.ndarray
    """From the channels to the source images: shape (bins, sources, microphones, channels).

    Above the last bin, each reference microphone is divided equally among the sources.
    """
    demixing: np.ndarray | None
    """Shape (bins, sources, channels), or None if `coefficients` are a least-squares fit."""
    mixing: np.ndarray | None
    """Shape (bins, channels, sources), or None like `demixing`."""
    microphones: np.ndarray
    """The zero-based reference channels, shape (sources, microphones)."""
    names: tuple[str | None, ...]
    method: str
    ref_mic: int | Literal["own", "all"] | None
    layout: Layout
    warnings: tuple[str, ...] = ()
    """Why the filters differ from the separation that they were derived from."""

    @property
    def frequencies(self) -> np.ndarray:
        """The center frequency of each bin in Hz, shape (bins,)."""
        return self.stft.compute_frequencies(self.rate)[: len(self.coefficients)]

    @property
    def channel_count(self) -> int:
        return self.coefficients.shape[3]

    @property
    def used_channels(self) -> list[int]:
        """The zero-based channels that affect the outputs, in increasing order."""
        return np.union1d(np.flatnonzero(self.coefficients.any(axis=(0, 1, 2))), self.microphones).tolist()

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} from {self.method}: {self.channel_count} channels at {self.rate} Hz "
            f"to {format_count(len(self.names), 'source')}>"
        )

    def permute_sources(self, order: Sequence[int]) -> Self:
        return replace(
            self,
            coefficients=self.coefficients[:, order],
            demixing=None if self.demixing is None else self.demixing[:, order],
            mixing=None if self.mixing is None else self.mixing[:, :, order],
            microphones=self.microphones[list(order)],
            names=tuple(self.names[source] for source in order),
        )

    def check_recording(self, shape: tuple[int, ...], rate: int) -> None:
        """Raise InputError unless the filters suit a recording of `shape`, (samples, channels), at `rate` Hz."""
        if (shape[1], rate) != (self.channel_count, self.rate):
            raise InputError(
                f"The filters are for {self.channel_count} channels at {self.rate} Hz, but the recording has "
                f"{format_count(shape[1], 'channel')} at {rate} Hz. Estimate filters on a recording of the same setup."
            )
        if not shape[0]:
            raise InputError("The recording is empty: it has no samples.")

    def iterate_images(
        self, recording: Recording, moments: ChannelMoments, threads: int | None
    ) -> Iterator[np.ndarray]:
        """Yield the images in float32 blocks of shape (samples, sources, microphones).

        `moments` describes the `used_channels` of `recording`.
        """
        stft, sample_count = self.stft, recording.shape[0]
        coefficients = self._extend_to_all_bins()[..., moments.channels]
        coefficients = coefficients.reshape(stft.bin_count, self.microphones.size, -1)
        block_length = max(MAX_BLOCK_VALUES // max(self.channel_count, self.microphones.size), 4 * stft.size)
        for start in range(0, sample_count, block_length):
            read_start = max(0, start - stft.size) // stft.hop * stft.hop
            signals = moments.read_centered(recording, read_start, start + block_length + stft.size)
            with use_threads(threads):
                images = stft.compute_istft(apply_filters(coefficients, stft.compute_stft(signals)), signals.shape[1])
            block = images[:, start - read_start :][:, :block_length].T.reshape(-1, *self.microphones.shape)
            if not np.isfinite(block).all():
                raise InputError("The separated sources overflow 32-bit floats; lower the level of the recording.")
            yield block

    def _extend_to_all_bins(self) -> np.ndarray:
        missing_count = self.stft.bin_count - len(self.coefficients)
        equal_parts = (self.microphones[..., None] == np.arange(self.channel_count)) / np.float32(len(self.names))
        return np.concatenate([self.coefficients, np.broadcast_to(equal_parts, (missing_count, *equal_parts.shape))])
