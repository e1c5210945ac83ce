"""speakers.rttm: the turns of a result, in the RTTM format (NIST RT-09)."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from bsscli.dsp.activity import Turn
from bsscli.text import escape_unprintable


def format_rttm_id(name: str) -> str:
    """Return `name` as one field of an RTTM line."""
    return escape_unprintable(re.sub(r"\s", "_", name))


def write_rttm(path: Path, recording_name: str, speaker_names: Sequence[str], turns: Iterable[Turn]) -> None:
    recording_id, speaker_ids = format_rttm_id(recording_name), list(map(format_rttm_id, speaker_names))
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for turn in turns:
            onset = round(turn.start, 3)
            duration = max(turn.end - onset, 0.001)  # readers reject a duration that rounds to 0
            file.write(
                f"SPEAKER {recording_id} 1 {onset:.3f} {duration:.3f} <NA> <NA> {speaker_ids[turn.source]} <NA> <NA>\n"
            )
