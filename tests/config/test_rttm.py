import os
from pathlib import Path

import pytest

from bsscli.config.limits import MAX_RTTM_BYTES
from bsscli.config.options import Options
from bsscli.errors import InputError, UsageError

FIRST_LINE = "SPEAKER talk 1 1.500 0.250 <NA> <NA> zoë <NA> <NA>\n"
SECOND_LINE = "SPEAKER talk 1 0.100 1.600 <NA> <NA> bob <NA> <NA>\n"


@pytest.fixture
def parse_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def parse_content(text, encoding="utf-8"):
        Path("turns.rttm").write_bytes(text.encode(encoding))
        return Options(rttm="turns.rttm").rttm

    return parse_content


@pytest.mark.parametrize(
    "text",
    [
        FIRST_LINE + SECOND_LINE,
        "\ufeff" + (FIRST_LINE + "\n" + SECOND_LINE).replace("\n", "\r\n"),
        (FIRST_LINE + SECOND_LINE).replace(" ", " \t"),
        (FIRST_LINE + SECOND_LINE).replace(" <NA>\n", "\n").replace("talk 1", "talk 0"),
        FIRST_LINE.replace("zoë <NA>", "zoë 0.93") + SECOND_LINE.replace("\n", " extra"),
        ";; comment\nSPKR-INFO talk 1 <NA> <NA> <NA> unknown bob <NA> <NA>\n" + FIRST_LINE + SECOND_LINE,
    ],
)
def test_parse_rttm_sorts_the_turns_of_each_dialect(parse_text, text):
    assert parse_text(text).to_rows() == (("bob", 0.1, 1.7), ("zoë", 1.5, 1.75))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SPEAKER", "SPEKAER"),
        (" <NA> <NA>\n", "\n"),
        ("0.100", "0,100"),
        ("0.100", "-0.1"),
        ("0.100", "nan"),
        ("1.600", "0"),
        ("1.600", "inf"),
        ("bob", "<NA>"),
        ("bob", "Speaker 2"),
        ("talk", "my talk"),
        ("\n", FIRST_LINE),
    ],
)
def test_parse_rttm_names_the_malformed_line(parse_text, old, new):
    with pytest.raises(UsageError, match=r"turns\.rttm, line 3,"):
        parse_text(FIRST_LINE + "\n" + SECOND_LINE.replace(old, new))


@pytest.mark.parametrize(
    ("text", "encoding", "message"), [("", "utf-8", "no SPEAKER"), (FIRST_LINE, "utf-16", "UTF-8")]
)
def test_parse_rttm_rejects_unusable_file(parse_text, text, encoding, message):
    with pytest.raises(UsageError, match=message):
        parse_text(text, encoding)


def test_parse_rttm_rejects_missing_or_oversized_file(tmp_path):
    path = tmp_path / "turns.rttm"
    with pytest.raises(UsageError, match="cannot be read"):
        Options(rttm=path)
    path.touch()
    os.truncate(path, MAX_RTTM_BYTES + 1)
    with pytest.raises(UsageError, match="limit of 32 MB"):
        Options(rttm=path)


def test_parse_rttm_names_the_invalid_row():
    with pytest.raises(UsageError, match="row 2,"):
        Options(rttm=[("a", 0, 1), ("b", 2, 1)])


def test_select_recording_needs_a_matching_id_unless_both_sides_have_one_recording(parse_text):
    single = parse_text(FIRST_LINE)
    several = parse_text(FIRST_LINE + SECOND_LINE.replace("talk", "other"))
    assert several.select_recording("talk", is_only_input=False) == single
    assert single.select_recording("renamed", is_only_input=True) == single
    with pytest.raises(InputError, match=r"'renamed', only 'talk' \(line 1\)"):
        single.select_recording("renamed", is_only_input=False)
    with pytest.raises(InputError, match=r"'other' \(line 2\)"):
        several.select_recording("renamed", is_only_input=True)
    with pytest.raises(InputError, match="several recording ids"):
        several.get_turns()
