"""The output and exit status of `bss separate`, `bss evaluate` and `bss methods`."""

import json
import os
import re
import subprocess
from pathlib import Path

import fast_bss_eval
import numpy as np
import pytest

import bsscli
from bsscli.config.options import DECLARATIONS, format_flag
from bsscli.methods.registry import METHODS
from tests.support.audio_fixtures import (
    BSS_EXECUTABLE,
    FAST_FLAGS,
    RATE,
    SAMPLE_DIRECTORY,
    load_report,
    make_instantaneous_mixture,
    make_modulated_noise,
    read_audio_file,
    write_audio_file,
    write_mixture,
)


@pytest.mark.parametrize(
    ("scene", "source_count"),
    [("two_talkers", 2), ("three_talkers", 3), ("two_instruments", 2), ("four_microphones", 2)],
)
def test_separate_executable_separates_sample_scenes(tmp_path, scene, source_count):
    command = [BSS_EXECUTABLE, "separate", SAMPLE_DIRECTORY / f"{scene}.wav", "--sources", str(source_count)]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    output_directory = tmp_path / "separated" / scene
    entries = load_report(output_directory)["sources"]
    assert np.mean([entry["sdr_improvement"] for entry in entries]) > 15

    references = np.stack([read_audio_file(path) for path in sorted((SAMPLE_DIRECTORY / f"{scene}.refs").iterdir())])
    sdr, permutation = fast_bss_eval.sdr(
        references, np.stack([read_audio_file(output_directory / entry["file"]) for entry in entries]), return_perm=True
    )
    assert permutation.tolist() == list(range(source_count))
    assert [entry["sdr"] for entry in entries] == pytest.approx(sdr, abs=0.01)
    assert f"{entries[0]['sdr']:.2f}" in process.stdout


def test_separate_without_references_reports_null_metrics_and_prints_no_hint(bss):
    result = bss(f"separate {FAST_FLAGS}", write_mixture("talk.wav"))
    assert "auxiva, 2 sources, 32 ms window" in result.stdout
    assert "reference" not in result.output
    assert (load_report()["format"], load_report()["method"], load_report()["options"]["hop"]) == (1, "auxiva", 64)
    assert {load_report()["sources"][0][name] for name in ("sdr", "sdr_improvement", "sir", "sar", "si_sdr")} == {None}


def test_separate_reference_flag_overrides_references_directory(bss, talk):
    bss(f"separate talk.wav {FAST_FLAGS} -r talk.refs/2.wav -r talk.refs/1.wav")
    assert [Path(source["reference"]).name for source in load_report()["sources"]] == ["2.wav", "1.wav"]


@pytest.mark.parametrize("ref_mic", ["2", "own", "all"])
def test_separate_scores_each_image_at_its_reference_microphone(bss, ref_mic):
    sources = make_modulated_noise()
    images = [np.outer(sources[:, 0], [1, -0.5]), np.outer(sources[:, 1], [0.5, 1])]
    write_audio_file("talk.wav", sum(images))
    for index, image in enumerate(images):
        write_audio_file(f"talk.refs/{index}.wav", image)
    bss(f"separate talk.wav {FAST_FLAGS} --ref-mic {ref_mic}")
    for entry, image in zip(load_report()["sources"], images, strict=True):
        channel_index = entry["microphones"][0] - 1
        mixture_sdr = fast_bss_eval.sdr(image.T[None, channel_index], sum(images).T[None, channel_index])[0]
        assert entry["sdr"] - entry["sdr_improvement"] == pytest.approx(mixture_sdr, abs=0.02)
    evaluation = json.loads(bss("evaluate separated/talk -r talk.refs --mix talk.wav --json").stdout)
    for actual, expected in zip(evaluation["sources"], load_report()["sources"], strict=True):
        assert actual["sdr_improvement"] == pytest.approx(expected["sdr_improvement"], abs=0.002)


def test_separate_prints_microphone_and_direction_of_each_source(bss):
    stdout = bss("separate --ref-mic own --mic-spacing 0.1", SAMPLE_DIRECTORY / "two_talkers.wav").stdout
    for source in load_report("separated/two_talkers")["sources"]:
        expected = f"{source['file']}: microphone {source['microphones'][0]}, from {source['direction_degrees']:.0f}°"
        assert expected in stdout


@pytest.mark.parametrize(
    ("audio", "rate", "expected_message"),
    [
        (make_modulated_noise(1), 2 * RATE, "sample rate"),
        (make_modulated_noise(1, 1), RATE, "lasts 1.00 s"),
        (make_modulated_noise(3), RATE, "3 channels"),
    ],
)
def test_separate_rejects_incompatible_reference(bss, talk, audio, rate, expected_message):
    error = bss("separate talk.wav -r", write_audio_file("wrong.wav", audio, rate=rate), status=1).stderr
    assert "wrong.wav" in error
    assert expected_message in error


