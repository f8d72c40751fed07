"""Analyzes the tokens of a deployed scoring query, just enough to run it on other loans.

The text is never parsed and regenerated: apart from the edited spans, it runs exactly as it was deployed.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from sqlglot.tokenizer_core import Token, TokenType

from creditsql.errors import ProjectError
from creditsql.sqlgen.dialects import tokenize_sql

_DEPTH_CHANGES = {
    **dict.fromkeys((TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE), 1),
    **dict.fromkeys((TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE), -1),
}
_WRITE_KEYWORDS = {TokenType.INSERT, TokenType.UPDATE, TokenType.DELETE, TokenType.MERGE, TokenType.INTO}
_ALIAS_STARTS = (TokenType.ALIAS, TokenType.VAR, TokenType.IDENTIFIER)  # TokenType.ALIAS is the keyword AS


class TextEdit(NamedTuple):
    """Replaces the characters from `start` up to, but not including, `end` with `text`."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class SelectItem:
    """One entry of a SELECT list, with its span in the text."""

    name: str
    start: int
    end: int
    words: tuple[str, ...]  # its tokens, normalized for comparison


@dataclass(frozen=True)
class _SelectClause:
    depth: int
    items: list[SelectItem]
    relation: list[Token]  # what follows FROM; empty if that is a subquery
    has_alias: bool


class DeployedQuery:
    """The one query in `text`, without any prefix such as `CREATE VIEW ... AS`.

    Args:
        text: The deployed SQL.
        dialect: The dialect of `text`.
        origin: The source of `text`, for error messages.

    Attributes:
        items: The first SELECT item with each name.

    Raises:
        ProjectError: If `text` does not contain exactly one query that reads a table.
    """

    def __init__(self, text: str, dialect: str, origin: str) -> None:
        self._text = text
        self._tokens = _extract_query_tokens(text, dialect, origin)
        self._depths = list(accumulate(_DEPTH_CHANGES.get(token.token_type, 0) for token in self._tokens))
        selects = []
        for index, token in enumerate(self._tokens):
            if token.token_type == TokenType.SELECT:
                selects.append(self._parse_select(index))
        self._source_selects = self._find_source_selects(selects)
        if not self._source_selects:
            raise ProjectError(f"{origin} reads no table of loans.")
        self._outer_select = min(selects, key=lambda select: select.depth)
        self.items: dict[str, SelectItem] = {}
        for select in reversed(selects):
            self.items.update((item.name, item) for item in select.items)

    @property
    def outputs(self) -> list[str] | None:
        """The names of the result's columns, or None if it selects `*`."""
        names = [item.name for item in self._outer_select.items]
        return None if "*" in names else names

    def is_same_as(self, other: DeployedQuery) -> bool:
        """Return whether the queries are equal, apart from layout, comments and the name of the source table."""
        return _normalize_tokens(self._list_logic_tokens()) == _normalize_tokens(other._list_logic_tokens())

    def iter_changed_constants(self, original: DeployedQuery) -> Iterator[tuple[int, str, str]]:
        """Yield the line, old value and new value of each changed constant, if nothing else differs from `original`."""
        new_tokens, old_tokens = self._list_logic_tokens(), original._list_logic_tokens()
        if len(new_tokens) != len(old_tokens):
            return
        changes = []
        for new, old in zip(new_tokens, old_tokens, strict=True):
            if _normalize_token(new) == _normalize_token(old):
                continue
            if new.token_type != old.token_type or new.token_type not in (TokenType.NUMBER, TokenType.STRING):
                return
            if new.token_type == TokenType.STRING or float(new.text) != float(old.text):
                changes.append((new.line, old.text, new.text))
        yield from changes

    def list_upstream(self, names: Iterable[str]) -> list[str]:
        """Return those of `names` that are items of the query, and every item that they depend on."""
        upstream = [name for name in dict.fromkeys(names) if name in self.items]
        for name in upstream:  # a breadth-first search: the list grows during the loop
            item = self.items[name]
            for word in item.words:
                if word in self.items and self.items[word].start < item.start and word not in upstream:
                    upstream.append(word)
        return upstream

    def replace_source(self, table: str, passthrough_columns: Iterable[str]) -> Iterator[TextEdit]:
        """Yield the edits that read `table` instead of the source table, and also select `passthrough_columns`."""
        columns = "".join(f"{name}, " for name in passthrough_columns)
        for select in self._source_selects:
            first, last = select.relation[0], select.relation[-1]
            alias = f" AS {last.text}" if last.token_type == TokenType.VAR and not select.has_alias else ""
            yield TextEdit(first.start, last.end + 1, table + alias)
            if columns and select.items[0].name != "*":
                yield _prepend_items(select, columns)

    def add_output(self, column: str) -> Iterator[TextEdit]:
        """Yield the edit that adds a passthrough `column` to the result, if the result does not already have it."""
        if self.outputs is not None and self._outer_select not in self._source_selects:
            yield _prepend_items(self._outer_select, f"{column}, ")

    def replace_item(self, name: str, value: str) -> TextEdit:
        """Return the edit that gives the item `name` the SQL expression `value`."""
        return TextEdit(self.items[name].start, self.items[name].end, f"{value} AS {name}")

    def apply_edits(self, edits: Iterable[TextEdit]) -> str:
        """Return the text of the query with `edits`, which must not overlap."""
        fragments = []
        position = self._tokens[0].start
        for edit in sorted(edits):
            fragments += [self._text[position : edit.start], edit.text]
            position = edit.end
        fragments.append(self._text[position : self._tokens[-1].end + 1])
        return "".join(fragments)

    def _find_source_selects(self, selects: list[_SelectClause]) -> list[_SelectClause]:
        """Return the SELECTs that read the source table, which is the first relation that is not a CTE."""
        tokens = self._tokens
        cte_names = set()
        for index, token in enumerate(tokens[:-1]):
            if token.token_type == TokenType.ALIAS and tokens[index + 1].token_type == TokenType.L_PAREN:
                cte_names.add(tokens[index - 1].text.casefold())
        for select in selects:
            table = _normalize_tokens(select.relation)
            if table and table[0] not in cte_names:
                return [other for other in selects if _normalize_tokens(other.relation) == table]
        return []

    def _list_logic_tokens(self) -> list[Token]:
        """Return all tokens except those that name the source table."""
        excluded_starts: set[int] = set()
        for select in self._source_selects:
            excluded_starts.update(token.start for token in select.relation)
        return [token for token in self._tokens if token.start not in excluded_starts]

    def _parse_select(self, select_index: int) -> _SelectClause:
        tokens, depths = self._tokens, self._depths
        depth = depths[select_index]
        items, from_index = self._parse_select_list(select_index)
        start = from_index + 1
        if start >= len(tokens) or tokens[from_index].token_type != TokenType.FROM or depths[start] != depth:
            return _SelectClause(depth, items, [], has_alias=False)
        end = start + 1
        while end < len(tokens):
            continues_name = TokenType.DOT in (tokens[end - 1].token_type, tokens[end].token_type)
            is_function_argument = max(depths[end - 1], depths[end]) > depth
            if not continues_name and not is_function_argument:
                break
            end += 1
        has_alias = end < len(tokens) and tokens[end].token_type in _ALIAS_STARTS
        return _SelectClause(depth, items, tokens[start:end], has_alias)

    def _parse_select_list(self, select_index: int) -> tuple[list[SelectItem], int]:
        """Return the items of the SELECT at `select_index`, and the index of the first token after them."""
        tokens, depths = self._tokens, self._depths
        depth = depths[select_index]
        entries: list[list[Token]] = [[]]
        index = select_index + 1
        while index < len(tokens) and depths[index] >= depth:
            token_type = tokens[index].token_type if depths[index] == depth else None
            # FROM also occurs in IS DISTINCT FROM.
            starts_from_clause = token_type == TokenType.FROM and tokens[index - 1].token_type != TokenType.DISTINCT
            if starts_from_clause or token_type in (TokenType.UNION, TokenType.SELECT):
                break
            if token_type == TokenType.COMMA:
                entries.append([])
            else:
                entries[-1].append(tokens[index])
            index += 1
        return [_create_select_item(entry) for entry in entries if entry], index


