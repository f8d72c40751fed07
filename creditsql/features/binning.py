"""How one feature's values are divided into bins."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import inf, nextafter
from typing import Literal, Self

from pydantic import model_validator

from creditsql.schema.frozen_model import FrozenModel
from creditsql.schema.ordering import check_strictly_increasing, format_numbers
from creditsql.schema.text_values import MISSING_MARKERS, normalize_category

MISSING = "Missing"
UNSEEN = "Unseen"
_EXACT_MARKERS = (*MISSING_MARKERS, "#N/A", "N/A", "NA", "NaN", "NULL")

_MAX_LABEL_CATEGORIES = 60


def format_number(number: float) -> str:
    """Return the shortest text that parses to the same double. Negative zero is formatted as 0."""
    return repr(float(number) + 0.0).removesuffix(".0")


class NumericBinning(FrozenModel):
    """The bins of a numeric feature, in order: the intervals `[a, b)`, each special code, then Missing.

    Attributes:
        cuts: The lower bound of each interval but the first.
        special: The values that have a bin of their own.
        right_closed: Whether labels may use the form `(a, b]`. That interval is stored as `[a', b')`, where a' and b'
            are the next doubles after a and b. It affects only the labels.
    """

    type: Literal["ranges"] = "ranges"
    cuts: tuple[float, ...]
    special: tuple[float, ...] = ()
    right_closed: bool | None = None

    @model_validator(mode="after")
    def _check_cuts_and_codes(self) -> Self:
        check_strictly_increasing(self.cuts, "`cuts`")
        if len(set(self.special)) < len(self.special):
            raise ValueError(f"the codes in `special` must be unique, got {format_numbers(self.special)}")
        return self

    @property
    def ordinary_count(self) -> int:
        """The number of bins before the special codes."""
        return len(self.cuts) + 1

    @property
    def missing_index(self) -> int:
        return self.ordinary_count + len(self.special)

    @property
    def size(self) -> int:
        """The total number of bins."""
        return self.missing_index + 1

    @property
    def labels(self) -> list[str]:
        labels = []
        for low, high in pairwise((-inf, *self.cuts, inf)):
            displayed_low, displayed_high = self.get_displayed_cut(low), self.get_displayed_cut(high)
            opening = "[" if displayed_low == low else "("
            closing = ")" if displayed_high == high else "]"
            labels.append(f"{opening}{format_number(displayed_low)}, {format_number(displayed_high)}{closing}")
        labels += [f"Special: {format_number(code)}" for code in self.special]
        return [*labels, MISSING]

    def get_displayed_cut(self, cut: float) -> float:
        """Return `cut`, or under `right_closed` the previous double if its text is shorter."""
        previous = nextafter(cut, -inf)
        if self.right_closed and len(format_number(previous)) < len(format_number(cut)):
            return previous
        return cut

    def map_finer_bins(self, finer: NumericBinning) -> list[int]:
        """Return, for each bin of `finer`, the index of the bin of this binning that contains it."""
        indexes = [bisect_right(self.cuts, low) for low in (-inf, *finer.cuts)]
        for code in finer.special:
            if code in self.special:
                indexes.append(self.ordinary_count + self.special.index(code))
            else:
                indexes.append(bisect_right(self.cuts, code))
        return [*indexes, self.missing_index]


class CategoricalBinning(FrozenModel):
    """The bins of a categorical feature, in order: the groups, each special code, Missing, then Unseen.

    Attributes:
        groups: The categories of each ordinary bin.
        special: The categories that have a bin of their own.
        exact: Whether letter case and outer spaces are significant, as they are in an imported model.
    """

    type: Literal["categories"] = "categories"
    groups: tuple[tuple[str, ...], ...]
    special: tuple[str, ...] = ()
    exact: bool | None = None

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        if not all(self.groups):
            raise ValueError(
                f"every entry of `groups` must have a category, but entry {self.groups.index(())} is empty"
            )
        for name in self.bin_by_category:
            if "\0" in name:
                raise ValueError(
                    f"the category {name!r} contains a NUL character, which SQL cannot represent. "
                    "Remove it in [columns]"
                )
        for index, keys in enumerate(self.keys):
            for key in keys:
                if self.bin_by_key[key] != index:
                    raise ValueError(f"the category {key!r} is in two bins")
        return self

    @property
    def members(self) -> tuple[tuple[str, ...], ...]:
        """The categories of each group and special code, as they appear in the training data."""
        return (*self.groups, *((code,) for code in self.special))

    def get_key(self, text: str) -> str:
        """Return the form in which the category `text` is compared."""
        return text if self.exact else normalize_category(text)

    @property
    def _missing_markers(self) -> tuple[str, ...]:
        return _EXACT_MARKERS if self.exact else MISSING_MARKERS

    @cached_property
    def keys(self) -> list[list[str]]:
        """The distinct keys of each group and special code."""
        return [list(dict.fromkeys(map(self.get_key, group))) for group in self.members]

    @cached_property
    def bin_by_category(self) -> dict[str, int]:
        """The bin index of each category in `members`."""
        return {name: index for index, group in enumerate(self.members) for name in group}

    @cached_property
    def is_plain(self) -> bool:
        """Whether every key is printable ASCII without quotes or backslashes, which allows a cheaper match."""
        return re.fullmatch(r"[ !#-&(-\[\]-~]*", "".join(self.bin_by_key)) is not None

    @cached_property
    def bin_by_key(self) -> dict[str, int]:
        """The bin index of each key. A marker such as NA maps to Missing unless a group lists it."""
        indexes = {key: index for index, keys in enumerate(self.keys) for key in keys}
        for marker in self._missing_markers:
            indexes.setdefault(marker, self.missing_index)
        return indexes

    @property
    def missing_keys(self) -> list[str]:
        """The markers that map to the Missing bin."""
        return [marker for marker in self._missing_markers if self.bin_by_key[marker] == self.missing_index]

    @property
    def ordinary_count(self) -> int:
        """The number of bins before the special codes."""
        return len(self.groups)

    @property
    def missing_index(self) -> int:
        return self.ordinary_count + len(self.special)

    @property
    def unseen_index(self) -> int:
        return self.missing_index + 1

    @property
    def size(self) -> int:
        """The total number of bins."""
        return self.unseen_index + 1

    @property
    def labels(self) -> list[str]:
        special_labels = [f"Special: {code}" for code in self.special]
        return [*map(_format_group_label, self.groups), *special_labels, MISSING, UNSEEN]

    def map_finer_bins(self, finer: CategoricalBinning) -> list[int]:
        """Return, for each bin of `finer`, the index of the bin of this binning that contains it."""
        return [*(self.find_bin(group[0]) for group in finer.members), self.missing_index, self.unseen_index]

    def find_bin(self, text: str) -> int:
        """Return the bin index of the category `text`."""
        return self.bin_by_key.get(self.get_key(text), self.unseen_index)


Binning = NumericBinning | CategoricalBinning


def _format_group_label(group: tuple[str, ...]) -> str:
    names = []
    for name in group[:_MAX_LABEL_CATEGORIES]:
        # Quotes distinguish a category from a fallback bin, and a comma within a category from a separator.
        is_ambiguous = name in (MISSING, UNSEEN) or ", " in name
        names.append(f'"{name}"' if is_ambiguous else name)
    label = ", ".join(names)
    if len(group) > len(names):
        label += f" and {len(group) - len(names):,} more"
    return label


@dataclass(frozen=True)
class Refinement:
    """The coarsest binning that refines several binnings of one feature, so that one CASE serves all of them.

    Attributes:
        binning: The common refinement.
        bin_mappings: For each original binning, the index of its bin that contains each bin of `binning`.
    """

    binning: Binning
    bin_mappings: list[list[int]]


def refine_binnings(binnings: list[Binning]) -> Refinement:
    """Return the common refinement of `binnings`, which must be all numeric or all categorical."""
    numeric_binnings = [binning for binning in binnings if isinstance(binning, NumericBinning)]
    if numeric_binnings:
        return _refine_numeric_binnings(numeric_binnings)
    return _refine_categorical_binnings([binning for binning in binnings if isinstance(binning, CategoricalBinning)])


def _refine_numeric_binnings(binnings: list[NumericBinning]) -> Refinement:
    cuts = sorted({cut for binning in binnings for cut in binning.cuts})
    special = dict.fromkeys(code for binning in binnings for code in binning.special)
    right_closed = any(binning.right_closed for binning in binnings) or None
    refined = NumericBinning(cuts=tuple(cuts), special=tuple(special), right_closed=right_closed)
    return Refinement(refined, [binning.map_finer_bins(refined) for binning in binnings])


def _refine_categorical_binnings(binnings: list[CategoricalBinning]) -> Refinement:
    categories = dict.fromkeys(name for binning in binnings for name in binning.bin_by_category)
    groups: dict[tuple[int, ...], list[str]] = {}
    for name in categories:
        bin_indexes = tuple(binning.find_bin(name) for binning in binnings)
        groups.setdefault(bin_indexes, []).append(name)
    # If only some binnings are exact, the result can count drift but cannot score: see compiler/bit_packing.py.
    exact = any(binning.exact for binning in binnings) or None
    refined = CategoricalBinning(groups=tuple(map(tuple, groups.values())), exact=exact)
    return Refinement(refined, [binning.map_finer_bins(refined) for binning in binnings])
