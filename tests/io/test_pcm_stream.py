"""The PCM and WAV stream parser gives the same samples however the pipe splits its bytes."""

import io
import itertools
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from bsscli.errors import InputError
from bsscli.io.pcm_stream import PcmFormat, PcmReader
from tests.support.wav_fixtures import TRAILERS, build_padded_24_bit_wav, build_riff_chunk, replace_data_size

RATE = 8000
SUBTYPES = {"s16": "PCM_16", "s24": "PCM_24", "s32": "PCM_32", "f32": "FLOAT"}

encodings = st.sampled_from(sorted(SUBTYPES))
chunk_size_lists = st.lists(st.integers(1, 64), min_size=1, max_size=8)
# Multiples of 2**-23 in [-1, 1) exercise all three bytes of s24.
signals = arrays(
    np.int32,
    st.tuples(st.integers(1, 24), st.integers(1, 5)),
    elements=st.integers(-(2**23), 2**23 - 1),
    fill=st.nothing(),
).map(lambda samples: samples / 2**23)


class ChunkedPipe(io.RawIOBase):
    """A pipe whose reads return at most the next of `chunk_sizes` bytes, cyclically."""

    def __init__(self, data, chunk_sizes):
        self._data = io.BytesIO(data)
        self._chunk_sizes = itertools.cycle(chunk_sizes)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._data.readinto(memoryview(buffer)[: next(self._chunk_sizes)])


def open_reader(data, chunk_sizes, rate=None, channel_count=None, encoding=None):
    return PcmReader(io.BufferedReader(ChunkedPipe(data, chunk_sizes)), rate, channel_count, encoding)


def encode_with_libsndfile(signal, encoding, container):
    """Return the file's bytes, and the samples that libsndfile decodes from them."""
    buffer = io.BytesIO()
    soundfile.write(buffer, signal, RATE, SUBTYPES[encoding], format=container)
    buffer.seek(0)
    raw_format = {"samplerate": RATE, "channels": signal.shape[1], "subtype": SUBTYPES[encoding], "format": "RAW"}
    decoded, _ = soundfile.read(buffer, dtype="float32", always_2d=True, **raw_format if container == "RAW" else {})
    return buffer.getvalue(), decoded


@given(signals, encodings, chunk_size_lists, st.integers(min_value=0))
def test_pcm_reader_decodes_raw_pcm_and_keeps_incomplete_frame(signal, encoding, chunk_sizes, extra_bytes):
    data, expected = encode_with_libsndfile(signal, encoding, "RAW")
    incomplete_frame = b"\x01" * (extra_bytes % (len(data) // len(signal)))
    reader = open_reader(data + incomplete_frame, chunk_sizes, RATE, signal.shape[1], encoding)
    np.testing.assert_array_equal(np.concatenate(list(reader)), expected, strict=True)
    assert reader.pending_bytes == incomplete_frame


@given(signals, encodings, st.sampled_from(["WAV", "WAVEX"]), chunk_size_lists, st.binary(max_size=9))
def test_pcm_reader_decodes_wav_and_skips_metadata_chunks(signal, encoding, container, chunk_sizes, metadata):
    data, expected = encode_with_libsndfile(signal, encoding, container)
    metadata_chunk = build_riff_chunk(b"JUNK", metadata)
    reader = open_reader(data[:12] + metadata_chunk + data[12:] + metadata_chunk, chunk_sizes)
    assert reader.pcm_format == PcmFormat(RATE, signal.shape[1], encoding)
    np.testing.assert_array_equal(np.concatenate(list(reader)), expected, strict=True)
    assert not reader.pending_bytes


@given(signals, encodings, chunk_size_lists, st.sampled_from([0, 0x7FFFF000, 0xFFFFFFFF]))
def test_pcm_reader_reads_to_end_with_placeholder_size(signal, encoding, chunk_sizes, declared_bytes):
    data, expected = encode_with_libsndfile(signal, encoding, "RAW")
    header = PcmFormat(RATE, signal.shape[1], encoding).build_wav_header()[:-4] + struct.pack("<I", declared_bytes)
    np.testing.assert_array_equal(np.concatenate(list(open_reader(header + data, chunk_sizes))), expected, strict=True)


@given(st.integers(12, 43), chunk_size_lists)
def test_pcm_reader_rejects_truncated_header(byte_count, chunk_sizes):
    with pytest.raises(InputError, match="WAV header on stdin is damaged"):
        open_reader(PcmFormat(RATE, 2, "s16").build_wav_header()[:byte_count], chunk_sizes)


@given(signals, encodings)
def test_pcm_format_encode_inverts_decode(signal, encoding):
    data, decoded = encode_with_libsndfile(signal, encoding, "RAW")
    assert PcmFormat(RATE, signal.shape[1], encoding).encode(decoded) == (data, 0)


@given(signals, chunk_size_lists, st.sampled_from([b"", *TRAILERS]), st.sampled_from([0, 4, 0xFFFFFFFF]))
def test_pcm_reader_reads_past_declared_size_up_to_metadata(signal, chunk_sizes, trailer, declared_bytes):
    data, expected = encode_with_libsndfile(np.tile(signal, (6, 1)), "s16", "WAV")
    reader = open_reader(replace_data_size(data, declared_bytes) + trailer, chunk_sizes)
    np.testing.assert_array_equal(np.concatenate(list(reader)), expected, strict=True)
    assert len(reader.warnings) == (declared_bytes == 4)


@pytest.mark.parametrize("container", ["WAV", "RF64"])
def test_pcm_reader_warns_of_concatenated_file(container):
    data, expected = encode_with_libsndfile(np.full((50, 2), 0.25), "s16", container)
    reader = open_reader(data + data, [64])
    np.testing.assert_array_equal(np.concatenate(list(reader)), expected)
    assert "another file" in reader.warnings[0]


@pytest.mark.parametrize("container", ["AU", "AIFF", "CAF", "W64"])
def test_pcm_reader_rejects_other_container_as_raw_pcm(container):
    with pytest.raises(InputError, match=f"stdin is {container}, .*pcm_f32le"):
        open_reader(encode_with_libsndfile(np.zeros((50, 2)), "s16", container)[0], [64], RATE, 2)


def test_pcm_reader_rejects_24_bits_in_4_bytes():
    with pytest.raises(InputError, match="S24_3LE"):
        open_reader(build_padded_24_bit_wav(np.zeros((50, 2), "<i4")), [64])
