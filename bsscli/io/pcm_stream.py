"""Interleaved PCM in a pipe, either raw or after a WAV header.

A live recorder writes a placeholder for the data size. libsndfile would trust that size and truncate the stream.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedIOBase, BytesIO
from itertools import chain

import numpy as np

from bsscli.errors import InputError, UsageError
from bsscli.io import containers, video_reader

MAX_READ_BYTES = 2**16
MAX_CHUNK_BYTES = 2**24
_WAVE_FORMAT_PCM, _WAVE_FORMAT_FLOAT, _WAVE_FORMAT_EXTENSIBLE = 1, 3, 0xFFFE
_WAV_ENCODINGS = {
    (_WAVE_FORMAT_PCM, 16): "s16",
    (_WAVE_FORMAT_PCM, 24): "s24",
    (_WAVE_FORMAT_PCM, 32): "s32",
    (_WAVE_FORMAT_FLOAT, 32): "f32",
}
_CONTAINER_BY_MAGIC_NUMBER = {
    **{b".snd": "AU", b"dns.": "AU", b"FORM": "AIFF", b"caff": "CAF", b"riff": "W64", b"RIFX": "big-endian WAV"},
    **{b"fLaC": "FLAC", b"OggS": "Ogg", b"NIST": "SPHERE"},
}
_CONVERSION_HINT = "convert it, as with `ffmpeg -i FILE -c:a pcm_f32le -f wav -`."
_TRAILER_SIGNATURE = re.compile(rb"LIST....(INFO|adtl)|(id3|ID3) ....ID3|iXML...\0<[?B]|RIFF....WAVE", re.DOTALL)
"""The chunks that are recognized at any offset. The patterns are too long to occur in samples by chance."""
_INCOMPLETE_SIGNATURE = re.compile(
    rb"((LIST|id3 |ID3 |iXML|RIFF).{0,7}|LIS?|id3?|ID3?|iXM?|RIF?|[LiIR])\Z",
    re.DOTALL,
)
_SIGNATURE_BYTES = 12


def quantize(block: np.ndarray, bit_depth: int) -> tuple[np.ndarray, int]:
    """Round `block`, with full scale at 1, to `bit_depth` bits. Return int32 samples and the number that clipped."""
    full_scale = 2 ** (bit_depth - 1)
    scaled = np.rint(block.astype(float) * full_scale)
    clipped = np.clip(scaled, -full_scale, full_scale - 1)
    return clipped.astype(np.int32), int(np.count_nonzero(clipped != scaled))


@dataclass(frozen=True)
class PcmFormat:
    rate: int
    channel_count: int
    encoding: str
    """s16, s24, s32 or f32, little-endian."""

    @property
    def sample_bytes(self) -> int:
        return int(self.encoding[1:]) // 8

    @property
    def frame_bytes(self) -> int:
        return self.channel_count * self.sample_bytes

    def decode(self, data: bytes) -> np.ndarray:
        """Decode complete frames to float32, shape (samples, channels), with full scale at 1."""
        if self.encoding == "f32":
            return np.frombuffer(data, "<f4").reshape(-1, self.channel_count)
        widened = np.zeros((len(data) // self.sample_bytes, 4), np.uint8)
        widened[:, -self.sample_bytes :] = np.frombuffer(data, np.uint8).reshape(-1, self.sample_bytes)
        return widened.view("<i4").astype(np.float32).reshape(-1, self.channel_count) / 2**31

    def encode(self, block: np.ndarray) -> tuple[bytes, int]:
        """Encode `block`, shape (samples, channels). Return the bytes and the number of clipped samples."""
        if self.encoding == "f32":
            return block.astype("<f4").tobytes(), 0
        samples, clipped_count = quantize(block.ravel(), 8 * self.sample_bytes)
        return samples.astype("<i4").view(np.uint8).reshape(-1, 4)[:, : self.sample_bytes].tobytes(), clipped_count

    def build_wav_header(self) -> bytes:
        """Build the WAV header of a stream of unknown length."""
        format_tag, unknown_size = _WAVE_FORMAT_FLOAT if self.encoding == "f32" else _WAVE_FORMAT_PCM, 0xFFFFFFFF
        fields = (
            format_tag,
            self.channel_count,
            self.rate,
            self.rate * self.frame_bytes,
            self.frame_bytes,
            8 * self.sample_bytes,
        )
        return struct.pack("<4sI8sIHHIIHH4sI", b"RIFF", unknown_size, b"WAVEfmt ", 16, *fields, b"data", unknown_size)


class PcmReader:
    """Iterates over blocks of shape (samples, channels) as bytes arrive on a pipe, in chunks of any size."""

    def __init__(self, pipe: BufferedIOBase, rate: int | None, channel_count: int | None, encoding: str | None) -> None:
        self._pipe = pipe
        self.warnings: list[str] = []
        self._declared_bytes: int | None = None
        """The data size in the WAV header; 0 if it is unknown, and None for raw PCM."""
        self._declares_trailer = False
        self.pending_bytes = pipe.read(12)
        """Bytes that have been read but not decoded."""
        if not self.pending_bytes:
            raise InputError("stdin is empty; check the program that feeds it.")
        if self.pending_bytes[:4] in (b"RIFF", b"RF64", b"BW64") and self.pending_bytes[8:] == b"WAVE":
            self.pcm_format, self.pending_bytes = self._read_header(), b""
            for flag, requested, declared in (
                ("--rate", rate, self.pcm_format.rate),
                ("--channels-in", channel_count, self.pcm_format.channel_count),
                ("--encoding", encoding, self.pcm_format.encoding),
            ):
                if requested not in (None, declared):
                    raise InputError(
                        f"{flag} is {requested}, but the WAV header on stdin says {declared}; omit the flag."
                    )
        elif container := _detect_container(self.pending_bytes):
            raise InputError(f"stdin is {container}, which is neither raw PCM nor WAV; {_CONVERSION_HINT}")
        elif rate and channel_count:
            self.pcm_format = PcmFormat(rate, channel_count, encoding or "s16")
        else:
            raise UsageError("stdin has no WAV header; for raw PCM, give --rate and --channels-in.")

    def _read_header(self) -> PcmFormat:
        pcm_format, ds64_sizes, offset = None, None, len(self.pending_bytes)
        (riff_bytes,) = struct.unpack_from("<I", self.pending_bytes, 4)
        try:
            while True:
                chunk_id, chunk_bytes = struct.unpack("<4sI", self._pipe.read(8))
                if chunk_id == b"data" and pcm_format:
                    riff_bytes, data_bytes = ds64_sizes or (riff_bytes, chunk_bytes)
                    self._declared_bytes = 0 if containers.is_placeholder_size(data_bytes) else data_bytes
                    trailer_bytes = riff_bytes - offset - data_bytes
                    self._declares_trailer = 8 <= trailer_bytes <= containers.MAX_TRAILER_BYTES
                    return pcm_format
                chunk = self._pipe.read(min(chunk_bytes + chunk_bytes % 2, MAX_CHUNK_BYTES))
                offset += 8 + len(chunk)
                pcm_format = _parse_format_chunk(chunk) if chunk_id == b"fmt " else pcm_format
                ds64_sizes = struct.unpack_from("<QQ", chunk) if chunk_id == b"ds64" else ds64_sizes
        except struct.error:
            raise InputError(
                "The WAV header on stdin is damaged or truncated; check the program that writes it."
            ) from None

    def __iter__(self) -> Iterator[np.ndarray]:
        is_raw = self._declared_bytes is None
        for received in chain([b""], self._iterate_received() if is_raw else self._iterate_wav_data()):
            self.pending_bytes += received
            complete_bytes = len(self.pending_bytes) // self.pcm_format.frame_bytes * self.pcm_format.frame_bytes
            data, self.pending_bytes = self.pending_bytes[:complete_bytes], self.pending_bytes[complete_bytes:]
            yield self.pcm_format.decode(data)

    def _iterate_received(self) -> Iterator[bytes]:
        while received := self._pipe.read1(MAX_READ_BYTES):
            yield received

    def _iterate_wav_data(self) -> Iterator[bytes]:
        """Yield the sample bytes of a WAV stream. They end at trailing metadata, not at the declared size."""
        remaining_bytes = declared_bytes = self._declared_bytes or 0
        while remaining_bytes:
            if not (received := self._pipe.read1(min(MAX_READ_BYTES, remaining_bytes))):
                return
            remaining_bytes -= len(received)
            yield received
        buffered = b""
        if declared_bytes:
            buffered = self._pipe.read(_SIGNATURE_BYTES)
            trailer = buffered.removeprefix(bytes(declared_bytes % 2))
            if self._declares_trailer or len(trailer) < 8 or containers.starts_with_known_id(trailer):
                self._skip_trailer(trailer)
                return
            seconds = declared_bytes / self.pcm_format.frame_bytes / self.pcm_format.rate
            self.warnings.append(f"The WAV header on stdin declares {seconds:.1f} s; the audio after it was also read.")
        for received in chain([b""], self._iterate_received()):
            buffered += received
            if match := _TRAILER_SIGNATURE.search(buffered):
                yield buffered[: match.start()]
                self._skip_trailer(buffered[match.start() :])
                return
            # Only bytes that may start a signature wait for the next read, so that no latency is added.
            match = _INCOMPLETE_SIGNATURE.search(buffered, max(len(buffered) - _SIGNATURE_BYTES, 0))
            audio_bytes = match.start() if match else len(buffered)
            yield buffered[:audio_bytes]
            buffered = buffered[audio_bytes:]
        yield buffered

    def _skip_trailer(self, received: bytes) -> None:
        trailer = received + self._pipe.read(containers.MAX_TRAILER_BYTES)
        if trailer.strip(b"\0") and containers.count_unidentified_bytes(BytesIO(trailer), 0, containers.RIFF_SYNTAX):
            self.warnings.append(
                "stdin continues after the end of its WAV data with damaged metadata or another file, which was not "
                "separated. Pipe one file at a time, or raw PCM."
            )


def _detect_container(header: bytes) -> str | None:
    """Return the name of the container that starts with `header`. Signatures under 4 bytes also occur in raw PCM."""
    if containers.parse_id3v2_size(header):
        return "an ID3-tagged file such as MP3"
    demuxer = video_reader.detect_demuxer(BytesIO(header))
    return demuxer.upper() if demuxer and demuxer != "aac" else _CONTAINER_BY_MAGIC_NUMBER.get(header[:4])


def _parse_format_chunk(chunk: bytes) -> PcmFormat:
    format_tag, channel_count, rate, _, frame_bytes, bit_depth = struct.unpack_from("<HHIIHH", chunk)
    if format_tag == _WAVE_FORMAT_EXTENSIBLE:
        (format_tag,) = struct.unpack_from("<H", chunk, 24)
    if (format_tag, bit_depth) not in _WAV_ENCODINGS:
        raise InputError(
            f"The WAV on stdin has {bit_depth}-bit samples with format tag {format_tag}, but it must hold "
            "16, 24 or 32-bit integers or 32-bit floats; convert it."
        )
    if frame_bytes != channel_count * bit_depth // 8:
        raise InputError(
            f"The WAV on stdin has {channel_count} channels of {bit_depth} bits in frames of {frame_bytes} bytes, "
            "as `arecord -f S24_LE` writes; record with -f S24_3LE or -f S32_LE instead."
        )
    return PcmFormat(rate, channel_count, _WAV_ENCODINGS[format_tag, bit_depth])
