"""Writes the example project to a directory."""

import tomllib
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from creditsql.demo.portfolios import BATCH_LOAN_COUNT, generate_history, generate_portfolio, list_month_ends
from creditsql.errors import ProjectError
from creditsql.files import write_atomically, write_text
from creditsql.resources import locate_resource_directory

_PROJECT_FILE = "creditsql.toml"
_BUILD_OUTPUTS = ("model.json", "warehouse.duckdb")
_SNAPSHOT_COUNT = 6
_SYNTHETIC_METADATA = {b"creditsql": b"synthetic loans"}  # distinguishes generated Parquet files from a user's


def write_demo(directory: Path, loan_count: int) -> None:
    """Write the project file, the example queries, the training data and the portfolio's monthly snapshots.

    Args:
        directory: A new or empty directory, or one that holds an earlier copy of the example.
        loan_count: The number of loans in the training data, and also in the portfolio.

    Raises:
        ProjectError: `loan_count` is less than 1, or the example would overwrite a user's file.
    """
    if loan_count < 1:
        raise ProjectError(f"The example needs at least one loan, got {loan_count:,}.")
    history_path = directory / "data" / "history.parquet"
    snapshot_paths = [directory / "data" / "portfolio" / f"{day}.parquet" for day in list_month_ends(_SNAPSHOT_COUNT)]
    template_directory = locate_resource_directory("warehouse")
    user_file = _find_user_file(directory, template_directory, [history_path, *snapshot_paths])
    if user_file:
        raise ProjectError(
            f"The example would overwrite {user_file}, which it did not create. Choose an empty directory."
        )
    for template in (template_directory / _PROJECT_FILE, *template_directory.glob("queries/*.sql")):
        destination = directory / template.relative_to(template_directory)
        if not destination.exists():
            write_text(destination, template.read_text(encoding="utf-8"))
    write_batches([history_path], ((0, batch) for batch in generate_history(loan_count)))
    write_batches(snapshot_paths, generate_portfolio(loan_count, _SNAPSHOT_COUNT))


def write_batches(paths: Sequence[Path], batches: Iterable[tuple[int, pa.Table]]) -> None:
    """Append each `(index, table)` of `batches` to the Parquet file `paths[index]`, which is replaced atomically."""
    with ExitStack() as stack:
        writers: dict[int, pq.ParquetWriter] = {}
        for index, batch in batches:
            if index not in writers:
                temporary_path = stack.enter_context(write_atomically(paths[index]))
                schema = batch.schema.with_metadata(_SYNTHETIC_METADATA)
                writers[index] = stack.enter_context(pq.ParquetWriter(temporary_path, schema))
            writers[index].write_table(batch, row_group_size=BATCH_LOAN_COUNT // 2)


def _find_user_file(directory: Path, template_directory: Path, data_paths: Iterable[Path]) -> Path | None:
    """Find a file that writing or building the example would overwrite, and that the example did not create."""
    project_file = directory / _PROJECT_FILE
    if not project_file.exists():
        for name in _BUILD_OUTPUTS:
            if (directory / name).exists():
                return directory / name
    elif not _has_same_settings(project_file, template_directory / _PROJECT_FILE):
        return project_file
    for path in data_paths:
        if path.exists() and not _is_synthetic(path):
            return path
    return None


def _has_same_settings(project_file: Path, template: Path) -> bool:
    """Compare the parsed files, because the example's comments differ between releases."""
    try:
        settings = tomllib.loads(project_file.read_text(encoding="utf-8"))
    except OSError, ValueError:
        return False
    return settings == tomllib.loads(template.read_text(encoding="utf-8"))


def _is_synthetic(path: Path) -> bool:
    try:
        metadata = pq.read_schema(path).metadata or {}
    except OSError, pa.ArrowException:
        return False
    return _SYNTHETIC_METADATA.items() <= metadata.items()
