"""Opens loans for validation: the inputs that the model reads, and each loan's outcome."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from math import isclose

from creditsql.compiler.outputs import SelectedColumn
from creditsql.compiler.scoring_query import build_column_catalog, compile_scoring, get_fastest_style
from creditsql.compiler.staging import AS_OF
from creditsql.datasets.portfolio import filter_one_date
from creditsql.datasets.roles import DatasetRoles
from creditsql.datasets.training_data import TrainingData, open_training_data, validate_split
from creditsql.diagnostics import REJECTS_INFERRED
from creditsql.errors import ProjectError
from creditsql.features.catalog import ColumnCatalog
from creditsql.models.fitted_model import FittedModel
from creditsql.models.scoring_spec import ScoringSpec, resolve_scoring_spec
from creditsql.readers.source import Source
from creditsql.schema.data_type import DataType
from creditsql.schema.names import find_name
from creditsql.scoring.read_schema import build_read_schema
from creditsql.sqlgen.nodes import Sql
from creditsql.sqlgen.templates import render_sql
from creditsql.validation.observables import Observables, can_read, find_observables, keep_if_readable

_OUTCOME_COLUMNS = ("creditsql_outcome", "creditsql_weight", "creditsql_held_out")

CountsBySplit = dict[bool, tuple[float, float]]  # loans and defaults, by whether they are held out


@dataclass(frozen=True)
class ValidationDataset:
    """Loans that are ready to score and to compare with their outcomes.

    Attributes:
        spec: The components of the model that these loans can be scored with.
        training: The typed loans and the roles of their columns.
        observables: What else they show.
        relation: A view of `sql/validation/loans.sql`. The columns that it adds start with `creditsql_`.
        role_columns: The added columns that hold the observables and the dates.
    """

    spec: ScoringSpec
    training: TrainingData
    observables: Observables
    relation: Sql
    role_columns: tuple[str, ...]

    def compile_scores(self, output_names: Iterable[str]) -> Sql:
        """Return the production scoring query over these loans, with their outcomes and `role_columns`."""
        passthrough_columns = [*_OUTCOME_COLUMNS, *self.role_columns]
        outputs = [SelectedColumn(name, "measure", name) for name in output_names]
        outputs += [SelectedColumn(name, "column", name) for name in passthrough_columns]
        columns = build_column_catalog(self.spec, [*self.training.source.names, *passthrough_columns])
        style = get_fastest_style(self.training.engine.dialect)
        return compile_scoring(self.spec, self.relation, outputs, columns, style).sql

    def filter_latest_snapshot(self) -> ValidationDataset:
        if AS_OF not in self.role_columns:
            return self
        latest, _ = filter_one_date(self.training.engine, self.relation)
        return replace(self, relation=self.training.engine.create_view(latest))

    def count_by_split(self) -> CountsBySplit:
        rows = self.training.engine.run_query(render_sql("validation/counts.sql", loans=self.relation))
        return {held_out: (loans or 0, defaults or 0) for held_out, loans, defaults in rows}


def open_development_data(model: FittedModel, source: Source, *, all_columns: bool = False) -> ValidationDataset:
    """Open the training data, split as the fit split them.

    Args:
        model: The model to validate.
        source: The loans.
        all_columns: Also read the columns that `model` does not, which a refit needs.
    """
    roles = build_development_roles(model, source)
    return open_dataset(model, source, roles, find_observables(model.settings, source), all_columns=all_columns)


def open_test_data(
    model: FittedModel,
    source: Source,
    where: str | None = None,
    originated_after: date | None = None,
    *,
    has_outcomes: bool = True,
    all_columns: bool = False,
) -> ValidationDataset:
    """Open loans that the fit did not see, as one sample.

    Args:
        model: The model to validate.
        source: The loans.
        where: The condition that selects them.
        originated_after: Keep only the loans that were made after this date.
        has_outcomes: False for a portfolio whose defaults are unknown.
        all_columns: Also read the columns that `model` does not, which a refit needs.
    """
    roles = replace(build_test_roles(model, source), where=where)
    if not has_outcomes:
        roles = replace(roles, default=None, observed=None)
    observables = find_observables(model.settings, source)
    training = _open_typed(model, source, roles, observables, all_columns=all_columns)
    return _create_dataset(model, training, observables, originated_after)


def open_dataset(
    model: FittedModel, source: Source, roles: DatasetRoles, observables: Observables, *, all_columns: bool = False
) -> ValidationDataset:
    """Open `source` with explicit `roles` and `observables`."""
    is_split_by_values = not roles.id_columns and (roles.holdout > 0 or all_columns)
    training = _open_typed(model, source, roles, observables, all_columns=all_columns or is_split_by_values)
    if is_split_by_values:
        training = validate_split(training)
    return _create_dataset(model, training, observables)


def build_development_roles(model: FittedModel, source: Source) -> DatasetRoles:
    """Return the roles that the fit used, without the dates and typed columns that `source` lacks."""
    settings = model.settings
    roles = DatasetRoles.from_settings(settings)
    return replace(
        roles,
        date=keep_if_readable(settings, source, roles.date),
        snapshot=keep_if_readable(settings, source, roles.snapshot),
        holdout=roles.holdout if has_holdout(model) else 0.0,
        required_columns=tuple(name for name in roles.required_columns if can_read(settings, source, name)),
        loss_expressions=(),
    )


def build_test_roles(model: FittedModel, source: Source) -> DatasetRoles:
    """Return the roles for loans that are not split, and so need no id and no weight."""
    settings, roles = model.settings, build_development_roles(model, source)
    return replace(
        roles,
        where=None,
        id=keep_if_readable(settings, source, roles.id),
        borrower=keep_if_readable(settings, source, roles.borrower),
        weight=keep_if_readable(settings, source, roles.weight),
        holdout=0.0,
    )


def has_holdout(model: FittedModel) -> bool:
    """Return whether creditsql fitted any component, and so split the training data."""
    return model.development.training is not None or bool(model.regressions)


def has_inferred_rejects(model: FittedModel) -> bool:
    return any(diagnostic.code == REJECTS_INFERRED for diagnostic in model.development.notices)


def is_development_data(model: FittedModel, counts: CountsBySplit) -> bool | None:
    """Return whether `counts` are those that the fit recorded, or None if it recorded none."""
    recorded = {False: model.development.training, True: model.development.holdout}
    matches = {}
    for held_out, performance in recorded.items():
        if performance:
            loans, defaults = counts.get(held_out, (0, 0))
            has_same_loans = isclose(loans, performance.loans, rel_tol=1e-8)
            matches[held_out] = has_same_loans and isclose(defaults, performance.defaults, rel_tol=1e-8)
    if not matches:
        return None
    if has_inferred_rejects(model):  # they add to the training counts, but never to the holdout's
        return matches.get(True, True)
    return all(matches.values())


def _open_typed(
    model: FittedModel, source: Source, roles: DatasetRoles, observables: Observables, *, all_columns: bool
) -> TrainingData:
    """Read the columns in the types and units that the model knows them by."""
    spec = resolve_scoring_spec(model, observables.config)
    settings, strategy = spec.settings, observables.strategy
    columns = ColumnCatalog(settings, dict.fromkeys(source.names), {})
    numeric_expressions = list(filter(None, [settings.pd.given, strategy.interest_rate, strategy.term]))
    required = [*numeric_expressions, *filter(None, [strategy.group]), *(feature.name for feature in spec.features)]
    if settings.data.date and any(spec.get_column_type(feature.name) == "date" for feature in spec.features):
        required.append(settings.data.date)  # a date feature is an age at origination
    for name in columns.list_referenced(required):
        if not find_name(name, settings.columns):
            source.require_column(name)
    feature_columns = columns.list_referenced(feature.name for feature in model.features)
    if strategy.group and find_name(strategy.group, feature_columns):
        raise ProjectError(
            f"The model reads {strategy.group!r}, and a group must never be a feature. "
            "Name another column, or set it as `group` in [strategy] and fit again."
        )

    loss_expressions = [observables.recovered]
    if settings.ead:
        loss_expressions.append(settings.ead.at_default if observables.has_realised_ccf else None)
        if settings.fits_lgd or settings.fits_ead:
            loss_expressions += [settings.ead.amount, settings.ead.limit]
    roles = replace(roles, loss_expressions=tuple(filter(None, loss_expressions)))
    if not all_columns:
        texts = [*required, *roles.expressions, *roles.required_columns, *spec.fitted_expressions]
        texts += filter(None, [roles.borrower, observables.outcome_date, *settings.expressions])
        references = columns.list_referenced(texts)
        sql_types = {name: sql_type for name, sql_type in source.sql_types.items() if find_name(name, references)}
        source = replace(source, sql_types=sql_types)

    types: dict[str, DataType | None] = {}
    for name, data_type in model.types.items():
        if match := find_name(name, source.names):
            types[match] = data_type
    for name in filter(None, [observables.outcome_date, roles.snapshot]):
        if not find_name(name, settings.columns):
            types[source.require_column(name)] = "date"
    training = open_training_data(source, settings, roles, build_read_schema(model, types))
    training.require_readable(columns.list_referenced(numeric_expressions))
    return training


def _create_dataset(
    model: FittedModel, training: TrainingData, observables: Observables, originated_after: date | None = None
) -> ValidationDataset:
    query, strategy, roles = training.create_query(), observables.strategy, training.roles
    scope = query.scope
    numbers = {
        "creditsql_recovered": observables.recovered,
        "creditsql_at_default": observables.exposure_at_default,
        "creditsql_limit": observables.limit,
        "creditsql_interest_rate": strategy.interest_rate,
        "creditsql_term": strategy.term,
    }
    labels = {"creditsql_group": strategy.group}
    labels |= {f"creditsql_segment_{index}": name for index, name in enumerate(observables.segments)}
    dates = {"creditsql_date": roles.date, "creditsql_outcome_date": observables.outcome_date, AS_OF: roles.snapshot}

    role_columns = {}
    for column, text in numbers.items():
        if text:
            role_columns[column] = render_sql("validation/number.sql", term=scope.bind_expression(text))
    role_columns |= {column: scope.bind_raw(name) for column, name in labels.items() if name}
    role_columns |= {column: scope.bind_value(name) for column, name in dates.items() if name}
    inputs = {name: scope.bind_raw_input(name) for name in training.source.names}
    loans = query.render_template(
        "validation/loans.sql", inputs=inputs, role_columns=role_columns, originated_after=originated_after
    )
    spec = resolve_scoring_spec(model, observables.config)
    return ValidationDataset(spec, training, observables, training.engine.create_view(loans), tuple(role_columns))
