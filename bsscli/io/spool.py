"""A temporary copy of a recording that is expensive to compute and is read several times."""

import tempfile
import threading
from contextlib import ExitStack

import numpy as np

from bsscli.dsp.recording import Recording, iterate_blocks
from bsscli.progress import ProgressCallback


class SpooledRecording:
    """The samples of `recording` as float32 in a temporary file, which `exit_stack` deletes."""

    def __init__(self, recording: Recording, exit_stack: ExitStack, progress: ProgressCallback) -> None:
        self.shape = recording.shape
        self._frame_bytes = 4 * self.shape[1]
        self._file, self._lock = exit_stack.enter_context(tempfile.TemporaryFile()), threading.Lock()  # noqa: SIM115
        for block in iterate_blocks(recording):
            self._file.write(np.ascontiguousarray(block, np.float32).data)
            progress("resampling", self._file.tell() // self._frame_bytes, self.shape[0])

    def __getitem__(self, sample_range: slice, /) -> np.ndarray:
        samples = range(self.shape[0])[sample_range]
        block = np.empty((len(samples), self.shape[1]), np.float32)
        with self._lock:
            self._file.seek(samples.start * self._frame_bytes)
            self._file.readinto(block.data)
        return block
