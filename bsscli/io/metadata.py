"""The time reference and track names of a Broadcast Wave file: its bext chunk (EBU Tech 3285) and iXML chunk.

Metadata is optional, so whatever is malformed or oversized is treated as absent.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
lazy from xml.etree import ElementTree

from bsscli.io.containers import read_wav_chunk
from bsscli.io.input_discovery import STDIN
from bsscli.text import escape_unprintable

_MAX_CHUNK_BYTES = 2**20
_MAX_NAME_LENGTH = 256
_BEXT_DESCRIPTION = slice(0, 256)
_BEXT_TIME_REFERENCE = slice(338, 346)


def read_time_reference(path: Path) -> int | None:
    """Return the time of the first sample of `path`, in samples since midnight at the file's rate, or None.

    Recorders without a clock write 0.
    """
    field = _read_chunk(path, b"bext")[_BEXT_TIME_REFERENCE]
    return int.from_bytes(field, "little") if len(field) == 8 else None


def read_track_names(path: Path, channel_count: int) -> list[str | None]:
    """Return the name of each channel of `path`, or None for one without. iXML takes precedence over bext."""
    ixml_names = _parse_ixml_names(_read_chunk(path, b"iXML"))
    names = ixml_names or _parse_bext_names(_read_chunk(path, b"bext"), channel_count)
    return [
        escape_unprintable(names.get(number, "").strip()[:_MAX_NAME_LENGTH]) or None
        for number in range(1, channel_count + 1)
    ]


def read_channel_names(paths: Sequence[Path], channel_counts: Sequence[int]) -> list[str | None]:
    """Return the name of each channel of the recording that consists of `paths`, or None for one without.

    A mono file is named by its stem. A channel of another file has its track name or, if there are several files,
    the stem and its number in that file.
    """
    names: list[str | None] = []
    for path, channel_count in zip(paths, channel_counts, strict=True):
        stem = escape_unprintable(path.stem) if len(paths) > 1 and _is_regular_file(path) else None
        if channel_count == 1:
            names.append(stem)
        else:
            track_names = read_track_names(path, channel_count)
            names += [name or (stem and f"{stem}_{number}") for number, name in enumerate(track_names, start=1)]
    return names


def _is_regular_file(path: Path) -> bool:
    return path != STDIN and path.is_file()


def _read_chunk(path: Path, chunk_id: bytes) -> bytes:
    """Return up to _MAX_CHUNK_BYTES of the first chunk with `chunk_id`. A pipe cannot be read twice, so it has none."""
    if _is_regular_file(path):
        with suppress(OSError), path.open("rb") as file:
            return read_wav_chunk(file, chunk_id, _MAX_CHUNK_BYTES)
    return b""


def _parse_ixml_names(chunk: bytes) -> dict[int, str]:
    """Return the track names by 1-based channel in the file. CHANNEL_INDEX is the recorder's input, so it is unused."""
    if chunk:
        with suppress(ElementTree.ParseError, ValueError, LookupError):
            tracks = ElementTree.fromstring(chunk.partition(b"\0")[0].strip()).iterfind("TRACK_LIST/TRACK")
            return {
                int(track.findtext("INTERLEAVE_INDEX") or number): name
                for number, track in enumerate(tracks, start=1)
                if (name := track.findtext("NAME", "").strip())
            }
    return {}


def _parse_bext_names(chunk: bytes, channel_count: int) -> dict[int, str]:
    """Return the track names by 1-based channel in the file, from description lines such as "sTRK3=Boom".

    The lines number the recorder's tracks, of which the file may hold any subset. They identify the channels if there
    is one line per channel, or if they start at 1 without a gap, as when the 256-byte description is full.
    """
    description = chunk[_BEXT_DESCRIPTION].partition(b"\0")[0].decode(errors="replace")
    names = {int(number): name for number, name in re.findall(r"^[a-z]?TRK([0-9]+)=(.*)", description, re.MULTILINE)}
    if len(names) == channel_count:
        return dict(enumerate((names[number] for number in sorted(names)), start=1))
    return names if len(names) < channel_count and sorted(names) == list(range(1, len(names) + 1)) else {}
