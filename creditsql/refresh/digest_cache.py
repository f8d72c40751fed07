"""Caches the digests of the portfolio's files, so that a refresh does not read unchanged files again."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path

from creditsql.backends.run_log import Digest
from creditsql.files import write_text
from creditsql.schema.frozen_model import FrozenModel


class FileBatch(FrozenModel):
    """Files that were read together. Their digests are valid until one of the files changes.

    Attributes:
        files: The signature of each file, by path.
        recipe: The hash of the settings that the files were read with.
        dates: The digest of each as-of date in the files.
    """

    files: dict[str, str]
    recipe: str
    dates: dict[date, Digest]


class _DigestCache(FrozenModel):
    batches: tuple[FileBatch, ...] = ()


def load_batches(cache_path: Path) -> list[FileBatch]:
    """Return the cached batches. A missing or corrupt cache has none, so all files are read again."""
    try:
        return list(_DigestCache.model_validate_json(cache_path.read_bytes()).batches)
    except OSError, ValueError:
        return []


def save_batches(cache_path: Path, batches: Iterable[FileBatch]) -> None:
    write_text(cache_path, _DigestCache(batches=tuple(batches)).model_dump_json())
