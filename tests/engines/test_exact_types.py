"""Long integers and decimal amounts keep their digits, and a project has one schema, on every engine."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from engine_projects import FEBRUARY, JANUARY, EngineProject

from creditsql import CreditSQLError, DataError
from creditsql.config.model_settings import ModelSettings
from creditsql.datasets.training_data import open_training_data
from creditsql.datasets.training_query import DEFAULT_TARGET
from creditsql.features.scope import ColumnCatalog, ColumnScope
from creditsql.readers.source import ReadSchema, Source
from creditsql.sqlgen.templates import render_sql

LONG_ID = 400_000_000_000_000_001
CUSTOMERS = [100_000_000_000_000_000 + offset for offset in range(200)]
PROJECT_FILE = """
[data]
portfolio = "$bank.loans"
id = "id"
snapshot = "month"
segments = ["branch"]
[pd]
given = "CASE WHEN dpd >= 90 THEN 1.0 ELSE 0.25 END"
horizon = 12
[lgd]
given = 0.5
[ead]
amount = "lent"
"""


def open_table(engine, table):
    relation = engine.register_table(table)
    return Source(
        engine, "loans", relation, engine.describe_columns(f"SELECT * FROM {relation.to_text(engine.dialect)}")
    )


def evaluate(engine, table, text, types, columns=None):
    """Return the value of the expression `text` for each row of `table`, in no particular order."""
    settings = ModelSettings.model_validate({"pd": {"given": 0.1}, "columns": {**(columns or {}), "result": text}})
    scope = ColumnScope(ColumnCatalog(settings, types, {}))
    column = scope.bind_value("result")
    query = render_sql("datasets/column.sql", scope=scope, source=engine.register_table(table), column=column)
    return [value for (value,) in engine.run_query(query)]


def build_payments(arrow_type):
    cents = np.random.default_rng(0).integers(1, 10**9, (2, 1000)).tolist()
    columns = {"paid_1": cents[0], "paid_2": cents[1], "due": list(map(sum, zip(*cents, strict=True)))}
    convert = float if arrow_type == pa.float64() else Decimal
    return pa.table(
        {name: pa.array([convert(Decimal(n) / 100) for n in values], arrow_type) for name, values in columns.items()}
    )


def build_loans(month, ids, dpd=(0, 120), branch=(10, 10)):
    return pa.table({"id": ids, "month": [month] * 2, "dpd": dpd, "branch": branch, "lent": [100.0, 1000.0]})


@pytest.mark.parametrize(
    ("arrow_type", "data_type"),
    [(pa.decimal128(12, 2), "number"), (pa.decimal128(38, 10), "decimal"), (pa.float64(), None)],
)
def test_sum_of_amounts_is_compared_exactly(engine, arrow_type, data_type):
    payments = build_payments(arrow_type)
    types = dict.fromkeys(payments.column_names, data_type)
    condition = (
        "paid_1 + paid_2 >= due AND total = due AND due - COALESCE(paid_1, 0) - paid_2 <= 0"
        " AND 0.9 * paid_1 + 0.1 * paid_1 = paid_1 AND NOT total + 0.01 <= due"
    )
    assert evaluate(engine, payments, condition, types, {"total": "paid_1 + paid_2"}) == [True] * 1000


@pytest.mark.parametrize("data_type", ["number", "decimal"])
def test_value_that_no_decimal_holds_is_compared_unrounded(engine, data_type):
    table = pa.table({"a": [1e-12, 1e30, 1 / 3, float("inf"), None], "b": [0.0] * 5})
    results = evaluate(engine, table, "a + b > 0", dict.fromkeys("ab", data_type))
    assert sorted(results, key=str) == [None, True, True, True, True]


@pytest.mark.parametrize("data_type", ["number", "integer", None])
def test_long_integer_differs_from_its_neighbours(engine, data_type):
    table = pa.table({"customer": CUSTOMERS, "guarantor": [CUSTOMERS[100]] * 200})
    types = dict.fromkeys(table.column_names, data_type)
    assert sum(evaluate(engine, table, "customer = 100000000000000100 OR customer = guarantor", types)) == 1


def test_integer_operand_refuses_a_fraction(engine):
    with pytest.raises(CreditSQLError, match=r"term.+ is an integer"):
        evaluate(engine, pa.table({"term": [12.0, 12.5]}), "term % 12", {"term": "integer"})


def test_holdout_of_long_ids_matches_integer_arithmetic(engine):
    def is_held_out(loan_id, prime=2**31 - 1):
        seed = (loan_id % prime * 1583458089 + 40692) % prime
        return (((seed**2 + 1103515245) % prime) ** 2 + seed) % prime < int(0.2 * prime)

    ids = [LONG_ID + offset for offset in range(1000)]
    settings = ModelSettings.model_validate({"data": {"id": "id"}, "pd": {"default": "bad", "holdout": 0.2}})
    training = open_training_data(open_table(engine, pa.table({"id": ids, "bad": [False] * 1000})), settings)
    query = training.create_query()
    loan_id = query.scope.bind_raw("id")

    rows = engine.run_query(
        query.render_template("datasets/sample.sql", DEFAULT_TARGET, features=[loan_id], hash_threshold=None)
    )

    held_out = set(ids) - {row[-1] for row in rows}
    assert held_out == set(filter(is_held_out, ids))
    assert 170 < len(held_out) < 230


@pytest.mark.parametrize(
    ("values", "data_type", "expected"),
    [
        ([str(LONG_ID), "7.0", "NA"], "integer", ["7", str(LONG_ID), None]),
        ([12345678.0, 7.0, None], "integer", ["7", "12345678", None]),
        ([12345678.12345, 0.1, None], "decimal", ["0.10000000", "12345678.12345000", None]),
    ],
)
def test_exact_type_is_read_from_any_storage(engine, values, data_type, expected):
    relation = open_table(engine, pa.table({"x": values})).read_typed(ReadSchema({"x": data_type})).relation
    rows = engine.run_query(
        f"SELECT CAST(x AS VARCHAR(40)) AS digits FROM {relation.to_text(engine.dialect)} ORDER BY x NULLS LAST"
    )
    assert [value for (value,) in rows] == expected


@pytest.mark.parametrize(("value", "data_type"), [(1.5, "integer"), (4e17, "integer"), (1 / 3, "decimal")])
def test_exact_type_refuses_a_value_that_it_would_round(engine, value, data_type):
    with pytest.raises(CreditSQLError, match=r"Column .+x.+ holds .*`types` in \[data\]"):
        relation = open_table(engine, pa.table({"x": [value]})).read_typed(ReadSchema({"x": data_type})).relation
        engine.run_query(f"SELECT x FROM {relation.to_text(engine.dialect)}")


def test_arrears_that_move_between_long_ids_are_rescored(engine_address, tmp_path):
    bank = EngineProject(engine_address, tmp_path)
    bank.load_table("loans", build_loans(JANUARY, [LONG_ID, LONG_ID + 1], dpd=[120, 0]))
    project = bank.write_project(PROJECT_FILE)
    assert project.refresh().summary["el"] == 175

    # The ids are now stored as text, which changes neither them nor their digests.
    bank.load_table("loans", build_loans(JANUARY, [str(LONG_ID), str(LONG_ID + 1)], dpd=[120, 0]))
    assert project.refresh().status == "unchanged"
    bank.load_table("loans", build_loans(JANUARY, [LONG_ID, LONG_ID + 1], dpd=[0, 120]))
    run = project.refresh()

    assert (run.due, run.summary["el"]) == ({JANUARY: "changed loans"}, 512.5)


def test_keys_keep_one_form_or_stop_the_run(engine_address, tmp_path):
    bank = EngineProject(engine_address, tmp_path)
    bank.load_table("loans", build_loans(JANUARY, ["001", "A1"]))
    project = bank.write_project(PROJECT_FILE)
    project.refresh()
    bank.load_table("loans", build_loans(FEBRUARY, ["1", "A1"]))
    with pytest.raises(DataError, match=r"'id' changes form.*'001'.*'1'"):
        project.refresh()

    bank.load_table("loans", build_loans(FEBRUARY, ["001", "A1 "], branch=[10.0, 10.0]))
    project.refresh()

    assert sorted(bank.run_sql("SELECT DISTINCT id FROM $risk.loan_scores_history")) == [("001",), ("A1",)]
    assert bank.run_sql("SELECT DISTINCT value FROM $risk.segment_summary") == [("10",)]
