import ntpath
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bsscli.errors import UsageError
from bsscli.io.name_template import NameTemplate
from bsscli.io.output_directory import _RESULT_FILENAME_PATTERN


@pytest.mark.parametrize(
    ("template", "names", "expected"),
    [
        ("source_{index}", ["anna", None], ["source_1", "source_2"]),
        ("{input} {index:02} {name}", ["Zoë", None], ["talk 01 Zoë", "talk 02 2"]),
        ("{name}", ["../../x", "C:\\y", ".hidden. ", ".."], ["_.._x", "C__y", "hidden", "4"]),
        ("{name}", ["nul", "COM1.a", "{index}"], ["_nul", "_COM1.a", "{index}"]),
        ("{name}", ["Lav", "lav", "lav_1"], ["Lav_1_1", "lav_2", "lav_1"]),
        ("{name}", ["Residual", "mixture", "report"], ["Residual_1", "mixture_2", "report"]),
        ("{name}", ["Mixture mic2", "mixture_mic"], ["Mixture mic2_1", "mixture_mic"]),
        ("{name}", ["a b", "a_b", "\u00e9", "e\u0301"], ["a b_1", "a_b_2", "\u00e9_3", "e\u0301_4"]),
        ("{name}_{index}", ["é" * 500], ["é" * 40 + "_1"]),
    ],
)
def test_format_stems_examples(template, names, expected):
    assert NameTemplate(template).format_stems(names, "talk") == expected


NAMES = st.text(st.characters(exclude_categories=())) | st.text("aA_12. /") | st.sampled_from(["CON", "é" * 300])


@given(st.sampled_from(["{name}", "{input}.{name}", "{name}" * 9]), st.lists(NAMES | st.none(), max_size=16), NAMES)
def test_format_stems_are_portable_and_unique(template, names, input_stem):
    filenames = [stem + ".flac" for stem in NameTemplate(template).format_stems(names, input_stem)]
    assert len({unicodedata.normalize("NFC", filename).lower() for filename in filenames}) == len(names)
    for filename in filenames:
        assert _RESULT_FILENAME_PATTERN.fullmatch(filename)
        assert not ntpath.isreserved(filename)
        assert len(filename.encode()) <= 255


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("", "needs {index} or {name}"),
        ("{input}", "needs {index} or {name}"),
        ("{name", "unmatched brace"),
        ("{speaker}", "'{speaker}'"),
        ("{}", "'{}'"),
        ("{name.upper}", "'{name.upper}'"),
        ("{name!r}", "'{name!r}'"),
        ("{index:999999999}", "'{index:999999999}'"),
        ("../{name}", "contains '/'"),
        ("{name}?", "contains '?'"),
        (".{name}", "hide"),
        ("{name}.WAV", "--format"),
        ("x" * 81 + "{index}", "80 bytes"),
    ],
)
def test_name_template_refuses_invalid_text(template, message):
    with pytest.raises(UsageError, match=f"--name-template .*{re.escape(message)}"):
        NameTemplate(template)
