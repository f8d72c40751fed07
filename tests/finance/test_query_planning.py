"""DuckDB can plan an aggregate over the compiled finance SQL."""

import subprocess
import sys

import pandas as pd
import pytest

import creditsql

# A child process, because DuckDB cannot interrupt its optimizer.
AGGREGATE_SCRIPT = """
import sys, duckdb
connection = duckdb.connect()
connection.read_parquet(sys.argv[1]).create_view("loans")
print(connection.execute(f"SELECT SUM(ecl) FROM ({sys.stdin.read()})").fetchone()[0])
"""


@pytest.mark.parametrize("closed", ["status = 'closed'", "is_repaid"])
def test_aggregate_over_text_conditions_equals_scored_total(closed, tmp_path):
    loans = pd.DataFrame({"id": [1, 2], "status": ["open", "closed"], "is_repaid": ["no", "yes"]}).assign(
        given_pd=0.05, given_lgd=0.4, balance=100.0, rate=0.1, term=36, age=6, days_past_due=0, origination_pd=0.03
    )
    path = tmp_path / "loans.parquet"
    loans.to_parquet(path)
    model = creditsql.fit(
        loans,
        id="id",
        given="given_pd",
        horizon=12,
        closed=closed,
        lgd={"given": "given_lgd"},
        ead={"balance": "balance"},
        loan={"interest_rate": "rate", "term": "term", "months_on_book": "age"},
        provision={"days_past_due": "days_past_due", "origination_pd": "origination_pd", "correlation": 0.04},
        scenarios={"downside": {"weight": 0.5, "z": -1}, "upside": {"weight": 0.5, "z": 1}},
    )
    total = subprocess.check_output(
        [sys.executable, "-c", AGGREGATE_SCRIPT, path], input=model.to_sql("loans"), text=True, timeout=30
    )
    assert float(total) == pytest.approx(model.score(loans)["ecl"].sum())
