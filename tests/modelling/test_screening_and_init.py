import re
import tomllib

import numpy as np
import pytest
from factories import generate_applicants, get_selection_reason
from shared_files import locate_shared
from typer.testing import CliRunner

import creditsql
from creditsql.cli.app import app
from creditsql.training.name_screening import screen_name


def run_init(project_directory, data, *options):
    return CliRunner().invoke(app, ["-C", str(project_directory), "init", str(data), *options])


@pytest.fixture(scope="module")
def unscreened_loans():
    loans, rng = generate_applicants(2000), np.random.default_rng(1)
    count, bad = len(loans), loans.bad == 1
    lent, bureau = rng.integers(10, 400, count) * 100, rng.normal(700, 35, count).round()
    return loans.assign(
        reference=[f"L{index:06}" for index in range(count)],
        note=[f"needs a loan for reason {index}" for index in range(count)],
        flag=1,
        blank=np.nan,
        Gender=rng.choice(["M", "F"], count),
        v1=rng.choice(["married", "single"], count),
        lent=lent,
        bureau=bureau,
        v2=np.where(bad, lent * rng.random(count) * 0.2, 0).round(2),
        v3=(lent * np.where(bad, rng.uniform(0.05, 0.9, count), rng.uniform(1.05, 1.3, count))).round(2),
        v4=(bureau + rng.normal(size=count) * 45 - 140 * bad).round(),
    )


EXCLUSION_REASONS = {
    "reference": "an id",
    "note": "free text",
    "flag": "constant",
    "blank": "empty",
    "Gender": "appears to be sex",
    "v1": "appears to be marital status",
    "v2": "likely leak",
    "v3": "likely leak",
    "v4": "likely leak",
}


def test_fit_screens_columns_unless_features_are_listed(unscreened_loans):
    model = creditsql.fit(unscreened_loans, default="bad", id="id")
    assert {name: get_selection_reason(model, name).split(":")[0] for name in EXCLUSION_REASONS} == EXCLUSION_REASONS
    assert "v4" in set(creditsql.fit(unscreened_loans, default="bad", features=["v4", "strong"]).scorecard().feature)


def test_init_writes_runnable_project(tmp_path, unscreened_loans):
    special_name = 'a "b" \\ #c'
    loans = unscreened_loans.rename(columns={"weak": special_name}).assign(
        typo=unscreened_loans.noise.astype(object).where(unscreened_loans.index != 5, "n.k.")
    )
    loans.to_csv(tmp_path / "loans.csv", index=False)
    assert run_init(tmp_path / "project", tmp_path / "loans.csv", "--default", "bad").exit_code == 0
    project = creditsql.Project(tmp_path / "project")
    text = (tmp_path / "project" / "creditsql.toml").read_text()
    assert (project.settings.data.train, project.settings.data.id) == ("../loans.csv", "id")
    assert set(project.settings.pd.features) == {"strong", "middling", special_name, "noise", "home", "lent", "bureau"}
    for name, reason in (EXCLUSION_REASONS | {"typo": "it has an unreadable or ambiguous value"}).items():
        assert re.search(rf'# "{name}", +# left out: {reason}', text)
    assert project.fit().holdout_auc > 0.7


def test_derived_column_inherits_only_leak_protected_outcome_and_group_exclusions(unscreened_loans):
    inheriting = {"c1": "weak + 0 * v2", "c2": "Gender = 'M'", "c3": "weak + 0 * bad", "c4": "home = 'rent'"}
    independent = {"c5": "id % 7", "c6": "flag + weak", "c7": "LENGTH(note)", "c8": "noise * 2"}
    model = creditsql.fit(
        unscreened_loans, default="bad", id="id", group="home", exclude=["noise"], columns=inheriting | independent
    )
    selection = model.selection()
    assert set(selection.feature[selection.reason.str.startswith("computed from")]) == set(inheriting)


@pytest.mark.parametrize("suffix", ['"]\nholdout = 0.9 #', "\r\n[data]", "\x7f\x1b\\", "\u2028'''\"\"\""], ids=ascii)
def test_init_escapes_column_names_in_strings_and_comments(tmp_path, suffix):
    loans = generate_applicants(300).rename(columns={"weak": f"weak {suffix}", "id": f"id {suffix}"})
    loans.assign(**{f"constant {suffix}": 1}).to_parquet(tmp_path / "loans.parquet")
    assert run_init(tmp_path, tmp_path / "loans.parquet", "--default", "bad").exit_code == 0
    assert tomllib.loads((tmp_path / "creditsql.toml").read_text()) == {
        "data": {"train": "loans.parquet", "id": f"id {suffix}"},
        "pd": {"default": "bad", "features": ["strong", "middling", f"weak {suffix}", "noise", "home"]},
    }


def test_init_aligns_feature_comments(tmp_path):
    generate_applicants(300).to_parquet(tmp_path / "loans.parquet")
    run_init(tmp_path, tmp_path / "loans.parquet", "--default", "bad")
    entries = [line for line in (tmp_path / "creditsql.toml").read_text().splitlines() if line.startswith("    ")]
    assert [entry.index("  # ", 4) for entry in entries] == [len('    "middling",')] * 7


def test_failed_init_leaves_project_file_unchanged(tmp_path):
    generate_applicants(300).to_csv(tmp_path / "loans.csv", index=False)
    assert isinstance(run_init(tmp_path, tmp_path / "loans.csv", "--default", "home").exception, creditsql.DataError)
    assert not (tmp_path / "creditsql.toml").exists()
    (tmp_path / "creditsql.toml").write_text("# mine")
    assert isinstance(run_init(tmp_path, tmp_path / "loans.csv", "--default", "bad").exception, creditsql.ProjectError)
    assert (tmp_path / "creditsql.toml").read_text() == "# mine"


def test_init_finds_lending_clubs_leaks(tmp_path):
    run_init(
        tmp_path,
        locate_shared("data/as-saved/lendingclub_wide_open_loans.csv"),
        "--default",
        "loan_status = 'Charged Off'",
    )
    settings = creditsql.Project(tmp_path).settings
    assert settings.data.date == "issue_d"
    assert {"int_rate", "fico_range_low", "earliest_cr_line"} <= set(settings.pd.features)
    assert not [name for name in settings.pd.features if re.search("pymnt|total_rec|recover|last_fico|hardship", name)]


@pytest.mark.parametrize("name", ["PrincipalPaymentsMade", "LP_GrossPrincipalLoss", "ChgOffDate", "DateOfBirth", "AGE"])
def test_leak_and_protected_names_are_excluded(name):
    assert screen_name(name)


@pytest.mark.parametrize("name", ["mortgage", "account_age", "prior_charge_offs", "average_balance", "Essex"])
def test_similar_valid_names_are_not_excluded(name):
    assert screen_name(name) is None
