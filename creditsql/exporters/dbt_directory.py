"""Writes a dbt export to a directory that may hold the user's files, and their edits to an earlier export."""

import hashlib
from collections.abc import Collection, Mapping
from pathlib import Path

from creditsql.diagnostics import log
from creditsql.errors import ProjectError
from creditsql.files import write_text
from creditsql.schema.frozen_model import FrozenModel

MODELS_DIRECTORY = "models/creditsql"
DBT_PROJECT_FILE = "dbt_project.yml"
PROFILES_FILE = "profiles.yml"
SOURCES_FILE = f"{MODELS_DIRECTORY}/sources.yml"
_EDITABLE_FILES = (DBT_PROJECT_FILE, PROFILES_FILE, SOURCES_FILE)
_MANIFEST_FILE = f"{MODELS_DIRECTORY}/.exported.json"  # beside the models, so that it is copied with them

ChecksumsByFile = dict[str, tuple[str, ...]]


class _ExportManifest(FrozenModel):
    """The checksums of each exported file. After an interrupted export, a file has more than one."""

    files: ChecksumsByFile


def write_export(directory: Path, files: Mapping[str, str]) -> None:
    """Write `files` to `directory`, and delete the obsolete files of an earlier export.

    The user's edits to dbt_project.yml, profiles.yml and sources.yml are kept.

    Args:
        directory: The dbt project, as an absolute path.
        files: The text of each file, by relative path.

    Raises:
        ProjectError: The user edited any other exported file. Nothing is written.
    """
    manifest = _read_manifest(directory)
    user_files = set()
    for name in {**files, **manifest}:
        if not _is_user_file(directory / name, manifest.get(name, ()), files.get(name)):
            continue
        if name not in _EDITABLE_FILES:
            raise ProjectError(
                f"{directory / name} differs from what creditsql exported, so nothing was written. "
                "Move or delete that file, or export to another directory."
            )
        user_files.add(name)
    if SOURCES_FILE in user_files:
        log.warning(f"{SOURCES_FILE} has been edited, and is kept. To regenerate it, delete it and export again.")
    if DBT_PROJECT_FILE in user_files and PROFILES_FILE not in manifest:
        user_files.add(PROFILES_FILE)  # in the user's own dbt project, a new profiles.yml would shadow their profile

    files_to_write = {name: text for name, text in files.items() if name not in user_files}
    new_checksums: ChecksumsByFile = {
        name: (_compute_checksum(text.encode()),) for name, text in files_to_write.items()
    }
    # Record the old and new checksums first, so that after an interruption either version counts as exported.
    both_checksums = {name: manifest.get(name, ()) + checksums for name, checksums in new_checksums.items()}
    _write_manifest(directory, manifest | both_checksums)
    for name, text in files_to_write.items():
        write_text(directory / name, text)
    for name in manifest.keys() - files.keys() - user_files:
        (directory / name).unlink(missing_ok=True)
    kept_checksums = {name: checksums for name, checksums in manifest.items() if name in user_files}
    _write_manifest(directory, kept_checksums | new_checksums)


def _is_user_file(path: Path, exported_checksums: Collection[str], new_text: str | None) -> bool:
    """Return whether `path` exists, and matches neither an earlier export nor this one."""
    if not path.exists():
        return False
    if not path.is_file():
        return True
    checksum = _compute_checksum(path.read_bytes())
    if checksum in exported_checksums:
        return False
    return new_text is None or checksum != _compute_checksum(new_text.encode())


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]  # Git may convert the line endings


def _read_manifest(directory: Path) -> ChecksumsByFile:
    """Return the manifest's entries for paths inside `directory`. Without a manifest, no file counts as exported."""
    try:
        manifest = _ExportManifest.model_validate_json((directory / _MANIFEST_FILE).read_bytes())
    except OSError, ValueError:
        return {}
    return {
        name: checksums
        for name, checksums in manifest.files.items()
        if (directory / name).resolve().is_relative_to(directory)
    }


def _write_manifest(directory: Path, files: ChecksumsByFile) -> None:
    write_text(directory / _MANIFEST_FILE, _ExportManifest(files=files).model_dump_json(indent=1) + "\n")
