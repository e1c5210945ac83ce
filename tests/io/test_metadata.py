"""The BWF time reference and track names."""

import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from bsscli.io import audio_writer
from bsscli.io.audio_formats import FORMATS
from bsscli.io.input_discovery import STDIN
from bsscli.io.metadata import read_channel_names, read_time_reference, read_track_names
from tests.support.audio_fixtures import RATE, write_audio_file
from tests.support.broadcast_wave import build_bext_chunk, build_chunk, build_ixml_chunk, insert_chunks

AUDIO = np.full((11, 2), 0.25)
TIME_REFERENCE = 2**33 + 5


@pytest.fixture
def path(tmp_path):
    return write_audio_file(tmp_path / "take.wav", AUDIO)


@pytest.mark.parametrize("position", ["before", "after"])
def test_read_time_reference_after_a_chunk_of_odd_size(path, position):
    assert read_time_reference(path) is None
    insert_chunks(path, **{position: build_chunk(b"JUNK", b"odd") + build_bext_chunk(TIME_REFERENCE)})
    assert read_time_reference(path) == TIME_REFERENCE


def test_read_time_reference_after_rf64_data(path):
    write_audio_file(path, AUDIO, format="RF64")
    assert b"data\xff\xff\xff\xff" in path.read_bytes()
    path.write_bytes(path.read_bytes() + build_bext_chunk(TIME_REFERENCE))
    assert read_time_reference(path) == TIME_REFERENCE


def test_read_time_reference_without_a_wav_file(tmp_path):
    for path in (STDIN, tmp_path, tmp_path / "missing.wav", write_audio_file(tmp_path / "take.flac", AUDIO)):
        assert read_time_reference(path) is None


@pytest.mark.parametrize("format_name", ["float32", "pcm16", "pcm24"])
@pytest.mark.parametrize("container", ["WAV", "RF64"])
def test_write_audio_stores_only_the_time_reference(path, monkeypatch, format_name, container):
    if container == "RF64":
        monkeypatch.setattr(audio_writer, "MAX_WAV_BYTES", 0)
    audio_writer.write_audio(path, AUDIO, RATE, FORMATS[format_name], time_reference=TIME_REFERENCE)
    content = path.read_bytes()
    assert content[content.index(b"bext") + 8 :].startswith(struct.pack("<338xQ", TIME_REFERENCE))  # no date or time
    assert b"PEAK" not in content
    assert soundfile.info(path).format == container
    np.testing.assert_array_equal(soundfile.read(path)[0], AUDIO)


@pytest.mark.parametrize(("time_reference", "expected"), [(None, None), (0, 0), (-1, 86400 * RATE - 1)])
def test_write_audio_time_reference_at_midnight(path, time_reference, expected):
    audio_writer.write_audio(path, AUDIO, RATE, FORMATS["pcm16"], time_reference=time_reference)
    assert read_time_reference(path) == expected


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        (b"sTAKE=4\r\nsTRK1=Anna\r\nsTRK2=Ben B\r\n", ["Anna", "Ben B"]),
        (b"zTRK10=Ben\r\nzTRK3=Anna\r\n", ["Anna", "Ben"]),
        (b"TRK1=Anna\r\n", ["Anna", None]),
        (b"sTRK1=\r\nsTRK2=B\x1bn\r\n", [None, "B\\x1bn"]),
        (b"sTRK2=Ben\r\n", [None, None]),
        (b"sTRK1=Mix\r\nsTRK2=Anna\r\nsTRK3=Ben\r\n", [None, None]),
    ],
)
def test_read_track_names_from_bext(path, description, expected):
    assert read_track_names(insert_chunks(path, build_bext_chunk(0, description)), 2) == expected


def test_read_track_names_prefers_ixml(path):
    insert_chunks(path, build_bext_chunk(0, b"sTRK1=a\r\nsTRK2=b"), build_ixml_chunk({2: "Zoë", 1: "A &amp; B"}))
    assert read_track_names(path, 2) == ["A & B", "Zoë"]


@pytest.mark.parametrize(
    "chunk",
    [
        build_chunk(b"iXML", b"<BWFXML><TRACK_LIST>"),
        build_chunk(b"iXML", b'<?xml version="1.0" encoding="unknown"?><BWFXML/>'),
        build_chunk(b"iXML", b'<?xml version="1.0" encoding="shift_jis"?><BWFXML/>'),
        build_ixml_chunk({1: "x" * 2**21}),
        build_ixml_chunk({1.5: "x"}),
        b"iXML\xff\xff\xff\xff<",
    ],
    ids=["truncated", "unknown_encoding", "multibyte_encoding", "oversized", "invalid_index", "invalid_size"],
)
def test_read_track_names_ignores_invalid_ixml(path, chunk):
    assert read_track_names(insert_chunks(path, build_bext_chunk(0, b"sTRK1=a\r\nsTRK2=b"), chunk), 2) == ["a", "b"]


@given(st.lists(st.tuples(st.sampled_from([b"bext", b"iXML", b"ds64", b"data"]), st.binary(max_size=40))))
def test_read_metadata_from_arbitrary_chunks(tmp_path_factory, chunks):
    path = tmp_path_factory.getbasetemp() / "arbitrary.wav"
    path.write_bytes(b"RF64\xff\xff\xff\xffWAVE" + b"".join(build_chunk(*chunk) for chunk in chunks))
    assert (read_time_reference(path), read_track_names(path, 2)) == (None, [None, None])


def test_read_channel_names_of_merged_files(path):
    insert_chunks(path, after=build_ixml_chunk({1: "Boom"}))
    mono_path = write_audio_file(path.with_name("anna.wav"), AUDIO[:, 0])
    assert read_channel_names([path], [2]) == ["Boom", None]
    assert read_channel_names([mono_path, path, STDIN], [1, 2, 1]) == ["anna", "Boom", "take_2", None]
