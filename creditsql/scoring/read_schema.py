"""Builds the `ReadSchema` with which a model's inputs are read at scoring time."""

import unicodedata
from collections.abc import Mapping
from dataclasses import replace

from creditsql.compiler.scoring_query import build_column_catalog
from creditsql.features.binning import CategoricalBinning
from creditsql.models.fitted_model import FittedModel
from creditsql.readers.source import ReadSchema
from creditsql.schema.data_type import DataType
from creditsql.schema.names import find_name


def build_read_schema(
    model: FittedModel, inputs: Mapping[str, DataType | None], *, where: str | None = None, provisional: bool = False
) -> ReadSchema:
    """Return a schema that takes types and units from `model`, not from the values of the file being scored.

    Args:
        model: The model that will read the columns.
        inputs: The columns to read, each with its data type or None.
        where: The filter that will be applied to the rows.
        provisional: See `ReadSchema`.
    """
    settings = model.settings
    passthrough_columns = [settings.data.id, *settings.data.segments]
    columns = replace(build_column_catalog(model, inputs), where=where)
    computed_names = columns.list_referenced(text for text in settings.expressions if text not in passthrough_columns)
    category_names = _list_normalizable_features(model)
    profiles = {}
    for name in inputs:
        profile_name = find_name(name, model.profiles)
        # A derived column that takes an input's name has units of its own.
        if profile_name and not find_name(name, settings.columns):
            profiles[name] = model.profiles[profile_name]
    return ReadSchema(
        inputs,
        ids=[name for name in inputs if find_name(name, columns.ids)],
        exact=[name for name in inputs if find_name(name, columns.identity_columns)],
        numeric=[name for name in inputs if find_name(name, columns.numeric_columns)],
        computed=[name for name in inputs if find_name(name, computed_names)],
        categories=[name for name in inputs if find_name(name, category_names)],
        profiles=profiles,
        provisional=provisional,
    )


def _list_normalizable_features(model: FittedModel) -> list[str]:
    """The categorical input columns whose categories are normalised in every binning of the model."""
    is_normalizable: dict[str, bool] = {}
    for feature in model.features:
        if isinstance(feature.binning, CategoricalBinning) and not find_name(feature.name, model.settings.columns):
            is_normalized = all(map(_is_normalized, feature.binning.bin_by_key))
            is_normalizable[feature.name] = is_normalizable.get(feature.name, True) and is_normalized
    return [name for name in is_normalizable if is_normalizable[name]]


def _is_normalized(category: str) -> bool:
    return "\xa0" not in category and unicodedata.is_normalized("NFC", category)
