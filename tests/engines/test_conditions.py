"""A setting's SQL compares text by category key and propagates missing values, on every engine."""

from datetime import date

import pyarrow as pa
import pytest
import sqlglot
from engine_projects import JANUARY, PROJECT_FILE, EngineProject, build_portfolio

from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.config.backends import BACKENDS
from creditsql.config.model_settings import ModelSettings
from creditsql.errors import CreditSQLError, ProjectError
from creditsql.features.scope import ColumnCatalog, ColumnScope
from creditsql.sqlgen.dialects import get_dialect
from creditsql.sqlgen.nodes import Sql, to_table_function
from creditsql.sqlgen.templates import render_sql

T, F, N = True, False, None
COLUMNS = {
    "status": ["Default", "DEFAULT", " default ", "Current", None],
    "region": ["NA", "EU", "n/a", "", "eu "],
    "grade": ["a", "A", " A ", "É", "é"],
    "digits": ["12", "NA", "3", "null", None],
    "term": [" 36 months", " 60 months", "36 MONTHS", "NA", None],
    "flag": ["Yes ", "", "n", "1.0", "NA"],
    "opened": [date(2024, 1, day) for day in range(1, 6)],
    "code": [9.0, 1.0, 9.0, 2.0, None],
    "secured": [T, F, T, F, N],
    "loss": [None, -1.0, 0.5, 2.0, 0.0],
}
DATA_TYPES = dict.fromkeys(COLUMNS, "text") | {"opened": "date", "code": "number", "loss": "number"}
DATA_TYPES |= {"secured": "boolean"}
DERIVED_COLUMNS = {"state": "status", "zone": "UPPER(region)", "amount": "TRIM(digits)", "grade": "TRIM(grade)"}

EXPECTED_VALUES = {
    "status = 'Default'": [T, T, T, F, N],
    "('Default ') = (status)": [T, T, T, F, N],
    "status = CAST('Default' AS TEXT)": [T, T, T, F, N],
    "status <> 'Default'": [F, F, F, T, N],
    "status IN ('Default', 'Late')": [T, T, T, F, N],
    "status NOT IN ('Default', 'DEFAULT')": [F, F, F, T, N],
    "'Default' IN (status, grade)": [T, T, T, F, N],
    "status IS DISTINCT FROM 'Default'": [F, F, F, T, T],
    "status IS NOT DISTINCT FROM 'Default'": [T, T, T, F, F],
    "CASE status WHEN 'Default' THEN 1 WHEN 'current' THEN 2 ELSE 3 END": [1, 1, 1, 2, 3],
    "NULLIF(status, 'Default')": [N, N, N, "Current", N],
    "NULLIF(NULLIF(status, 'Late'), 'Default') = 'CURRENT'": [N, N, N, T, N],
    "status LIKE 'Def%t'": [T, T, T, F, N],
    "status NOT LIKE '%ULT'": [F, F, F, T, N],
    "status ILIKE 'default'": [T, T, T, F, N],
    "STARTS_WITH(status, 'Def') AND ENDS_WITH(status, 'ULT') AND CONTAINS(status, 'Fa')": [T, T, T, F, N],
    "status >= 'D'": [T, T, T, F, N],
    "status BETWEEN 'A' AND 'D'": [F, F, F, T, N],
    "UPPER(status) = 'DEFAULT'": [T, T, T, F, N],
    "LEFT(status, 3) = 'Def'": [T, T, T, F, N],
    "COALESCE(status, 'Default') = 'Default'": [T, T, T, F, T],
    "state = 'Default'": [T, T, T, F, N],
    "REGEXP_MATCHES(status, '^Default$')": [T, F, F, F, N],
    # Spellings that are alternatives, and spellings that the expression distinguishes
    "status = 'Default' OR status = 'DEFAULT'": [T, T, T, F, N],
    "status <> 'Default' AND status <> 'DEFAULT'": [F, F, F, T, N],
    "CASE status WHEN 'Default' THEN 1 WHEN 'DEFAULT' THEN 1 ELSE 0 END": [1, 1, 1, 0, 0],
    "CASE grade WHEN 'a' THEN 1 WHEN 'A' THEN 2 ELSE 0 END": [1, 2, 2, 0, 0],
    "grade = 'É'": [F, F, F, T, F],
    "grade LIKE '_'": [T, T, T, T, T],
    # Constants that are written for a file's outer spaces
    "term = ' 36 months'": [T, F, T, F, N],
    "term LIKE ' 36%'": [T, F, F, F, N],
    "term NOT LIKE ' 36%'": [F, T, T, T, N],
    "SUBSTR(term, 2, 2) = '36'": [T, F, F, F, N],
    # Other types
    "opened >= '2024-1-4'": [F, F, F, T, T],
    "opened IN ('2024-1-1', '2024-01-02')": [T, T, F, F, F],
    "DATE_TRUNC('month', opened) = '2024-01-01'": [T, T, T, T, T],
    "COALESCE(opened, '2024-01-01') = '2024-01-01'": [T, F, F, F, F],
    "code = '09'": [T, F, T, F, N],
    "CASE code WHEN '9' THEN 1 ELSE 0 END": [1, 0, 1, 0, 0],
    "secured = 'true'": [T, F, T, F, N],
    # Missing-value markers
    "region <> 'EU'": [T, F, N, N, F],
    "region NOT IN ('EU', 'APAC')": [T, F, N, N, F],
    "region LIKE 'N%'": [T, F, N, N, F],
    "region = 'NA'": [T, F, F, F, F],
    "region IS NULL": [T, F, T, T, F],
    "COALESCE(region, 'other')": ["other", "EU", "other", "other", "eu "],
    "CAST(digits AS DOUBLE)": [12, N, 3, N, N],
    "CAST(LEFT(digits, 1) AS INT)": [1, N, 3, N, N],
    "COALESCE(flag, FALSE)": [T, F, F, T, F],
    "flag AND TRUE": [T, N, F, T, N],
    "CASE WHEN flag THEN 1 ELSE 0 END": [1, 0, 0, 1, 0],
    # LEAST and GREATEST
    "LEAST(GREATEST(loss, 0), 1)": [N, 0, 0.5, 1, 0],
    "GREATEST(0, 1 - LEAST(loss, 1))": [N, 2, 0.5, 0, 1],
    "LEAST(loss, code)": [N, -1, 0.5, 2, N],
    "LEAST(COALESCE(GREATEST(loss, 0), 0.25), 1)": [0.25, 0, 0.5, 1, 0],
    "LEAST(loss / loss, 2)": [N, 1, 1, 1, N],
    "GREATEST(loss, code) >= 9": [T, F, T, F, F],
    "GREATEST(loss, code) < 9": [N, T, F, T, N],
}
# These depend on the column being known as text.
EXPECTED_TYPED_VALUES = {
    "zone <> 'EU'": [T, F, N, N, F],
    "zone IS NULL": [T, F, T, T, F],
    "region || '-1'": ["NA-1", "EU-1", N, N, "eu -1"],
    "LEFT(region, 1)": [N, "E", N, N, "e"],
    "status || '-1' = 'Default-1'": [T, T, T, F, N],
    "CAST(amount AS DOUBLE)": [12, N, 3, N, N],
}


