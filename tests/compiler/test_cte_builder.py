"""Deferred formulas, and the builder that chains them into CTEs."""

import duckdb
import pytest

from creditsql.config.model_settings import ModelSettings
from creditsql.features.catalog import ColumnCatalog
from creditsql.features.scope import FEATURES_CTE, ColumnScope
from creditsql.sqlgen import templates
from creditsql.sqlgen.cte_builder import ComputedColumn, CteBuilder
from creditsql.sqlgen.nodes import to_identifier
from creditsql.sqlgen.templates import FormulaLibrary, render_sql

values = FormulaLibrary("macros/values.sql")


def render_query(builder, output_name):
    settings = ModelSettings.model_validate({"pd": {"given": "0.1"}})
    output = to_identifier(output_name)
    query = render_sql(
        "compiler/scoring_query.sql",
        scope=ColumnScope(ColumnCatalog(settings, {}, {})),
        source=to_identifier("loans"),
        chain=builder.build_chain(),
        selected=[ComputedColumn(output, output)],
    )
    return query.to_text()


def evaluate_query(sql):
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE loans AS SELECT 1 AS id")
        return connection.execute(sql).fetchone()[0]


def test_each_cte_reads_the_previous_non_empty_cte():
    builder = CteBuilder(FEATURES_CTE, required={"total"})
    builder.add_cte("constants").add_column("base", 40)
    builder.add_cte("pruned").add_if_required("unused", 1)
    builder.add_cte("sums").add_if_required("total", values.join_with_plus([to_identifier("base"), 2]))
    sql = render_query(builder, "total")
    assert "pruned" not in sql
    assert evaluate_query(sql) == 42


def test_cte_keeps_its_position_when_its_columns_are_added_later():
    builder = CteBuilder(FEATURES_CTE, required=set())
    first_cte = builder.add_cte("constants")
    builder.add_cte("clamped").add_column("result", values.clamp(to_identifier("base"), 0, 5))
    first_cte.add_column("base", 7)
    assert evaluate_query(render_query(builder, "result")) == 5


@pytest.mark.parametrize("text", ["it's", "1 + 1", "{{ 7 * 7 }}", "_token_0", "a /* b */ -- c"])
def test_string_in_a_formula_is_a_literal(text):
    builder = CteBuilder(FEATURES_CTE, required=set())
    builder.add_cte("labels").add_column("label", values.join_with_commas([values.join_with_commas([text])]))
    assert evaluate_query(render_query(builder, "label")) == text


def test_query_is_parsed_once_however_many_formulas_it_has(monkeypatch):
    parsed_texts = []
    parse_statements = templates.parse_statements

    def record_parse(text):
        parsed_texts.append(text)
        return parse_statements(text)

    monkeypatch.setattr(templates, "parse_statements", record_parse)
    builder = CteBuilder(FEATURES_CTE, required=set())
    for index in range(5):
        builder.add_cte(f"cte_{index}").add_column(f"column_{index}", values.clamp(index, 0, 3))
    render_query(builder, "column_4")
    assert len(parsed_texts) == 1


def test_unknown_macro_error_names_the_template():
    builder = CteBuilder(FEATURES_CTE, required=set())
    builder.add_cte("results").add_column("result", values.no_such_macro())
    with pytest.raises(LookupError, match=r"macros/values\.sql defines no macro 'no_such_macro'"):
        render_query(builder, "result")
