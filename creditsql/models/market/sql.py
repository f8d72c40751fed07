"""The SQL of a market-implied PD. `merton_sql.py` and `cds_sql.py` add the CTEs of each method."""

from collections.abc import Callable
from dataclasses import replace

from creditsql.compiler.pd_compiler import CompiledPd, LoanTerm, PdContext, compile_calibration
from creditsql.config.limits import Limit
from creditsql.config.model_settings import ModelSettings
from creditsql.models.market.cds_sql import add_cds_ctes
from creditsql.models.market.merton_sql import add_merton_ctes
from creditsql.models.market.spec import MarketModel
from creditsql.schema.data_type import DataType
from creditsql.schema.output_column import OutputColumn
from creditsql.sqlgen.cte_builder import ComputedColumn, CteBuilder
from creditsql.sqlgen.nodes import to_identifier

_ADD_CTES: dict[str, Callable[[CteBuilder, ModelSettings], None]] = {"merton": add_merton_ctes, "cds": add_cds_ctes}


def _declare_column(name: str, description: str, data_type: DataType = "number") -> OutputColumn:
    def is_output(settings: ModelSettings) -> bool:
        return settings.pd.market is not None and name in settings.pd.market.outputs

    return OutputColumn(name, description, data_type=data_type, dependencies=("pd",), condition=is_output)


OUTPUT_COLUMNS = (
    _declare_column("asset_value", "The value of the company's assets, by Merton's model"),
    _declare_column("asset_volatility", "The annual volatility of the company's assets"),
    _declare_column("distance_to_default", "Standard deviations between the assets and the debt, at the horizon"),
    _declare_column("hazard", "The annual hazard rate that the price implies"),
    _declare_column("converged", "Whether the market model could be solved for this row", "boolean"),
    _declare_column("pd_basis", "Whether the PD is market-implied, and whether it was calibrated", "text"),
)


def list_terms(settings: ModelSettings) -> list[LoanTerm]:
    """Return the market inputs. Those with a range come last, in the order in which they are checked."""
    market = settings.pd.market
    if market is None:
        return []
    texts = dict(market.terms)
    checked_terms = []
    for key, bounds in market.ranges.items():
        name = f"market_{key}"
        if name in texts:
            label = f"The given {key.replace('_', ' ')}"
            checked_terms.append(LoanTerm(name, texts.pop(name), "pd", limit=Limit(*bounds), label=label))
    return [LoanTerm(name, text, "pd") for name, text in texts.items()] + checked_terms


def compile_pd(model: MarketModel, context: PdContext) -> CompiledPd:
    if "pd" not in context.query.required:
        return CompiledPd()
    _ADD_CTES[model.type](context.query, context.settings)
    labels = []
    if "pd_basis" in context.query.required:
        basis = "market-implied" if context.settings.pd.is_market_implied else "market-implied, calibrated"
        labels.append(ComputedColumn(to_identifier("pd_basis"), basis))
    return replace(compile_calibration(model.calibration, context), labels=labels)