def create_scope(is_typed, **sections):
    settings = ModelSettings.model_validate({"columns": DERIVED_COLUMNS, "pd": {"given": "0.1"}} | sections)
    if is_typed:
        return ColumnScope(ColumnCatalog(settings, DATA_TYPES, dict.fromkeys(DERIVED_COLUMNS, "text")))
    return ColumnScope(ColumnCatalog(settings, dict.fromkeys(COLUMNS), {}))


def build_query(scope, texts, table, dialect):
    items = [f"{scope.bind_expression(text).sql.to_text(dialect)} AS value_{index}" for index, text in enumerate(texts)]
    order = scope.bind_raw_input("opened").to_text(dialect)
    ctes = render_sql(
        "scoring/evaluate_expression.sql",
        scope=scope,
        source=to_table_function(table),
        term=scope.bind_expression("1"),
        result_type=None,
    )
    with_clause = Sql(ctes.node.args["with_"]).to_text(dialect)
    return f"{with_clause} SELECT {', '.join(items)} FROM loan_features ORDER BY {order}"


def evaluate_expressions(engine, scope, texts):
    table = engine.register_table(pa.table(COLUMNS)).to_text(engine.dialect)
    result = engine.fetch_arrow(build_query(scope, texts, table, engine.dialect))
    return {text: column.to_pylist() for text, column in zip(texts, result.columns, strict=True)}


@pytest.mark.parametrize("is_typed", [True, False])
def test_expressions_have_their_expected_values(engine, is_typed):
    expected = EXPECTED_VALUES | (EXPECTED_TYPED_VALUES if is_typed else {})
    actual = evaluate_expressions(engine, create_scope(is_typed), expected)
    assert {text: values for text, values in actual.items() if values != expected[text]} == {}


@pytest.mark.parametrize("dialect", [backend.name for backend in BACKENDS if backend.is_export_only])
def test_expressions_parse_in_export_only_dialects(dialect):
    texts = [text for text in EXPECTED_VALUES if "REGEXP" not in text]
    query = build_query(create_scope(False), texts, "loans", dialect)
    assert sqlglot.parse_one(query, dialect=get_dialect(dialect).sqlglot_name)


def test_duckdb_only_comparisons_ignore_case():
    expected = {
        "status LIKE 'DeX%%' ESCAPE 'X' OR status LIKE 'DEF%' ESCAPE '!'": [T, T, T, F, N],
        "LPAD(status, 9, ' ') = 'Default'": [T, T, T, F, N],
        "STRFTIME(opened, '%b') = 'JAN'": [T, T, T, T, T],
        "status = ANY(['Default'])": [T, T, T, F, N],
        "LIST_CONTAINS(['Default'], status)": [T, T, T, F, N],
    }
    with DuckDBEngine() as engine:
        assert evaluate_expressions(engine, create_scope(True), expected) == expected