def _create_select_item(tokens: list[Token]) -> SelectItem:
    return SelectItem(tokens[-1].text.casefold(), tokens[0].start, tokens[-1].end + 1, _normalize_tokens(tokens))


def _prepend_items(select: _SelectClause, text: str) -> TextEdit:
    position = select.items[0].start
    return TextEdit(position, position, text)


def _normalize_token(token: Token) -> str:
    """A string keeps its case, and gets a prefix that distinguishes it from an identifier."""
    return f"'{token.text}" if "STRING" in token.token_type.name else token.text.casefold()


def _normalize_tokens(tokens: Iterable[Token]) -> tuple[str, ...]:
    return tuple(map(_normalize_token, tokens))


def _extract_query_tokens(text: str, dialect: str, origin: str) -> list[Token]:
    """Return the tokens from the first WITH or SELECT up to a semicolon or an unmatched closing parenthesis."""
    tokens = tokenize_sql(text, dialect, origin)
    token_types = [token.token_type for token in tokens]
    start = 0
    while start < len(tokens) and token_types[start] not in (TokenType.WITH, TokenType.SELECT):
        start += 1
    end = start
    depth = 0
    while end < len(tokens):
        depth += _DEPTH_CHANGES.get(token_types[end], 0)
        if depth < 0 or token_types[end] == TokenType.SEMICOLON:
            break
        end += 1
    query_types = set(token_types[start:end])
    has_second_query = TokenType.SELECT in token_types[end:]
    if TokenType.SELECT not in query_types or has_second_query or query_types & _WRITE_KEYWORDS:
        raise ProjectError(f"{origin} must hold exactly one SELECT, alone or in a CREATE VIEW or CREATE TABLE.")
    return tokens[start:end]
