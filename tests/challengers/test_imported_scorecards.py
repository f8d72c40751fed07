"""Points tables from CSV and Excel, checked against the sums of their rows' points."""

import math
from textwrap import dedent

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shared_files import locate_shared

import creditsql
from creditsql.features.binning import NumericBinning
from creditsql.importers.feature_parser import parse_feature
from creditsql.importers.points_table import PointsRow, PointsTable

SCALE = "[pd]\nhorizon = 12\n[pd.scale]\nbase_score = 600\nbase_odds = 50\npdo = 20\n"
POINTS_TABLE = """\
    Characteristic,Attribute,Points
    Base points,,500.5
    age,<= 25,10.1
    ,"(25, 40]",20.2
    ,> 40,35
    ,Special: -1,12
    ,Missing,5
    home,"RENT, ""Own, outright\"\"",0.2
    ,rent,7.25
    ,Missing,1
    ,Unseen,-3
    """
APPLICANTS = pd.DataFrame(
    {
        "id": range(7),
        "age": [25, math.nextafter(25, 26), 40, 40.5, -1, None, 0],
        "home": ["RENT", "rent", "Own, outright", "Rent", None, " RENT", "RENT"],
    }
)
EXPECTED_SCORES = [510.8, 527.95, 520.9, 532.5, 513.5, 502.5, 510.8]


def import_table(project_directory, table, project=SCALE, **options):
    (project_directory / "creditsql.toml").write_text(project)
    (project_directory / "card.csv").write_text(dedent(table))
    return creditsql.Project(project_directory).import_card(project_directory / "card.csv", **options)


def test_fractional_points_right_closed_bins_and_exact_categories_on_every_engine(engine, tmp_path):
    model = import_table(tmp_path, POINTS_TABLE, '[data]\nid = "id"\n' + SCALE)
    name = engine.register_table(pa.Table.from_pandas(APPLICANTS)).to_text()
    scores = engine.fetch_arrow(model.to_sql(name, engine.dialect)).sort_by("id").to_pandas()
    assert scores["score"].tolist() == EXPECTED_SCORES
    np.testing.assert_allclose(scores["pd"], 1 / (1 + 50 * 2 ** ((np.array(EXPECTED_SCORES) - 600) / 20)), rtol=1e-12)
    assert scores.loc[[0, 3, 5], "reason_1"].tolist() == ["age", "home", "age"]
    assert model.scorecard()["bin"][1:4].tolist() == ["[-inf, 25]", "(25, 40]", "(40, inf)"]


def test_imported_scorecard_needs_no_training_data_and_survives_build(tmp_path):
    APPLICANTS.assign(balance=100.0).to_parquet(tmp_path / "portfolio.parquet")
    text = f'[data]\nportfolio = "portfolio.parquet"\nid = "id"\n[lgd]\ngiven = 0.5\n[ead]\namount = "balance"\n{SCALE}'
    model, project = import_table(tmp_path, POINTS_TABLE, text), creditsql.Project(tmp_path)
    project.build()
    assert project.model().spec.scorecard == model.spec.scorecard
    scores = project.query("SELECT score, pd, el FROM loan_scores ORDER BY id")
    assert scores["score"].tolist() == EXPECTED_SCORES and scores["el"].tolist() == pytest.approx(
        (50 * scores["pd"]).tolist()
    )
    pd.testing.assert_frame_equal(project.query("FROM scorecard"), model.scorecard(), check_dtype=False)
    assert "imported from card.csv" in (tmp_path / "target/report.html").read_text()


