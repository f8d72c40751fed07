import subprocess
import sys

import pandas as pd
import pytest
from shared_files import ROOT

import creditsql
from creditsql import ProjectError
from creditsql.demo import portfolios
from creditsql.demo.example import write_demo


def read_directory(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    directory = tmp_path_factory.mktemp("example")
    write_demo(directory, 20_000)
    return directory


def test_demo_is_deterministic_and_can_be_overwritten(tmp_path):
    write_demo(tmp_path, 50)
    first = read_directory(tmp_path)
    write_demo(tmp_path, 1)
    write_demo(tmp_path, 50)
    assert read_directory(tmp_path) == first


@pytest.mark.parametrize("name", ["creditsql.toml", "model.json", "data/history.parquet"])
def test_user_files_are_never_overwritten(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = read_directory(tmp_path)
    with pytest.raises(ProjectError, match="Choose an empty directory"):
        write_demo(tmp_path, 10)
    assert read_directory(tmp_path) == before


def test_ids_stay_unique_across_batches(monkeypatch):
    monkeypatch.setattr(portfolios, "BATCH_LOAN_COUNT", 40)
    batches = [batch.to_pandas() for batch in portfolios.generate_history(100)]
    assert list(pd.concat(batches)["loan_id"]) == list(range(1, 101))
    assert not batches[0]["amount"].equals(batches[1]["amount"])


def test_demo_history_has_realistic_statistics(example):
    history = pd.read_parquet(example / "data/history.parquet")
    defaulted = history.query("status == 'Default'")
    assert 0.04 < history["defaulted"].mean() < 0.09
    assert history["bureau_score"].corr(history["interest_rate"]) < -0.4
    assert 0 < history["annual_income"].isna().mean() < 0.1
    assert not defaulted.eval("recovered > balance_at_default or balance_at_default > amount").any()
    assert defaulted["recovered"].isna().any()


def test_demo_loans_originate_close_and_default(example):
    portfolio = pd.read_parquet(example / "data/portfolio")
    status = portfolio.pivot(index="loan_id", columns="month_end", values="status").fillna("absent").to_numpy()
    transitions = set(zip(status[:, :-1].ravel(), status[:, 1:].ravel(), strict=True))
    assert {("absent", "Current"), ("Current", "Paid"), ("Late", "Current"), ("Late", "Default")} <= transitions
    assert {transition for transition in transitions if transition[0] in ("Paid", "Default")} == {
        ("Paid", "absent"),
        ("Default", "Default"),
    }
    assert (portfolio["status"] == "Default").equals(portfolio["days_past_due"] > 90)
    assert (portfolio["status"] == "Paid").equals(portfolio["balance"] == 0)


def test_demo_pd_predicts_portfolio_defaults(example):
    model = creditsql.Project(example).fit()
    first, last = (pd.read_parquet(example / f"data/portfolio/2025-{day}.parquet") for day in ("01-31", "06-30"))
    performing = first.query("status in ('Current', 'Late')")
    expected = (1 - (1 - model.score(performing)["pd"]) ** (5 / 12)).sum()
    defaults = last.query("status == 'Default'")["loan_id"].isin(performing["loan_id"]).sum()
    assert model.holdout_auc > 0.74
    assert defaults == pytest.approx(expected, rel=0.2)


def test_benchmark_harness_excludes_setup_time():
    program = (
        "import functools; from benchmarks import harness;"
        "timing = harness.measure_contender('zip', functools.partial, dict, [('answer', 42)]);"
        "assert timing.work < timing.process and timing.peak_bytes > 1e6; harness.print_timings('Title', [timing])"
    )
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT, check=True)
    assert process.stdout.splitlines()[-1].endswith("| 42 |")
