"""Atomic file writes that tolerate concurrent and killed processes."""

import hashlib
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from filelock import FileLock

_MAX_LOCK_ATTEMPTS = 100


@contextmanager
def open_staging_directory(target: Path) -> Iterator[Path]:
    """Yield an empty staging directory on the file system of `target`, locked against other processes.

    Its name derives from the target's name, so the next run removes the files that a killed run left. It ignores
    case, as some file systems do.
    """
    staging_root = target.parent / f".bss-{hashlib.sha256(os.fsencode(target.name.casefold())).hexdigest()[:16]}"
    missing_parents = list(takewhile(lambda parent: not parent.exists(), staging_root.parents))
    staging_directory = staging_root / "drafts"
    try:
        with _hold_lock(staging_root / "lock"):
            try:
                shutil.rmtree(staging_directory, ignore_errors=True)
                staging_directory.mkdir()
                yield staging_directory
            finally:
                shutil.rmtree(staging_directory, ignore_errors=True)
    finally:
        with suppress(OSError):  # a non-empty directory is still in use
            for directory in (staging_root, *missing_parents):
                directory.rmdir()


@contextmanager
def replace_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `target` if the block succeeds."""
    if target.exists() and not target.is_file():  # such as /dev/stdout, which must not be replaced
        yield target
        return
    target = target.resolve()
    with open_staging_directory(target) as staging_directory:
        yield staging_directory / target.name
        (staging_directory / target.name).replace(target)


@contextmanager
def _hold_lock(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on the file at `path`, and remove the file afterward."""
    lock = FileLock(path)
    for retries_left in reversed(range(_MAX_LOCK_ATTEMPTS)):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire()
            break
        except FileNotFoundError, FileExistsError:  # the previous holder may have just removed the directory
            if not retries_left:
                raise
    try:
        yield
    finally:
        # filelock discards a lock on an unlinked file. On Windows this fails, and the release removes the file.
        with suppress(OSError):
            path.unlink()
        lock.release()


@contextmanager
def defer_signals() -> Iterator[None]:
    """Defer SIGINT and SIGTERM until the block exits."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pending_signals: list[int] = []
    previous_handlers = {
        signal_number: signal.signal(
            signal_number, lambda received_signal, frame: pending_signals.append(received_signal)
        )
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
        for received_signal in pending_signals:
            signal.raise_signal(received_signal)
