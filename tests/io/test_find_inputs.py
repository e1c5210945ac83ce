from pathlib import Path

from bsscli.io.input_discovery import find_inputs
from tests.support.audio_fixtures import FAST_FLAGS, write_mixture


def find_relative_paths(*input_paths, output_root=None):
    return [
        recording.relative_path.as_posix() for recording in find_inputs(list(map(Path, input_paths)), out=output_root)
    ]


def test_find_inputs_mirrors_directory_tree_and_skips_non_recordings(bss):
    for name in ("10.wav", "2.WAV", "day/1.flac", "2.refs/1.wav", "._2.wav", "out/x.wav"):
        write_mixture(f"in/{name}")
    Path("in/notes.txt").touch()
    Path("in/day/loop").symlink_to("..")
    bss(f"separate in/2.WAV -o in/old {FAST_FLAGS} -r in/10.wav")
    assert find_relative_paths("in", "in/2.WAV", output_root=Path("in/out")) == ["2", "10", "day/1"]


def test_find_inputs_assigns_unique_output_directories(bss):
    assert find_relative_paths("a/talk.wav", "b/talk.wav", "c.wav") == ["a/talk", "b/talk", "c"]
    assert find_relative_paths("talk.wav", "talk.flac") == ["talk.wav", "talk.flac"]
    assert find_relative_paths("...wav") == ["...wav"]
