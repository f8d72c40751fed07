"""The heading and the number format of each column, on the page and in the workbook."""

from datetime import date
from functools import cache
from math import isfinite
from typing import Any

import pandas as pd

from creditsql.compiler.mart_columns import list_declared_columns
from creditsql.schema.output_column import NumberFormat

EXCEL_FORMATS: dict[NumberFormat, str] = {
    "count": "#,##0",
    "money": "#,##0",
    "share": "0.0%",
    "percent": "0.00%",
    "ratio": "0.000",
    "coarse": "0.00",
    "fine": "0.0000",
    "p_value": "0.0000",
    "date": "yyyy-mm-dd",
}
_PATTERNS: dict[NumberFormat, str] = {
    "plain": "{:.10g}",
    "count": "{:,.0f}",
    "money": "{:,.0f}",
    "millions": "{:,.2f}m",
    "share": "{:.1%}",
    "percent": "{:.2%}",
    "ratio": "{:.3f}",
    "coarse": "{:.2f}",
    "fine": "{:.4f}",
    "p_value": "{:.3f}",
}
# The columns of the validation tables. A column of the warehouse declares its format in its `OutputColumn`.
_VALIDATION_COLUMNS: dict[NumberFormat, str] = {
    "plain": "score_from score_to cutoff decile fold features degrees_of_freedom run",
    "count": "approved training_loans unfinished failures chi2 f aic",
    "money": "realised_loss profit realised_profit",
    "share": "share_of_actual share_of_loans share_of_bads share_of_goods approval_rate rejection_rate precision "
    "recall specificity accuracy constant_accuracy",
    "percent": "pd_from pd_to cutoff_pd bad_rate expected_bad_rate cumulative",
    "coarse": "lift vif realised_to_predicted hosmer_lemeshow residual_from residual_to",
    "fine": "brier log_loss mse constant_mse coefficient std_error",
    "p_value": "p_value jeffreys_p binomial_p hosmer_lemeshow_p",
}
_ABBREVIATIONS = "PD LGD EAD EL ECL RWA AUC KS PSI IV VIF AIC MSE SD WoE gAUC F1 SQL"
_ABBREVIATION_BY_WORD = {abbreviation.lower(): abbreviation for abbreviation in _ABBREVIATIONS.split()}
_HEADINGS = {
    "auc_low": "95% from",
    "auc_high": "95% to",
    "below_break_even": "Below break-even",
    "break_even_rate": "Break-even rate",
    "ecl_12m": "12-month ECL",
    "ecl_lifetime": "Lifetime ECL",
    "z": "z",
    "chi2": "Chi-squared",
    "cutoff": "Cut\N{NON-BREAKING HYPHEN}off",
    "cutoff_pd": "Highest PD",
    "hosmer_lemeshow": "Hosmer-Lemeshow",
    "hosmer_lemeshow_p": "Hosmer-Lemeshow p",
    "p_value": "p-value",
    "rating_label": "Label",
    "realised_to_predicted": "Realised / EL",
    "unfinished": "Open workouts",
}
_DEFAULT_FORMATS: dict[str, NumberFormat] = {"integer": "count", "empty": "text"}  # by pandas's inferred type


def get_heading(column: str) -> str:
    if column in _HEADINGS:
        return _HEADINGS[column]
    heading = " ".join(_ABBREVIATION_BY_WORD.get(word, word) for word in column.split("_"))
    return heading if heading.startswith("gAUC") else heading[:1].upper() + heading[1:]


def get_number_format(name: str, values: pd.Series[Any]) -> NumberFormat:
    """Return the format of the column `name`: that of its values if they are not numbers, or else the declared one."""
    inferred_type = pd.api.types.infer_dtype(values)
    if inferred_type in ("date", "datetime", "datetime64"):
        return "date"
    if inferred_type in ("string", "boolean", "mixed", "mixed-integer", "categorical"):
        return "text"
    return _collect_formats().get(name) or _DEFAULT_FORMATS.get(inferred_type, "ratio")


def format_value(value: Any, number_format: NumberFormat) -> str:
    """Return the text of one cell."""
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return "" if number_format == "text" else "\N{EN DASH}"
    if isinstance(value, date):
        return value.isoformat()[:10]
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if number_format == "text":
        return str(value)
    if number_format == "p_value" and value < 0.001:
        return "<0.001"
    if number_format == "percent" and 0 < value < 0.001:  # the PDs of a low-default portfolio would all round alike
        return f"{value:.4%}"

    text = str(value)
    if isfinite(value):
        text = _PATTERNS[number_format].format(value / 1e6 if number_format == "millions" else value)
    rounds_to_zero = not text.strip("-0.%m")
    return text.lstrip("-") if rounds_to_zero else text.replace("-", "\N{MINUS SIGN}")


@cache
def _collect_formats() -> dict[str, NumberFormat]:
    formats: dict[str, NumberFormat] = {}
    for number_format, names in _VALIDATION_COLUMNS.items():
        formats |= dict.fromkeys(names.split(), number_format)
    for column in list_declared_columns():
        if column.number_format:
            formats[column.name] = column.number_format
    return formats
