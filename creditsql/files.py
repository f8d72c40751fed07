"""Atomic file writes, after whose failure the previous contents remain, and detection of modified files."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from creditsql.errors import DataError


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the block raises no exception.

    Missing parent directories are created. The temporary name ends in `.draft`, by which the warehouse's store
    recognises the files that a killed process left behind.

    Raises:
        DataError: The block or the rename raised `OSError`.
    """
    temporary_path = path.with_name(f".{path.name}.{uuid4().hex[:8]}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        if os.path.lexists(temporary_path):
            temporary_path.unlink()


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically and durably, as UTF-8 with LF line endings.

    Raises:
        DataError: The file cannot be written.
    """
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")
        sync_file(temporary_path)


def sync_file(path: Path) -> None:
    """Flush the file to disk, so that it survives a power failure."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def read_file_signatures(paths: Iterable[Path]) -> dict[str, str]:
    """Return, by path, a string that changes when the file does. A file that does not exist has no entry.

    It includes the ctime, which no tool can set, so a copy that preserves the mtime is still detected.
    """
    signatures = {}
    for path in paths:
        with suppress(FileNotFoundError):
            stat = path.stat()
            signatures[str(path)] = f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}:{stat.st_ino}"
    return signatures


@contextmanager
def detect_modification(paths: Iterable[Path]) -> Iterator[None]:
    """Raise DataError if one of `paths` is modified or deleted during the block, even if the block fails."""
    signatures = read_file_signatures(paths)
    try:
        yield
    finally:
        current_signatures = read_file_signatures(map(Path, signatures))
        for path, signature in signatures.items():
            if current_signatures.get(path) != signature:
                raise DataError(f"{path} changed while it was being read. Run the command again once it is complete.")
