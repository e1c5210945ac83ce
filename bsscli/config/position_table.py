"""The reader of --mic-positions files. A line with more than one interpretation is an error that names it."""

import csv
import math
import re
from dataclasses import dataclass

from bsscli.config import limits
from bsscli.config.side_files import read_limited_text
from bsscli.errors import UsageError

_AXIS_PATTERN = re.compile(r"(?:^|[\W_])([xyz])(?:$|[\W_])", re.IGNORECASE)
_NON_METER_UNIT_PATTERN = re.compile(
    r"(?<![a-z])(cm|mm|inch|inches|ft|feet|(centi|milli)met(re|er)s?)(?![a-z])", re.IGNORECASE
)
_SPREADSHEET_ERROR = r"([A-Z0/]+[!?]|N/A)"
_COMMENT_PATTERN = re.compile(rf"(^\s*#(?![\d,;\t])|(?<=[\d)])\s+#|\s#(?=\s[^\d\s]))(?!{_SPREADSHEET_ERROR}).*")
"""A # is data in a name, such as "Mic #1" or "#1", as the name of a column, and in a value such as #REF!."""
_VALUE_PATTERN = re.compile(rf"[-+\N{{MINUS SIGN}}]?[.,]?\d|#{_SPREADSHEET_ERROR}")
_ANNOTATION_PATTERN = re.compile(r" ?[(\[][^\d()\[\]]*[)\]]")
_AGGREGATE_PATTERN = re.compile(r"((grand|sub) ?)?(totals?|sum|mean|average)\W*", re.IGNORECASE)


@dataclass(frozen=True)
class _Line:
    path: str
    number: int
    text: str
    fields: list[str]

    @property
    def values(self) -> list[float | None]:
        return list(map(_parse_number, self.fields))

    @property
    def has_label(self) -> bool:
        return self.values[0] is None

    def get_coordinates(self, columns: list[int] | None = None) -> list[float] | None:
        """Return the values of `columns`, by default all but a label, or None unless they are two or three numbers."""
        values = self.values
        columns = columns or list(range(self.has_label, len(values)))
        coordinates = [value for index in columns if index < len(values) and (value := values[index]) is not None]
        return coordinates if len(coordinates) == len(columns) in (2, 3) else None

    def find_axes(self) -> list[tuple[str, int]]:
        """Return the sorted pairs (axis, column index) of a header, and an empty list for any other line."""
        matches = enumerate(map(_AXIS_PATTERN.search, self.fields))
        axes = sorted((match[1].lower(), index) for index, match in matches if match)
        return axes if {"x", "y"} <= dict(axes).keys() and set(self.values) == {None} else []

    def build_error(self, problem: str) -> UsageError:
        return UsageError(f"{self.path}, line {self.number}, {self.text[:60]!r}, {problem}.")


def read_position_table(path: str) -> list[list[float]]:
    """Return the rows x y [z] of the file. A header selects the columns; without one, all numbers are coordinates."""
    text = read_limited_text(path, limits.MAX_POSITIONS_BYTES, "--mic-positions")
    lines = [
        _Line(path, number, line, fields)
        for number, line in enumerate(text.splitlines(), start=1)
        if (fields := _split_fields(_COMMENT_PATTERN.sub("", line)))
    ]
    first_row_index = next((index for index, line in enumerate(lines) if line.get_coordinates()), len(lines))
    for index in reversed(range(first_row_index)):
        if lines[index].find_axes():
            return _read_named_columns(lines[index], lines[index + 1 :])
    # A title has no values, and differs from the rows in its field count. Otherwise it may be a damaged row.
    while len(lines) > 1 and len(lines[0].fields) != len(lines[-1].fields):
        if any(map(_VALUE_PATTERN.match, lines[0].fields)):
            break
        del lines[0]
    return _read_unnamed_columns(lines) if lines else []


def _read_named_columns(header: _Line, lines: list[_Line]) -> list[list[float]]:
    axes = header.find_axes()
    if unit := _NON_METER_UNIT_PATTERN.search(header.text):
        raise header.build_error(f"says {unit[0]}; give the positions in meters")
    if len(dict(axes)) < len(axes):
        raise header.build_error("has two columns for one axis; rename or delete one")
    rows = []
    for line in lines:
        rows.append(_parse_row(line, [index for _, index in axes]))
        if any(value is not None for value in line.values[len(header.fields) :]):
            raise line.build_error("has more fields than the header; quote any field that contains the delimiter")
        if lines[0].fields[0] and not line.fields[0]:
            raise line.build_error("has an empty first field; name the microphone, or delete the line")
    return rows


def _read_unnamed_columns(lines: list[_Line]) -> list[list[float]]:
    rows = []
    for line in lines:
        rows.append(_parse_row(line, None))
        if (line.has_label, len(line.fields)) != (lines[0].has_label, len(lines[0].fields)):
            raise line.build_error(
                f"differs from line {lines[0].number}; the rows must be all x y or all x y z, all with or all "
                "without a name"
            )
    distinct_indices = {row[0] for row in rows if row[0] >= 0 and row[0].is_integer()}
    if len(distinct_indices) == len(rows) and len({tuple(row[1:]) for row in rows}) > 1:
        raise lines[0].build_error(
            "starts a column that may be x or an index; add a header such as 'mic x y' or 'x y z'"
        )
    return rows


def _parse_row(line: _Line, columns: list[int] | None) -> list[float]:
    if any(map(_AGGREGATE_PATTERN.fullmatch, line.fields)):
        raise line.build_error("is an aggregate of other rows, not a microphone; delete it")
    coordinates = line.get_coordinates(columns)
    if coordinates is None or (not columns and line.has_label and _is_invalid_value(line.fields[0])):
        raise line.build_error(
            "must contain x y [z] in meters; correct it, start it with '# ' if it is a comment, or name the columns "
            "in a header such as 'mic x y'"
        )
    if not all(map(math.isfinite, coordinates)):
        raise line.build_error("has a coordinate that is not a finite number; correct it")
    return coordinates


def _is_invalid_value(label: str) -> bool:
    return bool(re.match(rf"#{_SPREADSHEET_ERROR}|[-+]?\d*[.,]\d", label))


def _split_fields(line: str) -> list[str]:
    """Split `line` into fields. With semicolon, tab or space delimiters, a comma is a decimal separator."""
    line = _ANNOTATION_PATTERN.sub("", line).lstrip(" ([").rstrip(" )],")
    is_space_separated = re.search(r"\d +[-+\d]", line) and not re.search(r"\D,|,\D", line)
    delimiter = next(
        (candidate for candidate in ";\t," if candidate in line and not (candidate == "," and is_space_separated)), " "
    )
    fields = [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _parse_number(field: str) -> float | None:
    try:
        return float(field.replace("\N{MINUS SIGN}", "-").replace(",", "."))
    except ValueError:
        return None