def test_scorecardpy_labels_are_parsed(tmp_path):
    table = """\
        variable,bin,points
        basepoints,,448.0
        duration,missing,-4.0
        duration,-9.0,2.0
        duration,"[-inf,8.0)",67.0
        duration,"[8.0,inf)",-6.0
        age,"[-inf,26.0)%,%missing",-28.0
        age,"[26.0,inf)",9.0
        purpose,"car, used%,%retraining",53.0
        purpose,radio/television,-19.0
        """
    loans = pd.DataFrame(
        {"duration": [7, 8, -9, None], "age": [25, 26, None, 30], "purpose": ["car, used", "retraining", "car", None]}
    )
    scores = import_table(tmp_path, table).score(loans)
    assert scores["score"].tolist() == [448 + 67 - 28 + 53, 448 - 6 + 9 + 53, 448 + 2 - 28, 448 - 4 + 9]


@pytest.mark.parametrize(
    ("bins", "message"),
    [
        (["< 30", "[35, inf)"], r"'< 30' and '\[35, inf\)' leave a gap: neither contains values from 30 to 35"),
        (["< 30", "> 30"], "leave a gap: neither contains the value 30"),
        (["<= 30", ">= 30"], "'<= 30' and '>= 30' overlap: both contain the value 30"),
        (["< 40", "[30, 50)", ">= 50"], "overlap: both contain values from 30 to 40"),
        (["< 30", "30-39", ">= 40"], "'30-39' and '>= 40' leave a gap"),
        (["[0, 30)", ">= 30"], r"gap before the bin '\[0, 30\)'"),
        (["< 30", "[30, 99]"], "gap after the bin"),
        (["< 30", "-1", ">= 30"], "write 'Special: -1'"),
        (["< 30", "thirty up"], "'thirty up' is not a range"),
        (["< 30", "[40, 30)", ">= 30"], "is empty"),
        (["< 30", ">= 30", "Special"], "does not list its codes"),
        (["< 30", ">= 30", "Missing", "missing"], "both contain missing values"),
        (["A, B", "B, C"], "'A, B' and 'B, C' overlap: both contain 'B'"),
        (["A, B and 12 more"], "does not list all of its categories"),
    ],
)
def test_gap_or_overlap_is_rejected_with_bin_labels(bins, message):
    table = PointsTable("card.csv", {"age": [PointsRow(label, 1.0) for label in bins]}, None, False)
    with pytest.raises(creditsql.DataError, match=f"feature 'age'.*{message}"):
        parse_feature(table, "age")


@settings(max_examples=60)
@given(st.lists(st.tuples(st.floats(-1e30, 1e30), st.booleans()), min_size=1, max_size=6))
def test_interval_labels_round_trip_to_same_cuts(edges):
    cuts = sorted({math.nextafter(edge, math.inf) if closed else edge for edge, closed in edges})
    binning = NumericBinning(cuts=tuple(cuts), special=(-7.0,), right_closed=True)
    table = PointsTable("card.csv", {"x": [PointsRow(label, 1.0) for label in reversed(binning.labels)]}, None, False)
    parsed = parse_feature(table, "x").binning
    assert (parsed.cuts, parsed.special) == (binning.cuts, binning.special)


@pytest.mark.parametrize(
    ("table", "project", "error", "message"),
    [
        ("feature,bin,points\nage,< 30,1\nage,>= 30,2\n", "", creditsql.ProjectError, r"\[pd.scale\]"),
        ("feature,range,value\nage,< 30,1\n", SCALE, creditsql.DataError, "no column 'bin'"),
        ("feature,bin,points\nage,< 30,1\nage,>= 30,\n", SCALE, creditsql.DataError, "'>= 30' of 'age' needs"),
        ("feature,bin,points\nage,< 30,1\nage,>= 30,two\n", SCALE, creditsql.DataError, "two"),
    ],
)
def test_invalid_table_writes_no_model_file(tmp_path, table, project, error, message):
    with pytest.raises(error, match=message):
        import_table(tmp_path, table, project)
    assert not (tmp_path / "model.json").exists()


