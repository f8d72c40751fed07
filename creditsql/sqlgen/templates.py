"""Renders the Jinja templates in `sql/`.

Every value that a template prints, except an integer or the output of a macro, is rendered as a placeholder. The text
is parsed, and each placeholder is then replaced by the value's sqlglot node. A value is therefore never concatenated
into SQL or evaluated as a template.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial

from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined, Undefined, pass_context
from markupsafe import Markup
from sqlglot import exp

from creditsql.resources import locate_resource_directory
from creditsql.schema.data_type import DATA_TYPES, is_numeric
from creditsql.sqlgen.dialects import parse_statements
from creditsql.sqlgen.nodes import Constant, Sql, quote_identifier, to_identifier, to_literal, to_threshold

_PLACEHOLDER_PREFIX = "_token_"
_placeholder_nodes: ContextVar[list[exp.Expr]] = ContextVar("placeholder_nodes")


@dataclass(frozen=True, eq=False)
class Formula:
    """A deferred call to a macro. It is expanded where a template prints it, so a whole query is parsed only once.

    Like the output of any macro, it is inserted without parentheses.
    """

    template: str
    macro: str
    arguments: tuple[object, ...]
    keyword_arguments: dict[str, object]


class FormulaLibrary:
    """The macros of one template, as functions that return a `Formula`.

    `FormulaLibrary("finance/capital.sql").rwa()` stands for the macro `rwa` in `sql/finance/capital.sql`.
    """

    def __init__(self, template: str) -> None:
        self._template = template

    def __getattr__(self, macro: str) -> Callable[..., Formula]:
        if macro.startswith("_"):  # Jinja exports no such macro, and introspection probes for these names
            raise AttributeError(macro)
        return partial(_build_formula, self._template, macro)


def _build_formula(template: str, macro: str, /, *arguments: object, **keyword_arguments: object) -> Formula:
    return Formula(template, macro, arguments, keyword_arguments)


def render_sql(template: str, **context: object) -> Sql:
    """Render a template that yields exactly one statement or expression.

    Args:
        template: Its path relative to `sql/`.
        **context: Its variables. It may print a `Sql`, a `Formula` or a constant.

    Raises:
        TypeError: If the template prints a value in a position where SQL allows only a name.
    """
    nodes: list[exp.Expr] = []
    reset_token = _placeholder_nodes.set(nodes)
    try:
        text = _get_environment().get_template(template).render(context)
    finally:
        _placeholder_nodes.reset(reset_token)
    (tree,) = parse_statements(text)
    root = exp.Paren(this=tree)  # so that the top node can be replaced like any other
    placeholders = [node for node in root.find_all(exp.Identifier) if node.name.startswith(_PLACEHOLDER_PREFIX)]
    for placeholder in placeholders:
        index = int(placeholder.name.removeprefix(_PLACEHOLDER_PREFIX))
        _substitute_placeholder(placeholder, nodes[index].copy())
    return Sql(root.this.pop())


def _substitute_placeholder(placeholder: exp.Identifier, node: exp.Expr) -> None:
    parent = placeholder.parent
    if isinstance(node, exp.Identifier):
        placeholder.replace(node)
    elif isinstance(parent, exp.Table):
        relation = exp.Subquery(this=node) if isinstance(node, exp.Query) else node
        alias = parent.args.get("alias") or relation.args.get("alias")
        if alias is None and isinstance(relation, exp.Subquery):
            alias = exp.TableAlias(this=exp.to_identifier("source_rows"))
        relation.set("alias", alias)
        parent.replace(relation)
    elif isinstance(parent, exp.Column):
        node.add_comments(parent.comments or placeholder.comments)
        has_operators = isinstance(node, exp.Binary | exp.Predicate | exp.Not | exp.Neg) and not node.is_number
        is_delimited = isinstance(parent.parent, exp.Alias | exp.Cast | exp.Where | exp.Paren | exp.If)
        _replace_node(parent, exp.Paren(this=node) if has_operators and not is_delimited else node)
    else:
        raise TypeError(f"A template printed a value where SQL requires a name: {parent!r}")


def _replace_node(old: exp.Expr, new: exp.Expr) -> None:
    """`Expr.replace` visits every sibling, which takes seconds on a list of 10,000 categories."""
    if old.parent is None or old.arg_key is None or old.index is None:
        old.replace(new)
    else:
        old.parent.args[old.arg_key][old.index] = new
        new.parent, new.arg_key, new.index = old.parent, old.arg_key, old.index


@pass_context  # prevents Jinja from folding constants when it compiles the template
def _render_value(_: object, value: Sql | Formula | Constant | Undefined) -> Markup:
    if isinstance(value, Markup | Undefined):
        return Markup(str(value))
    if isinstance(value, Formula):
        macro = _load_macro(value.template, value.macro)
        return macro(*value.arguments, **value.keyword_arguments)
    if isinstance(value, int) and not isinstance(value, bool):
        return Markup(f" {value}" if value < 0 else value)  # after a minus sign, -1 would start a comment
    nodes = _placeholder_nodes.get()
    nodes.append((value if isinstance(value, Sql) else to_literal(value)).node)
    return Markup(f"{_PLACEHOLDER_PREFIX}{len(nodes) - 1}")


@cache
def _load_macro(template: str, name: str) -> Callable[..., Markup]:
    macro: Callable[..., Markup] | None = getattr(_get_environment().get_template(template).module, name, None)
    if macro is None:
        raise LookupError(f"sql/{template} defines no macro {name!r}.")
    return macro


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(locate_resource_directory("sql")),
        autoescape=True,  # marks the output of a macro as Markup, which distinguishes it from a value
        finalize=_render_value,
        undefined=StrictUndefined,
        auto_reload=False,
        bytecode_cache=FileSystemBytecodeCache(pattern="creditsql-%s.cache"),  # compilation dominates a small job
    )
    environment.filters |= {"threshold": to_threshold, "name": to_identifier, "quoted": quote_identifier}
    environment.globals |= {"zip": zip, "INFINITY": float("inf"), "NAN": float("nan")}
    environment.globals |= {"DATA_TYPES": DATA_TYPES, "is_numeric": is_numeric}
    return environment
