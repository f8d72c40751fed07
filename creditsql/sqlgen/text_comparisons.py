"""Rewrites the comparisons with text constants in a user's expression, so that they compare category keys."""

import re
from collections import defaultdict

from sqlglot import exp

from creditsql.schema.text_values import normalize_category
from creditsql.sqlgen.column_usage import (
    KEY_FLAG,
    PATTERN_MATCHES,
    VALUE_COMPARISONS,
    is_text,
    list_operands,
)
from creditsql.sqlgen.portable_rules import check_size


def rewrite_text_comparisons(root: exp.Expr) -> None:
    """Make each comparison below `root` ignore ASCII case and outer spaces, in place.

    A value that the expression compares with two cases of one constant, with different outcomes, keeps its case.
    """
    for node in reversed(list(root.find_all(exp.Case, exp.Nullif))):
        if isinstance(node, exp.Case):
            _expand_simple_case(node)
        elif not (isinstance(node.parent, exp.Nullif) and node.arg_key == "this" and _is_text_nullif(node.parent)):
            _expand_nullif(node)

    comparisons: list[exp.Expr] = [
        node for node in root.find_all(*VALUE_COMPARISONS, *PATTERN_MATCHES) if _has_text_constant(node)
    ]
    case_sensitive_values = _find_case_sensitive_values(comparisons)
    ignores_case = [case_sensitive_values.isdisjoint(_list_value_names(node)) for node in comparisons]
    for comparison, ignore_case in reversed(list(zip(comparisons, ignores_case, strict=True))):  # the innermost first
        if isinstance(comparison, PATTERN_MATCHES):
            _rewrite_pattern_match(comparison, ignore_case=ignore_case)
        else:
            _rewrite_value_comparison(comparison, ignore_case=ignore_case)


def expand_list_membership(root: exp.Expr) -> None:
    """Turn `x = ANY(['a'])` and `LIST_CONTAINS(['a'], x)` below `root` into `x IN ('a')`, in place."""
    for array in reversed(list(root.find_all(exp.Array))):
        if not array.expressions or not all(element.is_string for element in array.expressions):
            continue
        test = array.find_ancestor(exp.ArrayContains, exp.EQ)
        if isinstance(test, exp.ArrayContains) and test.this is array:
            test.replace(exp.paren(exp.paren(test.expression).isin(*array.expressions)))
        elif test and isinstance(test.expression, exp.Any) and test.expression.this.unnest() is array:
            test.replace(exp.paren(exp.paren(test.this).isin(*array.expressions)))


def _list_constants(comparison: exp.Expr) -> list[exp.Expr]:
    return [operand for operand in list_operands(comparison) if operand.is_string]


def _list_values(comparison: exp.Expr) -> list[exp.Expr]:
    operands = list_operands(comparison)
    return [operand for operand in operands if not operand.is_string and not isinstance(operand, exp.Null)]


def _list_value_names(comparison: exp.Expr) -> list[str]:
    return [value.sql().lower() for value in _list_values(comparison)]


def _has_text_constant(comparison: exp.Expr) -> bool:
    """Return whether `comparison` compares a text constant with values that may be text."""
    values = _list_values(comparison)
    if isinstance(comparison, PATTERN_MATCHES) and not comparison.expression.unnest().is_string:
        return False
    has_constant = any(is_text(operand) and not operand.find(exp.Column) for operand in list_operands(comparison))
    return has_constant and bool(values) and all(is_text(value) is not False for value in values)


def _expand_simple_case(case: exp.Case) -> None:
    """Turn `CASE x WHEN 'a'` into `CASE WHEN x = 'a'`."""
    branches = case.args["ifs"]
    if case.this is None or is_text(case.this) is False:
        return
    if any(operand.unnest().is_string for operand in (case.this, *(branch.this for branch in branches))):
        value = case.this.pop()
        for branch in branches:
            branch.set("this", value.eq(branch.this))
        check_size(case)


def _is_text_nullif(node: exp.Expr) -> bool:
    return isinstance(node, exp.Nullif) and node.expression.unnest().is_string and is_text(node.this) is not False


def _expand_nullif(nullif: exp.Expr) -> None:
    """Turn a chain of NULLIF with text constants into one CASE, which repeats the value only once."""
    value, constants = nullif, []
    while _is_text_nullif(value):
        constants.append(value.expression)
        value = value.this
    if constants:
        nullif.replace(check_size(exp.case().when(exp.paren(value).isin(*constants), exp.null()).else_(value)))


