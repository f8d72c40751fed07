"""Writes test files, and reads a source into plain lists."""

from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.config.data import DataSettings
from creditsql.readers.opening import open_source
from creditsql.readers.source import ReadSchema


def read_source(data, data_types=None, id_columns=(), database=None, **settings):
    """Read every column and infer its type, as a fit does, or read the columns of `data_types`, as scoring does."""
    with DuckDBEngine() as engine:
        source = open_source(engine, data, DataSettings(**settings), database)
        data_types = data_types or dict.fromkeys(source.names)
        typed = source.read_typed(ReadSchema(data_types, id_columns, computed=list(data_types)))
        return engine.fetch_arrow(f"FROM {typed.relation.to_text()}").to_pydict()


def write_file(directory, content, name="loans.csv"):
    path = directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_single_column(directory, values, delimiter=",", name="x"):
    rows = [f'{loan_id}{delimiter}"{value}"\n' for loan_id, value in enumerate(values, start=1)]
    return write_file(directory, f"id{delimiter}{name}\n" + "".join(rows))
