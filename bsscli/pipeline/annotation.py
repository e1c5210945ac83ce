"""Validation of the turns from `--rttm` against the recording and the other options."""

from bsscli.config import limits
from bsscli.config.options import Options
from bsscli.config.rttm import SpeakerTurn
from bsscli.dsp.activity import Annotation, Turn
from bsscli.errors import InputError
from bsscli.text import format_count

END_TOLERANCE_SECONDS = 0.1
"""Diarization tools round times to their frames, so a last turn may end this long after the recording."""


def build_annotation(options: Options, duration_seconds: float) -> Annotation | None:
    """Return the turns of `options.rttm`, with the speakers numbered in order of their first onset."""
    if (rttm := options.rttm) is None:
        return None
    first_turns: dict[str, SpeakerTurn] = {}
    for turn in rttm.get_turns():
        if turn.start >= duration_seconds or turn.end > duration_seconds + END_TOLERANCE_SECONDS:
            raise InputError(
                f"{rttm.format_location(turn)} has a turn from {turn.start:.3f} to {turn.end:.3f} s, but the recording "
                f"ends at {duration_seconds:.3f} s. Check that the turns are of this recording, and that the fifth "
                "field of an RTTM line is a duration in seconds."
            )
        first_turns.setdefault(turn.speaker, turn)
        if len(first_turns) > limits.MAX_SOURCES:
            raise InputError(
                f"{rttm.format_location(turn)} introduces speaker number {len(first_turns)}, {turn.speaker!r}, but the "
                f"limit is {limits.MAX_SOURCES} sources. Merge some speakers, or split the recording."
            )
    names = tuple(first_turns)
    if options.sources != "auto" and options.sources != len(names):
        turn = first_turns[names[min(options.sources, len(names) - 1)]]
        raise InputError(
            f"--sources is {options.sources}, but the turns have {format_count(len(names), 'speaker')}: "
            f"{rttm.format_location(turn)} introduces number {names.index(turn.speaker) + 1}, {turn.speaker!r}. "
            "Omit --sources, which --rttm sets."
        )
    turns = (Turn(names.index(turn.speaker), turn.start, min(turn.end, duration_seconds)) for turn in rttm.get_turns())
    return Annotation(names, tuple(turns))
