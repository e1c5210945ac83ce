"""WAV bytes that libsndfile does not write."""

import struct

from tests.support.audio_fixtures import RATE


def build_riff_chunk(chunk_id, payload):
    return struct.pack("<4sI", chunk_id, len(payload)) + payload + bytes(len(payload) % 2)


TRAILERS = [
    build_riff_chunk(b"LIST", b"INFO" + build_riff_chunk(b"INAM", b"Interview\0")),
    build_riff_chunk(b"id3 ", b"ID3\x03\0\0\0\0\0\x03abc"),
    build_riff_chunk(b"iXML", b"<?xml version='1.0'?><BWFXML/>"),
]


def replace_data_size(wav, size):
    """Declare `size` bytes of audio, and no chunk after them."""
    offset = wav.index(b"data") + 4
    riff_size = struct.pack("<I", min(size + offset - 4, 2**32 - 1))
    return wav[:4] + riff_size + wav[8:offset] + struct.pack("<I", size) + wav[offset + 4 :]


def build_padded_24_bit_wav(samples):
    """Declare int32 `samples`, shape (samples, channels), as 24-bit, as `arecord -f S24_LE` does."""
    frame_bytes = 4 * samples.shape[1]
    fields = struct.pack("<HHIIHH", 1, samples.shape[1], RATE, RATE * frame_bytes, frame_bytes, 24)
    chunks = build_riff_chunk(b"fmt ", fields) + build_riff_chunk(b"data", samples.tobytes())
    return build_riff_chunk(b"RIFF", b"WAVE" + chunks)
