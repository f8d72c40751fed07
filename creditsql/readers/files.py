"""Expands a path, a glob or a directory into files, and names their format."""

import glob
import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote

from creditsql.errors import DataError, suggest_closest

FileFormat = Literal["text", "parquet", "workbook", "sas", "stata", "arrow", "json", "delta"]

DELTA_LOG = "_delta_log"
_FORMAT_BY_SUFFIX: dict[str, FileFormat] = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".sas7bdat", ".xpt"), "sas"),
    **dict.fromkeys((".feather", ".arrow", ".arrows", ".ipc"), "arrow"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    ".dta": "stata",
}
_UNSUPPORTED_SUFFIXES = {
    "ORC": ".orc",
    "Avro": ".avro",
    "SPSS": ".sav .zsav .por",
    "R": ".rds .rda .rdata",
    "pickle": ".pkl .pickle",
    "HDF5": ".h5 .hdf .hdf5",
    "database": ".db .sqlite .sqlite3 .duckdb .mdb .accdb .dbf",
    "XML": ".xml",
    "document": ".pdf .doc .docx .htm .html .numbers",
    "archive": ".tar .tgz .7z .rar .lz4",
}
# Spark's markers such as _SUCCESS, Excel's lock files, directory metadata, documentation and checksums.
_AUXILIARY_NAME = re.compile(r"_[^=]*|~\$.*|thumbs\.db|desktop\.ini|readme.*|.*\.(md|crc|md5|sha\d*)", re.IGNORECASE)


class InputFile(NamedTuple):
    path: Path  # after decompression
    label: str  # the original path, relative to the source's root

    def parse_partition(self) -> dict[str, str]:
        """Return the keys and values of the directories such as `year=2024` below the source's root."""
        pairs = [directory.partition("=") for directory in Path(self.label).parent.parts]
        return {unquote(key): unquote(value) for key, separator, value in pairs if key and separator}


def find_root(pattern: str | os.PathLike[str]) -> Path:
    """Return the deepest existing directory of `pattern`. Its name is literal, even if it contains wildcards."""
    path = Path(pattern).expanduser()
    return next(directory for directory in (path, *path.parents) if directory.is_dir())


def find_files(pattern: str) -> list[Path]:
    """Return the sorted files that a path, a glob or a directory denotes. A Delta table's files are its commits.

    Raises:
        DataError: No file matches, or the matches belong to a table whose transaction log lists its live files.
    """
    path, root = Path(pattern).expanduser(), find_root(pattern)
    if path.is_file():
        return [path]
    if commits := sorted((path / DELTA_LOG).glob("*.json")):
        return commits
    relative_pattern = "**/*" if root == path else os.fspath(path.relative_to(root))
    matches = [Path(name) for name in glob.glob(relative_pattern, root_dir=root, recursive=True)]  # noqa: PTH207
    if not relative_pattern.startswith("_"):
        matches = [match for match in matches if not any(map(_AUXILIARY_NAME.fullmatch, match.parts))]
    files = sorted(root / match for match in matches if not (root / match).is_dir())
    if not files:
        hint = suggest_closest(path.name, (file.name for file in root.iterdir()))
        raise DataError(f"No file matches {pattern}.{hint}")
    for directory in {parent for file in files if file.suffix == ".parquet" for parent in file.absolute().parents}:
        if (directory / DELTA_LOG).is_dir() or (directory / ".hoodie").is_dir():
            raise DataError(
                f"{pattern} matches files of the Delta or Hudi table {directory}, which may hold deleted rows. "
                "Name a Delta table's own directory, or export the table to Parquet."
            )
    return files


def detect_format(file: InputFile) -> FileFormat:
    """Return the format that the file's extension implies. An unknown extension means delimited text.

    Raises:
        DataError: The extension is that of an unsupported format.
    """
    suffix = file.path.suffix.lower()
    for name, suffixes in _UNSUPPORTED_SUFFIXES.items():
        if suffix in suffixes.split():
            raise DataError(f"{file.label} is in an unsupported format ({name}). Export the loans to Parquet or CSV.")
    return "delta" if file.path.parent.name == DELTA_LOG else _FORMAT_BY_SUFFIX.get(suffix, "text")


def find_copies(files: Sequence[InputFile]) -> Iterator[tuple[InputFile, InputFile]]:
    """Yield each pair of files with the same bytes and partition. Only files of equal size are read."""
    keys = [(file.path.stat().st_size, str(file.parse_partition())) for file in files]
    key_counts = Counter(keys)
    file_by_content: dict[object, InputFile] = {}
    for file, key in zip(files, keys, strict=True):
        if key_counts[key] > 1:
            with file.path.open("rb") as stream:
                original = file_by_content.setdefault((key, hashlib.file_digest(stream, "sha256").digest()), file)
            if original is not file:
                yield original, file
