"""Determines the candidate features: the columns that a fit may use."""

from dataclasses import dataclass

from creditsql.config.pd import CandidateSettings
from creditsql.datasets.sample import TrainingSample, draw_sample
from creditsql.datasets.training_data import TrainingData
from creditsql.datasets.training_query import DEFAULT_TARGET
from creditsql.diagnostics import EXCLUDED_COLUMNS, DiagnosticLog
from creditsql.errors import DataError, ProjectError
from creditsql.models.development import Candidate
from creditsql.schema.names import find_name
from creditsql.training.exclusions import Exclusion, ExclusionCode
from creditsql.training.name_screening import is_id_name, screen_name
from creditsql.training.value_screening import screen_values

SINGLE_CLASS_MESSAGE = "The holdout leaves only one class to train on. Use more loans, or set `holdout` to 0."


@dataclass(frozen=True)
class CandidateSet:
    """The result of screening the columns.

    Attributes:
        names: The candidate features.
        exclusions: The other columns. Empty if `features` is set.
        sample: A sample of the training loans that includes the candidates.
    """

    names: list[str]
    exclusions: dict[str, Exclusion]
    sample: TrainingSample

    def require_nonempty(self) -> None:
        """Raise DataError if there is no candidate."""
        if not self.names:
            raise DataError("No column is left to fit on. List the columns to use in `features`.")

    def build_excluded_rows(self) -> list[Candidate]:
        """Return the rows of the selection table for the excluded columns."""
        return [Candidate(name=name, kept=False, reason=reason) for name, (_, reason) in self.exclusions.items()]


def collect_candidates(
    training: TrainingData, loan_count: int, diagnostics: DiagnosticLog, *, skips_unreadable: bool = False
) -> CandidateSet:
    """Return the columns of `features` in `[pd]`, or else all columns that have no role and pass screening.

    Args:
        training: The loans.
        loan_count: The number of loans, including the holdout.
        diagnostics: Receives a warning for each reason for which screening excluded a column.
        skips_unreadable: Whether to exclude a numeric column that contains text, instead of raising an error.

    Raises:
        ProjectError: If an excluded column is in `keep` or has manual bins, or a feature reads the strategy's group.
        DataError: If a candidate cannot be read.
    """
    settings, columns = training.settings, training.columns
    training_loan_count = loan_count * (1 - training.roles.holdout)
    if settings.pd.features is not None:
        names = resolve_features(training, settings.pd, [])
        return CandidateSet(names, {}, draw_sample(training, DEFAULT_TARGET, names, training_loan_count))

    input_names = [name for name in columns.types if not find_name(name, settings.columns)]
    role_exclusions = _find_role_exclusions(training)
    names = [name for name in (*input_names, *settings.columns) if name not in role_exclusions]
    screened = _screen_schema(training, names)
    if skips_unreadable:
        # The reason is written to the project file, so it omits the value.
        reason = "it has an unreadable or ambiguous value. List it in `features` for an error with the line and the fix"
        for name in training.ambiguities:
            if name not in role_exclusions:
                screened.setdefault(name, Exclusion(ExclusionCode.UNREADABLE, reason))
    names = [name for name in names if name not in screened]

    # This precedes value screening, which would classify a numeric column with a typo as an id.
    training.require_readable(columns.list_referenced(name for name in names if not is_id_name(name)))
    sample = draw_sample(training, DEFAULT_TARGET, names, training_loan_count)
    screened |= screen_values(sample, [name for name in names if columns.get_type(name) == "date"])
    screened |= _find_inherited_exclusions(training, role_exclusions | screened)

    exclusions = role_exclusions | screened
    _check_forced_features(training, exclusions)
    _report_exclusions(screened, diagnostics)
    names = [name for name in names if name not in screened]
    training.require_readable(columns.list_referenced(names))
    return CandidateSet(names, exclusions, sample)


def resolve_features(training: TrainingData, section: CandidateSettings, default_names: list[str]) -> list[str]:
    """Return the `features` of `section`, or else `default_names` without its `exclude`.

    Raises:
        ProjectError: If a feature reads the `group` of `[strategy]`.
        DataError: If a feature does not exist, cannot be read or has an unsupported type.
    """
    columns, group = training.columns, training.settings.strategy.group
    excluded_names = [training.resolve_column(name) for name in section.exclude]
    if section.features is None:
        return [name for name in default_names if name not in excluded_names]
    names = list(dict.fromkeys(map(training.resolve_column, section.features)))
    for reference in columns.list_referenced(names):
        if find_name(training.resolve_column(reference), [group or ""]):
            raise ProjectError(
                f"{reference!r} is the `group` in [strategy], so no feature may read it. Change `features`."
            )
    training.require_readable(columns.list_referenced(names))
    group_columns = columns.list_referenced([group] if group else [])
    for name in names:
        if any(find_name(reference, group_columns) for reference in columns.list_referenced([name])):
            raise ProjectError(f"{name!r} cannot be a feature: it is, or is computed from, the `group` in [strategy].")
        if exclusion := _screen_type(training, name):
            raise DataError(f"{name!r} cannot be a feature: it is {exclusion.reason}.")
    return names


