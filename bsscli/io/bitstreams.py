"""The properties of Ogg and MP3 bitstreams that libsndfile does not handle or report."""

from typing import IO

from bsscli.io.containers import get_file_size, iterate_byte_blocks, parse_id3v2_size, read_at

_OGG_HEADER_BYTES = 27
_MAX_OGG_PAGE_BYTES = 65307
_OGG_END_OF_STREAM = 0x04
_VORBIS_INDICES_IN_WAV_ORDER = {
    3: [0, 2, 1],
    5: [0, 2, 1, 3, 4],
    6: [0, 2, 1, 5, 3, 4],
    7: [0, 2, 1, 6, 5, 3, 4],
    8: [0, 2, 1, 7, 5, 6, 3, 4],
}
"""By channel count. Vorbis I, section 4.3.9, has the center channel second and the LFE channel last."""


def get_wav_channel_order(file: IO[bytes], channel_count: int) -> list[int]:
    """Return the indices that put the decoded channels of `file` in the order of WAV and FLAC."""
    page = read_at(file, 0, 512)
    if page.startswith(b"OggS") and channel_count in _VORBIS_INDICES_IN_WAV_ORDER:
        packet = page[_OGG_HEADER_BYTES + page[_OGG_HEADER_BYTES - 1] :]
        # Only Opus channel mapping family 1 has the Vorbis order (RFC 7845, section 5.1.1).
        if packet.startswith(b"\x01vorbis") or (packet.startswith(b"OpusHead") and packet[18] == 1):
            return _VORBIS_INDICES_IN_WAV_ORDER[channel_count]
    return list(range(channel_count))


def has_ogg_end_of_stream(file: IO[bytes]) -> bool:
    """Return whether the last Ogg page of `file` is complete and has the end-of-stream flag."""
    tail = read_at(file, max(get_file_size(file) - _MAX_OGG_PAGE_BYTES, 0), _MAX_OGG_PAGE_BYTES)
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < _OGG_HEADER_BYTES:
        return False
    body_offset = _OGG_HEADER_BYTES + page[_OGG_HEADER_BYTES - 1]
    return bool(page[5] & _OGG_END_OF_STREAM) and body_offset + sum(page[_OGG_HEADER_BYTES:body_offset]) <= len(page)


def find_padded_mp3_start(file: IO[bytes]) -> int | None:
    """Return the offset of the first MPEG frame if zero bytes precede it, after any ID3v2 tag. Otherwise None."""
    tag_bytes = offset = parse_id3v2_size(read_at(file, 0, 10))
    for block in iterate_byte_blocks(file, tag_bytes, get_file_size(file)):
        content = block.lstrip(b"\0")
        offset += len(block) - len(content)
        if content:
            break
    if offset == tag_bytes:
        return None
    offset += parse_id3v2_size(read_at(file, offset, 10))
    return offset if int.from_bytes(read_at(file, offset, 2)) >= 0xFFE0 else None  # the 11-bit frame sync