@pytest.fixture
def fitted_project(tmp_path):
    loans = pd.read_parquet(locate_shared("data/folds/german.parquet"))
    loans["recovered"] = loans["amount"] * (0.1 + 0.5 * (loans["checking"] == loans["checking"][0]))
    loans.to_parquet(tmp_path / "loans.parquet")
    (tmp_path / "creditsql.toml").write_text(
        '[data]\ntrain = "loans.parquet"\nid = "loan_id"\n[pd]\ndefault = "bad"\nhorizon = 12\n'
        'features = ["checking", "duration", "purpose", "savings"]\n'
        '[lgd]\nrecovered = "recovered"\n[ead]\namount = "amount"\n'
    )
    project = creditsql.Project(tmp_path)
    return project, project.fit(), loans


def test_exported_scorecard_round_trips_and_edit_changes_only_its_bin(fitted_project, tmp_path):
    project, model, loans = fitted_project
    loans = loans.assign(purpose=loans["purpose"].str.upper())  # case-insensitive matching must survive the import
    before = model.score(loans)
    project.report(refits=False)
    pd.testing.assert_frame_equal(project.import_card("target/report.xlsx").score(loans), before)
    scorecard = model.scorecard()
    row = scorecard.index[scorecard["feature"] == "duration"][0]
    scorecard["points"] = scorecard["points"] + 2.5 * (scorecard.index == row)
    scorecard.to_csv(tmp_path / "edited.csv", sep=";", decimal=",", index=False)
    after = project.import_card("edited.csv").score(loans)
    cut = next(feature.binning.cuts[0] for feature in model.spec.pd_features if feature.name == "duration")
    assert (after["score"] - before["score"]).tolist() == (2.5 * (loans["duration"] < cut)).tolist()
    assert after["lgd"].equals(before["lgd"])
    changes = project.diff(tmp_path / f"model-{model.fingerprint}.json", tmp_path / "model.json").bins
    assert changes[["feature", "change"]].to_numpy().tolist() == [["duration", "changed"]]
    assert project.fit().score(loans)["score"].equals(after["score"])
    edited = project.model().fingerprint
    assert project.fit(replace=True).fingerprint == model.fingerprint
    assert creditsql.load(tmp_path / f"model-{edited}.json").spec.imported == "edited.csv"


def test_unrelated_scorecard_is_calibrated_matches_exactly_and_keeps_fitted_lgd(fitted_project, tmp_path):
    project, model, loans = fitted_project
    rates = loans.groupby("checking")["bad"].mean()
    rows = [("Checking", f'"{name}"', round(100 - 100 * rate)) for name, rate in rates.items()]
    rows += [("duration", "< 20", 15), ("duration", ">= 20", 0)]
    pd.DataFrame(rows, columns=["feature", "bin", "points"]).to_excel(tmp_path / "other.xlsx", index=False)
    with pytest.raises(creditsql.ProjectError, match="--calibrate"):
        project.import_card("other.xlsx")
    other = project.import_card("other.xlsx", calibrate=True)
    assert other.score(loans)["pd"].mean() == pytest.approx(loans["bad"].mean(), rel=1e-6)
    padded = loans.assign(checking=loans["checking"] + " ")
    assert "checking" in [feature.name for feature in model.spec.recovery.rate.features]
    scores = other.score(padded, accept_changes=True)
    assert scores["score"].nunique() == 2 and scores["lgd"].equals(model.score(loans)["lgd"])
    assert other.scorecard().groupby("feature")["loans"].sum().eq(len(loans)).all()


def test_scorecard_without_counts_has_null_psi_and_reports_only_fallback_bins(tmp_path):
    import_table(tmp_path, POINTS_TABLE)
    APPLICANTS.to_parquet(tmp_path / "portfolio.parquet")
    (tmp_path / "creditsql.toml").write_text(f'[data]\nportfolio = "portfolio.parquet"\n{SCALE}')
    project = creditsql.Project(tmp_path)
    project.build()
    assert project.query("FROM stability")["psi"].isna().all()
    assert set(project.query("FROM fallbacks")["bin"]) == {"Missing", "Unseen"}
