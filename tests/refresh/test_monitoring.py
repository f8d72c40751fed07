import numpy as np
import pandas as pd
import pytest
from project_fixtures import FEBRUARY, FITTED_PD_TOML, JANUARY, MARCH, SUPPLIED_PD_TOML, ProjectFixture, generate_loans
from shared_files import locate_shared

LIVE_PORTFOLIO_TOML = (
    SUPPLIED_PD_TOML.replace("[pd]", "closed = \"status = 'paid'\"\nin_default = \"status = 'bad'\"\n[pd]")
    + 'balance = "owed"'
)


def generate_binned_loans(counts, values):
    """Return `counts[i]` loans with the income `values[i]`. Each income has a different default rate."""
    loans = generate_loans(sum(counts)).assign(income=np.repeat(values, counts))
    return loans.assign(bad=loans.groupby("income", dropna=False).cumcount() % (loans.income.fillna(0) + 2) == 0)


def measure_psi(tmp_path, training_counts, current_counts, values):
    cuts = [value for value in values[1:] if not np.isnan(value)]
    settings = FITTED_PD_TOML.replace('["income", "home"]', '["income"]').replace("[pd]", "accept_changes = true\n[pd]")
    workspace = ProjectFixture(tmp_path, settings + f"[pd.bins.income]\ncuts = {cuts}")
    workspace.fit_model(generate_binned_loans(training_counts, values))
    workspace.write_snapshot(JANUARY, generate_binned_loans(current_counts, values))
    workspace.run_refresh()
    psi = workspace.fetch_value("SELECT psi FROM stability WHERE feature = 'income'")
    assert workspace.fetch_value("SELECT SUM(psi) FROM bin_counts WHERE feature = 'income'") == pytest.approx(psi)
    return psi


def test_psi_includes_shift_into_missing_bin(tmp_path):
    assert measure_psi(tmp_path, [500, 400, 100], [200, 400, 400], [1.0, 5.0, np.nan]) == pytest.approx(
        0.6908, abs=5e-5
    )


@pytest.mark.parametrize("name", ["optbinning_heloc", "psi_inference"])
def test_psi_matches_published_examples(tmp_path, name):
    bins = pd.read_csv(locate_shared("reference/psi_examples.csv")).query("example == @name")
    psi = measure_psi(tmp_path, list(bins.expected_count), list(bins.actual_count), list(map(float, bins.bin)))
    published = str(bins.published_total_psi.iloc[0])
    assert f"{psi:.{len(published) - 2}f}" == published


def test_psi_of_empty_bin_is_finite(tmp_path):
    expected = 0.1 * np.log(6 / 5) + 0.1 * np.log(4 / 3) + (0.0001 - 0.2) * np.log(0.0001 / 0.2)
    assert measure_psi(tmp_path, [500, 300, 200], [60, 40, 0], [1.0, 5.0, 9.0]) == pytest.approx(expected)


def test_segment_and_score_psi_match_pandas(tmp_path):
    workspace, history, loans = ProjectFixture(tmp_path, FITTED_PD_TOML), generate_loans(3_000), generate_loans(900, 1)
    model = workspace.fit_model(history)
    loans = loans[loans.income > 20]
    workspace.write_snapshot(JANUARY, loans)
    workspace.run_refresh()

    def compute_psi(baseline, current):
        shares = (
            pd.concat([values.value_counts(normalize=True) for values in (baseline, current)], axis=1)
            .fillna(0.0001)
            .to_numpy()
        )
        return ((shares[:, 0] - shares[:, 1]) * np.log(shares[:, 0] / shares[:, 1])).sum()

    stored = dict(workspace.fetch_rows("SELECT value, psi FROM segment_stability WHERE feature = 'home'"))
    by_region = {None if pd.isna(key) else key: group for key, group in loans.groupby("region", dropna=False)}
    assert stored == pytest.approx(
        {region: compute_psi(history.home, group.home) for region, group in by_region.items()}
    )
    bands = workspace.fetch_rows(
        "SELECT bin, training_share FROM bin_counts WHERE feature = 'score' AND bin <> 'Missing'"
    )
    edges = [float(label[1:].split(",")[0]) for label, _ in bands] + [np.inf]
    baseline, current = (
        pd.cut(model.score(frame).score, edges, right=False, labels=False) for frame in (history, loans)
    )
    assert workspace.fetch_value("SELECT psi FROM stability WHERE feature = 'score'") == pytest.approx(
        compute_psi(baseline, current)
    )
    assert len(bands) >= 8


