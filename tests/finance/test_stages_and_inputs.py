"""IFRS 9 stages, and the handling of missing or invalid finance inputs and settings."""

import re

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from finance_oracle import CURVE, LOAN, SCENARIOS, build_user_supplied_model, generate_random_loans

import creditsql
from creditsql import DataError, ProjectError
from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.compiler.outputs import SelectedColumn, list_output_names
from creditsql.compiler.scoring_query import build_column_catalog, compile_scoring
from creditsql.sqlgen.nodes import to_table

TYPICAL_LOAN = {
    "p": 0.02,
    "severity": 0.5,
    "owed": 1000.0,
    "rate": 0.1,
    "term": 60,
    "age": 12,
    "repayment_type": "amortising",
    "late": 0,
    "first_p": 0.02,
    "watched": False,
    "bankrupt": False,
    "status": "open",
    "class": "qrre",
}
STAGING = {
    "days_past_due": "late",
    "origination_pd": "first_p",
    "stage_2": "watched OR pd > 0.5",
    "stage_3": "bankrupt",
}
ALL_SECTIONS = {
    "closed": "status = 'paid'",
    "in_default": "status = 'default'",
    "loan": LOAN,
    "provision": STAGING | {"correlation": 0.1},
    "scenarios": SCENARIOS,
    "capital": {"asset_class": "class", "downturn_lgd": "0.08 + 0.92 * lgd"},
    "pricing": {"funding_rate": 0.03, "operating_cost": 0.01, "return_on_capital": 0.15},
}


def build_portfolio(*overrides):
    """Return one loan for each dictionary of overrides."""
    return pd.DataFrame([TYPICAL_LOAN | override for override in overrides])


@pytest.fixture(scope="module")
def model():
    return build_user_supplied_model(**ALL_SECTIONS)


def test_stage_reason_is_first_matching_rule(model):
    cases = [
        ({"late": 30, "p": 0.0399}, 1, "performing"),
        ({"late": 31, "watched": True}, 2, "over 30 days past due"),
        ({"p": 0.04}, 2, "PD rise since origination"),
        ({"watched": True, "first_p": None}, 2, "stage 2 rule"),
        ({"p": 0.6, "first_p": 0.6}, 2, "stage 2 rule"),
        ({"late": 90}, 3, "90 or more days past due"),
        ({"bankrupt": True, "late": None}, 3, "stage 3 rule"),
        ({"status": "default", "late": 200, "term": None}, 3, "in default"),
        ({"status": "paid", "late": 200}, 0, "closed"),
        ({"late": None, "watched": True}, 0, "days past due missing"),
        ({"first_p": None}, 0, "PD rise unknown"),
        ({"p": 0, "first_p": 0}, 1, "performing"),
    ]
    scores = model.score(build_portfolio(*(override for override, _, _ in cases)))
    assert list(zip(scores["stage"].fillna(0), scores["stage_reason"], strict=True)) == [case[1:] for case in cases]
    for stage, column in ((1, "ecl_12m"), (2, "ecl_lifetime")):
        assert (scores["ecl"] == scores[column])[scores["stage"] == stage].all()
    defaulted = scores[scores["stage"] == 3]
    assert (defaulted[["pd_12m", "pd_lifetime", "pd_down"]] == 1).all(axis=None)
    assert list(defaulted["ecl_base"]) == [500] * 3
    np.testing.assert_array_equal(scores["ecl"][-4:], [0, np.nan, np.nan, 0])


def test_pd_increase_from_seasoning_alone_stays_in_stage_1():
    model = build_user_supplied_model(loan=LOAN, default_curve={"cumulative": {12: 0.01, 24: 0.06}}, provision=STAGING)
    scores = model.score(build_portfolio({})).iloc[0]
    assert (scores["stage"], scores["pd_12m"] > 4 * scores["pd"]) == (1, True)


def test_missing_input_gives_null(model):
    inputs = ["p", "severity", "owed", "rate", "term", "age", "repayment_type", "class"]
    scores = model.score(build_portfolio(*({name: None} for name in inputs), {})).set_axis([*inputs, "none"])
    inputs_causing_null = {
        name: list(scores.index[scores[name].isna()]) for name in ("el", "ecl", "rwa", "target_rate")
    }
    assert inputs_causing_null == {
        "el": ["p", "severity", "owed", "term", "age", "repayment_type"],
        "ecl": inputs[:-1],
        "rwa": ["p", "severity", "owed", "class"],
        "target_rate": inputs,
    }


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ({"rate": 12}, "`interest_rate` in [loan] (rate) must lie between 0 and 1, but is 12. It is a yearly fraction"),
        ({"term": -36}, "`term` in [loan] (term) must lie between 1 and 1,200, but is -36"),
        ({"class": "Cars"}, "must be residential_mortgage, qrre, other_retail or corporate, but is 'cars'"),
        ({"first_p": 2}, "`origination_pd` in [provision] (first_p) must lie between 0 and 1"),
    ],
)
def test_invalid_column_value_raises_data_error(model, override, message):
    with pytest.raises(DataError, match=re.escape(message)):
        model.score(build_portfolio({}, override))


