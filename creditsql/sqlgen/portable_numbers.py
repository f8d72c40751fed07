"""Rules that give arithmetic DuckDB's values on other engines.

Where DuckDB returns an infinity or NaN, other engines return NULL or raise an error.
"""

from sqlglot import exp

from creditsql.sqlgen.dialects import Dialect
from creditsql.sqlgen.portable_rules import (
    ExpressionType,
    NotPortableError,
    Rule,
    annotate_type,
    build_from_pattern,
    get_integer_literal,
    get_type,
)

# Every double from 2**52 up is an integer. Spark's FLOOR returns a BIGINT, which can hold neither those nor NaN.
_IF_FRACTIONAL = "CASE WHEN ABS($x) < 4503599627370496 THEN CAST({} AS DOUBLE) ELSE $x END"
_IS_TIE = "ABS($x - FLOOR($x)) = 0.5"
_ROUND_TIE_BY_SIGN = f"CASE WHEN {_IS_TIE} THEN $x + SIGN({{}}) * 0.5 ELSE ROUND($x) END"
_LOGARITHM = "CASE WHEN $x > 0 THEN {} WHEN $x = 0 THEN - $INFINITY WHEN $x < 0 THEN $NAN END"
_MAX_ROUND_DECIMALS = 9


def get_widest_type(*values: exp.Expr) -> ExpressionType:
    """Return the type of arithmetic on `values`, or None if it depends on a type that is not known."""
    types = {get_type(value) for value in values}
    if "double" in types:
        return "double"
    if not types <= {"integer", "decimal"}:
        return None
    return "decimal" if "decimal" in types else "integer"


def round_for_integer_cast(value: exp.Expr) -> exp.Expr:
    """Round `value` as DuckDB's cast to an integer does.

    DuckDB rounds a double half to even, and a decimal half away from zero. Spark truncates both.

    Raises:
        NotPortableError: If the type of `value` is not known.
    """
    value_type = _require_type(value, "a cast to an integer")
    if value_type == "double":
        return build_from_pattern(f"CASE WHEN {_IS_TIE} THEN 2 * ROUND($x / 2) ELSE ROUND($x) END", "double", x=value)
    if value_type == "boolean":
        return build_from_pattern("CAST($x AS INT)", "integer", x=value)
    if value_type == "decimal":
        return build_from_pattern("ROUND($x)", "decimal", x=value)
    return value


def _cast_to_double(value: exp.Expr) -> exp.Expr:
    if get_type(value) == "double":
        return value
    return build_from_pattern("CAST($x AS DOUBLE)", "double", x=value)


def _require_type(value: exp.Expr, operation: str) -> ExpressionType:
    if get_type(value) is None:
        raise NotPortableError(
            f"{operation} depends on the column's type, which no fit has seen. Put CAST(... AS DOUBLE) inside it."
        )
    return get_type(value)


def _build_quotient(dividend: exp.Expr, divisor: exp.Expr) -> exp.Expr:
    if divisor.is_number and divisor.to_py() != 0:
        pattern = "$a / $b"
    else:
        division_by_zero = "$a * CASE WHEN CAST($b AS TEXT) LIKE '-%' THEN - $INFINITY ELSE $INFINITY END"
        pattern = f"CASE WHEN $b = 0 THEN {division_by_zero} ELSE $a / NULLIF($b, 0) END"
    return build_from_pattern(pattern, "double", a=_cast_to_double(dividend), b=divisor)


def _rewrite_integer_division(node: exp.Expr, _: Dialect) -> exp.Expr:
    dividend, divisor = node.this, node.expression
    if {_require_type(dividend, "//"), _require_type(divisor, "//")} == {"integer"}:
        return build_from_pattern("CAST($a // $b AS BIGINT)", "integer", a=dividend, b=divisor)
    return _build_quotient(dividend, divisor)


def _rewrite_modulo(node: exp.Expr, dialect: Dialect) -> exp.Expr:
    result_type = get_widest_type(node.this, node.expression)
    if result_type != "double" or dialect.supports_double_modulo:
        return annotate_type(node, result_type)
    if not get_integer_literal(node.expression):
        raise NotPortableError("the divisor of a double's remainder must be an integer literal, as in `x % 12`.")
    return build_from_pattern("$x - $n * TRUNC($x / $n)", "double", x=node.this, n=node.expression)


def _create_integer_rounding_rule(pattern: str) -> Rule:
    def rewrite_rounding(node: exp.Expr, _: Dialect) -> exp.Expr:
        if node.args.get("decimals"):
            raise NotPortableError("only ROUND accepts a number of decimals.")
        return build_from_pattern(_IF_FRACTIONAL.format(pattern), "double", x=_cast_to_double(node.this))

    return rewrite_rounding


