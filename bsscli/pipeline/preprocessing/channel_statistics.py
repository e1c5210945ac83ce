"""The one pass of the preprocessing over the whole recording."""

from dataclasses import dataclass

import numpy as np

from bsscli.dsp.framing import compute_difference_energy, split_into_frames
from bsscli.dsp.recording import Recording
from bsscli.dsp.stft import Stft, find_fast_fft_size
from bsscli.errors import InputError
from bsscli.progress import ProgressCallback

FRAME_SECONDS = 0.05
LEVEL_BAND_HZ = (150, 4000)
STATISTICS_BLOCK_SAMPLES = 2**15
"""Small enough to stay in the CPU cache."""


@dataclass(frozen=True)
class ChannelStatistics:
    channels: list[int]
    """The zero-based channels of the recording that the rows of all arrays describe."""
    dc_offsets: np.ndarray
    covariance: np.ndarray
    frame_length: int
    frame_power: np.ndarray
    """The variance within each frame, shape (channels, frames)."""
    difference_power: np.ndarray
    """The power of the first difference within each frame, which rumble does not affect."""
    spectral_levels: np.ndarray
    """The mean over frequency of each frame's level in dB, which averages out the room's resonances."""


def compute_channel_statistics(
    recording: Recording, rate: int, channels: list[int], progress: ProgressCallback
) -> ChannelStatistics:
    """Raise InputError if a sample is not finite."""
    sample_count, frame_length = recording.shape[0], max(128, int(FRAME_SECONDS * rate))
    block_length = frame_length * max(1, STATISTICS_BLOCK_SAMPLES // frame_length)
    # Subtracting the first sample avoids catastrophic cancellation when the DC offset is much larger than the signal.
    origin = recording[0:1][0, channels].astype(float)
    total, products, powers, differences = np.zeros(len(channels)), np.zeros((len(channels),) * 2), [], []
    stft, levels = Stft(size := find_fast_fft_size(0.6 * frame_length, 16), size), []
    band = slice(*(stft.count_bins_below(frequency, rate) for frequency in LEVEL_BAND_HZ))
    for start in range(0, sample_count, block_length):
        raw_block = recording[start : start + block_length]
        block = np.array([raw_block[:, channel] for channel in channels], float)
        if not np.isfinite(block).all():
            sample_index, row = np.argwhere(~np.isfinite(block.T))[0]
            raise InputError(
                f"Channel {channels[row] + 1} has a sample that is not finite (NaN or infinity) at "
                f"{(start + sample_index) / rate:.3f} s; repair it, or export the recording again."
            )
        block -= origin[:, None]
        total += block.sum(axis=1)
        products += block @ block.T
        frames = split_into_frames(block, frame_length)
        powers.append(np.vecdot(frames, frames) / frame_length - frames.mean(axis=2) ** 2)
        differences.append(compute_difference_energy(block, frame_length) / frame_length)
        magnitudes = np.abs(stft.analyze_frames(frames[:, :, :size].astype(np.float32))[:, :, band])
        levels.append(20 * np.log10(magnitudes + np.finfo(np.float32).tiny).mean(axis=2))
        progress("checking", start + block.shape[1], sample_count)
    mean = total / sample_count
    covariance = products / sample_count - np.outer(mean, mean)
    return ChannelStatistics(
        channels,
        origin + mean,
        covariance,
        frame_length,
        np.hstack(powers).clip(0),
        np.hstack(differences),
        np.hstack(levels),
    )
