"""The mixing systems of `bss mix`: a gain matrix, measured impulse responses, or a simulated room."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from bsscli import extras
from bsscli.dsp import room_simulation
from bsscli.errors import InputError, UsageError
from bsscli.io.audio_reader import AudioFile

Matrix = Sequence[Sequence[float]]

_DEFAULT_CROSSTALK_GAIN = 0.6


class MixingSystem(Protocol):
    paths: Sequence[Path]
    """The audio files that the caller opens and passes to `compute_impulse_responses`."""

    def compute_impulse_responses(self, rate: int, files: Sequence[AudioFile]) -> list[np.ndarray]:
        """Return one array of impulse responses, shape (microphones, taps), per source."""


class GainMatrix:
    """Instantaneous mixing by `matrix`, shape (microphones, sources)."""

    paths: Sequence[Path] = ()

    def __init__(self, source_count: int, matrix: Matrix | None) -> None:
        for row in matrix or ():
            if len(row) != source_count:
                raise UsageError(f"Each row of --matrix needs {source_count} gains, one per source, not {len(row)}.")
        index_distances = np.abs(np.subtract.outer(range(source_count), range(source_count)))
        self._matrix = np.array(matrix) if matrix else _DEFAULT_CROSSTALK_GAIN**index_distances

    def compute_impulse_responses(self, rate: int, files: Sequence[AudioFile]) -> list[np.ndarray]:
        return list(self._matrix.T[..., None])


class MeasuredResponses:
    """Convolutive mixing by impulse responses from `paths`: one file per source, one channel per microphone."""

    def __init__(self, source_count: int, paths: Sequence[Path]) -> None:
        if len(paths) != source_count:
            raise UsageError(f"Give --ir once per source: {source_count} times, not {len(paths)}.")
        self.paths = paths

    def compute_impulse_responses(self, rate: int, files: Sequence[AudioFile]) -> list[np.ndarray]:
        for file in files:
            if file.shape[1] != files[0].shape[1]:
                raise InputError(
                    f"{file.name} has {file.shape[1]} channels but {files[0].name} has {files[0].shape[1]}. "
                    "Every --ir needs one channel per microphone."
                )
        return [file.read_all().T for file in files]


class SimulatedRoom:
    """Convolutive mixing in a simulated shoebox room. The keywords are the flags of `bss mix`, with their units."""

    paths: Sequence[Path] = ()

    def __init__(
        self,
        source_count: int,
        room: Sequence[float],
        rt60: float = 0.3,
        mics: int | None = None,
        mic_spacing: float | None = None,
        array: Matrix | None = None,
        doa: Sequence[float] | None = None,
        distance: Sequence[float] = (1.2,),
    ) -> None:
        extras.require_extra("rooms", "--room")
        if array and (mics or mic_spacing):
            raise UsageError("--array sets the microphone positions; omit --mics and --mic-spacing.")
        if doa and len(doa) != source_count:
            raise UsageError(f"--doa needs {source_count} values, one per source, not {len(doa)}.")
        if len(distance) not in (1, source_count):
            raise UsageError(f"--distance needs 1 value, or one per source ({source_count}), not {len(distance)}.")
        self._size, self._rt60 = np.array(room), rt60
        x_coordinates = np.arange(mics or source_count) * (mic_spacing or 0.08)
        offsets = np.array(array) if array else np.outer(x_coordinates - x_coordinates.mean(), (1, 0))
        angles = np.radians(doa or np.linspace(-50, 50, source_count))
        self._microphone_positions = room_simulation.compute_microphone_positions(self._size, offsets)
        self._source_positions = room_simulation.compute_source_positions(self._size, angles, distance)

    def compute_impulse_responses(self, rate: int, files: Sequence[AudioFile]) -> list[np.ndarray]:
        return room_simulation.simulate_impulse_responses(
            self._size, self._rt60, self._microphone_positions, self._source_positions, rate
        )
