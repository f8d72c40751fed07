"""`verify` passes the compiled SQL on each engine, and fails SQL that has been modified."""

import json
import math
import re

import duckdb
import pytest
import sqlglot
from edge_case_portfolio import KEEP_ALL, format_edge_case_project, generate_edge_case_loans
from model_fixtures import build_loss_feature, build_model, build_regression, build_scorecard_feature
from oracle import score_loan
from typer.testing import CliRunner

import creditsql
from creditsql import DataError, ProjectError
from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.cli.app import app
from creditsql.features.binning import CategoricalBinning, NumericBinning
from creditsql.sqlgen.deployed_query import DeployedQuery
from creditsql.verification.query_check import QueryChecker

SCORECARD_FEATURES = [
    build_scorecard_feature(
        "income", NumericBinning(cuts=(0, 0.7, 1e5), special=(-7,)), [-20, 3, 11, 37, 5, 8], reference=9.5
    ),
    build_scorecard_feature("home", CategoricalBinning(groups=[["Rent"], ["own", "É"]]), [1, 24, 9, 14], reference=12),
    build_scorecard_feature("ratio", NumericBinning(cuts=(0.0301, 0.0304)), [70, 32, -9, 0], reference=30),
]
# A comment, a string, the right-hand side of a comparison, or an integer.
SQL_TOKEN = re.compile(r"/\*.*?\*/|'[^']*'|(?<=[<=] )(?P<threshold>-?[\d.e]+)|(?<![\w.])(?P<integer>\d+)(?![\w.])")


@pytest.fixture(scope="module")
def model():
    """The recovery rate and the CCF of the typical loan are negative, so clamping would hide their coefficients."""
    home_binning = CategoricalBinning(groups=[["rent", "own"]])
    base_model = build_model(
        SCORECARD_FEATURES,
        recovery={
            "chance": build_regression(
                0.2, build_loss_feature("income", NumericBinning(cuts=(50,)), [0.1, -0.3, 0.05])
            ),
            "rate": build_regression(
                0.1,
                build_loss_feature("home", home_binning, [-0.3, 0.2, 0.3]),
                build_loss_feature("drawn", NumericBinning(cuts=(0,)), [0.01, 0.4, 0.03]),
            ),
        },
        ccf=build_regression(
            0.1,
            build_loss_feature("home", home_binning, [-0.2, 0.1, 0.2]),
            build_loss_feature("ratio", NumericBinning(cuts=(2,)), [0.02, 0.5, 0.07]),
        ),
        columns={"ratio": "debt / income"},
        data={"id": "id", "closed": "status = 'Paid'", "in_default": "late"},
        lgd={"recovered": "back"},
        ead={"amount": "drawn", "limit": "cap", "at_default": "owed"},
        strategy={"cutoff": 60},
    )
    types = {name: data_type for name, data_type in base_model.spec.types.items() if name != "ratio"}
    return creditsql.Model(base_model.spec.replace(types=types | {"debt": "number"}, derived_types={"ratio": "number"}))


@pytest.fixture(scope="module")
def fitted_project_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fitted_project")
    generate_edge_case_loans(1500).to_parquet(directory / "loans.parquet")
    pd_settings = KEEP_ALL + "\nmaster_scale = { A = 0.02, B = 0.2, C = 1 }\ncalibration = 'curve'"
    (directory / "creditsql.toml").write_text(
        format_edge_case_project("loans.parquet", "loans.parquet", pd=pd_settings)
    )
    creditsql.Project(directory).fit()
    return directory


@pytest.fixture
def project(fitted_project_directory, tmp_path):
    for name in ("creditsql.toml", "model.json"):  # verification needs no loan data
        (tmp_path / name).write_bytes((fitted_project_directory / name).read_bytes())
    return creditsql.Project(tmp_path)


def build_statement(checker, sql, dialect="duckdb"):
    deployed = DeployedQuery(sql, dialect, "the SQL")
    statement = checker.build_check(deployed, checker.compile_query(deployed.outputs), dialect, "the SQL")
    return statement.build_statement(deployed)