def test_live_portfolio_has_totals_migrations_and_backtest(tmp_path):
    workspace = ProjectFixture(
        tmp_path, LIVE_PORTFOLIO_TOML.replace("horizon = 12", "horizon = 1\nmaster_scale = [0.15, 1]")
    )
    loans = generate_loans(4).assign(lent=100.0, owed=[80.0, 60.0, 40.0, 20.0], risk=0.1)
    workspace.write_snapshot(JANUARY, loans.assign(status=["ok", "ok", "ok", "bad"]))
    workspace.write_snapshot(FEBRUARY, loans.assign(status=["ok", "bad", "paid", "bad"], risk=[0.2, 0.1, 0.1, 0.1]))
    workspace.write_snapshot(MARCH, loans.iloc[:1].assign(status="bad"))
    workspace.run_refresh()
    columns = "ead, el, el_performing, el_defaulted, defaulted_loans, closed_loans, pd, balance, basis"
    (february,) = workspace.fetch_rows(f"SELECT {columns} FROM portfolio_summary WHERE as_of = '{FEBRUARY}'")
    assert february == pytest.approx((160, 48, 8, 40, 2, 1, 0.2, 200, "current balance"))
    migrations = workspace.fetch_rows(
        f"SELECT from_rating, rating, loans, new_defaults FROM rating_migration WHERE as_of = '{FEBRUARY}'"
    )
    assert sorted(migrations) == [(1, 1, 3, 1), (1, 2, 1, 0)]
    assert workspace.fetch_rows("SELECT MONTH(as_of), rating, loans, defaults FROM backtest") == [
        (1, 1, 3, 1),
        (2, 2, 1, 1),
    ]


def test_backtest_uses_only_observed_outcomes(tmp_path):
    settings = FITTED_PD_TOML.replace('portfolio = "book/*.parquet"', "").replace('snapshot = "month"', "")
    workspace = ProjectFixture(tmp_path, settings.replace("holdout", 'observed = "id <= 1500"\nholdout'))
    history = generate_loans(2_000)
    workspace.fit_model(history)
    assert workspace.run_refresh().summary["is_backtest"]
    assert workspace.fetch_rows("SELECT SUM(loans), SUM(defaults) FROM backtest") == [
        (1_500, history.bad[:1_500].sum())
    ]


def test_special_names_and_values_are_preserved(tmp_path):
    texts = ["Farmer's", "A\\B", "{{x}}", "{% endraw %}", "${x}", "<script>", "=1+1"]
    names = {"id": "order", "region": "value", "income": "a.b", "home": "score", "lent": "amount", "risk": "loans"}
    settings = FITTED_PD_TOML.replace('["region"]', '["region", "home", "as_of"]')
    for old, new in names.items():
        settings = settings.replace(f'"{old}"', f'"{new}"')
    workspace = ProjectFixture(tmp_path, settings)
    loans = generate_loans(2_100).assign(region=texts * 300, as_of="x").rename(columns=names)
    workspace.fit_model(loans)
    workspace.write_snapshot(JANUARY, loans)
    workspace.run_refresh()
    assert dict(
        workspace.fetch_rows("SELECT value, loans FROM segment_summary WHERE segment = 'value'")
    ) == dict.fromkeys(texts, 300)
    assert workspace.fetch_rows(
        'SELECT COUNT(DISTINCT "order"), COUNT(DISTINCT input_score), MIN(input_as_of) FROM loan_scores'
    ) == [(2_100, 2, "x")]
    assert workspace.fetch_rows("SELECT feature, psi FROM stability") == [
        (name, pytest.approx(0)) for name in ("a.b", "input_score", "score")
    ]
