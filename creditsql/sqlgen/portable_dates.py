"""Rules that give date functions DuckDB's values on other engines."""

import re

from sqlglot import exp

from creditsql.sqlgen.dialects import Dialect
from creditsql.sqlgen.portable_numbers import round_for_integer_cast
from creditsql.sqlgen.portable_rules import (
    NotPortableError,
    Rule,
    annotate_type,
    build_from_pattern,
    create_identity_rule,
)

_MONTHS_BY_UNIT = {"YEAR": 12, "QUARTER": 3, "MONTH": 1}
_MONTH_INDEX = "(EXTRACT(YEAR FROM CAST({0} AS DATE)) * 12 + EXTRACT(MONTH FROM CAST({0} AS DATE)) - 1)"


def _get_unit_name(unit: exp.Expr | None) -> str:
    name = unit.name.upper().removesuffix("S") if unit else ""
    if name != "DAY" and name not in _MONTHS_BY_UNIT:
        raise NotPortableError("the supported date units are year, quarter, month and day.")
    return name


def _extract_date_part(unit: exp.Expr, value: exp.Expr) -> exp.Expr:
    return build_from_pattern(f"CAST(EXTRACT({_get_unit_name(unit)} FROM $x) AS BIGINT)", "integer", x=value)


def _rewrite_date_diff(node: exp.Expr, _: Dialect) -> exp.Expr:
    """DuckDB counts the boundaries crossed, whereas Spark counts complete periods."""
    unit = _get_unit_name(node.args.get("unit"))
    if unit == "DAY":
        pattern = "DATE_DIFF('day', CAST($a AS DATE), CAST($b AS DATE))"
    else:
        period_index = _MONTH_INDEX if unit == "MONTH" else f"FLOOR({_MONTH_INDEX} / {_MONTHS_BY_UNIT[unit]})"
        pattern = f"CAST({period_index.format('$b')} - {period_index.format('$a')} AS BIGINT)"
    return build_from_pattern(pattern, "integer", a=node.expression, b=node.this)


def _check_interval(node: exp.Expr, _: Dialect) -> exp.Expr:
    if _get_unit_name(node.args.get("unit")) == "QUARTER" or not node.this.name.lstrip("-").isdigit():
        raise NotPortableError("an INTERVAL must be an integer number of days, months or years.")
    return annotate_type(node, "interval")


def _rewrite_date_trunc(node: exp.Expr, _: Dialect) -> exp.Expr:
    unit = _get_unit_name(node.args["unit"])
    return build_from_pattern(f"CAST(DATE_TRUNC('{unit}', $x) AS DATE)", "timestamp", x=node.this)


def _rewrite_make_date(node: exp.Expr, _: Dialect) -> exp.Expr:
    fields = {name: round_for_integer_cast(node.args[name]) for name in ("year", "month", "day")}
    return build_from_pattern("MAKE_DATE(CAST($year AS INT), CAST($month AS INT), CAST($day AS INT))", "date", **fields)


def _check_strptime(node: exp.Expr, _: Dialect) -> exp.Expr:
    if not re.fullmatch(r"(%[Ymdb]|[-/. ])+", node.args["format"].name):
        raise NotPortableError(
            "STRPTIME accepts only %Y, %m, %d and %b. Engines assign a two-digit year to different centuries."
        )
    return annotate_type(node, "timestamp")


NODE_RULES: dict[type[exp.Expr], Rule] = {
    **dict.fromkeys(
        (exp.Year, exp.Quarter, exp.Month, exp.Day), lambda node, _: _extract_date_part(exp.var(node.key), node.this)
    ),
    **dict.fromkeys((exp.TimestampTrunc, exp.DateTrunc), _rewrite_date_trunc),
    **dict.fromkeys((exp.CurrentDate, exp.LastDay), create_identity_rule("date")),
    exp.Extract: lambda node, _: _extract_date_part(node.this, node.expression),
    exp.DateDiff: _rewrite_date_diff,
    exp.Interval: _check_interval,
    exp.DateFromParts: _rewrite_make_date,
    exp.StrToTime: _check_strptime,
}
FUNCTION_RULES: dict[str, Rule] = {"DATE_PART": lambda node, _: _extract_date_part(*node.expressions[:2])}
