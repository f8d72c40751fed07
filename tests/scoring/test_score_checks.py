"""What `score` and `stress` check beyond each loan's values: ids, missing figures and modified inputs."""

import re
from pathlib import Path

import pandas as pd
import pytest
from project_fixtures import FEBRUARY, FITTED_PD_TOML, JANUARY, SUPPLIED_PD_TOML, ProjectFixture, generate_loans

import creditsql
from creditsql.analysis import stress
from creditsql.scoring import scorer

PROVISION_TOML = SUPPLIED_PD_TOML + '[loan]\ninterest_rate = "rate"\nterm = 12\n[provision]\nstandard = "cecl"\n'


@pytest.fixture
def fixture(tmp_path):
    return ProjectFixture(tmp_path)


def score_loans(fixture, loans, *options, output_name="scores.csv"):
    input_path = fixture.directory / "loans.csv"
    loans.to_csv(input_path, index=False)
    return fixture.run_command("score", input_path, "-o", fixture.directory / "output" / output_name, *options)


@pytest.mark.parametrize("output_name", ["scores.csv", "scores.parquet"])
@pytest.mark.parametrize("ids", [[1, 2, 2], [2, 1, 2], [2, None, 2], ["b", "a", "b"]], ids=str)
def test_repeated_id_leaves_no_output(fixture, ids, output_name):
    result = score_loans(fixture, generate_loans(3).assign(id=ids), output_name=output_name)
    assert result.status == 1
    assert "in 'id' is repeated on 2 rows of loans.csv" in result.err
    assert not list((fixture.directory / "output").iterdir())


def test_distinct_unordered_ids_are_scored_and_missing_ids_are_counted(fixture):
    ids = pd.array([400000000000000002, 400000000000000001, None, None], dtype="Int64")
    assert score_loans(fixture, generate_loans(4).assign(id=ids)).out.endswith(", of which 2 with no id\n")


def test_id_is_unique_within_each_snapshot(fixture):
    loans = generate_loans(3).assign(id=5)
    assert score_loans(fixture, loans.assign(month=[JANUARY, FEBRUARY, "2024-03-31"])).status == 0
    result = score_loans(fixture, loans.assign(month=[JANUARY, FEBRUARY, FEBRUARY]))
    assert f"2 rows of loans.csv at {FEBRUARY}" in result.err


@pytest.mark.parametrize(("severity", "is_logged"), [("warn", True), ("skip", False)])
def test_audit_severity_applies_to_score_and_stress(tmp_path, severity, is_logged):
    fixture = ProjectFixture(tmp_path, f'{SUPPLIED_PD_TOML}[audits]\n{severity} = ["unique_ids"]')
    loans = generate_loans(3).assign(id=5)
    fixture.write_snapshot(JANUARY, loans)
    for result in (score_loans(fixture, loans), fixture.run_command("stress", "--set", "pd = pd")):
        assert (result.status, "is repeated" in result.err) == (0, is_logged)


def test_id_is_not_checked_unless_selected(fixture):
    assert score_loans(fixture, generate_loans(3).assign(id=5), "--columns", "pd").status == 0


def test_score_and_stress_count_missing_figures(tmp_path, caplog):
    fixture = ProjectFixture(tmp_path, PROVISION_TOML)
    loans = generate_loans(1000).assign(rate=[None] * 940 + [0.05] * 60)
    loans.loc[:1, "lent"] = None
    fixture.write_snapshot(JANUARY, loans)
    expected = "1,000 loans.*, of which 940 with no ecl; 2 with no ead or el"

    for output_name in ("scores.csv.gz", "scores.parquet"):
        result = score_loans(fixture, loans, "--columns", "pd,ead,el,ecl", output_name=output_name)
        assert re.search(expected, result.out)
    fixture.project.model().score(loans, ["pd", "ead", "el", "ecl"])
    assert re.search(expected, caplog.text)

    totals = fixture.project.stress({"risk": "CASE WHEN id > 3 THEN risk END"}).set_index("measure")
    missing_counts = totals.filter(like="missing_", axis="index")[["base", "stressed"]].T.to_dict("list")
    assert missing_counts == {
        "missing_pd": [0, 3],
        "missing_ead": [2, 2],
        "missing_el": [2, 3],
        "missing_ecl": [940, 940],
    }


def test_figures_that_are_not_configured_are_not_counted(caplog):
    creditsql.fit(None, given="risk").score(generate_loans(3))
    assert not caplog.records


def test_stress_checks_units(tmp_path):
    fixture = ProjectFixture(tmp_path, FITTED_PD_TOML)
    loans = generate_loans(1000)
    fixture.fit_model(loans)
    fixture.write_snapshot(JANUARY, loans)
    fixture.project.stress({"income": "income * 1000"})
    fixture.write_snapshot(JANUARY, loans.assign(income=loans["income"] * 1000))
    with pytest.raises(creditsql.DataError, match="accept_changes"):
        fixture.project.stress({"pd": "pd"})


def overwrite_file(path):
    generate_loans(50, seed=1).assign(month=pd.Timestamp(JANUARY).date()).to_parquet(path)


@pytest.mark.parametrize("modify_file", [overwrite_file, Path.unlink])
@pytest.mark.parametrize("interface", ["score", "score_file", "stress"])
def test_input_modified_while_read_is_an_error(fixture, monkeypatch, interface, modify_file):
    fixture.write_snapshot(JANUARY, generate_loans(50))
    (input_path,) = fixture.portfolio_directory.iterdir()
    output_path = fixture.directory / "output" / "scores.csv"
    output_path.parent.mkdir()
    output_path.write_text("previous")

    def modify_input(*_, **__):
        modify_file(input_path)
        return {}

    for module in (scorer, stress):  # both call it after opening the input, and before scoring it
        monkeypatch.setattr(module, "check_units", modify_input)
    project = fixture.project
    actions = {
        "score": lambda: project.model().score(input_path),
        "score_file": lambda: project.score(fixture.portfolio_directory, output_path),
        "stress": lambda: project.stress({"pd": "pd"}),
    }
    with pytest.raises(creditsql.DataError, match="changed while it was being read"):
        actions[interface]()
    assert [path.read_text() for path in output_path.parent.iterdir()] == ["previous"]