def list_replacements(token):
    """Return the mutations of a match of SQL_TOKEN: adjacent doubles, the next integer, or another category."""
    if token["threshold"]:
        neighbours = [math.nextafter(float(token["threshold"]), direction) for direction in (-math.inf, math.inf)]
        return [f"CAST('{neighbour!r}' AS DOUBLE)" for neighbour in neighbours]
    if token["integer"]:
        return [str(int(token["integer"]) + 1)]
    if token[0].lower() in ("'rent'", "'own'"):
        return ["'x'"]
    return []


def generate_mutants(sql):
    """Yield a description and the SQL for each mutation of a cut, special code, bin value or category."""
    start, end = sql.index("binned AS"), sql.index("summed AS")
    for token in SQL_TOKEN.finditer(sql, start, end):
        line = sql[: token.end()].rpartition("\n")[2]
        for replacement in list_replacements(token):
            yield f"{line.strip()} -> {replacement}", sql[: token.start()] + replacement + sql[token.end() :]


@pytest.mark.parametrize("style", ["plain", "native"])
def test_cases_detect_every_mutated_cut_and_bin_value(model, style):
    checker = QueryChecker(model.spec)
    sql = checker.compile_query(["id", "score", "lgd", "ead"], style).sql.to_text(pretty=True)
    statement = build_statement(checker, sql)
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("PRAGMA disable_optimizer")  # planning dominates the run time
        assert connection.execute(statement).fetchall() == []
        detected_by_mutation = {
            mutation: bool(connection.execute(text).fetchall()) for mutation, text in generate_mutants(statement)
        }
    assert len(detected_by_mutation) > 45
    # The native style first matches the common spellings as a fast path. A mutation there falls through to the keys.
    equivalent_mutant = re.compile(r"'(Rent|rent|own)'( /\*.*\*/)? -> 'x'$" if style == "native" else "$^")
    undetected = [mutation for mutation, is_detected in detected_by_mutation.items() if not is_detected]
    assert [mutation for mutation in undetected if not equivalent_mutant.search(mutation)] == []


def test_expected_results_match_oracle(model):
    checker, document = QueryChecker(model.spec), json.loads(model.spec.to_json())
    document["settings"]["data"]["closed"] = "closed"
    document["settings"]["ead"]["amount"] = "lent"
    for case, expected in zip(checker.cases, checker.expected_results, strict=True):
        terms = case.terms
        loan = {**case.values, "closed": terms["closed"], "late": terms["in_default"]}
        oracle = score_loan(document, loan | {"lent": terms["drawn"], "cap": terms["credit_limit"]})
        approximate = {
            name: pytest.approx(value, rel=1e-12) for name, value in oracle.items() if isinstance(value, float)
        }
        assert {name: expected[name] for name in oracle} == oracle | approximate, case.description
    incomes = {repr(case.values["income"]) for case in checker.cases}
    assert {"0.7", "0.6999999999999998", "0.7000000000000001", "-7.0", "None", "nan", "inf", "5e-324"} <= incomes


@pytest.mark.parametrize(
    ("pattern", "replacement", "mismatched_output"),
    [
        (r"pd < 0.1e0", "pd < 0.12", "rating"),
        (r"score >= 60", "score > 62", "decision"),
        (r"'30.0'", "'30.000001'", "pd"),
        (r"'Paid'", "'Gone'", "formula"),
        (r'CAST\("debt" AS DOUBLE\)', 'CAST("debt" AS DOUBLE) * 2', "formula"),
        (r"WHEN in_default THEN", "WHEN FALSE THEN", "el"),
        (r"'home'", "'house'", "reason_1"),
        (r"FROM results", "FROM results WHERE x_home IS NOT NULL", "rows"),
        (r"FROM results", "FROM results, (VALUES (1), (2))", "rows"),
    ],
)
def test_cases_detect_mutated_logic(model, pattern, replacement, mismatched_output):
    mutated_sql, replacement_count = re.subn(pattern, replacement, model.to_sql("loans"))
    assert replacement_count
    assert mismatched_output in {
        row[2] for row in DuckDBEngine().run_query(build_statement(QueryChecker(model.spec), mutated_sql))
    }


