"""A project works under a directory whose name has characters that DuckDB interprets."""

import pytest
from project_fixtures import JANUARY, ProjectFixture, generate_loans


@pytest.mark.parametrize("directory_name", ["why?", "a?mode=ro&b", "back\\slash", "[a]*", "a\\b?c", "dpd=90"])
def test_commands_work_under_directory(tmp_path, directory_name):
    fixture = ProjectFixture(tmp_path / directory_name)
    loans = generate_loans(4).assign(risk=0.25, lent=100.0)
    fixture.write_snapshot(JANUARY, loans)
    project = fixture.project
    assert project.refresh().status == "published"
    assert project.refresh().status == "unchanged"
    assert project.query("SELECT SUM(el) AS el FROM loan_scores")["el"].item() == 50
    for output_name in ("scores.csv", "scores.parquet"):
        assert project.score(fixture.portfolio_directory, fixture.directory / output_name) == 4
    assert [path.name for path in tmp_path.iterdir()] == [directory_name]