def test_separate_prefixes_pipeline_error_with_file_name(bss):
    result = bss("separate", write_audio_file("mono.wav", make_modulated_noise(1)), status=1)
    assert result.stderr.startswith("Error: mono.wav: ")


@pytest.mark.parametrize(
    ("options", "expected_pattern"),
    [
        ("-m nonesuch", "method 'nonesuch'"),
        ("-m auxiva --bases 2", "auxiva .*--bases"),
        ("--hop x", "--hop must be .*, not 'x'"),
        ("--format mp3", "--format.*'mp3' is not one of"),
        ("b.wav -r c.wav", "--reference .*recording"),
        ("--scheduler nonesuch:// --jobs 2", "With --scheduler.*omit --jobs"),
    ],
)
def test_separate_reports_usage_error_before_opening_files(bss, options, expected_pattern):
    error = bss(f"separate missing.wav {options}", status=2).stderr
    assert re.search(expected_pattern, error), error
    assert "missing.wav" not in error


def test_separate_json_prints_one_line_per_input(bss, talk):
    line = json.loads(bss(f"separate talk.wav {FAST_FLAGS} --json").stdout)
    assert line == load_report() | {"status": "done", "output": str(Path("separated/talk"))}
    assert json.loads(bss("separate gone.wav --json", status=1).stdout)["status"] == "failed"


@pytest.mark.parametrize("quiet", ["", "--quiet"])
def test_separate_draws_progress_bar_on_terminal_unless_quiet(talk, quiet):
    termios = pytest.importorskip("termios")
    parent_fd, child_fd = os.openpty()
    termios.tcsetwinsize(child_fd, (24, 80))
    subprocess.run([BSS_EXECUTABLE, *f"separate talk.wav {FAST_FLAGS} {quiet}".split()], stderr=child_fd, check=True)
    os.write(child_fd, b".")
    assert (b"ETA" in os.read(parent_fd, 4096)) == (not quiet)
    os.close(child_fd)
    os.close(parent_fd)


def test_evaluate_matches_metrics_of_separate(bss, talk):
    bss(f"separate talk.wav {FAST_FLAGS}")
    evaluation = json.loads(
        bss("evaluate separated/talk -r talk.refs/2.wav -r talk.refs/1.wav --mix talk.wav --json").stdout
    )
    for actual, expected in zip(evaluation["sources"], load_report()["sources"], strict=True):
        for name in ("reference", "sdr", "sdr_improvement", "sir", "sar", "si_sdr"):
            assert actual[name] == pytest.approx(expected[name], abs=0.002)


def test_evaluate_reports_scored_channel(bss, talk):
    write_audio_file("stereo.wav", make_instantaneous_mixture()[1])
    result = bss("evaluate stereo.wav -r talk.refs --channel 2")
    assert "only channel 2" in result.stderr
    assert "2.wav" in result.stdout
    assert "no channel 3" in bss("evaluate stereo.wav -r talk.refs --channel 3", status=1).stderr


def test_methods_lists_every_registered_method(bss):
    listed_names = [line.split()[0] for line in bss("methods").stdout.splitlines() if line]
    assert {"auto", *METHODS} <= set(listed_names)
    for name, method in METHODS.items():
        stdout = bss("methods", name.upper()).stdout
        assert method.paper in stdout
        assert all(format_flag(option) in stdout for option in method.defaults)


def test_methods_rejects_unknown_name(bss):
    assert "method 'nonesuch'" in bss("methods nonesuch", status=2).stderr


def test_help_lists_every_option_and_examples(bss):
    stdout = bss("separate --help").stdout
    assert all(format_flag(name) in stdout for name in DECLARATIONS)
    landmarks = ["A podcast", "A meeting", "One voice in noise", "--out DIR", "--fft-size", "Method-specific", "--nu"]
    assert sorted(landmarks, key=stdout.index) == landmarks
    assert bss("--version").stdout == f"bss {bsscli.__version__}\n"


def test_shell_completion_suggests_method_names():
    completion_variables = {"_BSS_COMPLETE": "bash_complete", "COMP_WORDS": "bss separate -m ilr", "COMP_CWORD": "3"}
    process = subprocess.run([BSS_EXECUTABLE], env=os.environ | completion_variables, capture_output=True, text=True)
    assert "plain,ilrma" in process.stdout.split()
