"""The ownership of the file descriptors that libsndfile receives."""

import os
import sys
from typing import IO, Any

IS_WINDOWS = sys.platform == "win32"


def build_descriptor_arguments(binary_file: IO[bytes]) -> dict[str, Any]:
    """Return the `file` and `closefd` arguments of a SoundFile that reads or writes `binary_file` and leaves it open.

    On Windows, libsndfile would close only the handle of a duplicate, and leak its descriptor. Elsewhere it gets a
    duplicate, because a system's older libsndfile may ignore `closefd` when it rejects a file.
    """
    descriptor = binary_file.fileno()
    return {"file": descriptor if IS_WINDOWS else os.dup(descriptor), "closefd": not IS_WINDOWS}
