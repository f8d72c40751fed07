"""Profiles a file of loans, and generates a commented project file for it."""

import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tomlkit
from tomlkit import items

from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.config.settings import Settings
from creditsql.datasets.outcomes import check_outcomes
from creditsql.datasets.training_data import TrainingData, open_training_data, validate_split
from creditsql.diagnostics import EXCLUDED_COLUMNS, DiagnosticLog
from creditsql.errors import DataError
from creditsql.models.fitted_model import FittedModel
from creditsql.readers.opening import open_source
from creditsql.schema.data_type import is_numeric
from creditsql.scoring.error_context import annotate_setting_errors
from creditsql.stats.discrimination import SUSPICIOUS_AUC, compute_auc, count_by_value
from creditsql.stats.rare_values import ObservedValues
from creditsql.training.candidates import CandidateSet, collect_candidates
from creditsql.training.name_screening import is_id_name, is_origination_date_name

_COMMENT_WIDTH = 108
_MAX_ENTRY_WIDTH = 36  # a longer entry of `features` does not push the other comments to the right
_MAX_LISTED_EXCLUSIONS = 20
_DATE_COMMENT = "# the origination date"
_OPTIONAL_PD_KEYS = """\
observed = "issue_date < '2020-01-01'"   # the loans that are old enough for their outcome to be known
horizon = 12         # the months that `default` covers, or "lifetime"
method = "woe"       # logistic regression on weights of evidence: one coefficient for each feature
holdout = 0.2
max_features = 15"""
_OPTIONAL_LOSS_SECTIONS = """\
Expected loss needs both sections below. Each key is a column, or one SQL expression.
[lgd]
recovered = "recoveries"            # money recovered after default; or given = "0.45"

[ead]
amount = "amount"                   # lent or drawn
at_default = "balance_at_default"   # without it, EAD is the amount"""


@dataclass(frozen=True)
class ProjectTemplate:
    """The text of a project file, with the numbers of candidates and of excluded columns."""

    text: str
    candidate_count: int
    excluded_count: int


def generate_project_file(
    data_path: Path, train: str, default: str, id_column: str | None, date_column: str | None
) -> ProjectTemplate:
    """Screen the columns of a file, and generate the project file that fits a scorecard to it.

    Args:
        data_path: The training loans.
        train: The path of that file as the project file will state it.
        default: The SQL that is true for a defaulted loan.
        id_column: The loan id. By default it is inferred from the column names.
        date_column: The origination date. By default it is inferred from the column names.

    Raises:
        DataError: If `default` is not a valid outcome, or every column is excluded.
    """
    settings = Settings.from_keywords({"default": default, "id": id_column, "date": date_column})
    diagnostics = DiagnosticLog()
    with DuckDBEngine() as engine:
        training = open_training_data(open_source(engine, data_path, settings.data), settings)
        inferred_date = _find_origination_date(training)
        with annotate_setting_errors(FittedModel.from_settings(settings), lambda: training.source):
            training = validate_split(training) if id_column else _infer_id_column(training)
            if date_column is None and inferred_date:
                training = _assign_role(training, date=inferred_date)
            loan_count = check_outcomes(training, diagnostics)
        candidates = collect_candidates(training, loan_count, diagnostics, skips_unreadable=True)
    if not candidates.names:
        reasons = [f"{name}: {exclusion.reason}" for name, exclusion in candidates.exclusions.items()]
        listed_reasons = "; ".join(reasons[:_MAX_LISTED_EXCLUSIONS])
        raise DataError(f"{training.source.label} has no column to fit on ({listed_reasons}).")

    document = tomlkit.document()
    document.add(_create_comment("Written by `creditsql init`. `creditsql build` runs it as it is."))
    document.add(tomlkit.nl())
    document.add("data", _build_data_table(training, train))
    document.add("pd", _build_pd_table(training, candidates, diagnostics))
    document.add(tomlkit.nl())
    for line in _OPTIONAL_LOSS_SECTIONS.splitlines():
        document.add(_create_comment(line))
    return ProjectTemplate(tomlkit.dumps(document), len(candidates.names), len(candidates.exclusions))


def _assign_role(training: TrainingData, **data_keys: str) -> TrainingData:
    settings = training.settings
    return training.with_settings(settings.replace(data=settings.data.replace(**data_keys)))


def _find_origination_date(training: TrainingData) -> str | None:
    for name, data_type in training.columns.types.items():
        if data_type == "date" and is_origination_date_name(name):
            return name
    return None


