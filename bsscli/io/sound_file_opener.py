"""Open any input for sample-accurate seeking, with detection of truncation and recovery from stale headers."""

import os
import shutil
import struct
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import numpy as np
import soundfile

from bsscli.errors import InputError
from bsscli.io import bitstreams, containers, video_reader
from bsscli.io.descriptors import build_descriptor_arguments
from bsscli.io.input_discovery import STDIN
from bsscli.text import format_bytes

_SAMPLE_BYTES_BY_SUBTYPE = {
    **dict.fromkeys(("PCM_S8", "PCM_U8", "ULAW", "ALAW"), 1),
    **{"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8},
}
"""The subtypes in which seeking is sample-accurate."""
_BIG_ENDIAN_CONTAINERS = ("AIFF", "AU", "CAF")
_SFC_SET_RAW_START_OFFSET = 0x1090
_PROBE_BYTES = 2**16
_MAX_MISSING_SECONDS = 0.1
"""Encoders declare a length that includes their delay and padding."""
_MAX_UNREAD_BYTES = 512
"""An upper bound on the padding and trailing tag that a decoder leaves unread in an intact file."""
_DECODE_BLOCK_SAMPLES = 2**12


class _SequentialSoundFile(soundfile.SoundFile):  # type: ignore[misc]
    """Reports itself as unseekable. Otherwise soundfile seeks after every read, which corrupts MP3 audio."""

    def seekable(self) -> bool:
        return False


class SoundFileOpener:
    """Opens one input, which `name` identifies in messages. `exit_stack` closes it and its temporary files."""

    def __init__(self, name: str, exit_stack: ExitStack) -> None:
        self.name, self._exit_stack = name, exit_stack
        self.warnings: list[str] = []
        self.is_right_justified = False
        """Whether the opened file has 24-bit samples in the low bytes of int32, which the reader must shift."""

    def open_path(self, path: Path) -> tuple[soundfile.SoundFile, int]:
        """Return a file in which seeking is sample-accurate, and the number of its samples that are audio."""
        binary_file = self._open_binary_file(path)
        if (file_size := containers.get_file_size(binary_file)) == 0:
            raise InputError(f"{self.name} is empty: it has no bytes, so no audio. Copy or export it again.")
        if demuxer := video_reader.detect_demuxer(binary_file):
            return self._decode_audio_track(binary_file, demuxer)
        if extent := containers.locate_audio_data(binary_file):
            return self._open_extent(binary_file, extent)
        if mp3_offset := bitstreams.find_padded_mp3_start(binary_file):
            binary_file = self._copy_to_spool(binary_file, mp3_offset, file_size)
        return self._open_random_access(binary_file)

    def _open_binary_file(self, path: Path) -> IO[bytes]:
        if path == STDIN and (sys.stdin is None or sys.stdin.isatty()):
            raise InputError("Nothing is piped to stdin. Pipe audio in, or give a filename instead of `-`.")
        try:
            binary_file = sys.stdin.buffer if path == STDIN else self._exit_stack.enter_context(path.open("rb", 0))
        except IsADirectoryError:
            raise InputError(f"{self.name} holds no audio files to use. Check the path, or name the files.") from None
        except OSError as error:
            raise InputError(f"{self.name} cannot be opened: {error.strerror}. Check the path.") from None
        if path != STDIN and path.is_file():
            return binary_file
        spool = self._open_spool()
        shutil.copyfileobj(binary_file, spool)
        return self._reopen_unbuffered(spool)

    def _open_spool(self) -> IO[bytes]:
        return self._exit_stack.enter_context(tempfile.TemporaryFile())

    def _reopen_unbuffered(self, spool: IO[bytes]) -> IO[bytes]:
        """libsndfile shares the descriptor's offset, which would invalidate a read buffer."""
        spool.flush()
        return self._exit_stack.enter_context(os.fdopen(spool.fileno(), "rb", 0, closefd=False))

    def _copy_to_spool(
        self, binary_file: IO[bytes], start: int, stop: int, extent: containers.DataExtent | None = None
    ) -> IO[bytes]:
        """Copy the bytes from `start` to `stop`. With `extent`, correct the data size in the copy's header."""
        spool = self._open_spool()
        spool.writelines(containers.iterate_byte_blocks(binary_file, start, stop))
        if extent:
            extent.size_field.write(spool, stop - extent.offset)
        return self._reopen_unbuffered(spool)

    def _open_sound_file(
        self, binary_file: IO[bytes], file_class: type[soundfile.SoundFile] = soundfile.SoundFile
    ) -> soundfile.SoundFile:
        os.lseek(binary_file.fileno(), 0, os.SEEK_SET)
        try:
            # Open by descriptor, so that the filename's encoding and suffix do not matter.
            return self._exit_stack.enter_context(file_class(**build_descriptor_arguments(binary_file)))
        except soundfile.LibsndfileError as error:
            raise InputError(
                f"{self.name} is damaged, or is not audio in a format that bss reads "
                f"({error.error_string.rstrip('.')}). Copy it again, or convert it to WAV or FLAC with ffmpeg."
            ) from None

    def _open_raw(
        self, binary_file: IO[bytes], offset: int, rate: int, channel_count: int, subtype: str, endian: str
    ) -> soundfile.SoundFile:
        os.lseek(binary_file.fileno(), 0, os.SEEK_SET)
        raw_format = {"samplerate": rate, "channels": channel_count, "subtype": subtype, "endian": endian}
        sound_file = soundfile.SoundFile(**build_descriptor_arguments(binary_file), **raw_format, format="RAW")
        offset_pointer = soundfile._ffi.new("int64_t*", offset)  # soundfile has no public API for this command
        soundfile._snd.sf_command(sound_file._file, _SFC_SET_RAW_START_OFFSET, offset_pointer, 8)
        return self._exit_stack.enter_context(sound_file)

    def _open_extent(self, binary_file: IO[bytes], extent: containers.DataExtent) -> tuple[soundfile.SoundFile, int]:
        """Open the audio in `extent`, whatever size the header declares. Return it and its sample count."""
        if extent.actual_bytes == 0:
            raise InputError(f"{self.name} is empty: it has a header but no audio samples. Export it again.")
        is_right_justified = _is_right_justified_24_bit(binary_file, extent)
        if extent.actual_bytes == extent.declared_bytes and not (is_right_justified or extent.unidentified_bytes):
            sound_file, sample_count = self._open_random_access(binary_file)
            # libsndfile reads W64 up to the end of the file, including any trailing chunks.
            if sound_file.format == "W64":
                frame_bytes = sound_file.channels * _SAMPLE_BYTES_BY_SUBTYPE[sound_file.subtype]
                sample_count = min(sample_count, extent.actual_bytes // frame_bytes)
        else:
            self.is_right_justified = is_right_justified
            sound_file, sample_count = self._open_actual_bytes(binary_file, extent)
        seconds = sample_count / sound_file.samplerate
        if not containers.is_placeholder_size(extent.declared_bytes):
            # Some writers include the 8-byte chunk header in the chunk size.
            if extent.actual_bytes + 8 < extent.declared_bytes:
                self._warn_truncated(seconds)
            elif extent.actual_bytes > extent.declared_bytes:
                self.warnings.append(
                    f"{self.name} has a stale header, which declares "
                    f"{seconds * extent.declared_bytes / extent.actual_bytes:.1f} s; all {seconds:.1f} s were read. "
                    "The recorder probably stopped before closing the file."
                )
        if extent.unidentified_bytes > _MAX_UNREAD_BYTES:
            self.warnings.append(
                f"{self.name} ends with {format_bytes(extent.unidentified_bytes)} that are damaged metadata or "
                "another file, and were not read. If files were concatenated, join them with an audio editor instead."
            )
        return sound_file, sample_count

    def _open_actual_bytes(
        self, binary_file: IO[bytes], extent: containers.DataExtent
    ) -> tuple[soundfile.SoundFile, int]:
        """Read uncompressed samples in place, as raw data. Decode others from a copy with a corrected header."""
        probe_end = extent.offset + min(extent.actual_bytes, _PROBE_BYTES)
        header = self._open_sound_file(self._copy_to_spool(binary_file, 0, probe_end, extent))
        subtype = "PCM_32" if self.is_right_justified else header.subtype
        if subtype not in _SAMPLE_BYTES_BY_SUBTYPE:
            end = extent.offset + extent.actual_bytes
            return self._open_random_access(self._copy_to_spool(binary_file, 0, end, extent))
        default_endian = "BIG" if header.format in _BIG_ENDIAN_CONTAINERS else "LITTLE"
        endian = default_endian if header.endian == "FILE" else header.endian
        sound_file = self._open_raw(binary_file, extent.offset, header.samplerate, header.channels, subtype, endian)
        return sound_file, extent.actual_bytes // (header.channels * _SAMPLE_BYTES_BY_SUBTYPE[subtype])

    def _warn_truncated(self, seconds: float) -> None:
        self.warnings.append(f"{self.name} is truncated or damaged; the {seconds:.1f} s that can be read were used.")

    def _open_random_access(self, binary_file: IO[bytes]) -> tuple[soundfile.SoundFile, int]:
        """Open `binary_file`, or a decoded copy if seeking is not sample-accurate. Return it and its sample count."""
        sound_file = self._open_sound_file(binary_file)
        if sound_file.frames == 0:
            raise InputError(f"{self.name} is empty: its header says it holds no audio samples. Export it again.")
        if sound_file.subtype in _SAMPLE_BYTES_BY_SUBTYPE:
            with suppress(soundfile.LibsndfileError):  # a truncated FLAC file fails the seek to its last sample
                sound_file.seek(sound_file.frames - 1)
                if len(sound_file.read(1)) == 1:
                    return sound_file, sound_file.frames
        return self._decode_sequentially(binary_file, sound_file.channels)

    def _decode_sequentially(self, binary_file: IO[bytes], channel_count: int) -> tuple[soundfile.SoundFile, int]:
        channel_order = bitstreams.get_wav_channel_order(binary_file, channel_count)
        stream = self._open_sound_file(binary_file, _SequentialSoundFile)

        def decode_blocks() -> Iterator[np.ndarray]:
            with suppress(soundfile.LibsndfileError):
                while len(block := stream.read(_DECODE_BLOCK_SAMPLES, "float32", always_2d=True)):
                    yield block[:, channel_order]

        decoded = self._spool_blocks(decode_blocks(), stream.samplerate, channel_count)
        seconds = decoded.frames / stream.samplerate
        # libsndfile estimates the length of an MP3 file without an index, and stops decoding there.
        # A FLAC file that was written to a pipe declares no length.
        unread_bytes = os.fstat(binary_file.fileno()).st_size - os.lseek(binary_file.fileno(), 0, os.SEEK_CUR)
        if stream.format in ("MP3", "OGG") and unread_bytes > _MAX_UNREAD_BYTES:
            self.warnings.append(
                f"{self.name} could be decoded only up to {seconds:.1f} s, "
                "and may be longer. Convert it to WAV with ffmpeg to read all of it."
            )
        elif (seconds < stream.frames / stream.samplerate - _MAX_MISSING_SECONDS and stream.frames < 2**62) or (
            stream.format == "OGG" and not bitstreams.has_ogg_end_of_stream(binary_file)
        ):
            self._warn_truncated(seconds)
        return decoded, decoded.frames

    def _decode_audio_track(self, binary_file: IO[bytes], demuxer: str) -> tuple[soundfile.SoundFile, int]:
        with video_reader.open_audio_track(self.name, binary_file, demuxer) as track:
            decoded = self._spool_blocks(track.iterate_blocks(), track.rate, track.channel_count)
        seconds = decoded.frames / track.rate
        if track.is_damaged or seconds < track.declared_seconds - _MAX_MISSING_SECONDS:
            self._warn_truncated(seconds)
        if track.track_count > 1:
            self.warnings.append(
                f"{self.name} has {track.track_count} audio tracks, and only the first was read. "
                "For the second, run: ffmpeg -i FILE -map 0:a:1 -c:a pcm_f32le track_2.wav"
            )
        return decoded, decoded.frames

    def _spool_blocks(self, blocks: Iterable[np.ndarray], rate: int, channel_count: int) -> soundfile.SoundFile:
        """Store float32 `blocks`, shape (samples, channels), in a temporary file that supports random access."""
        spool = self._open_spool()
        spool.writelines(block.tobytes() for block in blocks)
        if spool.tell() == 0:
            raise InputError(f"{self.name} is damaged: no audio could be decoded. Copy or export it again.")
        spool.flush()
        return self._open_raw(spool, 0, rate, channel_count, "FLOAT", "CPU")


def _is_right_justified_24_bit(binary_file: IO[bytes], extent: containers.DataExtent) -> bool:
    """Return whether the file is WAV with 24 bits in the low bytes of 4, as `arecord -f S24_LE` writes it.

    Left-justified samples have the same header. Here the high byte is only zero or the sign extension.
    """
    format_chunk = containers.read_wav_chunk(binary_file, b"fmt ", 16).ljust(16, b"\0")
    _, channel_count, _, _, frame_bytes, bit_depth = struct.unpack("<HHIIHH", format_chunk)
    blocks = containers.iterate_byte_blocks(binary_file, extent.offset, extent.offset + extent.actual_bytes)
    is_padded = bit_depth == 24 and frame_bytes == 4 * channel_count
    return is_padded and not any(block[3::4].strip(b"\0\xff") for block in blocks)
