"""Size-limited reading of the files that options name."""

import os
from pathlib import Path

from bsscli.errors import UsageError

_BLOCK_BYTES = 2**20


def read_limited_bytes(path: str | Path, max_bytes: int, flag: str) -> bytes:
    """Read the file given to the option `flag`. A regular file over `max_bytes` is rejected before any read."""
    with Path(path).open("rb") as file:
        stated_bytes, read_bytes, blocks = os.fstat(file.fileno()).st_size, 0, list[bytes]()
        # A pipe states no size, so the bytes are counted too.
        while max(stated_bytes, read_bytes) <= max_bytes:
            if not (block := file.read(_BLOCK_BYTES)):
                return b"".join(blocks)
            blocks.append(block)
            read_bytes += len(block)
    raise UsageError(
        f"{path} exceeds the limit of {max_bytes / 1e6:g} MB for {flag}; check the path, or give a smaller file."
    )


def read_limited_text(path: str, max_bytes: int, flag: str) -> str:
    try:
        return read_limited_bytes(path, max_bytes, flag).decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror}); check {flag}.") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8, or check {flag}.") from None
