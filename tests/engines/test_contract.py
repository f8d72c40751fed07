"""One contract for every engine: the same model gives the same results, and the same loans an equally good model.

To cover a new type of model or a new output, add an entry to `CASES`. Each adds one Spark query.
"""

import json
import math
import re

import duckdb
import numpy as np
import pyarrow as pa
import pytest
import sqlglot
from engine_projects import EngineProject
from model_fixtures import (
    assert_matches_oracle,
    build_loss_feature,
    build_model,
    build_regression,
    build_scorecard_feature,
    generate_edge_loans,
)
from shared_files import locate_shared
from sklearn.metrics import roc_auc_score

import creditsql
from creditsql.config.backends import DIALECT_NAMES, get_address_backend
from creditsql.features.binning import CategoricalBinning, NumericBinning
from creditsql.sqlgen.dialects import parse_statements
from creditsql.sqlgen.functions import REQUIRED_FUNCTIONS
from creditsql.sqlgen.transpile import transpile_node

EDGE_CASE_CATEGORIES = [
    "Farmer's",
    "A\\B",
    "{{x}}",
    "{% endraw %}",
    "${x}",
    "<script>",
    "=1+1",
    "*/ --",
    "Ärzte",
    "ärzte",
    "\u212a",
]
LENDING_CLUB_SETTINGS = {
    "id": "id",
    "date": "issue_d",
    "columns": {"loan_to_income": "loan_amnt / annual_inc"},
    "default": "loan_status LIKE '%Charged Off'",
    "features": ["term", "int_rate", "annual_inc", "loan_to_income", "purpose", "inq_last_6mths", "earliest_cr_line"],
}
LOSS_SETTINGS = {
    "lgd": {"recovered": "recoveries"},
    "ead": {"amount": "funded_amnt", "at_default": "funded_amnt - total_rec_prncp"},
}


def build_edge_case_model():
    cuts = NumericBinning(cuts=(-1e-300, 0.0301, 0.0304, 0.7, 3.0, 1e22), special=(-7.0, -8.0))
    texts = CategoricalBinning(groups=tuple((text,) for text in EDGE_CASE_CATEGORIES))
    plain = CategoricalBinning(groups=(("RENT", "k"), ("OWN",)))
    features = {"order": cuts, "Loan Amt": cuts, "a.b": texts, 'say "`x`"': texts, "score": cuts, "pd": plain}
    scorecard = []
    for feature_index, (name, binning) in enumerate(features.items()):
        points = [(7 * feature_index + 3 * bin_index) % 23 - 9 for bin_index in range(binning.size)]
        scorecard.append(build_scorecard_feature(name, binning, points, reference=5))
    rate = build_regression(0.3, build_loss_feature("order", cuts, [i / 8 - 0.5 for i in range(cuts.size)]))
    probability = build_regression(0.2, build_loss_feature("a.b", texts, [i / 16 for i in range(texts.size)]))
    model = build_model(
        scorecard,
        recovery={"chance": probability, "rate": rate},
        ccf=build_regression(0.6, build_loss_feature("pd", plain, [0.1, -0.9, 0.0, 0.25])),
        data={"id": "id", "closed": "paid", "in_default": "late"},
        lgd={"recovered": "recovered"},
        ead={"amount": "drawn", "limit": "limit", "at_default": "owed"},
    )
    terms = [(600, 1000, 0, False), (1000, 900, 0, True), (None, 1000, 0, None), (5, None, None, False)]
    terms.append((9, 9, 1, True))
    loans = generate_edge_loans(
        model, [dict(zip(("drawn", "limit", "paid", "late"), row, strict=True)) for row in terms]
    )
    loans.append(loans[0] | {"pd": "\u212a"})  # the Kelvin sign, which LOWER turns into k
    return model, loans


def build_user_supplied_model():
    model = build_model(data={"id": "id"}, pd={"given": "risk"}, lgd={"given": "loss"}, ead={"given": "owed"})
    rates = [0.0, 1e-9, 0.01, 0.4, 1.0, None, math.nan]
    return model, [{"risk": risk, "loss": loss, "owed": 1234.56} for risk in rates for loss in rates]


CASES = [build_edge_case_model, build_user_supplied_model]


def score_on_engine(engine, model, loans, **options):
    """Score `loans` using only the text of the model's SQL."""
    engine.create_view(f"SELECT * FROM {engine.register_table(loans).to_text(engine.dialect)}", "portfolio")
    return engine.fetch_arrow(model.to_sql("portfolio", engine.dialect, **options)).sort_by("id")


@pytest.mark.parametrize("build_case", CASES)
def test_edge_case_scores_match_the_oracle(engine, build_case):
    model, loans = build_case()
    loans = [loan | {"id": index} for index, loan in enumerate(loans)]
    assert_matches_oracle(model, loans, score_on_engine(engine, model, pa.Table.from_pylist(loans)).to_pylist())


def test_cut_splits_floats_and_decimals_by_their_stored_value(engine):
    cut = NumericBinning(cuts=(0.7,))
    scorecard = [build_scorecard_feature("single", cut, [0, 1, 0]), build_scorecard_feature("exact", cut, [0, 10, 0])]
    exact = pa.array(["0.699999999999999", "0.7", "0.700000000000001"]).cast(pa.decimal128(15, 15))
    loans = pa.table({"id": [1, 2, 3], "single": pa.array([0.7, 0.7000001, None], pa.float32()), "exact": exact})
    scores = score_on_engine(
        engine, build_model(scorecard, data={"id": "id"}), loans, columns=["id", "score"], plain=True
    )
    assert scores["score"].to_pylist() == [0, 11, 10]  # the FLOAT nearest to 0.7 is below it


