"""Every input gets its own result directory inside --out."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bsscli.errors import UsageError
from bsscli.io.input_discovery import find_inputs

# Few distinct names, so that most examples have collisions.
audio_paths = st.builds(
    lambda directories, stem, suffix: Path(*directories, stem + suffix),
    st.lists(st.sampled_from(["a", "b", "talk"]), max_size=2),
    st.sampled_from(["a", "talk"]),
    st.sampled_from([".wav", ".flac"]),
)
audio_path_lists = st.lists(audio_paths, min_size=2, max_size=10)


def assert_unique_output_paths(recordings, expected_inputs):
    assert sorted(recording.paths[0] for recording in recordings) == sorted(set(expected_inputs))
    output_paths = [recording.relative_path for recording in recordings]
    assert len(set(output_paths)) == len(output_paths)
    assert all(path.parts and not path.is_absolute() and ".." not in path.parts for path in output_paths)


@given(audio_path_lists)
def test_find_inputs_gives_files_unique_output_paths(paths):
    assert_unique_output_paths(find_inputs(paths), paths)


@given(audio_path_lists, st.data())
def test_find_inputs_output_paths_are_independent_of_argument_order(paths, data):
    assert set(find_inputs(data.draw(st.permutations(paths)))) == set(find_inputs(paths))


@given(audio_path_lists, st.data())
def test_find_inputs_gives_overlapping_directories_unique_output_paths(relative_paths, data):
    with tempfile.TemporaryDirectory() as root:
        paths = [Path(root, path) for path in relative_paths]
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        # Each file is given by name or through one of its ancestors.
        arguments = [Path(root, data.draw(st.sampled_from([path, *path.parents]))) for path in relative_paths]
        assert_unique_output_paths(find_inputs(arguments), paths)


def test_find_inputs_rejects_unresolvable_collision():
    with pytest.raises(UsageError, match=r"talk\.wav and talk\.wav\.wav would share an output directory"):
        find_inputs([Path("talk.wav"), Path("talk.flac"), Path("talk.wav.wav")])