def _infer_id_column(training: TrainingData) -> TrainingData:
    for name in filter(is_id_name, training.source.names):
        try:
            data_type = training.columns.get_type(name)
            if (is_numeric(data_type) or data_type == "text") and name not in training.ambiguities:
                return validate_split(_assign_role(training, id=name))
        except DataError:  # it has duplicates, so it identifies something other than the loan
            continue
    return validate_split(training)


def _build_data_table(training: TrainingData, train: str) -> items.Table:
    data = training.settings.data
    table = tomlkit.table()
    table.add("train", train)
    table.add(
        _create_comment('portfolio = "book.parquet"   # the loans to score; without it, the training loans are scored')
    )
    if data.id:
        table.add("id", training.resolve_column(data.id))
    else:
        table.add(_create_comment('id = "loan_id"'))
    if data.date:
        date = tomlkit.string(training.resolve_column(data.date))
        date.trivia.comment_ws, date.trivia.comment = "   ", _DATE_COMMENT
        table.add("date", date)
    else:
        table.add(_create_comment(f'date = "issue_date"   {_DATE_COMMENT}'))
    table.add(_create_comment('segments = ["region"]'))
    return table


def _build_pd_table(training: TrainingData, candidates: CandidateSet, diagnostics: DiagnosticLog) -> items.Table:
    table = tomlkit.table()
    for diagnostic in diagnostics.diagnostics:
        if diagnostic.code != EXCLUDED_COLUMNS:  # `features` lists those
            for line in textwrap.wrap(_sanitize_comment(str(diagnostic)), _COMMENT_WIDTH, subsequent_indent="  "):
                table.add(_create_comment(line))
    table.add("default", training.settings.pd.default or "")
    for line in _OPTIONAL_PD_KEYS.splitlines():
        table.add(_create_comment(line))
    table.add(tomlkit.nl())
    table.add(_create_comment("Keep only what is known at origination. The fit drops the candidates that add nothing."))
    table.add("features", _build_feature_array(training, candidates))
    return table


def _build_feature_array(training: TrainingData, candidates: CandidateSet) -> items.Array:
    """Put each column on one line, with aligned comments. An excluded column's line is commented out."""
    entries = {name: f"{tomlkit.string(name).as_string()}," for name in candidates.names}
    entries |= {name: f"# {tomlkit.string(name).as_string()}," for name in candidates.exclusions}
    width = min(max(map(len, entries.values())), _MAX_ENTRY_WIDTH)
    tokens: list[items.Item] = []  # `Array.add_line` cannot align comments
    for name, entry in entries.items():
        padding = " " * (max(width - len(entry), 0) + 2)
        tokens.append(tomlkit.ws("\n    "))
        if name in candidates.exclusions:
            line = f"{entry}{padding}# left out: {_sanitize_comment(candidates.exclusions[name].reason)}"
            tokens.append(items.Comment(items.Trivia(comment=line, trail="")))
        else:
            comment = f"# {_summarize_column(training, candidates, name)}"
            tokens += [tomlkit.string(name), tomlkit.ws(",")]
            tokens.append(items.Comment(items.Trivia(indent=padding, comment=comment, trail="")))
    return items.Array([*tokens, tomlkit.ws("\n")], items.Trivia())


def _summarize_column(training: TrainingData, candidates: CandidateSet, name: str) -> str:
    sample, data_type = candidates.sample, training.columns.get_type(name)
    if name in sample.texts:
        is_missing = sample.texts[name].codes < 0
        summary = f"{data_type}, {len(sample.texts[name].keys):,} values"
    else:
        is_missing = np.isnan(sample.numbers[name])
        values = sample.numbers[name][~is_missing]
        unit = "months before the loan" if data_type == "date" else data_type
        summary = str(unit)
        if np.isfinite(values).any():
            lower, upper = ObservedValues(values).compute_bounds()
            summary += f", {lower:.8g} to {upper:.8g}"
        counts = count_by_value(values, sample.target[~is_missing], sample.weight[~is_missing])
        if is_missing.mean() < 0.5 and 0 < counts.events.sum() < counts.loans.sum():
            auc = compute_auc(counts)
            auc = max(auc, 1 - auc)
            summary += f", AUC {auc:.2f}"
            if auc > SUSPICIOUS_AUC:
                summary += " (suspiciously high)"
    if is_missing.any():
        summary += f", {is_missing.mean():.1%} missing"
    return summary


def _create_comment(text: str) -> items.Comment:
    """Unlike `tomlkit.comment`, leave no trailing space on an empty line."""
    return items.Comment(items.Trivia(comment=f"# {_sanitize_comment(text)}".rstrip()))


def _sanitize_comment(text: str) -> str:
    """Replace control characters: a line break in a name or a value would end the comment."""
    return "".join(character if character.isprintable() else " " for character in text)
