"""CSV output that is safe from formula injection in spreadsheets."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path


def format_csv_field(value: object) -> str:
    """Format `value` as text. A string that a spreadsheet would evaluate as a formula gets a leading apostrophe."""
    if isinstance(value, str):
        return "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return "" if value is None else str(round(value, 3) if isinstance(value, float) else value)


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, str]]) -> None:
    """Write `rows` of fields from `format_csv_field`.

    Every field is quoted, so that a spreadsheet whose delimiter is a semicolon cannot split a filename. Excel
    needs the byte order mark to decode UTF-8.
    """
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, columns, quoting=csv.QUOTE_ALL, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