def _screen_schema(training: TrainingData, names: list[str]) -> dict[str, Exclusion]:
    """Screen by type and then by name. If both apply, the name gives the reason."""
    exclusions = {}
    for name in names:
        if exclusion := _screen_type(training, name):
            exclusions[name] = exclusion
    for name in names:
        if exclusion := screen_name(name):
            exclusions[name] = exclusion
    return exclusions


def _screen_type(training: TrainingData, name: str) -> Exclusion | None:
    data_type = training.columns.get_type(name)
    if data_type is None:
        return Exclusion(ExclusionCode.UNSUPPORTED_TYPE, "not a number, text, boolean or date in the training data")
    if data_type == "date" and training.roles.date is None:
        reason = "a date, and `date` in [data] is not set to convert it to an age"
        return Exclusion(ExclusionCode.UNSUPPORTED_TYPE, reason)
    return None


def _find_role_exclusions(training: TrainingData) -> dict[str, Exclusion]:
    """Find the columns to which the settings give another role. Of two roles, the later one here gives the reason."""
    settings = training.settings
    data, loan, ead = settings.data, settings.loan, settings.ead
    known_at_origination = _list_columns_read(training, loan.term, loan.interest_rate)
    if ead:
        known_at_origination += _list_columns_read(training, ead.amount, ead.limit)
    known_later = _list_columns_read(training, data.closed, data.in_default, ead.balance if ead else None)
    if not settings.default_curve.behavioural:
        days_past_due = settings.provision.days_past_due if settings.provision else None
        known_later += _list_columns_read(training, loan.months_on_book, loan.remaining_term, days_past_due)

    exclusions = dict.fromkeys(known_later, Exclusion.from_leak("it describes the loan after origination"))
    for name in _list_columns_read(training, *settings.outcomes):
        exclusions[name] = Exclusion(ExclusionCode.OUTCOME, "part of the outcome")
    for name in known_at_origination:
        exclusions.pop(name, None)
    for role in ("weight", "snapshot", "outcome_date", "borrower", "date", "id"):
        for name in _list_columns_read(training, getattr(data, role))[:1]:
            exclusions[name] = Exclusion(ExclusionCode.ROLE, f"the {role}")
    for name in _list_columns_read(training, settings.strategy.group):
        exclusions[name] = Exclusion(ExclusionCode.STRATEGY_GROUP, "part of the `group` in [strategy]")
    for name in settings.pd.exclude:
        exclusions[training.resolve_column(name)] = Exclusion(ExclusionCode.USER_EXCLUDED, "listed in `exclude`")
    return exclusions


def _list_columns_read(training: TrainingData, *expressions: str | None) -> list[str]:
    """List the existing columns that `expressions` read, directly or through derived columns."""
    available_names = [*training.settings.columns, *training.columns.types]
    references = training.columns.list_referenced(filter(None, expressions))
    matches = [find_name(reference, available_names) for reference in references]
    return [match for match in matches if match]


def _find_inherited_exclusions(training: TrainingData, exclusions: dict[str, Exclusion]) -> dict[str, Exclusion]:
    """Find the other derived columns that read a column with an inheritable exclusion."""
    inheritable = {name: exclusion for name, exclusion in exclusions.items() if exclusion.is_inheritable}
    inherited = {}
    for name in training.settings.columns:
        if name in exclusions:
            continue
        for reference in training.columns.list_referenced([name]):
            if source_name := find_name(reference, inheritable):
                reason = f"computed from {source_name}, which is left out ({inheritable[source_name].reason})"
                inherited[name] = Exclusion(ExclusionCode.INHERITED, reason)
                break
    return inherited


def _check_forced_features(training: TrainingData, exclusions: dict[str, Exclusion]) -> None:
    settings = training.settings.pd
    manually_binned = [name for name, rules in settings.bins.items() if rules.is_manual]
    for name in (*settings.selection.keep, *manually_binned):
        if exclusion := exclusions.get(training.resolve_column(name)):
            raise ProjectError(
                f"{name!r} is in `keep` or has manual bins, but is left out ({exclusion.reason}). "
                "List it in `features`."
            )


def _report_exclusions(exclusions: dict[str, Exclusion], diagnostics: DiagnosticLog) -> None:
    names_by_exclusion: dict[Exclusion, list[str]] = {}
    for name, exclusion in exclusions.items():
        names_by_exclusion.setdefault(exclusion, []).append(name)
    for exclusion, names in names_by_exclusion.items():
        diagnostics.add_warning(EXCLUDED_COLUMNS, f"Left out {', '.join(names)}: {exclusion.reason}.")
