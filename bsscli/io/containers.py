"""Locate the chunks and the audio data of WAV, RF64, W64, AIFF, CAF and AU files.

libsndfile trusts the declared data size, which is stale if the recorder did not close the file.
"""

import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

_MAX_CHUNK_COUNT = 1000
_BLOCK_BYTES = 2**20
MAX_TRAILER_BYTES = 2**24
"""The length of the file's tail that is searched for metadata when the header does not locate it."""
_SIZE_IN_DS64 = 0xFFFFFFFF
_ID3V1_BYTES = 128
_METADATA_ID = re.compile(
    rb"LIST|list|[iI][dD]3[ 2\x02-\x04]|iXML|axml|bext|cart|chna|cue |smpl|inst|acid|levl|umid|_PMX|DISP|PEAK|JUNK|junk"
    rb"|PAD |FLLR|COMM|COMT|MARK|INST|NAME|AUTH|ANNO|APPL|CHAN|\(c\) |info|free|pakt|mark|strg|uuid|TAG|APETAGEX"
)
_CHUNK_ID = re.compile(rb"[ -~]{4}")


@dataclass(frozen=True)
class ChunkSyntax:
    """The encoding of a container's chunks."""

    first_offset: int
    size_format: str
    """The `struct` format of a chunk's size."""
    alignment: int = 2
    id_bytes: int = 4
    size_includes_header: bool = False
    data_id: bytes = b"data"
    data_prefix_bytes: int = 0
    """The length of the fields that precede the samples in the data chunk."""

    @property
    def header_bytes(self) -> int:
        return self.id_bytes + struct.calcsize(self.size_format)

    def parse_size(self, header: bytes) -> int:
        """Return the content size in bytes of the chunk that starts with `header`."""
        (size,) = struct.unpack_from(self.size_format, header, self.id_bytes)
        return max(size - self.header_bytes * self.size_includes_header, 0)


RIFF_SYNTAX = ChunkSyntax(12, "<I")
_SYNTAX_BY_SIGNATURE = {
    rb"(RIFF|RF64|BW64)....WAVE": RIFF_SYNTAX,
    rb"RIFX....WAVE": ChunkSyntax(12, ">I"),
    rb"FORM....AIF[FC]": ChunkSyntax(12, ">I", data_id=b"SSND", data_prefix_bytes=8),
    rb"riff": ChunkSyntax(40, "<Q", alignment=8, id_bytes=16, size_includes_header=True),
    rb"caff": ChunkSyntax(8, ">Q", alignment=1, data_prefix_bytes=4),
}
_AU_SIZE_FORMATS = {b".snd": ">I", b"dns.": "<I"}


@dataclass(frozen=True)
class SizeField:
    """A header field whose value is the size of the audio data plus `overhead_bytes`."""

    offset: int
    struct_format: str
    overhead_bytes: int = 0

    def read(self, file: IO[bytes]) -> int:
        field_bytes = struct.calcsize(self.struct_format)
        (value,) = struct.unpack(self.struct_format, read_at(file, self.offset, field_bytes).ljust(field_bytes, b"\0"))
        return max(value - self.overhead_bytes, 0)

    def write(self, file: IO[bytes], data_bytes: int) -> None:
        max_value = 256 ** struct.calcsize(self.struct_format) - 1
        file.seek(self.offset)
        file.write(struct.pack(self.struct_format, min(data_bytes + self.overhead_bytes, max_value)))


@dataclass(frozen=True)
class DataExtent:
    """The byte range of a file's audio data."""

    offset: int
    size_field: SizeField
    declared_bytes: int
    actual_bytes: int
    unidentified_bytes: int = 0
    """The length of a tail that is neither this file's audio nor metadata, such as a second, concatenated file."""


def get_file_size(file: IO[bytes]) -> int:
    return file.seek(0, os.SEEK_END)


