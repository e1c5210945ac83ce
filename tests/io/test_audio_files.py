"""Reading and writing audio: containers, stdin, one file per microphone, and damaged files."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from bsscli.io import audio_writer
from bsscli.io.audio_reader import open_audio_files
from tests.support.audio_fixtures import (
    FAST_FLAGS,
    RATE,
    load_report,
    make_instantaneous_mixture,
    read_audio_file,
    read_directory_bytes,
    write_audio_file,
    write_mixture,
)
from tests.support.wav_fixtures import replace_data_size

MIXTURE = make_instantaneous_mixture()[0]
PCM = (MIXTURE * 32768).astype(np.int16)


def read_source_bytes(stem):
    return read_directory_bytes(f"separated/{stem}", "source_*")


@pytest.mark.parametrize(
    ("container", "subtype"), [("WAVEX", "PCM_24"), ("RF64", "PCM_16"), ("FLAC", "PCM_16"), ("CAF", "ALAC_16")]
)
def test_separate_output_is_independent_of_container(bss, container, subtype):
    bss(f"separate {FAST_FLAGS}", write_audio_file("talk.wav", PCM))
    expected = read_source_bytes("talk")
    bss(f"separate {FAST_FLAGS}", write_audio_file("elsewhere/talk.raw", PCM, subtype, format=container))
    assert read_source_bytes("talk") == expected


@pytest.mark.parametrize(("suffix", "subtype"), [("mp3", "MPEG_LAYER_III"), ("ogg", "VORBIS"), ("ogg", "OPUS")])
def test_audio_file_slices_lossy_formats_exactly(tmp_path, suffix, subtype):
    path = write_audio_file(tmp_path / f"talk.{suffix}", make_instantaneous_mixture(seconds=5)[0], subtype)
    expected = read_audio_file(path)
    with open_audio_files([path]) as (file,):
        assert (file.shape, file.warnings) == (expected.shape, [])
        for start in (30_001, 5, 17_000):
            np.testing.assert_allclose(file[start : start + 6000], expected[start : start + 6000], atol=1e-6)


@pytest.mark.parametrize(
    ("suffix", "subtype"),
    [(suffix, "PCM_16") for suffix in ("wav", "rf64", "w64", "aiff", "flac")] + [("ogg", "VORBIS"), ("mp3", None)],
)
def test_separate_warns_of_truncated_file(bss, suffix, subtype):
    path = write_audio_file(f"talk.{suffix}", make_instantaneous_mixture(seconds=6)[0], subtype)
    os.truncate(path, path.stat().st_size * 2 // 3)
    assert "truncated" in bss(f"separate {FAST_FLAGS}", path).stderr
    assert "truncated" in load_report()["warnings"][0]
    assert 2 * RATE < len(read_audio_file("separated/talk/source_1.wav")) < 5 * RATE


@pytest.mark.parametrize("declared_bytes", [2**32 - 1, 0x7FFFF000])
def test_separate_reads_stdin_with_placeholder_size(bss, declared_bytes):
    path = write_mixture("talk.wav")
    bss(f"separate talk.wav {FAST_FLAGS}")
    assert not bss(f"separate - {FAST_FLAGS}", stdin=replace_data_size(path.read_bytes(), declared_bytes)).stderr
    assert read_source_bytes("stdin") == read_source_bytes("talk")


def test_separate_merges_one_file_per_microphone(bss):
    bss(f"separate {FAST_FLAGS}", write_audio_file("talk.wav", PCM))
    bss(
        f"separate --merge {FAST_FLAGS}",
        write_audio_file("left.wav", PCM[:, 0]),
        write_audio_file("right.flac", PCM[:, 1]),
    )
    assert read_source_bytes("left") == read_source_bytes("talk")
    write_audio_file("16khz.wav", PCM[:, 1], rate=2 * RATE)
    assert "sample rate of 16000 Hz" in bss("separate --merge --no-sync left.wav 16khz.wav", status=1).stderr


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "cannot be opened"), (b"", "empty"), (b"<html>404</html>", "not audio")]
)
def test_separate_rejects_non_audio_without_output(bss, content, cause):
    if content is not None:
        Path("talk.wav").write_bytes(content)
    result = bss("separate talk.wav", status=1)
    assert result.stderr.startswith("Error: talk.wav ")
    assert cause in result.stderr
    assert not Path("separated").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject filenames that are not valid UTF-8")
def test_separate_accepts_and_escapes_non_utf8_filename(bss):
    stem = os.fsdecode(b"caf\xe9\x1b[2J")
    result = bss(f"separate {FAST_FLAGS}", write_mixture(f"{stem}.wav"))
    assert load_report(f"separated/{stem}")["input"] in result.stdout
    assert r"\x1b[2J" in result.stdout


@pytest.mark.parametrize(("format", "name"), [("pcm16", "source_1.wav"), ("flac", "source_1.flac")])
def test_separate_attenuates_integer_formats_to_avoid_clipping(bss, format, name):
    write_audio_file("talk.wav", 100 * MIXTURE, "FLOAT")
    bss(f"separate talk.wav {FAST_FLAGS} -o float")
    assert "attenuated" in bss(f"separate talk.wav {FAST_FLAGS} --format {format}").stderr
    gain = 10 ** (load_report()["output_gain_db"] / 20)
    assert gain < 0.1
    for number in "12":
        expected = gain * read_audio_file(f"float/talk/source_{number}.wav")
        np.testing.assert_allclose(
            read_audio_file(f"separated/talk/{name.replace('1', number)}"), expected, atol=2**-14
        )


def test_write_sources_omits_peak_chunk_timestamp(bss, talk):
    bss(f"separate talk.wav {FAST_FLAGS}")
    assert b"PEAK" not in Path("separated/talk/source_1.wav").read_bytes()[:200]


def test_write_sources_uses_rf64_above_wav_size_limit(bss, talk, monkeypatch):
    monkeypatch.setattr(audio_writer, "MAX_WAV_BYTES", 1000)
    bss(f"separate talk.wav {FAST_FLAGS}")
    info = soundfile.info("separated/talk/source_1.wav")
    assert (info.format, info.frames) == ("RF64", len(MIXTURE))
    assert b"PEAK" not in Path("separated/talk/source_1.wav").read_bytes()[:200]