def test_edge_case_names_dates_and_flags_pass_on_every_engine(project, engine):
    sql = project.model().to_sql("bank.loans", dialect=engine.dialect)
    statement = build_statement(QueryChecker(project.model().spec), sql, engine.dialect)
    if engine.dialect != "spark":
        assert engine.run_query(statement) == []
    # Spark is slow, so it runs only this query: only the cases in the mutated bin may differ.
    mutated_sql, replacement_count = re.subn(
        r"(age_opened IS NULL[^\n]*?\s+THEN )(-?\d+)", lambda match: f"{match[1]}{int(match[2]) + 1}", statement
    )
    assert replacement_count == 1
    mismatched_cases = {row[1] for row in engine.run_query(mutated_sql)}
    assert "opened = NULL, missing" in mismatched_cases
    assert all(re.match(r"opened = NULL|score = .*(cut|score|curve)$", description) for description in mismatched_cases)


def test_result_file_lists_model_queries_and_limitations(project):
    project.compile()
    invocation = CliRunner().invoke(app, ["-C", str(project.directory), "verify"])
    assert invocation.exit_code == 0
    assert f"Model {project.model().fingerprint} is verified on duckdb" in invocation.stdout
    result = json.loads((project.target / "verify.json").read_text())
    assert (result["status"], result["model"]) == ("passed", project.model().fingerprint)
    assert [query["sql"].rpartition("/")[2] for query in result["checked"]] == [
        "loan_scores.sql",
        "loan_scores_plain.sql",
        "02_scored_loans.sql",
        "the SQL that a refresh runs",
    ]
    assert all(query["same_as_compiled"] for query in result["checked"])
    assert result["checked"][0]["formulas"][0].startswith("ratio = ")
    assert "Formulas are not run" in result["not_proven"][0]
    assert duckdb.connect().execute((project.target / "duckdb/verify.sql").read_text()).fetchall() == []


def test_modified_cut_in_compiled_file_fails(project):
    file_names = ["loan_scores.sql", "plan/02_scored_loans.sql"]
    directory = project.compile()
    cut = project.model().spec.scorecard.features[0].binning.cuts[0]
    for path in (directory / name for name in file_names):
        path.write_bytes(path.read_bytes().replace(f"< {cut!r}e0".encode(), f"<= {cut!r}e0".encode()))
    with pytest.raises(DataError, match=rf"(?s)loan_scores.sql: \d+ mismatches.*order = {cut!r}, on a cut") as raised:
        project.verify()
    assert raised.value.exit_status == 1
    failed = [query.sql.removeprefix("target/duckdb/") for query in raised.value.evidence.checked if not query.passed]
    assert failed == file_names
    result = json.loads((project.target / "verify.json").read_text())
    assert (result["status"], result["proven"]) == ("failed", [])
    assert duckdb.connect().execute((directory / "verify.sql").read_text()).fetchall()


def test_modified_constant_fails_even_if_no_case_detects_it(project, tmp_path):
    sql, replacement_count = re.subn(
        r"(age_opened < [\d.]+?)(e0)?(?= )",
        lambda match: f"{match[1]}{'0' if match[2] else '.'}01",
        project.model().to_sql("t"),
        count=1,
    )
    assert replacement_count
    (tmp_path / "view.sql").write_text(sql, newline="")
    with pytest.raises(DataError, match=r"line \d+: constant is .*01, but should be"):
        project.verify(tmp_path / "view.sql")


def test_stale_sql_fails_with_hint_to_recompile(project):
    path = project.compile() / "loan_scores.sql"
    with (project.directory / "creditsql.toml").open("a") as file:
        file.write('ccf = "0.5"\n')
    with pytest.raises(DataError, match=r"compiled from model \w+: run `creditsql compile`"):
        creditsql.Project(project.directory).verify(path)


def test_view_with_other_table_and_fewer_columns_passes(project, tmp_path):
    sql = project.model().to_sql("risk.applications", columns=["score", "pd"])
    (tmp_path / "view.sql").write_text(f"-- deployed\nCREATE OR REPLACE VIEW scores AS (\n{sql}\n);", newline="")
    result = project.verify(tmp_path / "view.sql")
    assert result.checked[0].results == ("score", "pd")
    assert any("Not checked in view.sql: rating" in line for line in result.not_proven)