def read_at(file: IO[bytes], offset: int, byte_count: int) -> bytes:
    file.seek(offset)
    return file.read(byte_count)


def iterate_byte_blocks(file: IO[bytes], start: int, stop: int) -> Iterator[bytes]:
    for offset in range(start, stop, _BLOCK_BYTES):
        yield read_at(file, offset, min(_BLOCK_BYTES, stop - offset))


def is_placeholder_size(declared_bytes: int) -> bool:
    """Return whether a size is near a maximum value, which programs declare when they write to a pipe."""
    return any(abs(declared_bytes - limit) <= 2**16 for limit in (2**31 - 2**24, 2**31, 2**32, 2**63, 2**64))


def _detect_syntax(file: IO[bytes]) -> ChunkSyntax | None:
    header = read_at(file, 0, 12)
    return next((syntax for key, syntax in _SYNTAX_BY_SIGNATURE.items() if re.match(key, header, re.DOTALL)), None)


def _iterate_chunks(file: IO[bytes], syntax: ChunkSyntax) -> Iterator[tuple[bytes, int, SizeField]]:
    """Yield the id, the content's offset and the size field of each chunk."""
    offset, file_size, ds64_field = syntax.first_offset, get_file_size(file), None
    for _ in range(_MAX_CHUNK_COUNT):
        if (content_offset := offset + syntax.header_bytes) > file_size:
            return
        chunk_id, overhead_bytes = read_at(file, offset, 4), syntax.header_bytes * syntax.size_includes_header
        size_field = SizeField(offset + syntax.id_bytes, syntax.size_format, overhead_bytes)
        if chunk_id == b"ds64":
            ds64_field = SizeField(content_offset + 8, "<Q")
        elif chunk_id == b"data" and ds64_field and size_field.read(file) in (0, _SIZE_IN_DS64):
            size_field = ds64_field
        yield chunk_id, content_offset, size_field
        size = size_field.read(file)
        offset = content_offset + size + -size % syntax.alignment


def read_wav_chunk(file: IO[bytes], chunk_id: bytes, max_bytes: int) -> bytes:
    """Return up to `max_bytes` of the first chunk with `chunk_id`; nothing if it is absent or `file` is not WAV."""
    if _detect_syntax(file) == RIFF_SYNTAX:
        for current_id, content_offset, size_field in _iterate_chunks(file, RIFF_SYNTAX):
            if current_id == chunk_id:
                return read_at(file, content_offset, min(size_field.read(file), max_bytes))
    return b""


def locate_audio_data(file: IO[bytes]) -> DataExtent | None:
    """Return the extent of the audio data, or None for another container or an incomplete header."""
    if size_format := _AU_SIZE_FORMATS.get(read_at(file, 0, 4)):
        return _measure_extent(file, SizeField(4, size_format).read(file), SizeField(8, size_format), RIFF_SYNTAX)
    if syntax := _detect_syntax(file):
        for chunk_id, content_offset, field in _iterate_chunks(file, syntax):
            if chunk_id == syntax.data_id:
                prefix_bytes = syntax.data_prefix_bytes
                if chunk_id == b"SSND":  # its first field is the length of the padding before the samples
                    prefix_bytes += SizeField(content_offset, ">I").read(file)
                size_field = SizeField(field.offset, field.struct_format, field.overhead_bytes + prefix_bytes)
                return _measure_extent(file, content_offset + prefix_bytes, size_field, syntax)
    return None


