"""Named audio tracks, and checks that their lengths and channel counts are consistent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsscli.config import limits
from bsscli.dsp.recording import Recording, iterate_blocks
from bsscli.errors import InputError
lazy from bsscli.evaluation.bss_eval import FILTER_TAP_COUNT


@dataclass(frozen=True)
class Track:
    """A recording and the name that identifies it in messages."""

    name: str
    audio: Recording

    def read(self, start: int, stop: int, channel: int) -> np.ndarray:
        block = self.audio[start:stop]
        require_finite(self.name, block)
        return block[:, channel if block.shape[1] > 1 else 0]


def require_finite(name: str, audio: np.ndarray) -> None:
    if not np.isfinite(audio).all():
        raise InputError(f"{name} has samples that are not finite (NaN or infinity). Export it again.")


def require_finite_recording(name: str, recording: Recording) -> None:
    for block in iterate_blocks(recording):
        require_finite(name, block)


def find_common_length(tracks: Sequence[Track], rate: int) -> tuple[int, list[str]]:
    """Return the minimum length in samples, and a warning if lengths differ slightly. Raise if they differ by more."""
    sorted_tracks = sorted(tracks, key=lambda track: track.audio.shape[0])
    shortest, longest = sorted_tracks[0], sorted_tracks[-1]
    min_length, max_length = shortest.audio.shape[0], longest.audio.shape[0]
    if max_length - min_length > min(0.5 * rate, 0.05 * max_length):
        raise InputError(
            f"{shortest.name} lasts {min_length / rate:.2f} s but {longest.name} lasts {max_length / rate:.2f} s. "
            "They must cover the same interval: trim them to the same start and length."
        )
    warning = (
        f"{shortest.name} is {max_length - min_length} samples shorter than {longest.name}; the common part was used."
    )
    return min_length, [warning] if max_length > min_length else []


def require_scorable(reference_count: int, sample_count: int) -> None:
    """Raise InputError if BSS Eval's projection onto `reference_count` references is too large or underdetermined."""
    if reference_count > limits.MAX_SOURCES:
        raise InputError(f"There are {reference_count} references; give at most {limits.MAX_SOURCES}.")
    if sample_count <= FILTER_TAP_COUNT * reference_count:
        raise InputError(
            f"{sample_count} samples are too short to score; give over {FILTER_TAP_COUNT} for each reference."
        )


def check_references(references: Sequence[Track], mixture: Track, rate: int) -> None:
    """Raise InputError before the separation starts if `references` could not be scored after it."""
    if not references:
        return
    channel_count = mixture.audio.shape[1]
    for reference in references:
        if reference.audio.shape[1] not in (1, channel_count):
            raise InputError(
                f"{reference.name} has {reference.audio.shape[1]} channels. A reference must be mono, "
                f"or the source image at each of the recording's {channel_count} microphones."
            )
    require_scorable(len(references), find_common_length([mixture, *references], rate)[0])
    for reference in references:
        require_finite_recording(reference.name, reference.audio)