def _rewrite_round(node: exp.Expr, _: Dialect) -> exp.Expr:
    """Round half away from zero, whereas PostgreSQL rounds half to even."""
    value = node.this
    decimals = get_integer_literal(node.args.get("decimals"), default=0)
    if decimals is None or abs(decimals) > _MAX_ROUND_DECIMALS:
        raise NotPortableError(f"ROUND's number of decimals must be an integer literal, up to {_MAX_ROUND_DECIMALS}.")
    if _require_type(value, "ROUND") != "double":
        return annotate_type(node, get_type(value))
    if decimals == 0:
        return build_from_pattern(_IF_FRACTIONAL.format(_ROUND_TIE_BY_SIGN.format("$x")), "double", x=value)

    # The double nearest to 2.675 is below it, yet its product with 100 is a tie. The sign of the scaling's rounding
    # error, computed by Dekker's method, breaks the tie. $y is the value, and $x the scaled value.
    factor = 10 ** abs(decimals)
    if decimals > 0:
        scale, unscale = f"* {factor}", f"/ {factor}"
        high_bits = "($y * 134217729 - ($y * 134217729 - $y))"
        scaling_error = f"({high_bits} * {factor} - $x) + ($y - {high_bits}) * {factor}"
    else:
        scale, unscale = f"/ {factor}", f"* {factor}"
        scaling_error = f"$y - $x * {factor}"
    rounded = _IF_FRACTIONAL.format(_ROUND_TIE_BY_SIGN.format(f"COALESCE(NULLIF({scaling_error}, 0), $x)"))
    scaled_value = build_from_pattern(f"$y {scale}", "double", y=value)
    return build_from_pattern(f"{rounded} {unscale}", "double", x=scaled_value, y=value)


def _build_common_log(value: exp.Expr) -> exp.Expr:
    return build_from_pattern(_LOGARITHM.format("COMMON_LOG($x)"), "double", x=_cast_to_double(value))


def _rewrite_log(node: exp.Expr, _: Dialect) -> exp.Expr:
    """With one argument, the base is 10 on DuckDB, but e on Spark."""
    if node.expression is None:
        return _build_common_log(node.this)
    base, value = node.this, node.expression
    if get_integer_literal(base) == 10:
        return _build_common_log(value)
    return _build_quotient(_build_common_log(value), _build_common_log(base))


def _rewrite_power(node: exp.Expr, _: Dialect) -> exp.Expr:
    pattern = "POWER($a, $b)"
    exponent = get_integer_literal(node.expression)
    if exponent is None or exponent <= 0:
        undefined = "WHEN $a < 0 AND $a > - $INFINITY AND $b <> FLOOR($b) THEN $NAN"
        pattern = f"CASE {undefined} WHEN $a = 0 AND $b < 0 THEN $INFINITY ELSE {pattern} END"
    return build_from_pattern(pattern, "double", a=_cast_to_double(node.this), b=_cast_to_double(node.expression))


def _rewrite_isfinite(node: exp.Expr, _: Dialect) -> exp.Expr:
    return build_from_pattern("ABS($x) < $INFINITY", "boolean", x=_cast_to_double(node.expressions[0]))


def _create_unary_rule(pattern: str, result_type: ExpressionType = "double") -> Rule:
    return lambda node, _: build_from_pattern(pattern, result_type, x=_cast_to_double(node.this))


NODE_RULES: dict[type[exp.Expr], Rule] = {
    exp.Mul: lambda node, _: annotate_type(node, get_widest_type(node.this, node.expression)),
    exp.Div: lambda node, _: _build_quotient(node.this, node.expression),
    exp.IntDiv: _rewrite_integer_division,
    exp.Mod: _rewrite_modulo,
    exp.Floor: _create_integer_rounding_rule("FLOOR($x)"),
    exp.Ceil: _create_integer_rounding_rule("CEIL($x)"),
    exp.Trunc: _create_integer_rounding_rule("SIGN($x) * FLOOR(ABS($x))"),
    exp.Round: _rewrite_round,
    exp.Ln: _create_unary_rule(_LOGARITHM.format("LN($x)")),
    exp.Log: _rewrite_log,
    exp.Pow: _rewrite_power,
    exp.Sqrt: _create_unary_rule("CASE WHEN $x < 0 THEN $NAN ELSE SQRT($x) END"),
    exp.Exp: _create_unary_rule(
        "CASE WHEN $x > 709.7827128933839 THEN $x * $INFINITY WHEN $x < -745 THEN 0 ELSE EXP($x) END"
    ),
    exp.Sign: _create_unary_rule("CASE WHEN IS_NOT_A_NUMBER($x) THEN 0 ELSE CAST(SIGN($x) AS INT) END", "integer"),
    exp.IsNan: _create_unary_rule("CASE WHEN $x IS NOT NULL THEN IS_NOT_A_NUMBER($x) END", "boolean"),
    exp.IsInf: _create_unary_rule("ABS($x) = $INFINITY", "boolean"),
}
FUNCTION_RULES: dict[str, Rule] = {"ISFINITE": _rewrite_isfinite}
