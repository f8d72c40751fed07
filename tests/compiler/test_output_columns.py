"""One `OutputColumn` declaration drives pruning, totals, documentation and number formats."""

import re
from collections import Counter
from dataclasses import replace

import duckdb
import pandas as pd
import pytest

from creditsql.compiler import mart_columns
from creditsql.compiler.loan_columns import collect_dependencies
from creditsql.compiler.outputs import list_headline_amounts, list_output_names, select_outputs
from creditsql.compiler.plan import build_plan
from creditsql.compiler.scoring_query import build_column_catalog, compile_scoring
from creditsql.compiler.staging import PortfolioOptions
from creditsql.config.settings import Settings
from creditsql.exporters.column_descriptions import describe_columns
from creditsql.finance import capital, sections
from creditsql.models.families import FAMILY_BY_METHOD, USER_SUPPLIED
from creditsql.models.fitted_model import FittedModel
from creditsql.models.scoring_spec import resolve_scoring_spec
from creditsql.report import column_formats
from creditsql.resources import locate_resource_directory
from creditsql.schema.output_column import OutputColumn, find_transitive_dependencies
from creditsql.sqlgen.nodes import to_identifier
from creditsql.sqlgen.templates import FormulaLibrary

PD_ONLY = {"pd": {"given": "0.02", "horizon": 12}}
LOSSES = PD_ONLY | {"lgd": {"given": "0.5"}, "ead": {"amount": "amount"}}
CAPITAL = LOSSES | {"capital": {"asset_class": "other_retail"}}
ALL_SECTIONS = CAPITAL | {
    "loan": {"interest_rate": "0.1", "term": "36", "months_on_book": "3"},
    "provision": {"correlation": "0.1", "origination_pd": "0.01"},
    "scenarios": {"base": {"weight": 0.5}, "downside": {"weight": 0.5, "z": -1}},
    "pricing": {"funding_rate": "0.03", "operating_cost": "0.01", "return_on_capital": "0.1"},
}
MERTON = {
    "pd": {
        "method": "merton",
        "horizon": 12,
        "merton": {"equity": "amount", "debt": "2000", "rate": "0.03", "equity_volatility": "0.5"},
    }
}


@pytest.fixture
def connection():
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE loans AS SELECT * FROM (VALUES (1000.0), (3000.0)) AS rows (amount)")
        yield connection


def build_spec(document):
    return resolve_scoring_spec(FittedModel.from_settings(Settings.model_validate(document)))


def score_loans(connection, spec, names):
    outputs = select_outputs(spec.settings, names, None)
    query = compile_scoring(spec, to_identifier("loans"), outputs, build_column_catalog(spec), "plain")
    return connection.execute(query.sql.to_text()).df()


def test_transitive_dependencies_include_leaves_and_tolerate_cycles():
    assert find_transitive_dependencies(["a"], {"a": ["b"], "b": ["a", "c"], "d": ["e"]}) == {"a", "b", "c"}


@pytest.mark.parametrize("options", [{"data_type": "text", "aggregation": "sum"}, {"is_headline": True}])
def test_inconsistent_declaration_is_rejected(options):
    with pytest.raises(ValueError, match="Column 'example'"):
        OutputColumn("example", "An example", **options)


def test_each_column_is_declared_once():
    counts = Counter(column.name for column in mart_columns.list_declared_columns())
    assert [name for name, count in counts.items() if count > 1] == []


def test_every_dependency_is_a_column_an_intermediate_or_a_finance_input():
    settings = build_spec(ALL_SECTIONS).settings
    dependencies = collect_dependencies(settings)
    known_names = {*dependencies, "reasons"}
    for section in (settings.loan, settings.provision, settings.capital, settings.pricing):
        known_names.update(type(section).model_fields)
    assert find_transitive_dependencies(dependencies, dependencies) - known_names == set()


@pytest.mark.parametrize("document", [ALL_SECTIONS, MERTON], ids=["finance", "merton"])
def test_column_selected_alone_equals_the_column_in_the_full_result(connection, document):
    spec = build_spec(document)
    expected = score_loans(connection, spec, None)
    for name in list_output_names(spec.settings):
        pd.testing.assert_series_equal(score_loans(connection, spec, [name])[name], expected[name], check_exact=True)


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (PD_ONLY, []),
        (PD_ONLY | {"ead": {"amount": "amount"}}, ["ead"]),
        (LOSSES, ["ead", "el"]),
        (ALL_SECTIONS, ["ead", "el", "ecl", "rwa"]),
    ],
)
def test_headline_amounts_omit_columns_that_are_always_null(document, expected):
    assert list_headline_amounts(build_spec(document).settings) == expected


def test_new_finance_column_is_scored_summed_described_and_formatted(connection, monkeypatch):
    column = OutputColumn("double_rwa", "Twice RWA", dependencies=("rwa",), number_format="money", aggregation="sum")

    def add_ctes(query, context):
        capital.add_ctes(query, context)
        formula = FormulaLibrary("macros/values.sql").join_with_plus([to_identifier("rwa")] * 2)
        query.add_cte("doubled").add_if_required("double_rwa", formula)

    extended = replace(capital.SECTION, columns=(*capital.COLUMNS, column), add_ctes=add_ctes)
    all_sections = [extended if section is capital.SECTION else section for section in sections.SECTIONS]
    monkeypatch.setattr(sections, "SECTIONS", all_sections)
    monkeypatch.setattr(mart_columns, "SECTIONS", all_sections)
    monkeypatch.setattr(column_formats, "_collect_formats", column_formats._collect_formats.__wrapped__)

    spec = build_spec(CAPITAL)
    plan = build_plan(spec, Settings.model_validate(CAPITAL), PortfolioOptions(["amount"]), [], "duckdb")
    for name in ("staged_loans", "scored_loans", "capital_totals"):
        connection.execute(f"CREATE VIEW {name} AS {plan.nodes[name].text}")
    connection.execute("CREATE VIEW capital_totals_history AS FROM capital_totals")
    summary = connection.execute(plan.nodes["capital_summary"].text).df()

    assert summary["rwa"].item() > 0
    assert summary["double_rwa"].item() == pytest.approx(2 * summary["rwa"].item())
    assert score_loans(connection, spec, ["double_rwa"])["double_rwa"].sum() == pytest.approx(2 * summary["rwa"].item())
    assert describe_columns(spec.settings)["double_rwa"] == "Twice RWA"
    assert column_formats.get_number_format("double_rwa", summary["double_rwa"]) == "money"


@pytest.mark.parametrize("family", dict.fromkeys([*FAMILY_BY_METHOD.values(), USER_SUPPLIED]), ids=repr)
def test_every_pd_family_defines_compile_pd(family):
    assert callable(family.load_module("sql").compile_pd)


def test_templates_share_no_mutable_state():
    stateful_syntax = re.compile(r"\{%-?\s*(include|call)\b|namespace\(|\.append\(")
    directory = locate_resource_directory("sql")
    paths = [path for name in ("compiler", "finance", "macros", "models") for path in (directory / name).rglob("*.sql")]
    assert paths
    assert [path.name for path in paths if stateful_syntax.search(path.read_text())] == []
