"""Block-wise audio writers whose output bytes are reproducible."""

import errno
import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import soundfile

from bsscli.dsp.recording import Recording, iterate_blocks
from bsscli.errors import BssError, InputError
from bsscli.io.audio_formats import FLOAT32_WAV, AudioFormat
from bsscli.io.descriptors import build_descriptor_arguments
from bsscli.io.pcm_stream import quantize

MAX_WAV_BYTES = 2**32 - 2**16
"""The largest data size that is written as WAV, whose header has 32-bit sizes. Larger files are written as RF64."""
UNKNOWN_LENGTH = 2**62
_SFC_SET_ADD_PEAK_CHUNK = 0x1050
_SFC_SET_UPDATE_HEADER_AUTO = 0x1061
_SFC_RF64_AUTO_DOWNGRADE = 0x1210
_SFC_SET_BROADCAST_INFO = 0x10F1
_SF_BROADCAST_INFO = struct.Struct("=340xII516x")
"""libsndfile's struct for the bext chunk, with every field empty except the time reference's low and high words."""
_SECONDS_PER_DAY = 86400
_MAX_INTEGER_PEAK = 32767 / 32768
_BIT_DEPTH_BY_SUBTYPE = {"PCM_16": 16, "PCM_24": 24}
_MAX_FLAC_CHANNELS = 8


def require_writable(format: AudioFormat, rate: int, channel_count: int) -> None:
    """Raise InputError if `format` cannot hold `channel_count` channels at `rate` Hz."""
    if format.container != "FLAC":
        return
    if channel_count > _MAX_FLAC_CHANNELS:
        raise InputError(
            f"FLAC holds at most {_MAX_FLAC_CHANNELS} channels, not {channel_count}. Choose another --format."
        )
    # libsndfile writes the streamable subset, whose frame headers store the rate in 16 bits, in Hz or tens of Hz.
    if rate >= 2**16 and (rate % 10 or rate // 10 >= 2**16):
        raise InputError(
            f"FLAC cannot hold a sample rate of {rate} Hz: above 65535 Hz it must be a multiple of 10, up to "
            "655350 Hz. Choose another --format."
        )


@contextmanager
def _open_writer(
    path: Path, shape: tuple[int, ...], rate: int, format: AudioFormat, time_reference: int | None
) -> Iterator[soundfile.SoundFile]:
    """Create an audio file for data of `shape`, (samples, channels).

    `time_reference` is the time of the first sample in samples since midnight; a negative one is on the previous day.
    It is not written to FLAC, for which libsndfile supports only a fixed set of comments.
    """
    sample_count, channel_count = shape
    needs_rf64 = format.container == "WAV" and sample_count * channel_count * format.sample_bytes > MAX_WAV_BYTES
    container = "RF64" if needs_rf64 else format.container
    require_writable(format, rate, channel_count)
    try:
        with (
            path.open("wb") as binary_file,
            soundfile.SoundFile(
                **build_descriptor_arguments(binary_file),
                mode="w",
                samplerate=rate,
                channels=channel_count,
                subtype=format.subtype,
                format=container,
            ) as sound_file,
        ):
            if container == "WAV":
                # The PEAK chunk contains a timestamp, and soundfile has no public API to omit it.
                soundfile._snd.sf_command(sound_file._file, _SFC_SET_ADD_PEAK_CHUNK, soundfile._ffi.NULL, 0)
            if sample_count == UNKNOWN_LENGTH:  # a short stream is downgraded from RF64 to WAV on close
                soundfile._snd.sf_command(sound_file._file, _SFC_RF64_AUTO_DOWNGRADE, soundfile._ffi.NULL, 1)
                # Live input cannot be replayed, so the header must be valid whenever the process is killed.
                soundfile._snd.sf_command(sound_file._file, _SFC_SET_UPDATE_HEADER_AUTO, soundfile._ffi.NULL, 1)
            if time_reference is not None and container != "FLAC":
                _set_time_reference(sound_file, time_reference)
            yield sound_file
    except soundfile.LibsndfileError as error:
        raise _build_write_error(error.error_string) from None


def _set_time_reference(sound_file: soundfile.SoundFile, time_reference: int) -> None:
    if time_reference < 0:
        time_reference %= _SECONDS_PER_DAY * sound_file.samplerate
    high_word, low_word = divmod(time_reference, 2**32)
    info = soundfile._ffi.new("char[]", _SF_BROADCAST_INFO.pack(low_word, high_word))
    soundfile._snd.sf_command(sound_file._file, _SFC_SET_BROADCAST_INFO, info, _SF_BROADCAST_INFO.size)


def _write_block(sound_file: soundfile.SoundFile, block: np.ndarray) -> None:
    if bit_depth := _BIT_DEPTH_BY_SUBTYPE.get(sound_file.subtype):  # libsndfile would round toward minus infinity
        block = quantize(block, bit_depth)[0] << (32 - bit_depth)
    try:
        sound_file.write(block)
    except AssertionError:  # soundfile reports a short write by an assertion
        raise _build_write_error("short write") from None


def _build_write_error(cause: str) -> OSError:
    return OSError(errno.EIO, f"The audio could not be written ({cause.rstrip('.')}); the disk may be full")


def write_sources(
    blocks: Iterable[np.ndarray],
    paths: Sequence[Path],
    shape: tuple[int, int],
    rate: int,
    time_reference: int | None = None,
) -> float:
    """Write `blocks`, each of shape (samples, sources, microphones), to one float32 WAV file of `shape` per source.

    Return the peak absolute sample value.
    """
    peak = 0.0
    with ExitStack() as exit_stack:
        sound_files = [
            exit_stack.enter_context(_open_writer(path, shape, rate, FLOAT32_WAV, time_reference)) for path in paths
        ]
        for block in blocks:
            block_peak = float(np.abs(block).max(initial=0))
            if not np.isfinite(block_peak):
                raise BssError("The separation gave samples that are not finite. Try another --method.")
            peak = max(peak, block_peak)
            for source_index, sound_file in enumerate(sound_files):
                _write_block(sound_file, block[:, source_index])
    return peak


def write_audio(
    path: Path, audio: Recording, rate: int, format: AudioFormat, gain: float = 1, time_reference: int | None = None
) -> None:
    with _open_writer(path, audio.shape, rate, format, time_reference) as sound_file:
        for block in iterate_blocks(audio):
            _write_block(sound_file, block * gain)


def compute_anti_clipping_gain(peak: float, format: AudioFormat) -> float:
    return 1.0 if format == FLOAT32_WAV or peak <= _MAX_INTEGER_PEAK else _MAX_INTEGER_PEAK / peak


def format_gain_warnings(gain: float) -> list[str]:
    if gain == 1:
        return []
    return [f"All files were attenuated by {-20 * math.log10(gain):.2f} dB, so that they do not clip in this --format."]