def _find_case_sensitive_values(comparisons: list[exp.Expr]) -> set[str]:
    """Return the values for which the expression distinguishes two spellings of one category key."""
    spellings: dict[tuple[str, str], dict[object, set[str]]] = defaultdict(lambda: defaultdict(set))
    for comparison in comparisons:
        outcome = _identify_outcome(comparison)
        for name in _list_value_names(comparison):
            for constant in _list_constants(comparison):
                spellings[name, normalize_category(constant.name)][outcome].add(constant.name.strip(" "))
    names = set()
    for (name, _), spellings_by_outcome in spellings.items():
        spelling_sets = list(spellings_by_outcome.values())
        if not set.intersection(*spelling_sets):
            names.add(name)
    return names


def _identify_outcome(comparison: exp.Expr) -> object:
    """Return a key that is equal for alternatives: `x = 'a' OR x = 'A'`, or CASE branches with the same result."""
    node = comparison.parent if isinstance(comparison.parent, exp.Not) else comparison
    is_negated = node is not comparison or isinstance(node, exp.NEQ | exp.NullSafeNEQ) or node.args.get("negate")
    while isinstance(node.parent, (exp.Paren, exp.And if is_negated else exp.Or)):
        node = node.parent
    if isinstance(node.parent, exp.If) and node.arg_key == "this":
        return node.parent.args["true"].sql()
    return id(node)


def _rewrite_value_comparison(comparison: exp.Expr, *, ignore_case: bool) -> None:
    """If only the engine knows the type, a date, number or flag is compared as written."""
    values = _list_values(comparison)
    normalized = _normalize_operands(comparison, ignore_case=ignore_case)
    if any(is_text(value) for value in values):
        comparison.replace(normalized)
    else:
        comparison.replace(check_size(exp.case().when(_call("IS_TEXT", values[0]), normalized).else_(comparison)))


def _normalize_operands(comparison: exp.Expr, *, ignore_case: bool) -> exp.Expr:
    normalized = comparison.copy()
    constants = _list_constants(normalized)
    has_padded_constant = any(constant.name != constant.name.strip(" ") for constant in constants)
    for value in _list_values(normalized):
        if not has_padded_constant:
            _trim_arguments(value)
        value.replace(_build_key(value, ignore_case=ignore_case))
    for constant in constants:
        constant.set("this", normalize_category(constant.name) if ignore_case else constant.name.strip(" "))
    return normalized


def _rewrite_pattern_match(match: exp.Expr, *, ignore_case: bool) -> None:
    original = match.parent if isinstance(match.parent, exp.Escape) else match
    normalized = original.copy()
    value, *constants = list_operands(normalized if original is match else normalized.this)
    if original is not match:
        constants.append(normalized.expression)
    value.replace(_build_key(value, ignore_case=ignore_case))
    if ignore_case:
        for constant in constants:
            constant.set("this", re.sub("[A-Z]+", lambda letters: letters[0].lower(), constant.name))
    # A pattern such as ' 36%' is written for the outer spaces, which the key lacks.
    if re.search("^%* | %*$|^_+[^_%]", constants[0].name):
        connect = exp.and_ if match.args.get("negate") else exp.or_
        normalized = exp.paren(connect(original, normalized))
    original.replace(normalized)


def _trim_arguments(value: exp.Expr) -> None:
    """Trim the columns whose outer spaces would end up inside `value`, or would shift it."""
    if isinstance(value, exp.Left | exp.Right | exp.DPipe | exp.Concat | exp.Upper | exp.Lower | exp.Paren):
        for argument in list(value.iter_expressions()):
            if not isinstance(argument, exp.Column):
                _trim_arguments(argument)
            elif is_text(argument) or (argument.arg_key == "this" and isinstance(value, exp.Left | exp.Right)):
                argument.replace(_build_key(argument, ignore_case=False))


def _build_key(value: exp.Expr, *, ignore_case: bool) -> exp.Expr:
    if ignore_case and isinstance(value, exp.Column):
        column = value.copy()
        column.meta[KEY_FLAG] = True  # the scope computes it once, however many comparisons read it
        return column
    text = value.copy() if is_text(value) else _call("AS_TEXT", value)
    return _call("CATEGORY_KEY", text) if ignore_case else exp.Trim(this=text, expression=exp.Literal.string(" "))


def _call(function_name: str, argument: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=function_name, expressions=[argument.copy()])
