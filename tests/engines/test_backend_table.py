"""Every row of the backend table is complete, and a name or address that is not in the table is an error."""

import inspect
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import sqlglot
from shared_files import ROOT, skip_or_fail

from creditsql.backends.registry import open_engine, open_store
from creditsql.config.backends import BACKENDS, DEFAULT_BACKEND, DIALECT_NAMES, get_address_backend, get_backend
from creditsql.errors import ProjectError
from creditsql.models.trees.limits import check_tree_size
from creditsql.schema.data_type import map_sql_type
from creditsql.sqlgen.constant_rows import format_constant_rows
from creditsql.sqlgen.deployed_query import DeployedQuery
from creditsql.sqlgen.dialects import check_dialect, get_dialect, parse_statements
from creditsql.sqlgen.functions import NATIVE_LOOKUP_FUNCTIONS, REGEX_FUNCTIONS, REQUIRED_FUNCTIONS
from creditsql.sqlgen.nodes import Sql, to_literal
from creditsql.sqlgen.user_models import is_one_query

CONNECTABLE_NAMES = [backend.name for backend in BACKENDS if not backend.is_export_only]


def test_table_has_one_row_for_each_backend_directory():
    directories = [path.parent.name for path in (ROOT / "creditsql/backends").glob("*/__init__.py")]
    assert sorted(DIALECT_NAMES) == sorted(directories)


@pytest.mark.parametrize("name", DIALECT_NAMES)
def test_dialect_is_complete(name):
    dialect = get_dialect(name)
    expected_functions = set(REQUIRED_FUNCTIONS)
    if dialect.regex_syntax:
        expected_functions.update(REGEX_FUNCTIONS)
    if dialect.supports_native_lookups:
        expected_functions.update(NATIVE_LOOKUP_FUNCTIONS)
    assert dialect.name == name
    assert set(dialect.functions) == expected_functions
    assert dialect.max_tree_splits > 0
    assert all(map_sql_type(sql_type) for sql_type in dialect.type_names.values())


@pytest.mark.parametrize("name", DIALECT_NAMES)
def test_every_function_expands_to_valid_sql(name):
    dialect = get_dialect(name)
    for function in dialect.functions:
        (call,) = parse_statements(f"SELECT {function}('a', 'b', 'c')")
        text = Sql(call).to_text(name)
        assert function not in text
        assert isinstance(sqlglot.parse_one(text, dialect=dialect.sqlglot_name), sqlglot.exp.Select)


@pytest.mark.parametrize("name", DIALECT_NAMES)
def test_backend_has_a_factory_and_an_address_unless_export_only(name):
    backend = get_backend(name)
    has_factory = find_spec(f"creditsql.backends.{name}.factory") is not None
    has_address = bool(backend.address_formats) or backend is DEFAULT_BACKEND
    assert has_factory == has_address == (not backend.is_export_only)


@pytest.mark.parametrize("name", CONNECTABLE_NAMES)
def test_factory_has_the_expected_signatures(name):
    try:
        factory = get_backend(name).load_module("factory")
    except ModuleNotFoundError as error:
        skip_or_fail(f"needs {error.name}")
    assert inspect.getargs(factory.open_engine.__code__).args == ["address", "directory", "resources"]
    assert inspect.getargs(factory.open_store.__code__).args == ["engine", "directory", "schema"]


def test_each_example_address_selects_its_backend_and_names_an_existing_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert get_address_backend(None).name == "duckdb"
    for backend in BACKENDS:
        for address_format in backend.address_formats:
            assert address_format.extra in extras
            assert {get_address_backend(example) for example in address_format.examples} == {backend}


def test_table_and_dialects_load_no_database_driver():
    script = """
import sys
from creditsql.config.backends import DIALECT_NAMES
assert "sqlglot" not in sys.modules
from creditsql.sqlgen.dialects import get_dialect
for name in DIALECT_NAMES:
    get_dialect(name)
print(sorted({"duckdb", "psycopg", "pyspark", "pyarrow"} & sys.modules.keys()))
"""
    process = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert process.stdout.strip() == "[]", process.stderr


@pytest.mark.parametrize("name", ["mysql", "", "DuckDB"])  # sqlglot itself accepts the first two
@pytest.mark.parametrize(
    "use_dialect",
    [
        get_backend,
        get_dialect,
        check_dialect,
        to_literal(1).to_text,
        lambda name: format_constant_rows(["a"], [[1]], name),
        lambda name: check_tree_size(1, 1, name),
        lambda name: is_one_query("SELECT 1", name),
        lambda name: DeployedQuery("SELECT a FROM loans", name, "query.sql"),
        lambda name: open_store(SimpleNamespace(dialect=name), ROOT, "risk"),
    ],
)
def test_unknown_dialect_is_an_error(use_dialect, name):
    with pytest.raises(ProjectError, match=f"Unknown dialect '{name}'"):
        use_dialect(name)


def test_misspelled_dialect_suggests_the_closest_name():
    with pytest.raises(ProjectError, match="Did you mean 'postgres'"):
        get_dialect("postgre")


@pytest.mark.parametrize("address", ["", "oracle", "snowflake", "sparkle", "mysql://me:horse@db.invalid/loans"])
def test_unknown_engine_is_an_error_that_omits_the_address(address, tmp_path):
    with pytest.raises(ProjectError, match="unknown engine") as error:
        open_engine(address, tmp_path)
    assert "horse" not in str(error.value)


def test_export_only_backend_has_no_store(tmp_path):
    with pytest.raises(ProjectError, match="cannot connect to snowflake"):
        open_store(SimpleNamespace(dialect="snowflake"), tmp_path, "risk")
