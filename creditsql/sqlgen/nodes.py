"""SQL fragments, held as trees so that a user's text can never become code."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date

from sqlglot import exp

from creditsql.sqlgen.dialects import SOURCE_DIALECT
from creditsql.sqlgen.transpile import transpile_node

Constant = str | bool | int | float | date | None


@dataclass(frozen=True, eq=False)
class Sql:
    """An identifier, an expression or a query."""

    node: exp.Expr

    def to_text(self, dialect: str = SOURCE_DIALECT, *, pretty: bool = False) -> str:
        """Return the SQL in `dialect`. With `pretty`, it is indented and keeps its comments.

        Raises:
            ProjectError: If `dialect` is unknown, or cannot express this SQL.
        """
        return transpile_node(self.node, dialect, pretty=pretty)


def quote_identifier(name: str) -> Sql:
    """Return a user's column or table name as a quoted identifier."""
    return Sql(exp.Identifier(this=name, quoted=True))


def to_identifier(name: str) -> Sql:
    """Return a name that creditsql generated as an unquoted identifier.

    Raises:
        ValueError: If `name` would need quotes.
    """
    if not re.fullmatch(r"[a-z_][a-z0-9_]*", name):
        raise ValueError(f"{name!r} is not a plain SQL name")
    return Sql(exp.Identifier(this=name, quoted=False))


def to_table(*names: str) -> Sql:
    """Return a table reference. `names` is the table's name, optionally preceded by its catalog and schema."""
    identifiers = [quote_identifier(name).node for name in reversed(names)]
    return Sql(exp.Table(**dict(zip(("this", "db", "catalog"), identifiers, strict=False))))


def to_table_function(text: str) -> Sql:
    """Return a table function call or subquery. `text` must already be in the engine's dialect."""
    return Sql(exp.Table(this=exp.Var(this=text)))


def to_literal(value: Constant) -> Sql:
    """Return `value` as a literal that has the same type on every engine."""
    if isinstance(value, float):
        # A bare 0.1 is a DECIMAL, which is slower and has different arithmetic on each engine.
        return _cast_string(_format_double(value), exp.DType.DOUBLE)
    if isinstance(value, date):
        return _cast_string(value.isoformat(), exp.DType.DATE)
    return Sql(exp.convert(value))


def to_values_table(names: Sequence[str], rows: Iterable[Sequence[Constant]]) -> Sql:
    """Return one or more `rows` of constants as a table with the columns `names`."""
    tuples = []
    for row in rows:
        tuples.append(exp.Tuple(expressions=[_to_short_literal(value).node for value in row]))
    columns = [to_identifier(name).node for name in names]
    alias = exp.TableAlias(this=to_identifier("constants").node, columns=columns)
    return Sql(exp.Values(expressions=tuples, alias=alias))


def to_threshold(value: float) -> Sql:
    """Return a number to compare a DOUBLE with, as the scorecard prints it. Every engine reads the same double."""
    number = exp.Literal(this=format_threshold(abs(value)), is_string=False)
    return Sql(exp.Neg(this=number) if value < 0 else number)


def format_threshold(value: float) -> str:
    """Format `value` as an integer or with an exponent, so that no engine reads it as a DECIMAL with a fraction."""
    digits = repr(float(value))
    if digits.endswith(".0"):
        return digits.removesuffix(".0")
    if "e" in digits:
        return digits
    return digits + "e0"


def to_raw_sql(text: str) -> Sql:
    """Wrap an expression that is too long to parse.

    `text` must contain no user input, and must have the same meaning on every engine.
    """
    return Sql(exp.Var(this=text))


def _format_double(value: float) -> str:
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return repr(float(value))


def _cast_string(text: str, sql_type: exp.DType) -> Sql:
    return Sql(exp.Cast(this=exp.Literal.string(text), to=exp.DataType(this=sql_type)))


def _to_short_literal(value: Constant) -> Sql:
    if isinstance(value, float) and value.is_integer():
        return to_literal(int(value))
    return to_literal(value)
