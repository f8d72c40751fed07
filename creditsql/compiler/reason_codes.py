"""Adverse action reason codes, in integer arithmetic: `sql/compiler/reason_codes.sql`.

A reason is one feature, or several that share a reason text. Its key is

    (its reference rounded up - its points) x slot_count + its slot.

Slots are ordered by the fraction that the rounding added, and then by the order of the features. Keys therefore sort
exactly as the points below the reference do, no two are equal, and a key identifies its reason. A key below
`slot_count` means that the points are not below the reference.
"""

from dataclasses import dataclass
from math import ceil

from creditsql.compiler.bit_packing import BitField, SqlStyle
from creditsql.compiler.loan_columns import REASONS
from creditsql.compiler.pd_compiler import FeaturePoints
from creditsql.features.scope import ColumnScope
from creditsql.schema.names import find_name
from creditsql.sqlgen.cte_builder import Cte, CteBuilder
from creditsql.sqlgen.nodes import Sql, to_identifier
from creditsql.sqlgen.templates import FormulaLibrary

_TIE_DECIMALS = 9  # references that agree to this many decimals are equal

_formulas = FormulaLibrary("compiler/reason_codes.sql")
_values = FormulaLibrary("macros/values.sql")


@dataclass(frozen=True)
class ReasonKey:
    """The column `name`, which is `offset` - slot_count x the sum of the bits of `points`."""

    name: Sql
    offset: int
    points: list[BitField]


@dataclass(frozen=True)
class ReasonCodes:
    slot_count: int
    keys: list[ReasonKey]
    texts: list[str]  # by slot


def add_reason_ctes(
    query: CteBuilder, points: dict[str, FeaturePoints], scope: ColumnScope, style: SqlStyle
) -> ReasonCodes | None:
    """Add the CTEs that rank the reasons. Return None if no reason is required, or `points` is empty."""
    ranks = [rank for rank, name in enumerate(REASONS, start=1) if name in query.required]
    if not ranks or not points:
        return None
    codes = _build_reason_codes(points, scope)
    comment = (
        f"Points below the reference x {codes.slot_count}, plus a slot that identifies the reason and breaks ties."
    )
    cte = query.add_cte("shortfalls", comment)
    for key in codes.keys:
        cte.add_column(key.name, _formulas.reason_key(key, codes.slot_count))
    if style == "native":
        cte.add_column("reason_texts", _formulas.reason_texts(codes))
    for rank in range(1, max(ranks) + 1):
        top_key = _formulas.largest_key(codes) if rank == 1 else _formulas.next_largest_key(codes, rank)
        query.add_cte(f"reason_round{rank}").add_column(f"top_key_{rank}", top_key)
    return codes


def add_reason_columns(cte: Cte, codes: ReasonCodes | None, style: SqlStyle) -> None:
    """Add the text of each required reason, or NULL if `codes` is None."""
    for rank, name in enumerate(REASONS, start=1):
        if codes is None:
            cte.add_if_required(name, _values.null_text())
        elif style == "native":
            cte.add_if_required(name, _formulas.reason_text_from_list(codes, rank))
        else:
            cte.add_if_required(name, _formulas.reason_text(codes, rank))


def _build_reason_codes(points: dict[str, FeaturePoints], scope: ColumnScope) -> ReasonCodes:
    text_by_feature = scope.columns.settings.pd.reasons.wording
    features_by_text: dict[str, list[str]] = {}
    for feature in points:
        text = text_by_feature.get(find_name(feature, text_by_feature) or feature, feature)
        features_by_text.setdefault(text, []).append(feature)

    references, fractions = {}, {}
    for text, features in features_by_text.items():
        reference = round(sum(points[feature].reference for feature in features), _TIE_DECIMALS)
        references[text] = ceil(reference)
        fractions[text] = round(ceil(reference) - reference, _TIE_DECIMALS)
    texts = sorted(features_by_text, key=fractions.__getitem__)
    texts.reverse()  # unlike `reverse=True`, this gives the earlier of two tied features the higher slot
    slot_count = 2 ** len(texts).bit_length()

    keys = []
    for text, features in features_by_text.items():
        bit_fields = [points[feature].points for feature in features]
        base = sum(bit_field.base for bit_field in bit_fields)
        offset = (references[text] - base) * slot_count + texts.index(text)
        keys.append(ReasonKey(to_identifier(f"reason_key_{scope.get_slug(features[0])}"), offset, bit_fields))
    return ReasonCodes(slot_count, keys, texts)
