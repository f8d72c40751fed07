"""Types and units come from the model, and a change of units or meaning stops scoring."""

import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import creditsql
from creditsql import DataError, ProjectError

FEATURES = ["rate", "dti", "income", "burden", "home", "branch", "insured"]


def generate_portfolio(loan_count, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(loan_count),
            "rate": random.uniform(0.05, 0.25, loan_count).round(4),
            "dti": random.uniform(0, 30, loan_count).round(2),
            "income": random.lognormal(11, 0.4, loan_count).round(),
            "debt": random.lognormal(9, 0.8, loan_count).round(),
            "amount": random.integers(1_000, 30_000, loan_count),
            "home": random.choice(["RENT", "OWN", "Société X"], loan_count),
            "branch": random.choice(["007", "12", "A1"], loan_count),
            "insured": random.integers(0, 2, loan_count),
        }
    )
    odds = 10 * frame.rate + frame.dti / 15 - np.log(frame.income) + 3 * frame.debt / frame.income + 6 + frame.insured
    odds += (frame.home == "Société X") * 1.0 - (frame.branch == "007")
    return frame.assign(bad=random.random(loan_count) < 1 / (1 + np.exp(-odds)))


def fit_model(loans, **settings):
    return creditsql.fit(
        loans,
        default="bad",
        id="id",
        features=FEATURES,
        selection={"keep": FEATURES},
        columns={"burden": "COALESCE(debt, 0) / income"},
        lgd={"given": 0.5},
        ead={"amount": "amount"},
        **settings,
    )


@pytest.fixture(scope="module")
def model():
    return fit_model(generate_portfolio(4_000))


@pytest.fixture(scope="module")
def loans():
    return generate_portfolio(200, seed=1)


