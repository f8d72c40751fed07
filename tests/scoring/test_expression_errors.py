"""An expression that cannot be evaluated gives an error that names its setting."""

import pytest
from project_fixtures import JANUARY, ProjectFixture, generate_loans, run_command

import creditsql
from creditsql.errors import CreditSQLError

LOANS = generate_loans(200)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"default": "home > 3"}, r"`default` in \[pd\] \(home > 3\).*'home' is text"),
        ({"default": "lenght(home) > 3"}, r"`default` in \[pd\].*lenght does not exist"),
        ({"train_where": "home = 1"}, r"`train_where` in \[data\].*'home' is text"),
        ({"weight": "home"}, r"`weight` in \[data\] \(home\) cannot be computed as a number"),
    ],
)
def test_fit_error_names_failing_setting(settings, message):
    with pytest.raises(CreditSQLError, match=message):
        creditsql.fit(LOANS, **{"default": "bad", "features": ["income"]} | settings)


@pytest.mark.parametrize("row_count", [1, 5])
def test_scoring_error_names_failing_setting(row_count):
    model = creditsql.fit(None, given="risk", ead={"amount": "lent * home"})
    with pytest.raises(CreditSQLError, match=r"`amount` in \[ead\].*'lent' is a number, 'home' is text"):
        model.score(LOANS.head(row_count))


@pytest.mark.parametrize("key", ["portfolio_where", "closed"])
def test_refresh_error_names_failing_setting(tmp_path, key):
    project = ProjectFixture(tmp_path)
    project.write_snapshot(JANUARY, LOANS)
    project.edit_settings("[pd]", f'{key} = "home = 1"\n[pd]')
    assert f"`{key}` in [data] (home = 1)" in project.run_command("refresh").err


@pytest.mark.parametrize(("row_count", "columns"), [(1, None), (5, None), (5, ["el"])])
def test_infinite_exposure_stops_scoring(row_count, columns):
    model = creditsql.fit(None, given="risk", lgd={"given": 0.5}, ead={"amount": "lent / (id - 1)"})
    with pytest.raises(CreditSQLError, match="exposure is infinite"):
        model.score(LOANS.head(row_count), columns)
    assert model.score(LOANS[1:3]).ead.tolist() == [LOANS.lent[1], LOANS.lent[2] / 2]


def test_init_and_buckets_errors_describe_default_expression(tmp_path):
    data = tmp_path / "loans.csv"
    LOANS.to_csv(data, index=False)
    for arguments in (["init", data], ["buckets", data, "income", "-n", 3, "--by", "likelihood"]):
        assert "'home' is text" in run_command("-C", tmp_path, *arguments, "--default", "home > 3").err
