"""Locates the package's data directories: `sql` and `warehouse`."""

from importlib.resources import files
from pathlib import Path


def locate_resource_directory(name: str) -> Path:
    """Return the data directory `name`.

    A wheel has it inside the package. In a checkout, and so in an editable install, it is beside the package.

    Raises:
        FileNotFoundError: The installation lacks the directory, or the package is not on a file system.
    """
    package = files("creditsql")
    if isinstance(package, Path):
        for directory in (package / name, package.parent / name):
            if directory.is_dir():
                return directory
    raise FileNotFoundError(f"The directory {name!r} is missing from {package}. Reinstall creditsql.")