@pytest.fixture(scope="module")
def lending_club():
    path = locate_shared("data/lendingclub_2007_2011.csv.gz")
    return duckdb.read_csv(str(path), sample_size=-1, na_values=["NA", ""]).order("id").to_arrow_table()


@pytest.fixture(scope="module")
def local_model(lending_club):
    return creditsql.fit(lending_club, **LENDING_CLUB_SETTINGS, **LOSS_SETTINGS)


@pytest.fixture(scope="module")
def deployment(engine_address, tmp_path_factory, lending_club):
    deployment = EngineProject(engine_address, tmp_path_factory.mktemp("lending_club"))
    deployment.load_table("history", lending_club)
    return deployment


def test_lending_club_outputs_match_local_scoring(deployment, lending_club, local_model):
    dialect = get_address_backend(deployment.address).name
    actual = sorted(
        deployment.run_sql(
            local_model.to_sql(f"{deployment.source_schema}.history", dialect), database_file="bank.duckdb"
        )
    )
    expected = local_model.score(lending_club)
    assert expected["el"].notna().all()
    for name, values in zip(expected, zip(*actual, strict=True), strict=True):
        if name in ("pd", "lgd", "ead", "el"):
            np.testing.assert_allclose(values, expected[name], rtol=1e-12, err_msg=name)
        else:
            assert list(values) == pa.array(expected[name]).to_pylist(), name


def test_fit_on_the_engine_has_the_auc_of_a_local_fit(deployment, lending_club, local_model):
    location = (
        {"engine": deployment.address}
        if deployment.address
        else {"database": str(deployment.directory / "bank.duckdb")}
    )
    model = creditsql.fit(f"{deployment.source_schema}.history", **location, **LENDING_CLUB_SETTINGS)
    expected, actual = local_model.spec.development, model.spec.development
    assert (actual.holdout.loans, actual.holdout.defaults) == (expected.holdout.loans, expected.holdout.defaults)
    assert actual.holdout.auc == pytest.approx(expected.holdout.auc, abs=0.002)
    is_default = [status.endswith("Charged Off") for status in lending_club["loan_status"].to_pylist()]
    assert roc_auc_score(is_default, model.score(lending_club)["pd"]) > 0.68
    assert not re.search("postgres|spark|bank_", model.spec.to_json())


@pytest.mark.parametrize("dialect", DIALECT_NAMES)
def test_compiled_plan_parses_in_every_dialect(tmp_path, dialect, local_model):
    sections = {
        "data": {"id": "id", "date": "issue_d", "segments": ["grade"]},
        "columns": LENDING_CLUB_SETTINGS["columns"],
    }
    sections |= {"pd": {key: LENDING_CLUB_SETTINGS[key] for key in ("default", "features")}, **LOSS_SETTINGS}
    lines = []
    for name, settings in sections.items():
        lines += [f"{name}.{key} = {json.dumps(value)}" for key, value in settings.items()]
    (tmp_path / "creditsql.toml").write_text("\n".join(lines))
    local_model.save(tmp_path / "model.json")
    texts = [path.read_text() for path in creditsql.Project(tmp_path).compile(dialect).rglob("*.sql")]
    assert len(texts) > 25
    for text in [*texts, build_edge_case_model()[0].to_sql("loans", dialect)]:
        tree = sqlglot.parse_one(text, dialect=dialect)
        assert isinstance(tree, sqlglot.exp.Query)
        unknown = {call.name.upper() for call in tree.find_all(sqlglot.exp.Anonymous)}
        assert not unknown & set(REQUIRED_FUNCTIONS)


def test_nesting_ctes_for_spark_preserves_the_result():
    chain = ", ".join(f"s{n + 1} AS (SELECT x + 1 AS x FROM s{n})" for n in range(40))
    (tree,) = parse_statements(
        f"WITH s0 AS (SELECT 1 AS x), {chain} SELECT late.x, s3.x FROM s40 AS late CROSS JOIN s3"
    )
    nested = transpile_node(tree, "spark", pretty=False)
    assert nested.count(" AS (") < 5
    assert duckdb.sql(nested).fetchall() == [(41, 4)]


def test_loans_without_an_id_are_numbered(engine):
    model = build_model([build_scorecard_feature("x", NumericBinning(cuts=(1.0,)), [1, 2, 3])])
    engine.create_view(
        f"SELECT * FROM {engine.register_table(pa.table({'x': [0.0, 5.0]})).to_text(engine.dialect)}", "portfolio"
    )
    assert sorted(engine.run_query(model.to_sql("portfolio", engine.dialect, ["loan_id", "score"]))) == [(1, 1), (2, 2)]


def test_id_derived_from_large_integers_keeps_every_digit(engine):
    scorecard = [build_scorecard_feature("x", NumericBinning(cuts=(1.0,)), [1, 2, 3])]
    base_model = build_model(scorecard, data={"id": "id"}, columns={"id": "account || '-' || part"})
    model = creditsql.Model(
        base_model.spec.replace(types=base_model.spec.types | {"account": "number", "part": "number"})
    )
    loans = pa.table({"account": [2**53, 2**53 + 1], "part": [1, 2], "x": [0.0, 5.0]})
    scores = score_on_engine(engine, model, loans, columns=["id", "score"])
    assert scores["id"].to_pylist() == [f"{2**53}-1", f"{2**53 + 1}-2"]
