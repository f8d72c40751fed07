"""The file lock that lets only one process at a time refresh from a project directory."""

from contextlib import AbstractContextManager
from pathlib import Path

from creditsql.errors import DataError

STORE_DIRECTORY = "warehouse.store"


def lock_project_directory(project_directory: Path) -> AbstractContextManager[object]:
    """Acquire the lock for a `with` block. The operating system releases it if the process is killed.

    Raises:
        DataError: If another process holds the lock.
    """
    from filelock import FileLock, Timeout

    try:
        return FileLock(project_directory / STORE_DIRECTORY / "lock").acquire(blocking=False)
    except Timeout:
        raise DataError("Another refresh of this project is running. Try again when it has finished.") from None
