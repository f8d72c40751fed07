"""The columns of the built-in marts that are not per-loan columns, and the list of all declared columns."""

from creditsql.compiler.loan_columns import LABEL_COLUMNS, RISK_COLUMNS
from creditsql.compiler.pd_compiler import load_pd_compiler
from creditsql.finance.sections import SECTIONS
from creditsql.models.families import FAMILY_BY_METHOD
from creditsql.schema.output_column import OutputColumn

_SUMMARY_COLUMNS = (
    OutputColumn("as_of", "The date that the row describes", data_type="date"),
    OutputColumn("basis", "What EAD and EL are measured from", data_type="text"),
    OutputColumn("model", "The fingerprint of the model", data_type="text"),
    OutputColumn("model_file", "The model file, as JSON", data_type="text"),
    OutputColumn("is_backtest", "Whether the loans scored are the training loans", data_type="boolean"),
    OutputColumn("loans", "The number of loans", number_format="count"),
    OutputColumn("amount", "The amount lent or drawn", number_format="money"),
    OutputColumn("balance", "The amount owed", number_format="money"),
    OutputColumn("el_rate", "EL over the amount, for the loans that have both", number_format="percent"),
    OutputColumn("pd_by_exposure", "PD weighted by EAD", number_format="percent"),
    OutputColumn("el_performing", "EL of the loans that are not in default", number_format="money"),
    OutputColumn("el_defaulted", "EL of the loans in default", number_format="money"),
    OutputColumn("defaulted_loans", "The number of loans in default", number_format="count"),
    OutputColumn(
        "closed_loans",
        "The number of closed loans. In the movement, the provision released on them.",
        number_format="count",
    ),
    OutputColumn(
        "unscored_loans",
        "The number of loans with no result, because an amount or a user-supplied value is missing",
        number_format="count",
    ),
    OutputColumn("unscored_amount", "The amount of the unscored loans", number_format="money"),
    OutputColumn("segment", "The name of the segment's column", data_type="text"),
    OutputColumn("value", "The segment's value, as text", data_type="text"),
)
_SCORECARD_COLUMNS = (
    OutputColumn("feature", "The feature's name", data_type="text"),
    OutputColumn("bin", "The range or the categories that the bin holds", data_type="text"),
    OutputColumn("bin_number", "The bin's index among its feature's bins, from 0"),
    OutputColumn("position", "The row's position in the scorecard"),
    OutputColumn("points", "What the bin adds to the score", number_format="plain"),
    OutputColumn("defaults", "The number of loans that defaulted", number_format="count"),
    OutputColumn("default_rate", "Defaults over loans", number_format="percent"),
    OutputColumn("woe", "Weight of evidence: ln(share of goods / share of bads)", number_format="coarse"),
)
_MONITORING_COLUMNS = (
    OutputColumn("psi", "Population stability index against the training loans"),
    OutputColumn("share", "The bin's share of the loans", number_format="share"),
    OutputColumn("training_share", "The bin's share of the training loans", number_format="share"),
    OutputColumn("missing", "The share of loans with no value", number_format="share"),
    OutputColumn("training_missing", "The share of training loans with no value"),
    OutputColumn("unseen", "The share of loans in the Unseen bin, in excess of its share in training"),
    OutputColumn("from_date", "The previous as-of date", data_type="date"),
    OutputColumn("from_rating", "The rating at the previous date", number_format="plain"),
    OutputColumn("new_defaults", "The number of loans that went into default between the two dates"),
)


def list_declared_columns() -> list[OutputColumn]:
    """Return every built-in column with a fixed name, whether or not a particular project has it."""
    columns = [*RISK_COLUMNS, *LABEL_COLUMNS, *_SUMMARY_COLUMNS, *_SCORECARD_COLUMNS, *_MONITORING_COLUMNS]
    for family in dict.fromkeys(FAMILY_BY_METHOD.values()):
        columns += load_pd_compiler(family).output_columns
    for section in SECTIONS:
        columns += [*section.columns, *section.mart_columns]
    return columns