def _measure_extent(file: IO[bytes], offset: int, size_field: SizeField, syntax: ChunkSyntax) -> DataExtent | None:
    """Audio extends from `offset` to the trailing metadata, or to the end of the file, whatever size is declared."""
    file_size, declared_bytes = get_file_size(file), size_field.read(file)
    if offset > file_size:
        return None
    declared_end = offset + declared_bytes
    if declared_end > file_size:
        return DataExtent(offset, size_field, declared_bytes, _find_trailer(file, offset, syntax) - offset)
    # A RIFF or FORM size that covers the file shows that it was closed, so even a malformed chunk is metadata.
    is_closed = declared_bytes > 0 and SizeField(4, syntax.size_format).read(file) + 8 == file_size
    # Some writers omit the padding that aligns the next chunk, and libsndfile pads where CAF has no alignment.
    for start in (declared_end + -declared_bytes % max(syntax.alignment, 2), declared_end):
        unidentified_bytes = count_unidentified_bytes(file, start, syntax)
        header = read_at(file, start, 8)
        if not unidentified_bytes or starts_with_known_id(header) or (is_closed and _CHUNK_ID.match(header)):
            return DataExtent(offset, size_field, declared_bytes, declared_bytes, unidentified_bytes)
    end = _find_trailer(file, declared_end, syntax)
    actual_bytes = declared_bytes if _is_zero(file, declared_end, end) else end - offset
    return DataExtent(offset, size_field, declared_bytes, actual_bytes)


def starts_with_known_id(data: bytes) -> bool:
    """Return whether `data` starts with a common metadata chunk, a tag, or the header of another file."""
    return bool(_METADATA_ID.match(data)) or data.startswith((b"RIFF", b"RF64", b"FORM", b"caff", b"riff", b".snd"))


def _find_trailer(file: IO[bytes], start: int, syntax: ChunkSyntax) -> int:
    """Return the first offset from `start` after which there is only metadata, or else the file size."""
    file_size = get_file_size(file)
    start = max(start, file_size - MAX_TRAILER_BYTES)
    matches = _METADATA_ID.finditer(read_at(file, start, MAX_TRAILER_BYTES))
    for match, _ in zip(matches, range(_MAX_CHUNK_COUNT), strict=False):
        offset = start + match.start()
        if file_size - offset >= syntax.header_bytes and not count_unidentified_bytes(file, offset, syntax):
            return offset
    return file_size


def count_unidentified_bytes(file: IO[bytes], offset: int, syntax: ChunkSyntax) -> int:
    """Return the number of bytes that follow the well-formed chunks and tags at `offset`, unless they are padding.

    Samples that resemble a chunk header are very unlikely to have a size that leads to the end of the file.
    """
    file_size, has_known_id = get_file_size(file), False
    for _ in range(_MAX_CHUNK_COUNT):
        header, remaining_bytes = read_at(file, offset, 32), file_size - offset
        if remaining_bytes < syntax.header_bytes or header.startswith(b"APETAGEX"):
            return 0
        if header.startswith(b"TAG") and remaining_bytes == _ID3V1_BYTES:
            return 0
        if size := parse_id3v2_size(header):
            padding_bytes = 0
        elif _CHUNK_ID.match(header) and not header.startswith((b"RIFF", b"FORM")):
            size = syntax.header_bytes + syntax.parse_size(header)
            padding_bytes = -size % syntax.alignment
        else:
            return 0 if has_known_id and _is_zero(file, offset, file_size) else remaining_bytes
        if size > remaining_bytes:
            return remaining_bytes
        has_known_id = has_known_id or starts_with_known_id(header)
        offset += size
        if not _CHUNK_ID.match(read_at(file, offset, 4)):
            offset += padding_bytes
    return file_size - offset


def parse_id3v2_size(header: bytes) -> int:
    """Return the size in bytes of the ID3v2 tag that starts with `header`, or 0 if it is not one."""
    if not re.match(rb"ID3[\x02-\x04]\0.[\0-\x7f]{4}", header, re.DOTALL):
        return 0
    footer_bytes = 10 if header[5] & 0x10 else 0
    return 10 + footer_bytes + sum(byte << 7 * index for index, byte in enumerate(reversed(header[6:10])))


def _is_zero(file: IO[bytes], start: int, stop: int) -> bool:
    return not any(block.strip(b"\0") for block in iterate_byte_blocks(file, start, stop))
