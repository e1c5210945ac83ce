"""Quantization, the headers of unfinished files, and the checks that precede a separation."""

import numpy as np
import pytest
import soundfile

from bsscli.io.audio_formats import FORMATS
from bsscli.io.audio_writer import write_audio
from bsscli.jobs import separation
from bsscli.jobs.streaming import write_to_files
from tests.support.audio_fixtures import RATE, make_modulated_noise, read_audio_file, write_audio_file


@pytest.mark.parametrize(("format_name", "bit_depth"), [("pcm16", 16), ("pcm24", 24), ("flac", 24)])
def test_write_audio_rounds_to_nearest_integer(tmp_path, format_name, bit_depth):
    full_scale = 2 ** (bit_depth - 1)
    write_audio(tmp_path / "out", np.array([[-1.6], [-0.4], [0.4], [1.6]]) / full_scale, RATE, FORMATS[format_name])
    assert list(read_audio_file(tmp_path / "out") * full_scale) == [-2, 0, 0, 2]


def test_write_to_files_keeps_headers_valid_after_each_block(tmp_path):
    audio = make_modulated_noise(seconds=0.3).astype(np.float32)
    snapshots = []

    def iterate_blocks():
        for block in np.split(audio, 3):
            yield block
            snapshots.append(read_audio_file(tmp_path / "source_2.wav"))

    write_to_files(iterate_blocks(), tmp_path, 2, RATE, overwrite=False)
    for snapshot, sample_count in zip(snapshots, (800, 1600, 2400), strict=True):
        np.testing.assert_array_equal(snapshot, audio[:sample_count, 1])
    assert soundfile.info(tmp_path / "source_2.wav").frames == len(audio)


@pytest.mark.parametrize(
    ("rate", "channel_count", "cause"), [(RATE, 9, "at most 8 channels, not 9"), (96_001, 2, "rate of 96001 Hz")]
)
def test_separate_checks_flac_limits_before_separating(bss, monkeypatch, rate, channel_count, cause):
    monkeypatch.delattr(separation, "separate_recording")
    write_audio_file("talk.wav", make_modulated_noise(channel_count, rate / RATE), rate=rate)
    assert cause in bss("separate talk.wav --format flac --ref-mic all", status=1).stderr


@pytest.mark.parametrize(
    ("reference_count", "last_sample", "cause"), [(17, 0, "at most 16"), (8, 0, "too short"), (2, np.nan, "not finite")]
)
def test_separate_checks_references_before_separating(bss, monkeypatch, reference_count, last_sample, cause):
    monkeypatch.delattr(separation, "separate_recording")
    audio = make_modulated_noise(seconds=0.5)
    write_audio_file("talk.wav", audio)
    for index in range(reference_count):
        write_audio_file(f"talk.refs/{index}.wav", np.append(audio[1:, 0], last_sample), "FLOAT")
    assert cause in bss("separate talk.wav", status=1).stderr
