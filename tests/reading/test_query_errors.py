"""DuckDB's errors get the codes that the readers and scoring branch on. These tests fail if its messages change."""

import pickle

import pytest
from reader import write_file

from creditsql import DataError, ProjectError
from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.backends.duckdb.query_errors import TYPE_MISMATCH, UNKNOWN_NAME, tag_message


@pytest.fixture
def engine():
    with DuckDBEngine() as engine:
        yield engine


@pytest.mark.parametrize(
    ("query", "error_class", "code", "cause"),
    [
        ("SELECT 'a'::TEXT + 1", ProjectError, TYPE_MISMATCH, "No function matches"),
        ("SELECT CAST('CSV' AS INT)", DataError, TYPE_MISMATCH, "Could not convert string 'CSV'"),
        ("SELECT lenght('a')", ProjectError, UNKNOWN_NAME, "Scalar Function with name lenght"),
        ("SELECT ERROR('No code.')", DataError, None, "No code."),
        ("SELEC 1", ProjectError, None, "syntax error"),
    ],
)
def test_error_has_class_code_and_cause(engine, query, error_class, code, cause):
    with pytest.raises(error_class) as raised:
        engine.run_query(query)
    assert raised.value.code == code
    assert raised.value.cause.startswith(cause)
    assert raised.value.exit_status == error_class.exit_status
    assert pickle.loads(pickle.dumps(raised.value)).code == code


@pytest.mark.parametrize(("rows", "code"), [("1,x\n", TYPE_MISMATCH), ("1,2,3\n", None), ('1,"2\n', None)])
def test_only_csv_conversion_error_has_a_code(engine, tmp_path, rows, code):
    path = write_file(tmp_path, rows)
    with pytest.raises(DataError) as raised:
        engine.run_query(f"FROM READ_CSV('{path}', auto_detect = false, columns = {{a: 'DOUBLE', b: 'DOUBLE'}})")
    assert raised.value.code == code


@pytest.mark.parametrize(
    ("expression", "code"), [("CAST('a' || i AS INT)", TYPE_MISMATCH), (f"ERROR('{tag_message('late', 'x')}')", "late")]
)
def test_error_in_stream_keeps_its_code(engine, expression, code):
    query = f"SELECT CASE WHEN i = 1999999 THEN {expression} END FROM RANGE(2000000) AS rows(i)"
    with pytest.raises(DataError) as raised:
        engine.stream_query(query).read_all()
    assert raised.value.code == code


def test_tag_becomes_code_and_leaves_message(engine):
    with pytest.raises(DataError) as raised:
        engine.run_query(f"SELECT ERROR('{tag_message('bad_value', 'LOANS.CSV is invalid.')}')")
    assert (raised.value.code, str(raised.value)) == ("bad_value", "LOANS.CSV is invalid.")


def test_matching_handlers_run_once_in_reverse_order(engine):
    calls = []
    engine.add_error_handler("bad_value", lambda: calls.append("first"))
    engine.add_error_handler("bad_value", lambda: calls.append("second"))
    engine.add_error_handler("other", lambda: calls.append("other"))
    with pytest.raises(DataError):
        engine.run_query(f"SELECT ERROR('{tag_message('bad_value', 'other')}')")
    assert calls == ["second", "first"]
