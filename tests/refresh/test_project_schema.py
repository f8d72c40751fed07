"""Each input's type is fixed at the fit or at the first refresh, and no later file changes it."""

import json
from decimal import Decimal

import duckdb
import pandas as pd
import pytest
from project_fixtures import FEBRUARY, FITTED_PD_TOML, JANUARY, MARCH, SUPPLIED_PD_TOML, ProjectFixture, generate_loans

import creditsql
from creditsql import DataError

CSV_TOML = SUPPLIED_PD_TOML.replace("*.parquet", "*.csv")
FIRST_CUSTOMER = 100_000_000_000_000_000


def add_data_keys(settings, keys):
    return settings.replace("[pd]", f"{keys}\n[pd]")


def write_csv(fixture, month, **columns):
    count = len(next(iter(columns.values())))
    loans = pd.DataFrame({"id": range(1, count + 1), "region": "north", "lent": 100, "risk": 0.25} | columns)
    loans.assign(month=month).to_csv(fixture.portfolio_directory / f"{month}.csv", index=False)


def generate_customers():
    loans = generate_loans(1000)
    return loans.assign(customer=FIRST_CUSTOMER + loans["id"] % 200)


def test_id_is_one_loan_as_integer_double_and_text(tmp_path):
    fixture, loans = ProjectFixture(tmp_path), generate_loans(5)
    for month, dtype in ((JANUARY, float), (FEBRUARY, int), (MARCH, str)):
        fixture.write_snapshot(month, loans.astype({"id": dtype}))
        fixture.run_refresh()

    rows = fixture.fetch_rows("SELECT CAST(id AS TEXT), COUNT(*) FROM loan_scores_history GROUP BY 1 ORDER BY 1")
    assert rows == [(str(loan_id), 3) for loan_id in range(1, 6)]


def test_composite_id_has_one_form(tmp_path):
    settings = SUPPLIED_PD_TOML.replace('id = "id"', 'id = "key"') + "[columns]\nkey = \"id || '-A'\""
    fixture, loans = ProjectFixture(tmp_path, settings), generate_loans(1)
    for month, dtype in ((JANUARY, int), (FEBRUARY, float)):
        fixture.write_snapshot(month, loans.astype({"id": dtype}))
        fixture.run_refresh()

    assert fixture.fetch_rows("SELECT DISTINCT key FROM loan_scores_history") == [("1-A",)]


@pytest.mark.parametrize("column", ["id", "region"])
def test_lost_leading_zeros_stop_the_run_unless_accepted(tmp_path, column):
    fixture = ProjectFixture(tmp_path, CSV_TOML)
    write_csv(fixture, JANUARY, **{column: ["001", "002"]})
    write_csv(fixture, FEBRUARY, **{column: ["1", "2"]})
    with pytest.raises(DataError, match=f"'{column}' changes form.*'001'.*'1'"):
        fixture.run_refresh()

    fixture.edit_settings("[pd]", f'accept_changes = ["{column}"]\n[pd]')
    assert fixture.run_refresh().status == "published"


def test_ids_that_coexist_are_different_loans(tmp_path):
    fixture = ProjectFixture(tmp_path, CSV_TOML)
    for month in (JANUARY, FEBRUARY):
        write_csv(fixture, month, id=["01", "1"])

    assert fixture.run_refresh().rows == 4


def test_first_refresh_fixes_the_type_of_a_code(tmp_path):
    fixture = ProjectFixture(tmp_path, CSV_TOML.replace('"risk"', "\"IF(status = '09', 1.0, 0.0)\""))
    write_csv(fixture, JANUARY, status=["1", "9"])
    assert fixture.run_refresh().summary["el"] == 50
    write_csv(fixture, FEBRUARY, status=["1", "9", "W"])

    with pytest.raises(DataError, match=r"'status' holds 'W'.*types = "):
        fixture.run_refresh()

    with pytest.raises(DataError, match="'status' holds 'W'"):
        fixture.project.score(fixture.portfolio_directory / f"{FEBRUARY}.csv", tmp_path / "scores.csv")

    fixture.edit_settings("[pd]", 'types = { status = "text" }\n[pd]')
    assert [str(as_of) for as_of in fixture.run_refresh().due] == [FEBRUARY]


def test_text_code_stays_text_when_it_is_all_digits(tmp_path):
    fixture = ProjectFixture(tmp_path, CSV_TOML.replace('"risk"', "\"IF(status = '09', 1.0, 0.0)\""))
    write_csv(fixture, JANUARY, status=["09", "W"])
    fixture.run_refresh()
    write_csv(fixture, FEBRUARY, status=["1", "9"])

    assert fixture.run_refresh().summary["el"] == 0


def test_empty_column_is_typed_by_its_first_values(tmp_path):
    fixture = ProjectFixture(tmp_path, CSV_TOML)
    write_csv(fixture, JANUARY, region=[None])
    assert "region" not in fixture.run_refresh().types
    write_csv(fixture, FEBRUARY, region=[7])

    assert fixture.run_refresh().types == {"id": "integer", "region": "number"}


