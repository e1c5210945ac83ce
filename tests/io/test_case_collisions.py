from pathlib import Path

import pytest

from bsscli.io.input_discovery import find_inputs


@pytest.mark.parametrize(
    ("names", "expected_paths"),
    [
        (["a/Talk.wav", "b/talk.wav"], ["a/Talk", "b/talk"]),
        (["Talk.wav", "talk.flac"], ["Talk.wav", "talk.flac"]),
        (["Talk.wav", "talk.wav"], ["Talk.wav", "talk.wav"]),
        (["a/\u00e9.wav", "b/e\u0301.wav"], ["a/\u00e9", "b/e\u0301"]),
    ],
)
def test_find_inputs_disambiguates_names_that_macos_equates(names, expected_paths):
    inputs = find_inputs(list(map(Path, names)))
    assert [recording.relative_path.as_posix() for recording in inputs] == expected_paths