@pytest.mark.parametrize("default", ["region = 'EU'", "zone = 'EU'"])
def test_outcome_is_unknown_for_na(default):
    with DuckDBEngine() as engine:
        values = evaluate_expressions(engine, create_scope(True, pd={"default": default}), [default])
    assert values[default] == [N, T, N, N, T]


def test_number_compared_with_a_word_is_an_error():
    with DuckDBEngine() as engine, pytest.raises(CreditSQLError, match="Default"):
        evaluate_expressions(engine, create_scope(False), ["code = 'Default'"])


def test_nested_extrema_share_one_null_test():
    text = "LEAST(1, 2 * GREATEST(0, " * 8 + "loss" + "))" * 8
    assert create_scope(True).bind_expression(text).sql.to_text().count("loss") == 2


def test_exponential_growth_is_an_error():
    text = "LEAST(1, SQRT(" * 14 + "loss" + "))" * 14
    with pytest.raises(ProjectError, match=r"Split it up in \[columns\]"):
        create_scope(True).bind_expression(text)


def test_refresh_and_stress_without_a_fit(engine_address, tmp_path):
    fixture = EngineProject(engine_address, tmp_path)
    loans = {"id": [1, 2, 3, 4, 5], "month": [JANUARY] * 5, "lent": [100.0] * 5, "risk": [0.25] * 5}
    loans |= {"region": ["NA", "US", "US", "US", "eu "], "status": COLUMNS["status"], "loss": [2.0, 0.5, 0.5, 0.5, 0.5]}
    fixture.load_table("loans", pa.table(loans))
    settings = """[data]\nin_default = "status = 'Default'"\nportfolio_where = "region <> 'EU'"\n"""
    text = PROJECT_FILE.replace("[data]\n", settings).replace("given = 0.5", 'given = "LEAST(GREATEST(loss, 0), 1)"')
    project = fixture.write_project(text)
    project.refresh()
    assert fixture.run_sql("SELECT el FROM $risk.loan_scores ORDER BY id") == [(100,), (50,), (50,), (12.5,)]
    if engine_address != "spark":  # takes a minute there, and uses the same expressions
        totals = project.stress({"lent": "CASE status WHEN 'CURRENT' THEN 2 * lent ELSE lent END"})
        assert totals.set_index("measure").loc["el", "stressed"] == 225


def test_to_sql_reads_text_flags_as_score_does(engine, tmp_path):
    fixture = EngineProject(None, tmp_path)
    loans = pa.table({"id": range(7), "flag": [*COLUMNS["flag"], " FALSE", "None"], "loss": [0.5] * 6 + [None]})
    fixture.load_table("loans", loans)
    model = fixture.write_project(
        """[data]\nportfolio = "$bank.loans"\nid = "id"\nin_default = "flag"\n[pd]\ngiven = 0.25\nhorizon = 12\n"""
        """[lgd]\ngiven = "LEAST(GREATEST(loss, 0), 1)"\n[ead]\namount = 100"""
    ).model()
    expected = [50, 12.5, 12.5, 50, 12.5, 12.5]
    scores = model.score(loans.to_pandas())["el"]
    assert scores[:6].tolist() == expected
    assert scores.isna().tolist() == [F] * 6 + [T]
    query = model.to_sql(engine.register_table(loans).to_text(), engine.dialect, ["id", "el"])
    assert engine.fetch_arrow(query).sort_by("id")["el"].to_pylist() == [*expected, None]


def test_fitted_project_keeps_region_na(tmp_path):
    loans = pa.table(
        {
            "id": range(900),
            "region": ["NA", "EU", "APAC"] * 300,
            "income": [float(index % 100) for index in range(900)],
            "bad": [int((index % 100 < 30 and index % 7 < 4) or index % 11 == 0) for index in range(900)],
        }
    )
    fixture = EngineProject(None, tmp_path)
    fixture.load_table("loans", loans)
    project = fixture.write_project(
        """[data]\ntrain = "$bank.loans"\nportfolio = "$bank.loans"\nid = "id"\nportfolio_where = "region <> 'EU'"\n"""
        """[columns]\nweighted = "CASE WHEN region = 'apac' THEN GREATEST(income, 5) ELSE income END"\n"""
        """[pd]\ndefault = "bad"\nhorizon = 12\nfeatures = ["weighted"]"""
    )
    project.fit()
    project.refresh()
    assert fixture.run_sql("SELECT COUNT(*) FROM loan_scores") == [(600,)]
    assert project.verify().status == "passed"


def test_missing_loss_is_counted(tmp_path):
    fixture = EngineProject(None, tmp_path)
    loans = build_portfolio({JANUARY: [100.0] * 200})
    fixture.load_table("loans", loans.append_column("loss", pa.array([None] + [0.5] * 199)))
    project = fixture.write_project(PROJECT_FILE.replace("given = 0.5", 'given = "LEAST(GREATEST(loss, 0), 1)"'))
    assert project.refresh().summary["unscored_loans"] == 1
    assert fixture.run_sql("SELECT lgd, el FROM loan_scores WHERE id = 1") == [(None, None)]