def test_handwritten_sql_is_checked_against_scorecard(tmp_path):
    build_model(SCORECARD_FEATURES[:1], data={"id": "id"}).save(tmp_path / "model.json")
    (tmp_path / "creditsql.toml").write_text('[data]\nid = "id"\n[pd]\ndefault = "bad"')
    sql = """select l.id, case when l.income is null {nan} then 8 when income = -7 then 5 when income < 0 then -20
        when income < 0.7 then 3 when income < 100000 then 11 else 37 end as score from read_csv('loans.csv') l"""
    (tmp_path / "custom.sql").write_text(sql.format(nan="or isnan(income)"))
    assert not creditsql.Project(tmp_path).verify(tmp_path / "custom.sql").checked[0].same_as_compiled
    (tmp_path / "custom.sql").write_text(sql.format(nan=""))
    with pytest.raises(DataError, match="income = nan, missing: score is 37, but should be 8"):
        creditsql.Project(tmp_path).verify(tmp_path / "custom.sql")


@pytest.mark.parametrize(
    ("sql", "error", "message"),
    [
        (None, ProjectError, "Cannot read custom.sql"),
        ("", ProjectError, "exactly one SELECT"),
        ("SELECT 1 AS score FROM a; SELECT 2 AS score FROM b", ProjectError, "exactly one SELECT"),
        ("WITH s AS (SELECT * FROM a) INSERT INTO b SELECT * FROM s", ProjectError, "exactly one SELECT"),
        ("SELECT 'open FROM a", ProjectError, "never closed"),
        ("SELECT 1 AS score", ProjectError, "reads no table"),
        ("SELECT x FROM a", ProjectError, "none of the model's output columns"),
        ("SELECT nonsense(1) AS score FROM a", DataError, "fails on the verification cases"),
    ],
)
def test_invalid_sql_file_deletes_previous_result(project, sql, error, message):
    project.target.mkdir()
    (project.target / "verify.json").write_text('{"status": "passed"}')
    if sql is not None:
        (project.directory / "custom.sql").write_text(sql)
    with pytest.raises(error, match=message):
        project.verify(project.directory / "custom.sql")
    assert not any('"passed"' in path.read_text() for path in project.target.glob("verify.json"))


@pytest.mark.parametrize("dialect", ["databricks", "snowflake", "bigquery"])
def test_script_for_dialect_without_engine_parses(project, dialect):
    result = project.verify(dialect=dialect)
    assert (result.status, result.proven) == ("not run", ())
    (script,) = sqlglot.parse((project.directory / result.script).read_text(), dialect=dialect)
    assert [name.lower() for name in script.named_selects] == ["probe", "about", "result", "expected", "actual"]


@pytest.mark.parametrize("server", [None, "postgres_url"], ids=["duckdb", "postgres"])
def test_user_supplied_parameters_are_verified_without_fit(server, request, tmp_path):
    engine = f', id = "id", engine = "{request.getfixturevalue(server)}"' if server else ""
    (tmp_path / "creditsql.toml").write_text(f"""
        data = {{ closed = "status = 'Paid' AND days > 3"{engine} }}
        columns = {{ half = "quoted / 2", secured = "kind IN ('car', 'home')" }}
        pd = {{ given = "half" }}
        lgd = {{ given = "CASE WHEN secured THEN 0.2 ELSE 0.7 END" }}
        ead = {{ amount = "lent", ccf = 0.9 }}
        strategy = {{ cutoff_pd = 0.04 }}""")
    project = creditsql.Project(tmp_path)
    path = project.compile("postgres" if server else "duckdb") / "loan_scores.sql"
    assert project.verify().status == "passed"
    path.write_text(path.read_text().replace("pd < 0.01e0", "pd <= 0.01e0"))
    with pytest.raises(DataError, match=r"given_pd = 0\.01, at a cut on PD: rating is 5, but should be 6"):
        project.verify()


def test_missing_model_file_deletes_previous_result(project):
    project.target.mkdir()
    (project.target / "verify.json").write_text('{"status": "passed"}')
    project.model_file.unlink()
    with pytest.raises(ProjectError, match=r"model\.json"):
        project.verify()
    assert not (project.target / "verify.json").exists()
