"""Evaluates several additive models with one CASE expression for each feature.

An additive model is a sum of one integer for each feature. Each model gets its own bit field in a BIGINT, wide enough
for its largest sum, so that adding the BIGINTs sums all of the models at once.
"""

from dataclasses import dataclass
from typing import Any, Literal

from creditsql.features.binning import Binning, CategoricalBinning, refine_binnings
from creditsql.features.scope import ColumnScope
from creditsql.sqlgen.nodes import Sql, to_identifier

# plain: one CASE for each feature and model. packed: one CASE for each feature. native: packed, with DuckDB's lookups.
SqlStyle = Literal["plain", "packed", "native"]

_BIGINT_BITS = 63
_MAX_INT = 2**31 - 1


@dataclass(frozen=True)
class BinValues:
    """One integer for each bin of a feature, in units of 10 ** -`decimals`."""

    binning: Binning
    values: list[Any]  # or the doubles of an imported scorecard, which are never packed
    decimals: int = 0

    def format_value(self, bin_index: int) -> str:
        return f"{self.values[bin_index] / 10**self.decimals:.{self.decimals}f}"


AdditiveModel = dict[str, BinValues]  # by feature


@dataclass(frozen=True)
class BitField:
    """The number (`column` >> `shift` & `mask`) + `base`. Without a mask, the column itself."""

    column: Sql
    shift: int = 0
    mask: int | None = None
    base: int = 0


@dataclass(frozen=True)
class CaseExpression:
    """The column `name`, which maps each bin of `feature` to one of `values`."""

    name: Sql
    feature: Sql
    binning: Binning
    values: list[int]
    comments: list[str] | None  # the numbers in the model file, where `values` differ from them


@dataclass(frozen=True)
class PackedColumn:
    """The column `name`, which is the sum of `cases`."""

    name: Sql
    cases: list[CaseExpression]
    needs_bigint: bool


@dataclass(frozen=True)
class Packing:
    """The columns that evaluate the additive models, and where each model's numbers are in them."""

    columns: list[PackedColumn]
    totals: dict[str, BitField]  # by model
    feature_values: dict[str, dict[str, BitField]]  # by model and feature

    @property
    def is_packed(self) -> bool:
        return len(self.columns) < len(self.totals)


def pack_models(models: dict[str, AdditiveModel], scope: ColumnScope, style: SqlStyle) -> Packing:
    """Assign consecutive `models` to the same column for as long as they fit, and bind their features in `scope`."""
    groups: list[dict[str, AdditiveModel]] = []
    for name, model in models.items():
        if style == "plain" or not groups or not _can_share_column([*groups[-1].values(), model]):
            groups.append({})
        groups[-1][name] = model

    packing = Packing([], {}, {})
    native = style == "native"
    for group_number, group in enumerate(groups, start=1):
        if len(group) == 1:
            ((name, model),) = group.items()
            _add_plain_column(packing, name, model, scope, native=native)
        else:
            _add_packed_column(packing, f"packed{group_number}", group, scope, native=native)
    return packing


def _can_share_column(models: list[AdditiveModel]) -> bool:
    # One CASE cannot match a feature's categories both case-sensitively and case-insensitively.
    is_exact_by_feature: dict[str, bool | None] = {}
    for model in models:
        for feature, bin_values in model.items():
            binning = bin_values.binning
            if not isinstance(binning, CategoricalBinning):
                continue
            if is_exact_by_feature.setdefault(feature, binning.exact) != binning.exact:
                return False
    return all(map(_has_integer_values, models)) and sum(map(_count_bits, models)) <= _BIGINT_BITS


def _has_integer_values(model: AdditiveModel) -> bool:
    return all(isinstance(bin_values.values[0], int) for bin_values in model.values())


def _count_bits(model: AdditiveModel) -> int:
    total_range = sum(max(bin_values.values) - min(bin_values.values) for bin_values in model.values())
    return int(total_range).bit_length()


def _add_plain_column(packing: Packing, name: str, model: AdditiveModel, scope: ColumnScope, *, native: bool) -> None:
    cases = []
    packing.feature_values[name] = {}
    for feature, bin_values in model.items():
        column = to_identifier(f"{name}_{scope.get_slug(feature)}")
        feature_value = scope.bind_feature(feature, bin_values.binning, native=native)
        comments = None
        if bin_values.decimals:
            comments = [bin_values.format_value(index) for index in range(bin_values.binning.size)]
        cases.append(CaseExpression(column, feature_value, bin_values.binning, bin_values.values, comments))
        packing.feature_values[name][feature] = BitField(column)

    # Reason keys multiply the points by up to twice the number of features.
    max_magnitude = 4 * len(model) * sum(max(map(abs, bin_values.values)) for bin_values in model.values())
    total = to_identifier(f"total_{name}")
    packing.columns.append(PackedColumn(total, cases, _has_integer_values(model) and max_magnitude > _MAX_INT))
    packing.totals[name] = BitField(total)


def _add_packed_column(
    packing: Packing, prefix: str, models: dict[str, AdditiveModel], scope: ColumnScope, *, native: bool
) -> None:
    total = to_identifier(f"total_{prefix}")
    values_by_feature: dict[str, dict[str, BinValues]] = {}
    shift = 0
    for name, model in models.items():
        bit_count = _count_bits(model)
        base = sum(min(bin_values.values) for bin_values in model.values())
        packing.totals[name] = BitField(total, shift, 2**bit_count - 1, base)
        packing.feature_values[name] = {}
        shift += bit_count
        for feature, bin_values in model.items():
            values_by_feature.setdefault(feature, {})[name] = bin_values

    cases = []
    for feature, values_by_model in values_by_feature.items():
        refined = refine_binnings([bin_values.binning for bin_values in values_by_model.values()])
        column = to_identifier(f"{prefix}_{scope.get_slug(feature)}")
        packed_values = [0] * refined.binning.size
        labels: list[list[str]] = [[] for _ in packed_values]
        for (name, bin_values), covering in zip(values_by_model.items(), refined.bin_mappings, strict=True):
            total_field = packing.totals[name]
            minimum = min(bin_values.values)
            packing.feature_values[name][feature] = BitField(column, total_field.shift, total_field.mask, minimum)
            for refined_bin, model_bin in enumerate(covering):
                packed_values[refined_bin] += (bin_values.values[model_bin] - minimum) << total_field.shift
                labels[refined_bin].append(f"{name} {bin_values.format_value(model_bin)}")
        feature_value = scope.bind_feature(feature, refined.binning, native=native)
        comments = [", ".join(bin_labels) for bin_labels in labels]
        cases.append(CaseExpression(column, feature_value, refined.binning, packed_values, comments))
    packing.columns.append(PackedColumn(total, cases, needs_bigint=True))
