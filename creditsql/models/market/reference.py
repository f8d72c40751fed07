"""The reference implementation of a market-implied PD. SciPy solves each equation, by another method than the SQL."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import product

from scipy.optimize import brentq
from scipy.special import ndtr

from creditsql.models.market.spec import MarketModel
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.verification.cases import VerificationCase
from creditsql.verification.reference import PdReference, apply_calibration

_INPUT_VALUES = {  # the first value is typical
    "equity": (3.0, 0.5, 12.0),
    "debt": (10.0, 4.0, 25.0),
    "equity_volatility": (0.8, 0.3, 1.5),
    "asset_volatility": (0.25, 0.1, 0.6),
    "drift": (0.08, -0.05),
    "rate": (0.05, 0.0, -0.01),
    "recovery": (0.4, 0.0, 0.6),
    "spread": (0.018, 0.0, 0.0001, 0.002, 0.07, 0.5),
    "price": (0.9, 0.7, 0.8),
    "coupon": (0.06, 0.09),
    "maturity": (5.0, 1.25, 9.6),
}
_TERM_PREFIX = "market_"  # a term's name is this prefix and the input's name
_MAX_BOND_HAZARD = 5  # per year


def build_reference(spec: ScoringSpec) -> PdReference:
    """Return the reference implementation of `spec.pd_model`, which must be a market model."""
    assert isinstance(spec.pd_model, MarketModel)
    return MarketReference(spec, spec.pd_model)


class MarketReference(PdReference):
    coverage = "They cover a grid of market inputs, and each input missing."
    tolerance = 1e-7

    def __init__(self, spec: ScoringSpec, market_model: MarketModel) -> None:
        super().__init__(spec)
        pd_settings = spec.settings.pd
        assert pd_settings.market is not None and isinstance(pd_settings.horizon, int)
        self._calibration = market_model.calibration
        self._horizon_years = pd_settings.horizon / 12
        self._grid = {term: _INPUT_VALUES[term.removeprefix(_TERM_PREFIX)] for term in pd_settings.market.terms}
        self.term_values = {term: (*values, None, math.nan) for term, values in self._grid.items()}

    def compute_pd(self, case: VerificationCase) -> float | None:
        inputs = {}
        for term in self._grid:
            value = case.get_term(term)
            if value is None:
                return None
            inputs[term.removeprefix(_TERM_PREFIX)] = value
        return apply_calibration(self._compute_implied_pd(inputs), self._calibration)

    def generate_cases(self, typical_case: VerificationCase) -> Iterator[VerificationCase]:
        """Yield a case for every combination of the input values."""
        for values in product(*self._grid.values()):
            terms = dict(zip(self._grid, values, strict=True))
            assignments = [f"{term.removeprefix(_TERM_PREFIX)} = {value:g}" for term, value in terms.items()]
            yield typical_case.with_values(", ".join(assignments), terms=terms)

    def adjust_case(self, case: VerificationCase) -> VerificationCase | None:
        """Drop a case whose equation has no solution, which constants in the project's settings can cause."""
        try:
            self.compute_pd(case)
        except ValueError, ArithmeticError:
            return None
        return case

    def _compute_implied_pd(self, inputs: Mapping[str, float]) -> float:
        years = self._horizon_years
        if "equity" in inputs:
            return _compute_merton_pd(inputs, years)
        if "spread" in inputs:
            return -math.expm1(-years * inputs["spread"] / (1 - inputs["recovery"]))
        cds_settings = self._spec.settings.pd.cds
        assert cds_settings is not None
        return -math.expm1(-years * _solve_bond_hazard(inputs, cds_settings.coupons_a_year))


def _find_root(function: Callable[[float], float], low: float, high: float) -> float:
    return float(brentq(function, low, high, xtol=1e-15))


def _compute_merton_pd(inputs: Mapping[str, float], years: float) -> float:
    """Value equity as a call option on the assets. Volatilities here are over the whole horizon, not annual."""
    equity = inputs["equity"]
    strike = inputs["debt"] * math.exp(-inputs["rate"] * years)

    def compute_d1(assets: float, volatility: float) -> float:
        return math.log(assets / strike) / volatility + volatility / 2

    def solve_assets(volatility: float) -> float:
        def compute_equity_residual(assets: float) -> float:
            d1 = compute_d1(assets, volatility)
            return float(assets * ndtr(d1) - strike * ndtr(d1 - volatility)) - equity

        return _find_root(compute_equity_residual, equity / 2, 2 * (equity + strike))

    def solve_asset_volatility(equity_volatility: float) -> float:
        def compute_volatility_residual(volatility: float) -> float:
            assets = solve_assets(volatility)
            return float(ndtr(compute_d1(assets, volatility))) * volatility * assets - equity_volatility * equity

        return _find_root(compute_volatility_residual, 1e-6, 2 * equity_volatility)

    if "asset_volatility" in inputs:
        asset_volatility = inputs["asset_volatility"] * math.sqrt(years)
    else:
        asset_volatility = solve_asset_volatility(inputs["equity_volatility"] * math.sqrt(years))
    excess_growth = (inputs.get("drift", inputs["rate"]) - inputs["rate"]) * years
    d1 = compute_d1(solve_assets(asset_volatility), asset_volatility)
    return float(ndtr(asset_volatility - d1 - excess_growth / asset_volatility))


def _solve_bond_hazard(inputs: Mapping[str, float], coupons_per_year: int) -> float:
    """Price the bond coupon by coupon. The quoted price is the clean price, which excludes accrued interest."""
    maturity = inputs["maturity"]
    coupon = inputs["coupon"] / coupons_per_year
    coupon_count = math.ceil(maturity * coupons_per_year - 1e-9)
    coupon_times = [maturity - index / coupons_per_year for index in range(coupon_count)]
    dirty_price = inputs["price"] + coupon * (1 - coupon_times[-1] * coupons_per_year)

    def compute_price_residual(hazard: float) -> float:
        risky_rate = (inputs["rate"] + hazard) or 1e-12  # it is a divisor
        coupons_value = sum(coupon * math.exp(-risky_rate * time) for time in coupon_times)
        principal_value = math.exp(-risky_rate * maturity)
        recovery_value = -inputs["recovery"] * hazard * math.expm1(-risky_rate * maturity) / risky_rate
        return coupons_value + principal_value + recovery_value - dirty_price

    return _find_root(compute_price_residual, 0, _MAX_BOND_HAZARD)
