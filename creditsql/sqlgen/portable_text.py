"""Rules that give text functions and regular expressions DuckDB's values on other engines."""

import re

from sqlglot import exp

from creditsql.sqlgen.dialects import Dialect, RegexSyntax
from creditsql.sqlgen.portable_rules import (
    ExpressionType,
    NotPortableError,
    Rule,
    annotate_type,
    build_from_pattern,
    create_identity_rule,
    get_integer_literal,
    get_type,
)

_TRIMMED_SPACES = " \u00a0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))  # as on DuckDB
_NUMBER_PATTERN = r"^\s*([-+]?(([0-9]+(_[0-9]+)*[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9]+)?|inf|infinity)|nan)\s*$"

# The regular expressions that mean the same in RE2, POSIX and Java: no lazy or repeated groups, flags or lookarounds.
_CHARACTER_CLASSES = {r"\d": "0-9", r"\s": " \t\n\f\r", r"\w": "0-9A-Za-z_"}
_ESCAPE = r"\\[dsw]|\\[^\w\s]"
_REGEX_TOKEN = re.compile(
    rf"(?P<atom>{_ESCAPE}|\\[DSW]|\[\^?(?:{_ESCAPE}|[^\[\]\\&])+\]|[^\\\[\]()|^$*+?{{}}])"
    r"(?P<quantifier>[*+?]|{\d+,?\d*})?"
    r"|[()|^$]"
)
_UNSUPPORTED_REGEX = "engines differ in regular expressions, except for characters, classes and their quantifiers."


def apply_binary_collation(node: exp.Expr, dialect: Dialect) -> None:
    """Make `node` compare its text arguments by bytes. PostgreSQL compares by the database's locale, where a < B."""
    if dialect.binary_collation is None:
        return
    for argument in list(node.iter_expressions()):
        if get_type(argument) == "text":
            collated = exp.Collate(this=exp.paren(argument), expression=exp.Var(this=dialect.binary_collation))
            # PostgreSQL's grammar allows COLLATE in the lower bound of BETWEEN only inside parentheses.
            argument.replace(annotate_type(exp.paren(collated) if argument.arg_key == "low" else collated, "text"))


def cast_to_text(value: exp.Expr) -> exp.Expr:
    """Return `value` as text. A double that engines would format differently raises an error at run time.

    Raises:
        NotPortableError: If `value` is a timestamp.
    """
    value_type = get_type(value)
    if value_type == "timestamp":
        raise NotPortableError("engines differ in how they format a timestamp. Cast it to DATE first.")
    if value_type == "text":
        return value
    if value_type != "double":
        return build_from_pattern("CAST($x AS TEXT)", "text", x=value)
    return build_from_pattern(
        "CASE WHEN ABS($x) < 1000000000000000 AND $x = FLOOR($x) THEN CAST(CAST($x AS BIGINT) AS TEXT) || '.0' "
        "WHEN ABS($x) BETWEEN 0.001 AND 9999999 THEN CAST($x AS TEXT) "
        "ELSE CAST(CAST('engines differ in how they write ' || CAST($x AS TEXT) AS INT) AS TEXT) END",  # fails
        "text",
        x=value,
    )


def parse_number_or_null(value: exp.Expr) -> exp.Expr:
    """Return the equivalent of DuckDB's TRY_CAST(`value` AS DOUBLE), for text."""
    pattern = "CASE WHEN MATCHES_PATTERN(LOWER($x), $number) THEN CAST(REPLACE($x, '_', '') AS DOUBLE) END"
    return build_from_pattern(pattern, "double", x=value, number=exp.Literal.string(_NUMBER_PATTERN))


def _rewrite_like(node: exp.Expr, dialect: Dialect) -> exp.Expr:
    """On DuckDB, a backslash is an ordinary character."""
    pattern = node.expression
    may_contain_backslash = not pattern.is_string or "\\" in pattern.name
    if dialect.like_escapes_backslash and may_contain_backslash:
        node.set("expression", build_from_pattern(r"REPLACE($x, '\', '\\')", "text", x=pattern))
    return annotate_type(node, "boolean")


def _rewrite_concatenation(node: exp.Expr, _: Dialect) -> exp.Expr:
    exp.replace_children(node, cast_to_text)
    return annotate_type(node, "text")


def _rewrite_trim(node: exp.Expr, _: Dialect) -> exp.Expr:
    node.set("expression", node.expression or exp.Literal.string(_TRIMMED_SPACES))
    return annotate_type(node, "text")


def _create_substring_rule(**minimum_by_argument: int) -> Rule:
    """Engines differ in the meaning of position 0 and of a negative length."""

    def check_arguments(node: exp.Expr, _: Dialect) -> exp.Expr:
        for name, minimum in minimum_by_argument.items():
            value = get_integer_literal(node.args.get(name), default=minimum)
            if value is None or value < minimum:
                raise NotPortableError("a position in a string must be an integer literal from 1, and a length from 0.")
        return annotate_type(node, "text")

    return check_arguments


def _create_binary_rule(pattern: str, result_type: ExpressionType) -> Rule:
    return lambda node, _: build_from_pattern(pattern, result_type, a=node.this, b=node.expression)


