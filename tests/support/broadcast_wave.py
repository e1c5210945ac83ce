"""Build the metadata chunks that field recorders write."""

import struct
from pathlib import Path


def build_chunk(chunk_id, content):
    return chunk_id + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def build_bext_chunk(time_reference=0, description=b""):
    return build_chunk(b"bext", struct.pack("<256s82xQ256x", description, time_reference))


def build_ixml_chunk(names_by_channel):
    """Return a track list whose recorder inputs differ from the channels of the file."""
    tracks = "".join(
        f"<TRACK><CHANNEL_INDEX>{number + 2}</CHANNEL_INDEX><INTERLEAVE_INDEX>{number}</INTERLEAVE_INDEX>"
        f"<NAME>{name}</NAME></TRACK>"
        for number, name in names_by_channel.items()
    )
    return build_chunk(b"iXML", f"<BWFXML><TRACK_LIST>{tracks}</TRACK_LIST></BWFXML>\0\0".encode())


def insert_chunks(path, before=b"", after=b""):
    """Add chunks before and after those of the WAV file at `path`."""
    path = Path(path)
    path.write_bytes(build_chunk(b"RIFF", b"WAVE" + before + path.read_bytes()[12:] + after))
    return path
