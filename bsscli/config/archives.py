"""Models and filters: NumPy archives of a JSON header and arrays, read without pickle up to a size limit."""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bsscli.config.side_files import read_limited_bytes
from bsscli.errors import UsageError
from bsscli.text import escape_unprintable

_ZIP_SIGNATURE = b"PK\x03\x04"


@dataclass(frozen=True)
class ArchiveFormat:
    kind: str
    version: int
    """`kind` and `version` are stored in the header. The other fields are parts of error messages."""
    parameter: str
    description: str
    remedy: str

    def serialize_header(self, fields: dict[str, Any]) -> np.ndarray:
        """Return the `header` entry of an archive: `kind`, `version` and `fields`, as JSON."""
        return np.array(json.dumps({"kind": self.kind, "format": self.version} | fields))

    def read_bytes(self, path: Path, max_bytes: int) -> bytes:
        try:
            return read_limited_bytes(path, max_bytes, self.parameter)
        except OSError as error:
            raise UsageError(
                f"{escape_unprintable(path)} cannot be opened: {error.strerror}. Check the path."
            ) from None

    def read[Value](
        self, path: Path, max_bytes: int, build: Callable[[dict[str, Any], dict[str, np.ndarray]], Value]
    ) -> Value:
        """Return `build(header, arrays)`. Any exception from `build` means that the file is damaged."""
        name, content = escape_unprintable(path), self.read_bytes(path, max_bytes)
        wrong_kind_error = UsageError(f"{name} is not {self.description}. Check the path given as {self.parameter}.")
        if not content.startswith(_ZIP_SIGNATURE):
            raise wrong_kind_error
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as archive:
                # zipfile reads no more of an entry than its stated size.
                if sum(entry.file_size for entry in archive.zip.infolist()) > max_bytes:
                    raise UsageError(
                        f"{name}, decompressed, exceeds the limit of {max_bytes / 1e6:g} MB for {self.parameter}; "
                        "check the path, or give a smaller file."
                    )
                header = json.loads(archive["header"].item()) if "header" in archive else {}
                if header.get("kind") != self.kind:
                    raise wrong_kind_error
                if header["format"] != self.version:
                    raise UsageError(
                        f"{name} has format {header['format']!r}, but this version of bss reads format {self.version}. "
                        f"Update bss, or {self.remedy}."
                    )
                return build(header, {key: archive[key] for key in archive if key != "header"})
        except UsageError:
            raise
        except Exception:  # zipfile, zlib, NumPy and json each raise several exception types.
            raise UsageError(f"{name} is damaged. Copy the file again, or {self.remedy}.") from None
