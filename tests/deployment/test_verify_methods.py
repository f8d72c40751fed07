"""`verify` and the dbt export support every PD method and the finance sections."""

import math
import re

import duckdb
import pytest
from edge_case_portfolio import FINANCE, format_edge_case_project, generate_edge_case_loans
from model_fixtures import build_model, build_scorecard_feature

import creditsql
from creditsql import DataError
from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.features.binning import CategoricalBinning, NumericBinning
from creditsql.models.families import FAMILY_BY_METHOD, USER_SUPPLIED
from creditsql.sqlgen.deployed_query import DeployedQuery
from creditsql.verification.query_check import QueryChecker

on_duckdb_and_postgres = pytest.mark.parametrize("engine_address", ["duckdb", "postgres"], indirect=True)

FAMILIES = list(dict.fromkeys([USER_SUPPLIED, *FAMILY_BY_METHOD.values()]))
SETTINGS_BY_METHOD = {
    "logistic": """fill = { order = '"pd" / 2' }""",
    "forest": "forest = { trees = 3, depth = 3 }\ncalibration = 'platt'",
    "boosting": "boosting = { trees = 4, depth = 3 }",
}
MARKET_INPUTS = {
    "merton": {"equity": "shares * price", "debt": "debt", "rate": 0.04, "equity_volatility": "volatility"},
    "known assets": {"equity": "e", "debt": "d", "rate": "r", "asset_volatility": "s", "drift": "m"},
    "swap": {"spread": "bps / 10000", "recovery": 0.4},
    "bond": {"price": "p", "coupon": "c", "maturity": "years", "rate": "r", "recovery": "back"},
}


@pytest.fixture(scope="module", params=SETTINGS_BY_METHOD)
def fitted_project(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    generate_edge_case_loans(1200).to_parquet(directory / "loans.parquet")
    pd_settings = f'method = "{request.param}"\n{SETTINGS_BY_METHOD[request.param]}'
    (directory / "creditsql.toml").write_text(
        format_edge_case_project("loans.parquet", "loans.parquet", pd=pd_settings)
    )
    project = creditsql.Project(directory)
    project.fit()
    return project


def build_statement(model, dialect="duckdb", columns=None):
    checker = QueryChecker(model.spec)
    deployed = DeployedQuery(model.to_sql("t", dialect=dialect, columns=columns), dialect, "the SQL")
    statement = checker.build_check(deployed, checker.compile_query(deployed.outputs), dialect, "the SQL")
    return statement.build_statement(deployed)


def list_coefficient_mutations(sql):
    """Return a match and its replacement for each coefficient of a logistic regression."""
    coefficients = re.finditer(r"(?<=CAST\(')-?[\d.e-]+(?=' AS DOUBLE\) \* COALESCE)", sql)
    return [(match, repr(float(match[0]) * 1.0001)) for match in coefficients]


def list_tree_mutations(sql):
    """Return a match and its replacement for each side of each threshold, and for each leaf."""
    mutations = []
    for match in re.finditer(r"(?P<comparison>(?:low|high)_(?!opened)\w+ (?:<=|>) )(?P<threshold>-?[\d.e-]+)", sql):
        for direction in (-math.inf, math.inf):
            neighbour = math.nextafter(float(match["threshold"]), direction)
            mutations.append((match, f"{match['comparison']}{neighbour:.17e}"))
    for match in re.finditer(r"(?<=THEN |ELSE )-?\d{10,}", sql):
        mutations.append((match, str(int(match[0]) + 10**10)))
    return mutations


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.package)
def test_every_family_defines_a_reference(family):
    assert callable(family.load_module("reference").build_reference)


@on_duckdb_and_postgres
def test_fitted_challenger_passes(fitted_project, engine):
    assert engine.run_query(build_statement(fitted_project.model(), engine.dialect)) == []


def test_cases_detect_mutated_split_leaf_or_coefficient(fitted_project):
    statement = build_statement(fitted_project.model(), columns=["pd"])
    if fitted_project.settings.pd.method == "logistic":
        mutations = list_coefficient_mutations(statement)
    else:
        mutations = list_tree_mutations(statement)
    assert len(mutations) >= 5
    if len(mutations) > 30:
        mutations = mutations[::5]
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("PRAGMA disable_optimizer")  # planning dominates the run time
        for match, replacement in mutations:
            mutant = statement[: match.start()] + replacement + statement[match.end() :]
            assert connection.execute(mutant).fetchall(), match[0]


def test_dbt_export_of_challenger_includes_verification(fitted_project):
    assert (
        "creditsql_probes" in (fitted_project.export_dbt() / "models/creditsql/audits/creditsql_verify.sql").read_text()
    )


@pytest.mark.parametrize("market", MARKET_INPUTS)
def test_market_implied_pd_matches_scipy(market):
    engine = DuckDBEngine()
    method = "merton" if "debt" in MARKET_INPUTS[market] else "cds"
    model = creditsql.fit(None, method=method, horizon=24, **{method: MARKET_INPUTS[market]})
    assert sum(results["pd"] is not None for results in QueryChecker(model.spec).expected_results) >= 6
    statement = build_statement(model, engine.dialect)
    assert engine.run_query(statement) == []
    if market == "swap":
        assert engine.run_query(statement.replace("(1 - market_recovery)", "(1.00001 - market_recovery)"))


@on_duckdb_and_postgres
@pytest.mark.parametrize("missing_points", [0.25, 1 / 3])
def test_imported_scorecard_keeps_fractional_points_closed_bounds_and_exact_case(engine, missing_points):
    model = build_model(
        [
            build_scorecard_feature(
                "age",
                NumericBinning(cuts=(math.nextafter(30, 99),), right_closed=True),
                [1.5, 20.1, missing_points],
                9.3,
            ),
            build_scorecard_feature(
                "home", CategoricalBinning(groups=[["Rent"], ["rent"]], exact=True), [0.2, 7.7, 3.0, 4.4], 4.4
            ),
        ]
    )
    model = creditsql.Model(model.spec.replace(scorecard=model.spec.scorecard.replace(base=10.5)))
    checker = QueryChecker(model.spec)
    scores = {
        (case.values["age"], case.values["home"]): expected["score"]
        for case, expected in zip(checker.cases, checker.expected_results, strict=True)
    }
    assert scores[30.0, "Rent"] == pytest.approx(10.5 + 1.5 + 0.2)
    assert scores[15.0, " rENT "] == pytest.approx(10.5 + 1.5 + 4.4)
    assert engine.run_query(build_statement(model, engine.dialect)) == []


def test_finance_sections_are_compared_as_text(postgres_url, tmp_path):
    engine = f'engine = "{postgres_url}"'  # the strictest engine about inputs of unknown type
    sections = '[pd]\ngiven = "quoted"\nhorizon = 12\n[lgd]\ngiven = 0.4\n[ead]\nbalance = "owed"\n'
    (tmp_path / "creditsql.toml").write_text(f'[data]\nid = "Loan Id"\n{engine}\n{sections}{FINANCE}')
    project = creditsql.Project(tmp_path)
    path = project.compile("postgres") / "loan_scores.sql"
    result = project.verify(path)
    assert {"ecl", "rwa", "target_rate"} <= set(result.checked[0].compared)
    assert any("arithmetic of provisions" in line for line in result.not_proven)
    path.write_text(path.read_text().replace("seasoned_pd * lgd", "pd * lgd * 1"))
    with pytest.raises(DataError, match="months_on_book = 35: el is 12"):
        project.verify(path)
