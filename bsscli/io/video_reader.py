"""Decode the audio track of the containers that phones and cameras write, with PyAV."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
lazy import av

from bsscli.errors import InputError
from bsscli.extras import require_extra
from bsscli.io.containers import parse_id3v2_size, read_at

_DEMUXER_BY_SIGNATURE = {
    rb"....(ftyp|moov|mdat|wide)": "mp4",
    rb"\x1a\x45\xdf\xa3": "matroska",
    rb"RIFF....AVI ": "avi",
    rb"\xff[\xf0\xf1\xf8\xf9]": "aac",
}


def detect_demuxer(file: IO[bytes]) -> str | None:
    """Return FFmpeg's name for the container of `file`, or None if it is not one of those that PyAV is used for.

    FFmpeg's own probing would also accept playlists, and open the files and URLs that they name.
    """
    header = read_at(file, parse_id3v2_size(read_at(file, 0, 10)), 12)
    return next((name for key, name in _DEMUXER_BY_SIGNATURE.items() if re.match(key, header, re.DOTALL)), None)


class AudioTrack:
    """The first audio track of an open container."""

    def __init__(self, name: str, container: av.container.InputContainer) -> None:
        if not container.streams.audio:
            raise InputError(f"{name} has no audio track. Check the path, or export it again with audio.")
        self._name, self._container, self._stream = name, container, container.streams.audio[0]
        if (codec := self._stream.cctx) is None or not codec.rate:
            raise InputError(f"{name} has an audio track that PyAV cannot decode. Export it again as WAV or FLAC.")
        self.rate: int = codec.rate
        self.channel_count: int = codec.channels
        self.track_count = len(container.streams.audio)
        self.is_damaged = False
        self.declared_seconds = float((self._stream.duration or 0) * (self._stream.time_base or 0))
        """The track's duration, or 0 if the container declares only that of its longest track."""
        if container.format.name == "aac":  # FFmpeg extrapolates the duration from the bit rate
            self.declared_seconds = 0
        self.estimated_seconds = self.declared_seconds or (container.duration or 0) / av.time_base

    def iterate_blocks(self) -> Iterator[np.ndarray]:
        """Yield float32 blocks of shape (samples, channels), up to the first damaged packet."""
        converter = av.AudioResampler(format="flt")
        try:
            for frame in self._container.decode(self._stream):
                if (frame.rate, frame.layout.nb_channels) != (self.rate, self.channel_count):
                    raise InputError(
                        f"{self._name} changes from {self.channel_count} channels at {self.rate} Hz to "
                        f"{frame.layout.nb_channels} at {frame.rate} Hz. Convert it to WAV with ffmpeg."
                    )
                for converted in converter.resample(frame):
                    yield converted.to_ndarray().reshape(-1, self.channel_count)
        except av.FFmpegError:
            self.is_damaged = True


@contextmanager
def open_audio_track(name: str, file: IO[bytes], demuxer: str) -> Iterator[AudioTrack]:
    require_extra("video", f"{name} is in the {demuxer.upper()} format, which")
    file.seek(0)
    try:
        container = av.open(file, "r", format=demuxer)
    except av.FFmpegError as error:
        raise InputError(
            f"{name} is a damaged or unfinished {demuxer.upper()} file ({error.strerror}). Copy or export it again."
        ) from None
    with container:
        yield AudioTrack(name, container)
