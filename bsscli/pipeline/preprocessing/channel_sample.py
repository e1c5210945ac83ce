"""A sample of bounded size from which the channels of a recording are compared."""

import numpy as np

from bsscli.dsp.recording import Recording
from bsscli.pipeline.preprocessing.channel_statistics import ChannelStatistics

BLOCK_SECONDS = 0.5
MAX_BLOCK_SAMPLES = 2**15
MAX_BLOCK_COUNT = 12


def read_channel_sample(recording: Recording, rate: int, statistics: ChannelStatistics, rows: list[int]) -> np.ndarray:
    """Return blocks of the channels in `rows` of `statistics` at unit power, as float32 (channels, blocks, samples).

    The blocks are spread over the louder half of the recording. They include the loudest, where a channel clips first.
    """
    length = min(int(BLOCK_SECONDS * rate), MAX_BLOCK_SAMPLES, recording.shape[0])
    power = np.diag(statistics.covariance)[rows]
    frame_levels = (statistics.frame_power[rows] / power[:, None]).sum(axis=0)
    loud_frames = np.flatnonzero(frame_levels >= np.median(frame_levels[frame_levels >= 1e-6 * frame_levels.max()]))
    spread = loud_frames[np.linspace(0, len(loud_frames) - 1, MAX_BLOCK_COUNT - 1).astype(int)]
    centers = (2 * np.append(spread, frame_levels.argmax()) + 1) * statistics.frame_length // 2
    starts = np.unique(np.minimum(centers // length * length, recording.shape[0] - length)).tolist()
    channels = [statistics.channels[row] for row in rows]
    sample = np.empty((len(rows), len(starts), length), np.float32)
    for index, start in enumerate(starts):
        block = recording[start : start + length][:, channels]
        sample[:, index] = ((block - statistics.dc_offsets[rows]) / np.sqrt(power)).T
    return sample
