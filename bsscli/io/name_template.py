"""--name-template: portable and unique file stems for the sources, from arbitrary names."""

import ntpath
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bsscli.errors import UsageError
from bsscli.io.audio_formats import AUDIO_SUFFIXES
lazy from bsscli.io.output_directory import is_reserved_stem

DEFAULT_NAME_TEMPLATE = "source_{index}"
_MAX_FIELD_BYTES = 80
_MAX_STEM_BYTES = 200
"""File systems allow 255 bytes, which must also hold the suffix and an index that resolves a collision."""
_FIELD = re.compile(r"index(:0[1-9]d?)?|name|input")
_INVALID_CHARACTER = re.compile('[<>:"/\\\\|?*\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]')
"""What Windows forbids in a filename, control characters, bidirectional overrides and non-UTF-8 bytes."""


@dataclass(frozen=True)
class NameTemplate:
    """A format string with the fields {index}, {name} and {input}. An invalid one raises UsageError."""

    text: str = DEFAULT_NAME_TEMPLATE

    def __post_init__(self) -> None:
        if fault := _find_template_fault(self.text):
            raise UsageError(f"--name-template {self.text!r} {fault}. An example is '{{index:02}}_{{name}}'.")

    @property
    def uses_name(self) -> bool:
        return any(field == "name" for _, field, _, _ in string.Formatter().parse(self.text))

    def format_stems(self, source_names: Sequence[str | None], input_stem: str) -> list[str]:
        """Return one stem per source. Stems that would collide get the 1-based source index appended."""
        stems = [self._format_stem(index, name, input_stem) for index, name in enumerate(source_names, start=1)]
        reserved_stems = [stem for stem in stems if is_reserved_stem(_get_collision_key(stem))]
        key_counts = Counter(map(_get_collision_key, [*stems, *reserved_stems]))
        for index, stem in enumerate(stems):
            if key_counts[_get_collision_key(stem)] > 1:
                while _get_collision_key(stems[index]) in key_counts:
                    stems[index] += f"_{index + 1}"
                key_counts[_get_collision_key(stems[index])] = 1
        return stems

    def _format_stem(self, index: int, name: str | None, input_stem: str) -> str:
        name, input_stem = (_sanitize_text(text, _MAX_FIELD_BYTES) for text in (name or "", input_stem))
        stem = self.text.format(index=index, name=name or index, input=input_stem or "input")
        stem = _sanitize_text(stem, _MAX_STEM_BYTES)
        return f"_{stem}" if ntpath.isreserved(stem) else stem


def _find_template_fault(text: str) -> str | None:
    try:
        parts = list(string.Formatter().parse(text))
    except ValueError:
        return "has an unmatched brace"
    for _, field, format_spec, conversion in parts:
        if field is not None:
            full_field = field + (f"!{conversion}" if conversion else "") + (f":{format_spec}" if format_spec else "")
            if not _FIELD.fullmatch(full_field):
                return f"has the field {'{' + full_field + '}'!r}, which is not {{index}}, {{name}} or {{input}}"
    literal_text = "".join(literal for literal, *_ in parts)
    if match := _INVALID_CHARACTER.search(literal_text):
        return f"contains {match[0]!r}, which a portable filename cannot; --out sets the directory"
    if not {"index", "name"} & {field for _, field, _, _ in parts}:
        return "needs {index} or {name}, so that the sources get different filenames"
    if text.lstrip().startswith("."):
        return "starts with a period, which would hide the files"
    if (suffix := Path(text).suffix).lower() in AUDIO_SUFFIXES:
        return f"ends in {suffix}; omit the suffix, which --format sets"
    if len(literal_text.encode()) > _MAX_FIELD_BYTES:
        return f"has more than {_MAX_FIELD_BYTES} bytes of fixed text"
    return None


def _sanitize_text(text: str, max_bytes: int) -> str:
    """Replace invalid characters, truncate to `max_bytes` of UTF-8, and strip outer periods and whitespace."""
    text = re.sub(r"^[.\s]+", "", _INVALID_CHARACTER.sub("_", text))
    return re.sub(r"[.\s]+$", "", text.encode()[:max_bytes].decode(errors="ignore"))


def _get_collision_key(stem: str) -> str:
    """Return a key that is equal for stems that are the same filename on Windows or macOS, or the same RTTM id."""
    return re.sub(r"\s", "_", unicodedata.normalize("NFD", stem).upper().casefold())
