"""The audio of a file is found by its size and structure, whatever its header declares."""

import io
import struct

import numpy as np
import pytest
import soundfile

from bsscli.io import containers
from bsscli.io.audio_reader import open_audio_files, read_header
from tests.support.audio_fixtures import RATE, make_instantaneous_mixture
from tests.support.wav_fixtures import TRAILERS, build_padded_24_bit_wav, build_riff_chunk, replace_data_size

MIXTURE = make_instantaneous_mixture()[0]
ID3V2_TAG = b"ID3\x03\0\0\0\0\x01\x00" + b"\x55" * 128


def encode_audio(container, subtype="PCM_16", endian="FILE", audio=MIXTURE):
    """Return the file's bytes, and the samples that libsndfile decodes from them."""
    buffer = io.BytesIO()
    soundfile.write(buffer, audio, RATE, subtype, endian, container)
    return buffer.getvalue(), soundfile.read(io.BytesIO(buffer.getvalue()), dtype="float32", always_2d=True)[0]


def assert_reads_samples(directory, data, expected, warning=None):
    (path := directory / "talk").write_bytes(data)
    with open_audio_files([path]) as (file,):
        np.testing.assert_array_equal(file[:], expected)
        np.testing.assert_array_equal(file[1001:2000], expected[1001:2000])
        assert [warning in message for message in file.warnings] == ([True] if warning else [])


@pytest.mark.parametrize("sample_count", [0, 1000])
@pytest.mark.parametrize(
    "encoding",
    [(container, "PCM_24") for container in ("WAV", "WAVEX", "RF64", "W64", "AIFF", "CAF", "AU")]
    + [("WAV", "FLOAT", "BIG"), ("AIFF", "PCM_16", "LITTLE"), ("CAF", "FLOAT", "LITTLE"), ("AU", "ULAW")],
    ids="-".join,
)
def test_audio_file_recovers_audio_after_stale_header(tmp_path, encoding, sample_count):
    data, expected = encode_audio(*encoding)
    offset = containers.locate_audio_data(io.BytesIO(data)).offset
    stale_header = encode_audio(*encoding, audio=MIXTURE[:sample_count])[0][:offset]
    assert_reads_samples(tmp_path, stale_header + data[offset:], expected, "stale header")
    assert read_header(tmp_path / "talk") == (expected.shape, RATE)


def test_audio_file_recovers_compressed_audio_after_stale_header(tmp_path):
    data, expected = encode_audio("WAV", "IMA_ADPCM")
    assert_reads_samples(tmp_path, replace_data_size(data, 512), expected, "stale header")


@pytest.mark.parametrize("container", ["CAF", "AU"])
def test_audio_file_warns_of_truncated_data(tmp_path, container):
    data, expected = encode_audio(container)
    assert_reads_samples(tmp_path, data[:-40_000], expected[:-10_000], "truncated")


@pytest.mark.parametrize("trailer", [*TRAILERS, b"".join(TRAILERS), ID3V2_TAG, b"TAG" + b"a" * 125])
@pytest.mark.parametrize(("declared_bytes", "warning"), [(MIXTURE.size * 2, None), (2**32 - 1, None), (400, "stale")])
def test_audio_file_excludes_trailing_metadata(tmp_path, trailer, declared_bytes, warning):
    data, expected = encode_audio("WAV")
    assert_reads_samples(tmp_path, replace_data_size(data, declared_bytes) + trailer, expected, warning)


@pytest.mark.parametrize("trailer", [b"Xy_1\x04\0\0\0abcd", TRAILERS[0][:-5], bytes(4096), bytes(6) + TRAILERS[0]])
def test_audio_file_excludes_unknown_chunk_truncated_chunk_and_padding(tmp_path, trailer):
    data, expected = encode_audio("WAV")
    assert_reads_samples(tmp_path, data + trailer, expected)


@pytest.mark.parametrize(
    ("container", "trailer"),
    [
        ("AIFF", b"ID3 " + struct.pack(">I", len(ID3V2_TAG)) + ID3V2_TAG),
        ("CAF", b"info" + struct.pack(">Q", 8) + b"abcdefgh"),
        ("W64", b"list" + bytes(12) + struct.pack("<Q", 32) + b"abcdefgh"),
        ("RF64", TRAILERS[2]),
    ],
)
def test_audio_file_excludes_trailing_metadata_of_other_containers(tmp_path, container, trailer):
    data, expected = encode_audio(container)
    assert_reads_samples(tmp_path, data + trailer, expected)


def test_audio_file_excludes_malformed_chunk_within_riff_size(tmp_path):
    data, expected = encode_audio("WAV")
    assert_reads_samples(tmp_path, build_riff_chunk(b"RIFF", data[8:] + b"Xy_1\xff\xff\0\0abcdefgh"), expected)


def test_audio_file_recovers_samples_that_resemble_chunk_header(tmp_path):
    data = encode_audio("WAV")[0]
    data = data[:444] + b"abcd\x10\0\0\0" + data[452:]
    expected = soundfile.read(io.BytesIO(data), dtype="float32")[0]
    assert_reads_samples(tmp_path, replace_data_size(data, 400), expected, "stale")


def test_audio_file_warns_of_concatenated_file(tmp_path):
    data, expected = encode_audio("WAV")
    assert_reads_samples(tmp_path, data + data, expected, "another file")


@pytest.mark.parametrize(
    "pad", [lambda x: x, lambda x: x & 0xFFFFFF, lambda x: x << 8], ids=["sign_extended", "zero_padded", "left"]
)
def test_audio_file_reads_24_bits_in_4_bytes_at_true_level(tmp_path, pad):
    samples = np.rint(MIXTURE * 2**23).astype("<i4")
    assert_reads_samples(tmp_path, build_padded_24_bit_wav(pad(samples)), samples / 2**23)


@pytest.mark.parametrize("prefix", [bytes(300), ID3V2_TAG + bytes(300), bytes(300) + ID3V2_TAG])
def test_audio_file_skips_leading_mp3_padding(tmp_path, prefix):
    data, expected = encode_audio("MP3", "MPEG_LAYER_III")
    (path := tmp_path / "talk.mp3").write_bytes(prefix + data)
    with open_audio_files([path]) as (file,):
        np.testing.assert_allclose(file[:], expected, atol=1e-6)
        assert not file.warnings


WAV_SPEAKER_ORDER = ["FL", "FR", "FC", "LFE", "BL", "BR", "BC", "SL", "SR"]


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
@pytest.mark.parametrize(
    "layout",
    [
        "FL FC FR",
        "FL FR BL BR",
        "FL FC FR BL BR",
        "FL FC FR BL BR LFE",
        "FL FC FR SL SR BC LFE",
        "FL FC FR SL SR BL BR LFE",
    ],
)
def test_audio_file_puts_ogg_channels_in_wav_order(tmp_path, subtype, layout):
    speakers = layout.split()
    data, decoded = encode_audio("OGG", subtype, audio=make_instantaneous_mixture(len(speakers), 0.3)[0])
    order = np.argsort([WAV_SPEAKER_ORDER.index(speaker) for speaker in speakers])
    assert_reads_samples(tmp_path, data, decoded[:, order])
