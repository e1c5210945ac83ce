"""The mean and the power of each channel, for inputs that need none of the other statistics of audio."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsscli.dsp.recording import Recording
from bsscli.errors import InputError
from bsscli.numerics.parallel import BLOCK_VALUES
from bsscli.progress import ProgressCallback, ignore_progress


@dataclass(frozen=True)
class ChannelMoments:
    channels: list[int]
    """The zero-based channels of the recording that the arrays describe."""
    dc_offsets: np.ndarray
    power: np.ndarray
    """Without the DC offset. It is exactly 0 for a constant channel."""

    def read_centered(self, recording: Recording, start: int, stop: int) -> np.ndarray:
        """Return the channels without their DC offsets, as float32 of shape (channels, samples)."""
        return recording[start:stop].T[self.channels] - self.dc_offsets[:, None].astype(np.float32)


def compute_channel_moments(
    recording: Recording, channels: Sequence[int], progress: ProgressCallback = ignore_progress
) -> ChannelMoments:
    """Raise InputError if a sample of `channels` is not finite."""
    sample_count, channels = recording.shape[0], list(channels)
    # Subtracting the first sample avoids catastrophic cancellation when the DC offset is much larger than the signal.
    origin, sums = recording[0:1][0, channels].astype(float), np.zeros((2, len(channels)))
    block_length = BLOCK_VALUES // recording.shape[1] + 1
    for start in range(0, sample_count, block_length):
        block = recording[start : start + block_length].T[channels]
        if not np.isfinite(block).all():
            sample_index, row = np.argwhere(~np.isfinite(block.T))[0]
            raise InputError(
                f"Channel {channels[row] + 1} is not finite (NaN or infinity) at sample {start + sample_index}; "
                "repair it, or export the recording again."
            )
        block = block - origin[:, None]
        sums += block.sum(axis=1), np.einsum("ct,ct->c", block, block)
        progress("checking", start + block.shape[1], sample_count)
    mean, mean_square = sums / sample_count
    return ChannelMoments(channels, origin + mean, (mean_square - mean**2).clip(0))
