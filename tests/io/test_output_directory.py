"""A result is published atomically, and replaces only files that bss owns."""

import errno
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from bsscli.jobs import separation
from tests.support.audio_fixtures import BSS_EXECUTABLE, FAST_FLAGS, load_report, read_directory_bytes, write_mixture

SEPARATE_COMMAND = f"separate talk.wav {FAST_FLAGS}"
RESULT_DIRECTORY = Path("separated/talk")


def test_publish_result_replaces_only_owned_files(bss):
    write_mixture("talk.wav", count=3)
    bss(SEPARATE_COMMAND)
    for name in ("notes.txt", "source_7.wav"):
        (RESULT_DIRECTORY / name).write_text("mine")
    bss(f"{SEPARATE_COMMAND} -n 2 --format flac")
    assert read_directory_bytes(RESULT_DIRECTORY).keys() == {
        "residual.flac",
        "speakers.rttm",
        "notes.txt",
        "source_7.wav",
        "source_1.flac",
        "source_2.flac",
        "report.json",
    }


def test_check_replaceable_requires_overwrite_for_different_audio(bss, talk):
    bss(SEPARATE_COMMAND)
    previous_files = read_directory_bytes("separated")
    write_mixture("talk.wav", seed=1)
    assert "--overwrite" in bss(SEPARATE_COMMAND, status=1).stderr
    assert read_directory_bytes("separated") == previous_files
    bss(f"{SEPARATE_COMMAND} --overwrite")
    assert read_directory_bytes("separated") != previous_files


@pytest.mark.parametrize("name", ["report.json", "source_1.wav", "source_2.wav"])
def test_check_replaceable_rejects_unowned_file(bss, talk, name):
    RESULT_DIRECTORY.mkdir(parents=True)
    (RESULT_DIRECTORY / name).write_text("{}")
    assert f"{name} already exists" in bss(f"{SEPARATE_COMMAND} --overwrite", status=1).stderr
    assert read_directory_bytes("separated") == {f"talk/{name}": b"{}"}


def test_check_replaceable_rejects_input_file(bss, talk):
    bss(SEPARATE_COMMAND)
    assert "its own input" in bss(f"{SEPARATE_COMMAND} -r {RESULT_DIRECTORY}/source_2.wav --overwrite", status=1).stderr
    assert "a result would replace it" in bss(f"{SEPARATE_COMMAND} {RESULT_DIRECTORY}/source_2.wav", status=2).stderr


def test_read_report_rejects_paths_outside_result_directory(bss, talk):
    bss(SEPARATE_COMMAND)
    Path("separated/unrelated.wav").touch()
    (RESULT_DIRECTORY / "report.json").write_text(
        (RESULT_DIRECTORY / "report.json").read_text().replace('"source_2.wav"', '"../unrelated.wav"')
    )
    bss(SEPARATE_COMMAND, status=1)
    assert Path("separated/unrelated.wav").exists()


def patch_output_blocks(monkeypatch, transform_block):
    original_separate_recording = separation.separate_recording

    def separate_recording(*arguments, **keywords):
        result = original_separate_recording(*arguments, **keywords)
        return replace(result, blocks=map(transform_block, result.blocks))

    monkeypatch.setattr(separation, "separate_recording", separate_recording)


def raise_interrupt(block):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("transform_block", "status", "message"),
    [(raise_interrupt, 130, "Interrupted"), (lambda block: block + np.nan, 1, "not finite")],
)
def test_separate_keeps_previous_result_on_failure(bss, talk, monkeypatch, transform_block, status, message):
    bss(SEPARATE_COMMAND)
    previous_files = read_directory_bytes("separated")
    patch_output_blocks(monkeypatch, transform_block)
    assert message in bss(SEPARATE_COMMAND, status=status).stderr
    assert read_directory_bytes("separated") == previous_files


def test_publish_result_recovers_from_interrupted_replacement(bss, talk, monkeypatch):
    bss(SEPARATE_COMMAND)
    previous_files = read_directory_bytes("separated", "*.wav")
    original_replace = Path.replace

    def replace(source, target):
        if target.name == "source_2.wav":
            raise OSError(errno.EIO, "Input/output error")
        return original_replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        bss(SEPARATE_COMMAND, status=1)
    assert not (RESULT_DIRECTORY / "report.json").exists()
    bss(f"{SEPARATE_COMMAND} --resume")
    assert read_directory_bytes("separated", "*.wav") == previous_files
    assert read_directory_bytes(RESULT_DIRECTORY).keys() == {*load_report()["files"], "report.json"}


def test_separate_checks_disk_space_before_separation(bss, talk, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda directory: SimpleNamespace(free=1000))
    monkeypatch.delattr(separation, "separate_recording")
    assert "Free some space" in bss(SEPARATE_COMMAND, status=1).stderr


def test_separate_leaves_no_output_after_write_error(talk):
    size_limited_command = ["sh", "-c", f'ulimit -f 20; exec "$0" {SEPARATE_COMMAND}', BSS_EXECUTABLE]
    process = subprocess.run(size_limited_command, capture_output=True, text=True)
    assert process.returncode == 1
    assert "talk.wav: The audio could not be written" in process.stderr
    assert not Path("separated").exists()