def _require_regex_syntax(dialect: Dialect) -> RegexSyntax:
    if dialect.regex_syntax is None:
        raise NotPortableError(_UNSUPPORTED_REGEX)
    return dialect.regex_syntax


def _translate_regex(node: exp.Expr, syntax: RegexSyntax) -> str:
    """Return the regular expression that is the second argument of `node`, in `syntax`."""
    regex = node.expression.name
    tokens = list(_REGEX_TOKEN.finditer(regex))
    is_supported = node.expression.is_string and sum(len(token[0]) for token in tokens) == len(regex)
    has_flags = any(node.args.get(name) for name in ("flag", "parameters", "position"))
    if has_flags or not is_supported:
        raise NotPortableError(_UNSUPPORTED_REGEX)
    # Of two alternatives that match, POSIX takes the longer and the others the first. Only a boolean is unaffected.
    if not isinstance(node, exp.RegexpLike) and any(token[0] == "|" for token in tokens):
        raise NotPortableError("engines differ in which side of a | they match.")
    translated = ""
    for token in tokens:
        translated += _translate_atom(token["atom"] or token[0], syntax) + (token["quantifier"] or "")
    return translated


def _translate_atom(atom: str, syntax: RegexSyntax) -> str:
    if atom.lower() in _CHARACTER_CLASSES:
        negation = "^" if atom.isupper() else ""
        return f"[{negation}{_CHARACTER_CLASSES[atom.lower()]}]"
    if atom.startswith("["):
        return re.sub(r"\\.", lambda escape: _CHARACTER_CLASSES.get(escape[0], escape[0]), atom)
    if atom == ".":
        return "[^\n]"
    if atom == "$":
        return syntax.end_anchor
    return atom


def _rewrite_regexp_matches(node: exp.Expr, dialect: Dialect) -> exp.Expr:
    regex = _translate_regex(node, _require_regex_syntax(dialect))
    return build_from_pattern("MATCHES_PATTERN($x, $regex)", "boolean", x=node.this, regex=exp.Literal.string(regex))


def _rewrite_regexp_extract(node: exp.Expr, dialect: Dialect) -> exp.Expr:
    group = get_integer_literal(node.args.get("group"), default=0)
    if group is None:
        raise NotPortableError("the group of REGEXP_EXTRACT must be an integer literal.")
    regex = exp.Literal.string(f"({_translate_regex(node, _require_regex_syntax(dialect))})")
    return build_from_pattern(f"MATCHED_GROUP($x, $regex, {group + 1})", "text", x=node.this, regex=regex)


def _rewrite_regexp_replace(node: exp.Expr, dialect: Dialect) -> exp.Expr:
    """DuckDB replaces only the first match, unless it is given the flag 'g'."""
    syntax = _require_regex_syntax(dialect)
    regex = _translate_regex(node, syntax)
    replacement, flags = node.args["replacement"], node.args.get("modifiers")
    if not replacement.is_string or re.search(r"[\\$]", replacement.name) or (flags and flags.name != "g"):
        raise NotPortableError("REGEXP_REPLACE accepts only a literal replacement, and only the flag 'g'.")
    if flags and re.fullmatch(regex.replace(syntax.end_anchor, "$"), ""):
        raise NotPortableError("engines differ in replacing a pattern that matches the empty string.")
    if syntax.always_replaces_all and not flags:
        regex = rf"\A(?<before>[\s\S]*?){regex}"
        replacement = exp.Literal.string("${before}" + replacement.name)
    pattern = "REGEXP_REPLACE($x, $regex, $new, 'g')" if flags else "REGEXP_REPLACE($x, $regex, $new)"
    return build_from_pattern(pattern, "text", x=node.this, regex=exp.Literal.string(regex), new=replacement)


NODE_RULES: dict[type[exp.Expr], Rule] = {
    **dict.fromkeys((exp.Lower, exp.Upper, exp.Replace), create_identity_rule("text")),
    **dict.fromkeys((exp.Length, exp.StrPosition), create_identity_rule("integer")),
    **dict.fromkeys((exp.Like, exp.ILike), _rewrite_like),
    **dict.fromkeys((exp.DPipe, exp.Concat), _rewrite_concatenation),
    **dict.fromkeys((exp.Left, exp.Right), _create_substring_rule(expression=0)),
    exp.Substring: _create_substring_rule(start=1, length=0),
    exp.SplitPart: _create_substring_rule(part_index=1),
    exp.Trim: _rewrite_trim,
    exp.Contains: _create_binary_rule("STRPOS($a, $b) > 0", "boolean"),
    exp.StartsWith: _create_binary_rule("STRPOS($a, $b) = 1", "boolean"),
    exp.EndsWith: _create_binary_rule("RIGHT($a, LENGTH($b)) = $b", "boolean"),
    exp.RegexpLike: _rewrite_regexp_matches,
    exp.RegexpExtract: _rewrite_regexp_extract,
    exp.RegexpReplace: _rewrite_regexp_replace,
}
# The functions of `functions.py` that `text_comparisons.py` inserts.
FUNCTION_RULES: dict[str, Rule] = {
    **dict.fromkeys(("CATEGORY_KEY", "AS_TEXT"), create_identity_rule("text")),
    "IS_TEXT": create_identity_rule("boolean"),
}
