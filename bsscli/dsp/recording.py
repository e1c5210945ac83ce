"""Audio that is read block by block, so that memory use is independent of its length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

BLOCK_SAMPLES = 2**18
MAX_CACHED_VALUES = 2**23
"""A recording of up to this many samples in all channels is kept in memory, because several passes read it."""


class Recording(Protocol):
    """An object that can be sliced like a float array of shape (samples, channels): an array, or an open file."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, sample_slice: slice, /) -> np.ndarray: ...


@dataclass(frozen=True)
class StackedRecording:
    """The channels of all `parts`, over their common length."""

    parts: Sequence[Recording]

    @property
    def shape(self) -> tuple[int, int]:
        return min(part.shape[0] for part in self.parts), sum(part.shape[1] for part in self.parts)

    def __getitem__(self, sample_slice: slice, /) -> np.ndarray:
        start, stop, _ = sample_slice.indices(self.shape[0])
        blocks = [part[start:stop] for part in self.parts]
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


@dataclass(frozen=True)
class ChannelView:
    """One channel of `recording`, shape (samples, 1)."""

    recording: Recording
    channel: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.recording.shape[0], 1

    def __getitem__(self, sample_slice: slice, /) -> np.ndarray:
        return self.recording[sample_slice][:, self.channel, None]


def iterate_blocks(recording: Recording) -> Iterator[np.ndarray]:
    """Yield consecutive blocks of `recording`, each of shape (samples, channels)."""
    for start in range(0, recording.shape[0], BLOCK_SAMPLES):
        yield recording[start : start + BLOCK_SAMPLES]


def read_padded(recording: Recording, start: int, stop: int) -> np.ndarray:
    """Return the samples from `start` to `stop` as float32. Those outside `recording` are zero."""
    first, last = max(start, 0), min(stop, recording.shape[0])
    if first == start < stop == last:
        return np.asarray(recording[start:stop], np.float32)
    block = np.zeros((stop - start, recording.shape[1]), np.float32)
    if first < last:
        block[first - start : last - start] = recording[first:last]
    return block
