"""Converts a SAS data set, a SAS transport file or a Stata file to Parquet, in chunks of bounded size."""

import mmap
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyreadstat import PyreadstatError, ReadstatError, read_file_in_chunks

from creditsql.config.data import ReaderOptions
from creditsql.diagnostics import log
from creditsql.errors import DataError
from creditsql.readers.column_names import check_column_names
from creditsql.readers.files import InputFile
from creditsql.readers.pyreadstat_adapter import create_reader

_CELLS_PER_CHUNK = 2_000_000
_MAX_EXACT_INTEGER = 2**53
_PARSER_BY_SUFFIX = {".sas7bdat": "sas7bdat", ".xpt": "xport", ".dta": "dta"}
_TRANSPORT_RECORD_BYTES = 80
# Both programs store a date as a count from 1960, and only the display format gives its unit. The first match applies.
_FORMAT_PATTERN_BY_UNIT = {
    "ms": r"%-?t[cC].*",
    "M": r"%-?tm.*",
    "3M": r"%-?tq.*",
    "s": r"(DATETIME|DATEAMPM|MDYAMPM|DT[A-Z]+|[BEI][8S]860?1D[NTXZ]|NLDATM[A-Z]*|EURDFDT)[\d.]*",
    "D": r"%-?t?d.*|(DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|YEAR|YYMON|MINGUO|NENGO|[BEI][8S]860?1DA"
    r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(WEEK|WORDDAT|NLDATE|EURDF)[A-Z]*)[\d.]*",
}


def convert_to_parquet(file: InputFile, settings: ReaderOptions, output_directory: Path) -> list[Path]:
    """Write one Parquet file for each chunk of `file` into the new `output_directory`, and return them in order.

    Raises:
        DataError: The file is corrupt, truncated or not in `settings.encoding`, or its column names are invalid.
    """
    output_directory.mkdir()
    chunk_paths: list[Path] = []
    try:
        for index, chunk in enumerate(_iter_chunks(file, settings)):
            chunk_paths.append(output_directory / f"{index}.parquet")
            pq.write_table(chunk, chunk_paths[-1])
    except (ReadstatError, PyreadstatError, UnicodeError) as error:
        raise DataError(
            f"{file.label} cannot be read as SAS or Stata: {error}. Export it again, or set `encoding` in [data]."
        ) from None
    return chunk_paths


def _iter_chunks(file: InputFile, settings: ReaderOptions) -> Iterator[pa.Table]:
    """Yield at least one table, so that a file without rows keeps its columns."""
    parser = _PARSER_BY_SUFFIX[file.path.suffix.lower()]
    read_file = create_reader(parser, settings.encoding)
    _, metadata = read_file(file.path, metadataonly=True)
    check_column_names(metadata.column_names, file.label)
    if parser == "xport":
        _check_transport_length(file, sum(metadata.variable_storage_width.values()))
    rows_per_chunk = _CELLS_PER_CHUNK // len(metadata.column_names)
    read_chunks: Callable[..., Iterator[Any]] = partial(read_file_in_chunks, read_file, file.path, rows_per_chunk)
    value_labels = _find_complete_labels(metadata.variable_value_labels, read_chunks)
    special_values: set[str] = set()
    is_empty = True
    for columns, _ in read_chunks():
        is_empty = False
        arrays = {}
        for name, values in columns.items():
            if name in value_labels:
                arrays[name] = pa.array(map(value_labels[name].get, values), pa.string())
            elif metadata.readstat_variable_types[name] == "string":
                arrays[name] = pa.array([value or None for value in values], pa.string())
            else:
                special_values.update(f".{value}" for value in values if isinstance(value, str))
                arrays[name] = _convert_numbers(
                    values, metadata.original_variable_types[name], settings.special_missing
                )
        yield pa.table(arrays)
    if is_empty:
        yield pa.table({name: pa.array([]) for name in metadata.column_names})
    if unmapped_values := sorted(special_values - settings.special_missing.keys()):
        log.warning(
            f"{file.label}: read {', '.join(unmapped_values)} as missing. To use one as a special code, give it a "
            f'number in [data], as in special_missing = {{ "{unmapped_values[0]}" = -1 }}.'
        )


def _check_transport_length(file: InputFile, row_bytes: int) -> None:
    """A transport file has no row count, but only blank padding may follow its last row."""
    with file.path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        data_bytes = len(content) - content.find(b"HEADER RECORD*******OBS") - _TRANSPORT_RECORD_BYTES
        padding = content[len(content) - data_bytes % row_bytes :]
    if data_bytes % _TRANSPORT_RECORD_BYTES or padding.strip(b" \0"):
        raise DataError(f"{file.label} is truncated: it ends in the middle of a record. Copy or export it again.")


def _find_complete_labels(
    value_labels: Mapping[str, dict[object, str]], read_chunks: Callable[..., Iterator[Any]]
) -> Mapping[str, dict[object, str]]:
    """Stata stores a category as a labelled code. A column with any unlabelled number is a quantity."""
    quantities = set()
    for columns, _ in read_chunks(usecols=list(value_labels)) if value_labels else ():
        for name, values in columns.items():
            unlabelled_values = set(values) - value_labels[name].keys()
            if any(isinstance(value, int | float) and not np.isnan(value) for value in unlabelled_values):
                quantities.add(name)
    return {name: labels for name, labels in value_labels.items() if name not in quantities}


def _convert_numbers(values: list[Any], display_format: str | None, special_codes: Mapping[str, float]) -> pa.Array:
    """A special missing value arrives as its letter. SAS has no integer type, but an id should not be 1001.0."""
    units = (unit for unit, pattern in _FORMAT_PATTERN_BY_UNIT.items() if re.fullmatch(pattern, display_format or ""))
    unit = next(units, None)
    codes = {} if unit else special_codes
    numbers = np.array([codes.get(f".{value}") if isinstance(value, str) else value for value in values], float)
    is_null = np.isnan(numbers)
    if unit:
        times = np.datetime64("1960-01") + np.floor(numbers).astype(f"timedelta64[{unit}]")
        return pa.array(times.astype("datetime64[ms]" if unit in ("s", "ms") else "datetime64[D]"), mask=is_null)
    array = pa.array(numbers, mask=is_null)
    is_integer = (numbers == np.floor(numbers)) & (np.abs(numbers) < _MAX_EXACT_INTEGER)
    return array.cast(pa.int64()) if np.all(is_integer | is_null) else array
