"""Parsing of speaker turns, from an RTTM file (NIST RT-09) or from Python values."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from bsscli.config.limits import MAX_RTTM_BYTES
from bsscli.config.side_files import read_limited_text
from bsscli.errors import InputError, UsageError

_NULL_FIELD = "<NA>"
_LINE_TEMPLATE = "SPEAKER recording_id 1 onset duration <NA> <NA> speaker_id <NA> <NA>"
_IGNORED_TYPES = {
    *("SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH"),
    *("FILLER", "EDIT", "IP", "SU", "CB", "A/P"),
}
"""The other record types of the format. Any type outside it may be a misspelled SPEAKER, so it is an error."""
_MAX_LISTED_RECORDINGS = 3


@dataclass(frozen=True, order=True)
class SpeakerTurn:
    start: float
    """In seconds from the start of the recording."""
    end: float
    speaker: str
    line_number: int = field(compare=False)


@dataclass(frozen=True)
class Rttm:
    """The content of an RTTM file. Jobs carry it instead of the path, so the file is read once."""

    recordings: dict[str | None, tuple[SpeakerTurn, ...]] = field(hash=False)
    """The turns in order of onset, by recording id. Python rows have the id None, and apply to any recording."""
    origin: str = field(compare=False)
    """The name of the file in messages."""
    path: Path | None = field(default=None, compare=False)
    """The absolute path of the file, which a result must not replace."""

    def select_recording(self, recording_id: str, is_only_input: bool) -> Rttm:
        """Return the turns of `recording_id`. The only recording of a file applies to an only input with any id."""
        if recording_id in self.recordings:
            return replace(self, recordings={recording_id: self.recordings[recording_id]})
        if is_only_input and len(self.recordings) == 1:
            return self
        raise InputError(
            f"{self.origin} has no turn with the recording id {recording_id!r}, only {self._list_recordings()}. "
            "The second field of a line must be the input's file name without its extension."
        )

    def get_turns(self) -> tuple[SpeakerTurn, ...]:
        if len(self.recordings) > 1:
            raise InputError(
                f"{self.origin} has several recording ids: {self._list_recordings()}. Give the lines of one of them."
            )
        return next(iter(self.recordings.values()))

    def to_rows(self) -> tuple[tuple[str, float, float], ...]:
        """Return the turns as the rows (speaker, start, end) that `RttmTurns.parse` accepts."""
        return tuple((turn.speaker, turn.start, turn.end) for turn in self.get_turns())

    def format_location(self, turn: SpeakerTurn) -> str:
        return f"{self.origin}, {'line' if self.path else 'row'} {turn.line_number},"

    def _list_recordings(self) -> str:
        listed = [
            f"{recording_id!r} (line {min(turn.line_number for turn in turns)})"
            for recording_id, turns in islice(self.recordings.items(), _MAX_LISTED_RECORDINGS)
        ]
        omitted_count = len(self.recordings) - len(listed)
        return ", ".join(listed) + f" and {omitted_count} more" * bool(omitted_count)


@dataclass(frozen=True)
class RttmTurns:
    expected = "an RTTM file, or rows of (speaker, start, end) in seconds"

    def parse(self, value: Any) -> Rttm:
        if isinstance(value, Rttm):
            return value
        if isinstance(value, str | bytes | os.PathLike):
            return _read_rttm(os.fsdecode(value))
        return _convert_rows(value)


def _convert_rows(rows: Iterable[Any]) -> Rttm:
    turns = [
        _validate_turn(SpeakerTurn(float(start), float(end), str(speaker), row_number), f"--rttm, row {row_number},")
        for row_number, (speaker, start, end) in enumerate(rows, start=1)
    ]
    if not turns:
        raise ValueError
    return Rttm({None: tuple(sorted(turns))}, "--rttm")


def _read_rttm(path: str) -> Rttm:
    recordings = defaultdict(list)
    for line_number, line in enumerate(read_limited_text(path, MAX_RTTM_BYTES, "--rttm").splitlines(), start=1):
        fields = line.split()
        if fields and not fields[0].startswith((";", "#")) and fields[0].upper() not in _IGNORED_TYPES:
            turn = _parse_turn(fields, path, line_number)
            recordings[fields[1]].append(turn)
    if not recordings:
        raise UsageError(f"{path} has no SPEAKER line; check --rttm, or omit it to estimate the turns.")
    return Rttm({name: tuple(sorted(turns)) for name, turns in recordings.items()}, path, Path(path).absolute())


def _parse_turn(fields: list[str], path: str, line_number: int) -> SpeakerTurn:
    location = f"{path}, line {line_number},"
    # Accepting either of these would silently merge speakers or drop a turn.
    has_split_id = len(fields) > 10 and fields[8] != _NULL_FIELD and fields[-2:] == [_NULL_FIELD] * 2
    has_second_record = any(text.endswith("SPEAKER") for text in fields[8:])
    if (
        fields[0].upper() != "SPEAKER"
        or len(fields) < 9
        or fields[7] == _NULL_FIELD
        or has_split_id
        or has_second_record
    ):
        raise UsageError(
            f"{location} must be {_LINE_TEMPLATE!r}, with no whitespace within an id, not {' '.join(fields)[:100]!r}."
        )
    try:
        onset, duration = float(fields[3]), float(fields[4])
    except ValueError:
        raise UsageError(
            f"{location} has the onset {fields[3][:20]!r} and the duration {fields[4][:20]!r}; "
            "give both in seconds, as in 12.5."
        ) from None
    return _validate_turn(SpeakerTurn(onset, round(onset + duration, 9), fields[7], line_number), location)


def _validate_turn(turn: SpeakerTurn, location: str) -> SpeakerTurn:
    if not 0 <= turn.start < turn.end < math.inf:
        raise UsageError(
            f"{location} has the onset {turn.start:g} s and the duration {turn.end - turn.start:g} s. The onset must "
            "be at least 0, and the duration positive and finite; correct or delete the turn."
        )
    return turn