CHANGES = {
    "percent for fraction": ("rate", lambda column: column * 100),
    "fraction for percent, inside the range": ("dti", lambda column: column / 100),
    "monthly for yearly": ("income", lambda column: column / 12),
    "sign": ("income", lambda column: -column),
    "cents in a third of the rows": ("income", lambda column: column.where(column.index % 3 > 0, column * 100)),
    "cents in an amount": ("amount", lambda column: column * 100),
    "all missing": ("dti", lambda column: column * np.nan),
    "all zero": ("dti", lambda column: column * 0),
    "missing input of a derived column": ("debt", lambda column: column * np.nan),
    "missing text": ("home", lambda column: "n/a"),
    "recoded": ("home", lambda column: column.str[0]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_unit_change_stops_scoring_until_accepted(change, model, loans, caplog):
    name, transform = CHANGES[change]
    loans = loans.assign(**{name: transform(loans[name])})
    with pytest.raises(DataError, match=f"accept_changes = .*{name}"):
        model.score(loans)
    with pytest.raises(DataError):
        model.score(loans, accept_changes=["branch"])
    assert len(model.score(loans, accept_changes=[name.upper(), "burden"])) == len(loans)
    assert f"{name!r}" in caplog.text


def test_unit_check_blocks_from_100_rows(model, loans):
    loans = loans.assign(rate=loans.rate * 100)
    assert len(model.score(loans[:99])) == 99
    with pytest.raises(DataError, match="'rate'"):
        model.score(loans[:100])
    assert len(model.score(loans[:100], accept_changes=True)) == 100


def test_drift_and_amortisation_pass_unit_checks(model, loans, caplog):
    drifted = loans.assign(
        rate=loans.rate + 0.04, income=loans.income * 1.5, amount=loans.amount / 10, home="OWN", insured=0
    )
    assert len(model.score(drifted.assign(dti=loans.dti.where(loans.index % 2 > 0)))) == len(loans)
    assert not caplog.text


def test_infinite_ratio_passes_unit_checks():
    loans = generate_portfolio(600)
    loans.loc[::3, "income"] = 0
    assert len(fit_model(loans).score(loans)) == len(loans)


def test_unread_columns_are_not_checked(model, loans):
    assert len(model.score(loans.assign(amount=loans.amount * 100), columns=["pd"])) == len(loans)


def test_nan_in_parquet_is_missing(model, loans, tmp_path):
    table = pa.table(loans.drop(columns="dti")).append_column("dti", pa.array([5.0] + [np.nan] * (len(loans) - 1)))
    pq.write_table(table, tmp_path / "loans.parquet")
    with pytest.raises(DataError, match="'dti' is missing"):
        model.score(tmp_path / "loans.parquet")


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_large_file_is_sampled_throughout(extension, model, tmp_path):
    import duckdb

    loans, path = generate_portfolio(300_000), tmp_path / f"loans.{extension}"
    for changed, is_rejected in ((loans.index < 30_000, False), (loans.index >= 90_000, True)):
        duckdb.from_df(loans.assign(rate=loans.rate.mask(changed, loans.rate * 100))).query(
            "loans", f"COPY loans TO '{path}'"
        )
        if is_rejected:
            with pytest.raises(DataError, match="'rate'"):
                model.score(path, ["pd"])
        else:
            assert len(model.score(path, ["pd"])) == len(loans)


def test_new_categories_are_logged(model, loans, caplog):
    model.score(loans.assign(home=["RENT.", *loans.home[1:]]))
    assert "such as 'RENT.'" in caplog.text


@pytest.mark.parametrize("row_count", [1, 200])
def test_percentages_are_parsed_in_model_units(row_count, model, loans):
    with_percent_signs = loans.assign(
        rate=[f"{rate * 100:.2f}%" for rate in loans.rate], dti=[f"{dti}%" for dti in loans.dti]
    )
    pd.testing.assert_frame_equal(model.score(with_percent_signs[:row_count]), model.score(loans[:row_count]))


def test_percentage_with_ambiguous_units_is_rejected(model, loans):
    with pytest.raises(DataError, match=r"'rate' holds '0.1%'.*percent ="):
        model.score(loans[:1].assign(rate="0.1%"))


def test_types_come_from_the_model(model, loans, tmp_path):
    digits = loans[loans.branch != "A1"]
    resaved = digits.assign(
        insured=digits.insured.map({0: "no", 1: "yes"}),
        home=[f" {unicodedata.normalize('NFD', home)}".replace(" X", "\xa0x") for home in digits.home],
    )
    resaved.to_csv(tmp_path / "loans.csv", index=False)
    pd.testing.assert_frame_equal(model.score(tmp_path / "loans.csv"), model.score(digits.reset_index(drop=True)))


def test_id_after_profiled_rows_keeps_leading_zeros(model, tmp_path):
    loans = generate_portfolio(3_000)
    loans.assign(id=[*map(str, loans.id[1:]), "00123"]).to_csv(tmp_path / "loans.csv", index=False)
    assert list(model.score(tmp_path / "loans.csv")["id"][-2:]) == ["2999", "00123"]


def test_model_does_not_store_file_options(model, tmp_path):
    generate_portfolio(4_000).to_csv(tmp_path / "loans.csv", index=False, sep=";", decimal=",", encoding="cp1252")
    other = fit_model(tmp_path / "loans.csv", decimal=",", day_first=True, encoding="cp1252", accept_changes=True)
    assert other.spec.to_json() == model.spec.to_json()
    with pytest.raises(ProjectError, match="Did you mean 'day_first'"):
        model.score(tmp_path / "loans.csv", dayfirst=True)


def test_ambiguous_value_stops_fit_only_in_used_column(tmp_path):
    loans = generate_portfolio(600).assign(reviewed="01/02/2020")
    loans.assign(income=["unknown", *loans.income[1:]]).to_csv(tmp_path / "loans.csv", index=False)
    assert creditsql.fit(tmp_path / "loans.csv", default="bad", features=["rate"]).spec.types["rate"] == "number"
    for features in (["income"], None):
        with pytest.raises(DataError, match="'income' holds 'unknown' on line 2"):
            creditsql.fit(tmp_path / "loans.csv", default="bad", features=features, exclude=["reviewed"])


def test_feature_over_category_limit_is_rejected():
    loans = pd.DataFrame({"code": [f"c{index}" for index in range(50_010)], "bad": np.arange(50_010) % 2})
    with pytest.raises(DataError, match="more than 50,000 categories"):
        creditsql.fit(loans, default="bad", features=["code"], holdout=0)