def test_single_applicant_is_validated(model):
    with pytest.raises(DataError, match=r"write 0\.12 for 12%"):
        model.score(TYPICAL_LOAN | {"rate": 12}, ["ecl"])


def test_standalone_sql_gives_null_for_invalid_value(model):
    loans = build_portfolio({"rate": -20}, {"term": -1}, {"repayment_type": "balloon"}, {"p": 45}, {"severity": 45})
    connection = duckdb.connect()
    connection.register("loans", loans)
    assert connection.execute(model.to_sql("loans", columns=["ecl", "target_rate"])).fetchall() == [(None, None)] * 5


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ({"horizon": None}, "[provision] needs `horizon` in [pd]"),
        ({"lgd": None}, "needs both [lgd] and [ead]"),
        ({"scenarios": {"a": {"weight": 0.5}, "b": {"weight": 0.4}}}, "must sum to 1, but 0.5 + 0.4 is 0.9"),
        ({"scenarios": {"Deep slump": {"weight": 1}}}, "cannot name the column"),
        ({"loan": LOAN | {"term": -12}}, "loan: `term` must lie between 1 and 1,200, but is -12"),
        ({"loan": LOAN | {"interest_rate": 12}}, "write 0.12 for 12%"),
        ({"loan": {"term": 12}}, "needs `interest_rate` in [loan]"),
        ({"loan": {"interest_rate": 0.1}}, "needs `term` or `remaining_term`"),
        ({"loan": {"interest_rate": 0.1, "term": 12}, "ead": {"balance": "owed"}}, "needs `months_on_book`"),
        ({"ead": {"amount": "owed", "ccf": 0.6}}, "A seasoned loan needs `balance`"),
        ({"ead": {"balance": "owed"}, "provision": {"correlation": 0.1}}, "IFRS 9 stages a live portfolio"),
        ({"provision": STAGING}, "`z` needs `correlation`"),
        ({"provision": None}, "they need [provision]"),
        ({"provision": {"pd_ratio": 3}}, "`pd_ratio` needs `origination_pd`"),
        ({"interest_rate": "other"}, "State it once"),
        ({"default_curve": {"cumulative": {12: 0.05, 24: 0.04}}}, "never fall"),
        ({"capital": {"asset_class": "'mortgage'"}}, "must be residential_mortgage, qrre"),
        ({"capital": {"asset_class": "corporate", "sales": 2e7}}, "millions of euros"),
        ({"capital": None}, "[pricing] needs [capital]"),
        ({"pricing": {"funding_rate": 3, "operating_cost": 0, "return_on_capital": 0.1}}, "`funding_rate` must lie"),
        ({"given": None, "method": "cds", "cds": {"spread": "s", "recovery": 0.4}}, "Calibrate it first"),
    ],
)
def test_invalid_setting_is_named_in_error(override, message):
    with pytest.raises(ProjectError, match=re.escape(message)):
        build_user_supplied_model(**ALL_SECTIONS | override)


def test_any_output_column_can_be_selected_alone():
    spec = build_user_supplied_model(**ALL_SECTIONS, default_curve={"cumulative": {6: 0.01, 30: 0.09}}).spec
    names = list_output_names(spec.settings)
    names = names[names.index("seasoned_pd") : names.index("reason_1")]
    with DuckDBEngine() as engine:
        loans = engine.register_table(pa.Table.from_pandas(build_portfolio({}, {"late": 40})))

        def score_columns(column_names):
            outputs = [SelectedColumn(name, "measure", name) for name in column_names]
            return engine.fetch_arrow(compile_scoring(spec, loans, outputs, build_column_catalog(spec), "native").sql)

        all_columns = score_columns(names)
        for name in names:
            if not name.endswith(("_up", "_base", "_gap", "_basis", "_reason")):
                assert score_columns([name])[name] == all_columns[name], name


def test_inputs_of_unselected_outputs_are_not_read(model):
    def list_inputs(name):
        output = [SelectedColumn(name, "measure", name)]
        return set(compile_scoring(model.spec, to_table("t"), output, build_column_catalog(model.spec), "plain").inputs)

    assert list_inputs("pd") == {"p"}
    assert list_inputs("rwa").isdisjoint({"rate", "late", "first_p", "age"})


def test_finance_sections_round_trip_through_model_file(tmp_path):
    model = build_user_supplied_model(
        loan=LOAN, default_curve={"cumulative": CURVE}, provision={}, capital={"asset_class": "qrre"}
    )
    model.save(tmp_path / "model.json")
    assert creditsql.load(tmp_path / "model.json").spec.settings == model.spec.settings


def test_new_loan_amortises_from_amount_not_ead():
    loans, loan = generate_random_loans(20), {"interest_rate": "rate", "term": "term"}
    sections = {"loan": loan, "provision": {}, "capital": {"asset_class": "qrre"}}
    scores = [
        build_user_supplied_model(ead={"amount": "owed", "ccf": ccf}, **sections).score(loans, ["ecl", "rwa"])
        for ccf in (0.6, 1)
    ]
    pd.testing.assert_frame_equal(*scores)
