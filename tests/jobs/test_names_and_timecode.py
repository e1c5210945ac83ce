"""Source names, --name-template and the BWF time reference, through the command line."""

import json
from pathlib import Path

import pytest

from bsscli.io.input_discovery import find_inputs
from bsscli.io.metadata import read_time_reference
from tests.support.audio_fixtures import (
    FAST_FLAGS,
    load_report,
    make_instantaneous_mixture,
    read_directory_bytes,
    write_audio_file,
    write_mixture,
)
from tests.support.broadcast_wave import build_bext_chunk, build_chunk, build_ixml_chunk, insert_chunks

RESULT_DIRECTORY = Path("separated/talk")
SEPARATE_BY_NAME = f"separate talk.wav {FAST_FLAGS} --ref-mic own --name-template {{name}}"


def write_named_mixture(first_name="Anna B", second_name="Ben #2"):
    insert_chunks(write_mixture("talk.wav", references=True), after=build_ixml_chunk({1: first_name, 2: second_name}))


def list_source_values(key, directory=RESULT_DIRECTORY):
    return [source.get(key) for source in load_report(directory)["sources"]]


def list_audio_filenames():
    return sorted(path.name for path in RESULT_DIRECTORY.glob("*.wav"))


@pytest.mark.parametrize("output_format", ["float32", "pcm24"])
def test_separate_copies_the_time_reference_to_every_output(bss, output_format):
    insert_chunks(write_mixture("talk.wav", count=3), build_bext_chunk(2**32 + 7))
    bss(f"separate talk.wav {FAST_FLAGS} -n 2 --html --format {output_format}")
    assert list_audio_filenames() == ["mixture.wav", "residual.wav", "source_1.wav", "source_2.wav"]
    assert {read_time_reference(path) for path in RESULT_DIRECTORY.glob("*.wav")} == {2**32 + 7}


def test_separate_resume_notices_a_changed_time_reference(bss):
    for time_reference in (1, 2):
        insert_chunks(write_mixture("talk.wav"), build_bext_chunk(time_reference))
        bss(f"separate talk.wav {FAST_FLAGS} --resume")
        assert read_time_reference(RESULT_DIRECTORY / "source_1.wav") == time_reference


@pytest.mark.parametrize("position", ["before", "after"])
@pytest.mark.parametrize("size", [3, 2**21])
def test_separate_with_malformed_metadata(bss, position, size):
    chunks = build_chunk(b"bext", b"\xff" * size) + build_chunk(b"iXML", b"<" * size)
    insert_chunks(write_mixture("talk.wav"), **{position: chunks})
    bss(SEPARATE_BY_NAME)
    assert list_source_values("file") == ["1.wav", "2.wav"]


@pytest.mark.parametrize(("ref_mic", "expected"), [("own", ["anna", "ben"]), ("1", [None, None])])
def test_separate_names_merged_sources_at_their_own_microphones(bss, ref_mic, expected):
    for name, channel in zip(["anna", "ben"], make_instantaneous_mixture()[0].T, strict=True):
        write_audio_file(f"{name}.wav", channel)
    stdout = bss(f"separate --merge anna.wav ben.wav {FAST_FLAGS} --ref-mic {ref_mic}").stdout
    assert list_source_values("name", "separated/anna") == expected
    assert ("source_2.wav: ben" in stdout) == (ref_mic == "own")


def test_separate_names_follow_the_selected_channels(bss):
    insert_chunks(write_mixture("talk.wav", count=3), after=build_ixml_chunk({1: "a", 2: "b", 3: "c"}))
    bss(f"{SEPARATE_BY_NAME} --channels 1,3")
    assert list_source_values("file") == ["a.wav", "c.wav"]


def test_separate_prefers_rttm_speakers_to_track_names(bss):
    write_named_mixture()
    Path("turns.rttm").write_text("SPEAKER talk 1 0 1 - - x - -\nSPEAKER talk 1 1 1 - - ../y - -\n")
    bss(f"{SEPARATE_BY_NAME} --rttm turns.rttm")
    assert list_source_values("name") == ["x", "../y"]
    assert list_source_values("file") == ["x.wav", "_y.wav"]


def test_separate_templated_result_works_with_the_page_rttm_evaluate_and_search(bss):
    write_named_mixture()
    bss(f"{SEPARATE_BY_NAME} --html")
    assert list_audio_filenames() == ["Anna B.wav", "Ben #2.wav", "mixture.wav", "mixture_mic2.wav"]
    assert 'src="Ben%20%232.wav"' in (RESULT_DIRECTORY / "report.html").read_text(encoding="utf-8")
    speaker_ids = {line.split()[7] for line in (RESULT_DIRECTORY / "speakers.rttm").read_text().splitlines()}
    assert speaker_ids == {"Anna_B", "Ben_#2"}
    evaluation = json.loads(bss("evaluate separated/talk -r talk.refs --json").stdout)
    assert [source["sdr"] for source in evaluation["sources"]] == pytest.approx(list_source_values("sdr"), abs=0.01)
    assert [recording.name for recording in find_inputs([Path()])] == ["talk.wav"]


def test_separate_resume_replaces_a_result_with_other_filenames(bss):
    write_named_mixture()
    bss(SEPARATE_BY_NAME)
    assert "skipped" in bss(f"{SEPARATE_BY_NAME} --resume").stdout
    write_named_mixture("anna b", "part_0")
    bss(f"{SEPARATE_BY_NAME} --resume")
    assert list_audio_filenames() == ["anna b.wav", "part_0.wav"]
    bss(f"{SEPARATE_BY_NAME} --resume --name-template {{input}}_{{index}}")
    assert list_audio_filenames() == ["talk_1.wav", "talk_2.wav"]


def test_separate_keeps_a_foreign_file_with_a_templated_name(bss):
    write_named_mixture()
    write_mixture(RESULT_DIRECTORY / "Anna B.wav")
    expected = read_directory_bytes("separated")
    assert "already exists" in bss(f"{SEPARATE_BY_NAME} --overwrite", status=1).stderr
    assert read_directory_bytes("separated") == expected


@pytest.mark.parametrize("listed_name", ["../kept.wav", "{directory}/kept.wav", "..\\kept.wav", "C:kept.wav"])
def test_separate_distrusts_a_report_that_lists_a_file_outside_its_directory(bss, talk, listed_name):
    bss(SEPARATE_BY_NAME)
    kept_path = write_mixture("separated/kept.wav")
    report = load_report()
    report["files"][listed_name.format(directory=kept_path.parent.resolve())] = ""
    (RESULT_DIRECTORY / "report.json").write_text(json.dumps(report))
    assert "no report lists it" in bss(SEPARATE_BY_NAME, status=1).stderr
    assert kept_path.exists()


def test_separate_refuses_an_invalid_template_before_reading_the_input(bss):
    assert "--name-template 'voice' needs" in bss("separate missing.wav --name-template voice", status=2).stderr
