"""Parsing and validation of --mic-positions and --mic-spacing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bsscli
from bsscli.config.options import Options
from bsscli.config.positions import MicrophonePositions, MicrophoneSpacing
from tests.support.option_strategies import position_rows


@pytest.mark.parametrize(
    "text",
    [
        "0.05 0\n0 -0.1\n",
        "\ufeffx,y\r\n0.05,0\r\n0,-0.1\r\n,\r\n",
        "Array 2\n\nmic;y (m);x (m)\n1;0;0,05\n2;-0,1;0\n",
        '"left","0,05","0"\n"right","0","-0,1"\n',
        "# 11 cm apart\n  0.05\t0\t0  # front\n  0\t\N{MINUS SIGN}1e-1\t0\n",
        "0,05 0\n0 -0,1",
        "(0.05, 0)\n(0, -0.1)",
        "mic,x,y\nMic #1,0.05,0\nMic #2,0,-0.1\n",
        "Mic #1,0.05,0 #front\nMic # 2,0,-0.1\n",
        "#1,0.05,0\n#2,0,-0.1\n",
        "#,y,x\n0,0,0.05\n1,-0.1,0\n",
        "The table array\n0.05 0\n0 -0.1\n",
    ],
)
def test_positions_file_accepts_common_table_formats(tmp_path, text):
    (tmp_path / "array.txt").write_text(text, "utf-8", newline="")
    assert Options(mic_positions=tmp_path / "array.txt").mic_positions == ((0.05, 0, 0), (0, -0.1, 0))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 0\n4 0\n8 0\n", "centimeters"),
        ("x (cm),y (cm)\n0,0\n1,0\n", "says cm"),
        ("#REF!,0\n0.1,0\n0.2,0\n", "line 1"),
        ("0,#REF!\n0.1,0\n0.2,0\n", "line 1"),
        ("0 0\n0.1 0 0\n", "all x y or all x y z"),
        ("0 0\n0.1 0\n0 0\n", "1 and 3 at the same position"),
        ("1 0 0\n2 0.1 0\n", "x or an index"),
        ("0,-0.5,0\n1,0.5,0\n", "line 1, .* x or an index"),
        ("Mic 0 0 0\nMic 1 0.1 0\n", "x or an index"),
        ("left 0.3\nmiddle 0.1 0\nright 0.2 0\n", "line 1"),
        ("0.3m,0m\n0.1,0\n0.2,0\n", "line 1"),
        ("left,?,?\nmiddle,0.1,0\nright,0.2,0\n", "line 1"),
        ("radius,angle\n0.1,0\n0.1,1.57\n", "line 1"),
        ("mic,x,y\na,0.1,0\nb,0.2,0\nTotal,0.3,0\n", "line 4, .* aggregate"),
        ("mic,x,y\na,0.1,0\nb,0.2,0\n,0.3,0\n", "line 4"),
        ("0.1,0\n0.2,0\nSumme,0.3,0\n", "line 3"),
        ("mic x y\nMic 1 0 0\nMic 2 0.1 0\n", "line 2, .* more fields"),
        ("x,y,x error\n0,0,0.1\n0.1,0,0.2\n", "two columns"),
        pytest.param("a" * 200_000, "limit of 0.1 MB", id="oversized"),
        pytest.param("0.5 0\n" * 1025, "at most 1024", id="too_many_rows"),
        ("0 nan\n0.1 0\n", "line 1, .* finite"),
    ],
)
def test_positions_file_rejects_invalid_or_ambiguous_tables(tmp_path, text, cause):
    (tmp_path / "array.txt").write_text(text)
    with pytest.raises(bsscli.UsageError, match=cause):
        Options(mic_positions=tmp_path / "array.txt")


def test_mic_spacing_rejects_centimeters():
    with pytest.raises(bsscli.UsageError, match=r"give 0\.0566"):
        Options(mic_spacing=5.66)


@pytest.fixture(scope="module")
def positions_path(tmp_path_factory):
    """Return a path that each Hypothesis example overwrites."""
    return tmp_path_factory.mktemp("positions") / "array.txt"


def pad_to_three_dimensions(rows):
    return tuple((*row, *[0] * (3 - len(row))) for row in rows)


@given(position_rows())
def test_microphone_positions_parses_python_rows(rows):
    assert MicrophonePositions().parse(rows) == pad_to_three_dimensions(rows)
    assert MicrophonePositions().parse(np.array(rows)) == pad_to_three_dimensions(rows)


@pytest.mark.parametrize(
    ("delimiter", "decimal_separator"),
    [(",", "."), (", ", "."), (" ", "."), ("\t", "."), (";", "."), (" ", ","), ("\t", ","), (";", ",")],
)
@given(
    rows=position_rows(),
    has_header=st.booleans(),
    has_labels=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    data=st.data(),
)
def test_microphone_positions_reads_written_table(
    positions_path, delimiter, decimal_separator, rows, has_header, has_labels, newline, encoding, data
):
    axes = range(len(rows[0]))
    columns = data.draw(st.permutations(axes)) if has_header else axes
    table = [["label"] * has_labels + ["xyz"[axis] for axis in columns]] * has_header
    for number, row in enumerate(rows, start=1):
        fields = [str(row[axis]).replace(".", decimal_separator) for axis in columns]
        table.append([f"mic{number}"] * has_labels + fields)
    positions_path.write_text("\n".join(map(delimiter.join, table)), encoding, newline=newline)
    assert MicrophonePositions().parse(positions_path) == pad_to_three_dimensions(rows)


@given(rows=position_rows(), invalid_field=st.sampled_from(["#REF!", "#N/A", "#DIV/0!", "0.1.2"]), data=st.data())
def test_microphone_positions_names_line_of_invalid_field(positions_path, rows, invalid_field, data):
    table = [list("xyz"[: len(rows[0])]), *([str(coordinate) for coordinate in row] for row in rows)]
    line_index = data.draw(st.integers(1, len(rows)))
    table[line_index][data.draw(st.integers(0, len(rows[0]) - 1))] = invalid_field
    positions_path.write_text("\n".join(map(",".join, table)))
    with pytest.raises(bsscli.UsageError, match=f"line {line_index + 1},"):
        MicrophonePositions().parse(positions_path)


@given(position_rows(), st.data())
def test_microphone_positions_names_coincident_microphones(rows, data):
    index = data.draw(st.integers(0, len(rows) - 1))
    with pytest.raises(bsscli.UsageError, match=f"microphones {index + 1} and {len(rows) + 1} at the same position"):
        MicrophonePositions().parse([*rows, rows[index]])


@given(st.binary() | st.text('0123456789.,;-e \t\n\r"#()xyz').map(str.encode))
def test_microphone_positions_raises_only_usage_error_on_arbitrary_file(positions_path, content):
    positions_path.write_bytes(content)
    try:
        positions = MicrophonePositions().parse(positions_path)
    except bsscli.UsageError as error:
        assert str(positions_path) in str(error)
    else:
        assert MicrophonePositions().parse(positions) == positions


@given(st.floats(0.001, 2))
def test_microphone_spacing_parses_meters(spacing):
    assert MicrophoneSpacing().parse(str(spacing)) == spacing
