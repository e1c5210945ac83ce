"""Reading the containers that phones and cameras write."""

import os
from pathlib import Path

import av
import numpy as np
import pytest

from bsscli import extras
from bsscli.errors import InputError
from bsscli.io.audio_reader import open_audio_files, read_header
from tests.support.audio_fixtures import RATE, make_instantaneous_mixture

PCM = (make_instantaneous_mixture()[0] * 32768).astype(np.int16)


def write_container(path, codec="alac", track_count=1, **options):
    with av.open(path, "w", options=options) as container:
        for stream in [container.add_stream(codec, RATE, layout="stereo") for _ in range(track_count)]:
            frame = av.AudioFrame.from_ndarray(PCM.reshape(1, -1), "s16", "stereo")
            frame.rate, frame.pts = RATE, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    return Path(path)


@pytest.mark.parametrize(("suffix", "codec"), [("m4a", "alac"), ("mov", "pcm_s16le"), ("mkv", "flac")])
def test_audio_file_decodes_lossless_track_exactly(tmp_path, suffix, codec):
    path = write_container(tmp_path / f"talk.{suffix}", codec)
    with open_audio_files([path]) as (file,):
        np.testing.assert_array_equal(file[:], PCM / 32768)
        assert (file.rate, file.warnings) == (RATE, [])
    assert read_header(path) == (PCM.shape, RATE)


def test_audio_file_removes_aac_encoder_delay(tmp_path):
    with open_audio_files([write_container(tmp_path / "talk.mp4", "aac")]) as (file,):
        assert np.corrcoef(file[: len(PCM)][:, 0], PCM[:, 0])[0, 1] > 0.9
        assert not file.warnings


def test_audio_file_warns_of_unread_tracks(tmp_path):
    with open_audio_files([write_container(tmp_path / "talk.mp4", track_count=2)]) as (file,):
        assert "2 audio tracks" in file.warnings[0]


def test_audio_file_reports_truncated_mp4(tmp_path):
    paths = [write_container(tmp_path / "indexed.mp4", movflags="faststart"), write_container(tmp_path / "talk.mp4")]
    for path in paths:
        os.truncate(path, path.stat().st_size * 2 // 3)
    with open_audio_files(paths[:1]) as (file,):
        assert "truncated" in file.warnings[0]
    with pytest.raises(InputError, match="damaged or unfinished MP4"), open_audio_files(paths[1:]):
        pass


def test_audio_file_rejects_video_without_audio(tmp_path):
    with av.open(tmp_path / "film.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 25, width=16, height=16)
        frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
        container.mux([*stream.encode(frame), *stream.encode(None)])
    with pytest.raises(InputError, match="no audio track"), open_audio_files([tmp_path / "film.mp4"]):
        pass


def test_separate_fails_m4a_in_directory_without_video_extra(bss, monkeypatch):
    Path("in").mkdir()
    write_container("in/talk.m4a")
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    assert 'pip install ".[video]"' in bss("separate in", status=1).stderr
