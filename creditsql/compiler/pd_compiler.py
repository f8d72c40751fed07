"""The interface between the scoring query and the module `sql` of a PD family.

`creditsql/models/<family>/sql.py` defines `compile_pd`, and any of the other attributes of `PdCompiler` that it needs,
with upper-case `OUTPUT_COLUMNS` for `output_columns`. A family that predicts a probability adds CTEs that end in the
column `model_pd`, and returns `compile_calibration(...)`.
"""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from creditsql.compiler.bit_packing import AdditiveModel, BitField, Packing, SqlStyle
from creditsql.config.limits import Limit
from creditsql.config.model_settings import ModelSettings
from creditsql.config.pd import DEFAULT_RANGE
from creditsql.features.scope import ColumnScope
from creditsql.models.calibration import Calibration
from creditsql.models.families import USER_SUPPLIED, PdFamily, get_family
from creditsql.schema.data_type import DataType
from creditsql.schema.output_column import OutputColumn
from creditsql.sqlgen.cte_builder import ColumnValue, ComputedColumn, CteBuilder
from creditsql.sqlgen.nodes import to_identifier
from creditsql.sqlgen.templates import FormulaLibrary

_formulas = FormulaLibrary("compiler/pd.sql")


@dataclass(frozen=True)
class LoanTerm:
    """A SQL expression from the project file, which becomes a column of the CTE `loan_terms`.

    Attributes:
        name: The name of that column.
        text: The user's SQL.
        read_by: The output column that reads it.
        data_type: "boolean" for a flag, and otherwise "number".
        limit: The range that its values are checked against, if any.
        label: Its name in the message of a failed range check.
    """

    name: str
    text: str
    read_by: str
    data_type: DataType = "number"
    limit: Limit | None = None
    label: str = ""

    def is_required(self, required: Set[str]) -> bool:
        return self.read_by in required or self.name in required


@dataclass(frozen=True)
class PdContext:
    """The scoring query under construction, as `compile_pd` receives it."""

    query: CteBuilder
    settings: ModelSettings
    scope: ColumnScope
    style: SqlStyle
    packing: Packing


@dataclass(frozen=True)
class FeaturePoints:
    """A feature's contribution, as an integer. The feature is an adverse reason if `points` is below `reference`."""

    points: BitField
    reference: float = 0


@dataclass(frozen=True)
class CompiledPd:
    """The columns that a PD model adds to the shared CTEs, which follow its own.

    Attributes:
        predictions: For the CTE `predictions`: `pd` or `score`, whichever the model computes directly.
        conversions: For the CTE `risk_measures`: the other of the two.
        labels: For the CTE `results`: any of the family's own output columns.
        reason_points: By feature. Empty if the model has no exact reason codes.
    """

    predictions: Sequence[ComputedColumn] = ()
    conversions: Sequence[ComputedColumn] = ()
    labels: Sequence[ComputedColumn] = ()
    reason_points: dict[str, FeaturePoints] = field(default_factory=dict)


@dataclass(frozen=True)
class PdCompiler:
    """The contents of a family's `sql` module, with defaults for what it omits.

    Attributes:
        compile_pd: Takes the `PdModel` and a `PdContext`, adds the model's CTEs and returns its columns. It is called
            if "pd" or "reasons" is required.
        build_additive_models: Takes the `PdModel` and the required names, and returns the sums over bins that
            `compile_pd` will read from `PdContext.packing`.
        list_terms: Returns the SQL expressions in the settings that the model reads.
        output_columns: The columns that the family publishes in addition to `pd` and `score`.
    """

    compile_pd: Callable[[Any, PdContext], CompiledPd]
    build_additive_models: Callable[[Any, Set[str]], dict[str, AdditiveModel]]
    list_terms: Callable[[ModelSettings], list[LoanTerm]]
    output_columns: Sequence[OutputColumn]


@cache
def load_pd_compiler(family: PdFamily) -> PdCompiler:
    module = family.load_module("sql")
    return PdCompiler(
        compile_pd=module.compile_pd,
        build_additive_models=getattr(module, "build_additive_models", lambda model, required: {}),
        list_terms=getattr(module, "list_terms", lambda settings: []),
        output_columns=getattr(module, "OUTPUT_COLUMNS", ()),
    )


def load_configured_pd_compiler(settings: ModelSettings) -> PdCompiler:
    """Return the compiler of the family that `[pd]` selects, for callers that have no model."""
    return load_pd_compiler(USER_SUPPLIED if settings.pd.given else get_family(settings.pd.method))


def compile_calibration(calibration: Calibration | None, context: PdContext) -> CompiledPd:
    """Return the PD and score that result from applying `calibration` to the column `model_pd`."""
    if calibration is None:
        return compile_probability(to_identifier("model_pd"), context)
    context.query.add_cte("model_odds").add_column("model_log_odds", _formulas.model_log_odds(calibration))
    if calibration.knots:
        log_odds = _formulas.curve_calibration(calibration)
    else:
        log_odds = _formulas.linear_calibration(calibration)
    return compile_probability(_formulas.calibrated_pd(log_odds), context)


def compile_probability(pd: ColumnValue, context: PdContext) -> CompiledPd:
    """Return `pd`, and the score that the configured scale assigns to it."""
    scale = context.settings.pd.scale
    score = _formulas.unbounded_score(scale.default_link)
    if not scale.pdo:
        score = _formulas.clamped_score(score, scale.range or DEFAULT_RANGE)
    return CompiledPd(
        predictions=[ComputedColumn(to_identifier("pd"), pd)],
        conversions=[ComputedColumn(to_identifier("score"), _formulas.integer_score(score))],
    )
