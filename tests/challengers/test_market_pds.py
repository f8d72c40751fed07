"""PDs from share prices, swap spreads and bond prices, against published examples and SciPy's solvers."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import expit, logit, ndtr
from shared_files import locate_shared

import creditsql
from creditsql.backends.registry import open_engine
from creditsql.sqlgen.price_history import render_asset_volatility

MERTON = {"equity": "equity", "debt": "debt", "rate": "rate", "equity_volatility": "volatility"}
BOND = {"price": "price", "coupon": "coupon", "maturity": "years", "rate": "rate", "recovery": "recovery"}


@pytest.fixture(params=["duckdb", "postgres"])
def non_spark_engine(request, tmp_path):
    """Excludes Spark, which takes most of a minute to plan a solver and so runs only the published examples."""
    address = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    with open_engine(address, tmp_path) as engine:
        yield engine


def build_market_model(method, inputs, **overrides):
    return creditsql.fit(None, **{"method": method, method: inputs, "horizon": 12, "id": "id"} | overrides)


def score_on_engine(engine, model, frame):
    frame = frame.assign(id=range(len(frame)))
    name = engine.register_table(pa.Table.from_pandas(frame, preserve_index=False)).to_text()
    return engine.fetch_arrow(model.to_sql(name, engine.dialect)).to_pandas().sort_values("id").reset_index(drop=True)


def price_call(assets, debt, rate, volatility, years=1.0):
    """Return the Black-Scholes price and delta of a call on `assets` with the strike `debt`."""
    total_volatility = volatility * years**0.5
    d1 = (np.log(assets / debt) + rate * years) / total_volatility + total_volatility / 2
    return assets * ndtr(d1) - debt * np.exp(-rate * years) * ndtr(d1 - total_volatility), ndtr(d1)


def generate_companies(count, years=1.0):
    """Derive equity inputs from random asset values, so that the expected result is known without a solver."""
    rng = np.random.default_rng(7)
    companies = pd.DataFrame({"sigma": 10 ** rng.uniform(-1.7, 0.1, count), "rate": rng.uniform(-0.01, 0.1, count)})
    companies["debt"] = 10 ** rng.uniform(0, 11, count)
    distance = rng.uniform(-2.5, 9, count) * companies["sigma"] * years**0.5
    companies["assets"] = companies["debt"] * np.exp(distance - companies["rate"] * years)
    companies["equity"], delta = price_call(
        companies["assets"], companies["debt"], companies["rate"], companies["sigma"], years
    )
    return companies.assign(volatility=delta * companies["sigma"] * companies["assets"] / companies["equity"])


def test_merton_matches_published_examples_and_gives_null_for_invalid_rows(engine):
    published = pd.read_csv(locate_shared("reference/merton_examples.csv"))
    inputs = published.rename(columns={"equity_m": "equity", "debt_m": "debt", "equity_vol": "volatility"})
    edge_cases = [{"equity": 0}, {"equity": -1}, {"equity": None}, {"debt": -5}, {"volatility": 0}, {"equity": np.inf}]
    edge_cases += [{"equity": 1e-12}, {"rate": None}, {"debt": 0}]
    inputs = inputs[["equity", "debt", "volatility", "rate", "drift"]]
    inputs = pd.concat(
        [inputs, pd.DataFrame([inputs.iloc[0].to_dict() | overrides for overrides in edge_cases], dtype=float)]
    )
    scores = score_on_engine(engine, build_market_model("merton", MERTON | {"drift": "drift"}), inputs)
    solved, invalid, free_of_debt = scores[:6], scores[6:-1], scores.iloc[-1]
    assert solved["converged"].all() and set(scores["pd_basis"]) == {"market-implied"}
    assert solved["asset_value"].tolist() == pytest.approx(published["published_assets_m"].tolist(), abs=5e-3)
    assert solved["asset_value"][1:].round(3).tolist() == published["published_assets_m"][1:].tolist()
    assert solved["asset_volatility"].round(4).tolist() == published["published_asset_vol"].tolist()
    assert solved["distance_to_default"].round(4).tolist() == published["published_dd"].tolist()
    assert solved["pd"].round(4).tolist() == published["published_pd"].tolist()
    assert not invalid["converged"].any()
    assert invalid[["pd", "score", "rating", "asset_value"]].isna().all().all()
    assert (free_of_debt["pd"], free_of_debt["asset_value"]) == (0, pytest.approx(3))


@pytest.mark.parametrize(("months", "volatility_input"), [(60, "equity"), (12, "asset")])
def test_merton_recovers_the_assets_of_random_companies(months, volatility_input):
    years = months / 12
    companies = generate_companies(2000, years)
    inputs = (
        MERTON if volatility_input == "equity" else MERTON | {"equity_volatility": None, "asset_volatility": "sigma"}
    )
    scores = build_market_model("merton", inputs, horizon=months).score(companies)
    total_volatility = companies["sigma"] * years**0.5
    distance = (
        np.log(companies["assets"] / companies["debt"]) + companies["rate"] * years
    ) / total_volatility - total_volatility / 2
    assert scores["converged"].all()
    np.testing.assert_allclose(scores["asset_value"], companies["assets"], rtol=1e-8)
    np.testing.assert_allclose(scores["pd"], ndtr(-distance), atol=1e-9)


def generate_daily_prices(count=6, days=250):
    rng, rows = np.random.default_rng(3), []
    for company in range(count):
        sigma, debt = rng.uniform(0.1, 0.5), np.where(np.arange(days) < 100, 100.0, 104.0)
        assets = 100 * rng.uniform(1.1, 2) * np.exp(np.cumsum(rng.normal(size=days)) * sigma / 250**0.5)
        equity, _ = price_call(assets, debt, 0.03, sigma)
        rows.append(pd.DataFrame({"firm": f"F{company}", "day": range(days), "cap": equity, "liabilities": debt}))
    return pd.concat(rows)


def solve_asset_volatility(prices):
    sigma = 0.3
    for _ in range(200):
        assets = [
            brentq(
                lambda value, e=equity, d=debt, s=sigma: price_call(value, d, 0.03, s)[0] - e, equity, equity + 2 * debt
            )
            for equity, debt in zip(prices["cap"], prices["liabilities"], strict=True)
        ]
        sigma, previous_sigma = np.diff(np.log(assets)).std(ddof=1) * 250**0.5, sigma
        if abs(sigma - previous_sigma) < 1e-11:
            break
    return sigma


def test_asset_volatility_from_price_history_matches_fixed_point_iteration(non_spark_engine):
    prices = generate_daily_prices(3, 120)
    first = prices[prices["firm"] == "F0"]
    edge_cases = {
        "short": first[:5],
        "constant": first.assign(cap=5.0, liabilities=1.0),
        "empty": first.assign(cap=np.nan),
    }
    edge_cases["duplicate_day"] = pd.concat([first, first[:1]])
    all_prices = pd.concat([prices, *(rows.assign(firm=name) for name, rows in edge_cases.items())]).sample(
        frac=1, random_state=0
    )
    source = non_spark_engine.register_table(pa.Table.from_pandas(all_prices, preserve_index=False)).to_text(
        non_spark_engine.dialect
    )
    keys = {"company": "firm", "day": "day", "equity": "cap", "debt": "liabilities", "rate": 0.03}
    sql = render_asset_volatility(source, dialect=non_spark_engine.dialect, **keys)
    actual = non_spark_engine.fetch_arrow(sql).to_pandas().set_index("firm")
    for firm, rows in prices.groupby("firm"):
        assert actual.loc[firm, "volatility"] == pytest.approx(solve_asset_volatility(rows), abs=1e-8)
        assert actual.loc[firm, ["equity", "debt", "days"]].tolist() == [rows["cap"].iloc[-1], 104, 120]
    assert actual.loc[list(edge_cases), "volatility"].isna().all()


def test_cds_hazard_is_spread_over_loss_given_default(engine):
    model = build_market_model("cds", {"spread": "points / 10000", "recovery": "recovery"}, horizon=60)
    scores = score_on_engine(engine, model, pd.DataFrame({"points": [180, None, 180], "recovery": [0.4, 0.4, 1]}))
    assert scores["hazard"][0] == pytest.approx(0.03, rel=1e-14)
    assert scores["pd"][0] == pytest.approx(1 - np.exp(-0.15), rel=1e-14)
    assert scores["converged"].tolist() == [True, False, False] and scores["pd"][1:].isna().all()


def compute_clean_price(hazard, coupon, years, rate, recovery):
    dates = np.arange(years, 1e-9, -0.5)
    risky_discount_factors = np.exp(-(rate + hazard) * dates)
    recovered = quad(lambda t: recovery * hazard * np.exp(-(rate + hazard) * t), 0, years)[0]
    return (
        coupon / 2 * risky_discount_factors.sum() + risky_discount_factors[0] + recovered - coupon * (0.5 - dates[-1])
    )


def test_bond_solver_recovers_hazard_from_price(non_spark_engine):
    rng, count = np.random.default_rng(5), 300
    bonds = pd.DataFrame(
        {
            "true_hazard": 10 ** rng.uniform(-4, 0, count),
            "coupon": rng.uniform(0.03, 0.12, count),
            "years": np.r_[5, 0.5, rng.uniform(0.1, 30, count - 2)],
            "rate": np.r_[0, rng.uniform(-0.01, 0.05, count - 1)],
            "recovery": rng.uniform(0, 0.5, count),
        }
    )
    bonds["price"] = [compute_clean_price(*row) for row in bonds.to_numpy()]
    bonds = bonds[bonds["price"] < 3]
    base_bond = {"coupon": 0.05, "years": 5, "rate": 0.03, "recovery": 0.4}
    infeasible = pd.DataFrame([base_bond | {"price": price} for price in (1.5, 0.2, None)], dtype=float)
    scores = score_on_engine(non_spark_engine, build_market_model("cds", BOND), pd.concat([bonds, infeasible]))
    np.testing.assert_allclose(scores["hazard"][:-3], bonds["true_hazard"], rtol=1e-6)
    assert not scores["converged"][-3:].any() and scores["pd"][-3:].isna().all()


@pytest.mark.parametrize(
    ("method", "inputs", "row", "message"),
    [
        ("cds", {"spread": "s", "recovery": 0.4}, {"s": 180.0}, "spread .s. must lie between 0 and 2"),
        ("cds", {"spread": "s", "recovery": 40}, {"s": 0.018}, "recovery .40. must lie between 0 and 1"),
        ("merton", MERTON, {"equity": 3, "debt": 10, "rate": 0.05, "volatility": 80}, "divide it by 100"),
    ],
)
def test_percentage_supplied_as_fraction_is_rejected(method, inputs, row, message):
    with pytest.raises(creditsql.DataError, match=message):
        build_market_model(method, inputs).score(row)


def test_real_world_calibration_changes_pd_and_basis():
    model = build_market_model("cds", {"spread": "s", "recovery": 0.4}, real_world={"intercept": -1.2, "slope": 1.1})
    scores = model.score(pd.DataFrame({"s": [0.018, None]}))
    assert scores["pd"][0] == pytest.approx(expit(-1.2 + 1.1 * logit(1 - np.exp(-0.03))), rel=1e-12)
    assert np.isnan(scores["pd"][1]) and scores["pd_basis"][0] == "market-implied, calibrated"