@pytest.mark.parametrize("recorded_type", ["number", "text"])
def test_column_that_is_blank_in_training_is_a_number(tmp_path, recorded_type):
    settings = add_data_keys(FITTED_PD_TOML.replace(".parquet", ".csv"), 'in_default = "dpd >= 90"')
    fixture, loans = ProjectFixture(tmp_path, settings), generate_loans(1000)
    loans.assign(dpd=None).to_csv(tmp_path / "history.csv", index=False)
    fixture.project.fit()
    document = json.loads((tmp_path / "model.json").read_text())
    assert document["types"]["dpd"] == "number"
    document["types"]["dpd"] = recorded_type  # a format 1 model has "text"
    (tmp_path / "model.json").write_text(json.dumps(document))
    write_csv(fixture, JANUARY, dpd=[0, 100, 9], income=50, home="OWN")
    fixture.run_refresh()

    assert fixture.fetch_rows("SELECT id FROM loan_scores WHERE in_default") == [(2,)]


@pytest.mark.parametrize("recorded_type", ["integer", "number"])
@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_long_integer_is_exact_in_conditions_and_segments(tmp_path, extension, recorded_type):
    settings = add_data_keys(FITTED_PD_TOML, f'in_default = "customer = {FIRST_CUSTOMER + 100}"')
    fixture = ProjectFixture(
        tmp_path, settings.replace('"region"', '"customer"').replace("*.parquet", f"*.{extension}")
    )
    loans = generate_customers()
    fixture.fit_model(loans)
    document = json.loads((tmp_path / "model.json").read_text())
    assert (document["format"], document["types"]["customer"]) == (2, "integer")
    document["types"]["customer"] = recorded_type  # a format 1 model has "number"
    (tmp_path / "model.json").write_text(json.dumps(document))
    portfolio = loans.head(200).assign(month=JANUARY)
    getattr(portfolio, f"to_{extension}")(fixture.portfolio_directory / f"loans.{extension}", index=False)
    fixture.run_refresh()

    assert fixture.fetch_rows("SELECT customer FROM loan_scores WHERE in_default") == [(FIRST_CUSTOMER + 100,)]
    assert fixture.fetch_value("SELECT COUNT(*) FROM segment_summary") == 200
    model = fixture.project.model()
    assert [model.score(row)["in_default"].item() for row in portfolio.to_dict("records")[98:101]] == [
        False,
        True,
        False,
    ]


def test_long_id_that_a_double_has_rounded_stops_the_run(tmp_path):
    fixture = ProjectFixture(tmp_path)
    fixture.write_snapshot(JANUARY, generate_loans(2).assign(id=[4e17, 5e17]))

    with pytest.raises(DataError, match=r"'id'.*not an integer.*`types`"):
        fixture.run_refresh()


def test_column_of_integers_may_later_hold_a_fraction(tmp_path):
    fixture = ProjectFixture(tmp_path, FITTED_PD_TOML.replace('"region"', '"income"'))
    loans = generate_loans(1000).astype({"income": int, "lent": int})
    model = fixture.fit_model(loans)
    fixture.write_snapshot(JANUARY, loans)
    fixture.run_refresh()
    later = loans.assign(income=loans["income"] + 0.5, lent=1000.5)
    fixture.write_snapshot(FEBRUARY, later)
    fixture.run_refresh()

    assert json.loads((tmp_path / "model.json").read_text())["format"] == 1
    assert fixture.fetch_rows("SELECT DISTINCT ead, income % 1 FROM loan_scores") == [(1000.5, 0.5)]
    assert set(model.score(later)["ead"]) == set(duckdb.sql(model.to_sql("later")).df()["ead"]) == {1000.5}


def test_declared_decimal_is_exact_in_outputs_and_survives_saving(tmp_path):
    settings = add_data_keys(CSV_TOML, 'types = { paid = "decimal", fee = "decimal", term = "integer" }')
    fixture = ProjectFixture(tmp_path, settings + '[columns]\ntotal = "paid + fee"')
    write_csv(fixture, JANUARY, paid=["0.10", "$12,345,678,901,234,567.89"], fee=0.2, term=["36.0", "6e1"])
    fixture.project.model().save(tmp_path / "saved.json")
    model = creditsql.load(tmp_path / "saved.json")

    model.score_file(
        fixture.portfolio_directory / f"{JANUARY}.csv", tmp_path / "out.parquet", ["paid", "total", "term"]
    )

    scores = pd.read_parquet(tmp_path / "out.parquet")
    assert scores["paid"].tolist() == [Decimal("0.1"), Decimal("12345678901234567.89")]
    assert (scores["total"][0], scores["term"].tolist()) == (0.3, [36, 60])
    assert model.fingerprint == fixture.project.model().fingerprint


def test_fitted_project_with_exact_types_validates_and_verifies(tmp_path):
    settings = add_data_keys(
        FITTED_PD_TOML, 'closed = "total >= due"\ntypes = { income = "decimal", lent = "integer" }'
    )
    fixture, loans = ProjectFixture(tmp_path, settings + '[columns]\ntotal = "paid_1 + paid_2"'), generate_loans(1000)
    loans = loans.assign(paid_1=loans["id"] / 100, paid_2=0.7, due=(loans["id"] + 70) / 100)
    fixture.fit_model(loans)
    fixture.write_snapshot(JANUARY, loans)
    fixture.run_refresh()
    project = fixture.project

    assert fixture.fetch_value("SELECT COUNT(*) FROM loan_scores WHERE closed") == 1000
    assert duckdb.sql(project.model().to_sql("loans")).df()["closed"].all()
    assert project.validate().metrics()["loans"][0] == 1000
    for dialect in ("duckdb", "snowflake", "bigquery"):
        project.compile(dialect)
    project.verify()
