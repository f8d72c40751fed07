"""Opens the training loans, and checks them before anything is fitted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from creditsql.backends.engine import Engine
from creditsql.config.model_settings import ModelSettings
from creditsql.datasets.integer_columns import list_long_integers
from creditsql.datasets.roles import DatasetRoles
from creditsql.datasets.sampler import compute_hash_threshold, count_rows
from creditsql.datasets.training_query import TrainingQuery
from creditsql.errors import DataError, ProjectError
from creditsql.features.catalog import ColumnCatalog
from creditsql.features.scope import ColumnScope
from creditsql.models.fitted_model import FittedModel
from creditsql.readers.column_formats import AmbiguousValue
from creditsql.readers.source import ReadSchema, Source, TypedRelation
from creditsql.schema.data_type import DataType, is_integer_sql_type, is_numeric, map_sql_type
from creditsql.schema.names import find_name
from creditsql.scoring.read_schema import build_read_schema
from creditsql.scoring.unit_checks import check_units
from creditsql.sqlgen.nodes import Sql
from creditsql.sqlgen.templates import render_sql

_REJECTS_SAMPLE_SIZE = 100_000
_MAX_MEAN_DUPLICATES = 1.2  # rows for each distinct row hash


@dataclass(frozen=True)
class TrainingData:
    """Typed loans, with the roles of their columns.

    Attributes:
        source: The loans as they are stored.
        relation: The loans with typed columns.
        columns: The types of the input and derived columns.
        roles: The expressions that select, label, weight and split the rows.
        ambiguities: For each column that could not be typed, a value that prevents it.
        spread_duplicates: Whether identical rows get different hashes.
    """

    source: Source
    relation: Sql
    columns: ColumnCatalog
    roles: DatasetRoles
    ambiguities: Mapping[str, AmbiguousValue] = field(default_factory=dict)
    spread_duplicates: bool = False

    @property
    def engine(self) -> Engine:
        return self.source.engine

    @property
    def settings(self) -> ModelSettings:
        return self.columns.settings

    def create_query(self) -> TrainingQuery:
        return TrainingQuery(self.relation, self.columns, self.roles, spread_duplicates=self.spread_duplicates)

    def with_settings(self, settings: ModelSettings) -> TrainingData:
        """Return the same loans with the roles that `settings` give them."""
        columns = replace(self.columns, settings=settings)
        return replace(self, columns=columns, roles=DatasetRoles.from_settings(settings))

    def with_derived_types(self, derived_types: Mapping[str, DataType]) -> TrainingData:
        return replace(self, columns=replace(self.columns, derived_types=derived_types))

    def resolve_column(self, name: str) -> str:
        """Return `name` as the data or `[columns]` spell it. Raise DataError if neither has it."""
        return find_name(name, self.settings.columns) or self.source.require_column(name)

    def require_readable(self, names: Iterable[str]) -> None:
        """Raise DataError if one of the columns in `names` holds an ambiguous or unparsable value."""
        for name in names:
            if match := find_name(name, self.ambiguities):
                raise self.source.build_value_error(match, self.ambiguities[match])


def open_training_data(
    source: Source, settings: ModelSettings, roles: DatasetRoles | None = None, known_schema: ReadSchema | None = None
) -> TrainingData:
    """Type every column of `source`, and check that the columns with a role are present and readable.

    Args:
        source: The loans.
        settings: Define the derived columns.
        roles: Defaults to the roles that `settings` give the training data.
        known_schema: How an existing model reads some of the columns.

    Raises:
        DataError: If a required column is absent or unreadable.
        ProjectError: If a derived column cannot be computed, or the `date` column is not a date.
    """
    roles = roles or DatasetRoles.from_settings(settings)
    for name in roles.required_columns:
        source.require_column(name)
    types: dict[str, DataType | None] = dict.fromkeys(source.names)
    if roles.date and not find_name(roles.date, settings.columns):
        types[source.require_column(roles.date)] = "date"
    schema = known_schema or ReadSchema({})
    types |= schema.types
    usage = ColumnCatalog(settings, types, {})
    typed = source.read_typed(
        replace(
            schema,
            types=types,
            ids=[name for name in types if find_name(name, roles.id_columns)],
            exact=[name for name in types if find_name(name, usage.identity_columns)],
            numeric=[name for name in types if find_name(name, usage.numeric_columns)],
        )
    )
    relation = typed.relation
    if source.is_text_file:  # parse it once, since a fit makes several passes
        relation = source.engine.stage_query(f"FROM {relation.to_text()}")

    columns = ColumnCatalog(settings, _infer_integer_types(source, relation, typed, usage), {})
    training = TrainingData(source, relation, columns, roles, typed.ambiguities)
    for name in columns.list_referenced(filter(None, [*roles.expressions, roles.id, roles.borrower, roles.date])):
        training.resolve_column(name)
    training.require_readable(columns.list_referenced(roles.expressions))
    training = training.with_derived_types(_infer_derived_types(training))
    if roles.date and training.columns.get_type(roles.date) != "date":
        raise ProjectError(f"`date` in [data] must be a date, but {roles.date!r} is not. Cast it in [columns].")
    return training


def build_known_schema(model: FittedModel, source: Source) -> ReadSchema:
    """Return the schema that reads `source` in the types and units of an existing model."""
    types = {
        source.require_column(name): data_type
        for name, data_type in model.types.items()
        if find_name(name, source.names)
    }
    return build_read_schema(model, types)


def read_in_training_units(source: Source, inputs: Mapping[str, DataType | None], units: FittedModel) -> TypedRelation:
    """Read the `inputs` of other loans in the types of `units`. Raise DataError if their units differ."""
    typed = source.read_typed(replace(build_read_schema(units, inputs), ids=()))
    check_units(source.engine, units, typed, source.label, accepted=source.settings.accept_changes)
    return typed


def open_rejects(
    source: Source, training: TrainingData, features: list[str], units: FittedModel
) -> tuple[TrainingData, int | None]:
    """Open declined applications, reading `features` as they were read from `training`.

    Returns:
        The applications, and the hash threshold of their sample, or None if all are used.

    Raises:
        DataError: If `source` is empty, or its units differ from those of `units`.
    """
    scope = ColumnScope(training.columns)
    for name in features:
        scope.bind_feature(name)
    typed = read_in_training_units(source, scope.inputs, units)
    row_count = count_rows(source.engine, typed.relation)
    if not row_count:
        raise DataError(f"{source.label} has no declined applications.")
    columns = replace(training.columns, types=typed.data_types)
    rejects = TrainingData(source, typed.relation, columns, DatasetRoles(date=training.roles.date))
    return validate_split(rejects), compute_hash_threshold(row_count, _REJECTS_SAMPLE_SIZE)


def validate_split(training: TrainingData) -> TrainingData:
    """Return `training`, prepared so that identical rows without an id do not all fall on one side of the split.

    Raises:
        DataError: If an id is missing or repeated.
    """
    if training.roles.id:
        _check_unique_ids(training, training.roles.id)
    elif not training.roles.borrower:
        query = training.create_query().render_template("datasets/equal_rows.sql")
        ((mean_duplicates,),) = training.engine.run_query(query)
        if mean_duplicates is not None and mean_duplicates > _MAX_MEAN_DUPLICATES:
            return replace(training, spread_duplicates=True)
    return training


def _check_unique_ids(training: TrainingData, id_column: str) -> None:
    query, snapshot_column = training.create_query(), training.roles.snapshot
    snapshot = None
    if snapshot_column and find_name(snapshot_column, [*training.source.names, *training.settings.columns]):
        snapshot = query.scope.bind_raw(snapshot_column)
    loan_id = query.scope.bind_raw(id_column)
    has_fast_check = snapshot is None and is_numeric(training.columns.get_type(id_column))
    if has_fast_check and not training.engine.run_query(query.render_template("datasets/suspect_ids.sql", id=loan_id)):
        return
    repeated_ids = query.render_template("datasets/repeated_ids.sql", id=loan_id, snapshot=snapshot)
    for value, loan_count in training.engine.run_query(repeated_ids):
        if value is None:
            problem = f"is empty for {loan_count:,} loans"
        else:
            problem = f"is repeated: {value} appears {loan_count:,} times"
        raise DataError(
            f"The id {id_column!r} in {training.source.label} {problem}. Give each loan one row and its own id; "
            "a column that identifies the customer belongs under `borrower`."
        )


def _infer_integer_types(
    source: Source, relation: Sql, typed: TypedRelation, usage: ColumnCatalog
) -> dict[str, DataType | None]:
    """Return the types of `typed`, with "integer" for each identifying column that is too long for a double."""
    sql_types = source.engine.describe_columns(f"SELECT * FROM {relation.to_text(source.engine.dialect)}")
    candidates = []
    for name, data_type in typed.data_types.items():
        # An id is an integer by its role, which leaves the portfolio free to have ids of another type.
        if data_type == "number" and find_name(name, usage.identity_columns) and not find_name(name, usage.ids):
            is_declared = find_name(name, source.settings.types) is not None
            if is_integer_sql_type(sql_types[name]) and not is_declared:
                candidates.append(name)
    return typed.data_types | dict.fromkeys(list_long_integers(source.engine, relation, candidates), "integer")


def _infer_derived_types(training: TrainingData) -> dict[str, DataType]:
    """Type each derived column before those that read it. One that reads an absent column stays untyped."""
    derived_columns = training.settings.columns
    available = [*training.source.names, *derived_columns]
    references = {name: training.columns.list_referenced([text]) for name, text in derived_columns.items()}
    derived_types: dict[str, DataType] = {}
    for name in sorted(references, key=lambda name: len(references[name])):
        scope = ColumnScope(replace(training.columns, derived_types=derived_types))
        column = scope.bind_value(name)
        if not all(find_name(reference, available) for reference in references[name]):
            continue
        query = render_sql("datasets/column.sql", scope=scope, source=training.relation, column=column)
        try:
            (sql_type,) = training.engine.describe_columns(query).values()
        except ProjectError as error:
            training.require_readable(references[name])
            raise ProjectError(f"{name} in [columns] cannot be computed: {error}") from None
        reads_integers = "integer" in map(training.columns.get_input_type, references[name])
        if reads_integers and is_integer_sql_type(sql_type):
            derived_types[name] = "integer"
        elif data_type := map_sql_type(sql_type):
            derived_types[name] = data_type
    return derived_types
