"""Cross-validation and the walk-forward test, which repeat the whole fit of the PD model."""

from functools import partial

import pandas as pd

from creditsql.config.model_settings import ModelSettings
from creditsql.diagnostics import log_step
from creditsql.report.content import Block, Chart, Finding, Section, create_finding, create_untested_section
from creditsql.report.context import ReportContext
from creditsql.report.sections.ranking import has_auc_decreased
from creditsql.report.table import Table

_TITLE = "Refits"
_CROSS_VALIDATION = "Cross-validation"
_WALK_FORWARD = "Walk-forward"


def build_section(context: ReportContext) -> Section | None:
    validation = context.validation
    options = validation.options
    if context.spec.development.training is None or "training" not in validation.samples:
        return None
    period_count = options.periods if context.spec.settings.data.date else 0
    if not context.include_refits or not (options.folds or period_count):
        return create_untested_section(_TITLE, "Cross-validation and the walk-forward test were turned off.")

    results = {}
    with log_step("Refitted PD in each fold"), validation.open_refitter(options.refit_loans) as refitter:
        if options.folds:
            results[_CROSS_VALIDATION] = refitter.cross_validation(options.folds)
        if period_count:
            results[_WALK_FORWARD] = refitter.walk_forward(period_count, options.period)

    notes = {
        _CROSS_VALIDATION: "Each fold is scored by a model fitted on the other folds.",
        _WALK_FORWARD: _describe_walk_forward(context.spec.settings),
    }
    blocks: list[Block] = []
    for test_name, folds in results.items():
        if folds["auc"].notna().any():
            blocks.append(Chart(f"{test_name} AUC", partial(context.plots.folds, folds)))
    for test_name, folds in results.items():
        excerpt = folds.drop(columns=["gini", "log_loss"])
        blocks.append(Table(test_name, folds, excerpt=excerpt, note=notes[test_name], horizon=context.horizon))

    auc_by_sample = validation.metrics().set_index("sample")["auc"]
    reference_auc = auc_by_sample.get("holdout", auc_by_sample["training"])
    findings = [_check_folds(test_name, folds, reference_auc) for test_name, folds in results.items()]
    summary = "The PD model is refitted for each fold, including feature selection, and evaluated out of sample."
    if refitter.is_sampled:
        summary += f" The folds share a random sample of about {options.refit_loans:,} loans."
    return Section(_TITLE, summary, blocks, findings)


def _describe_walk_forward(settings: ModelSettings) -> str:
    if not settings.data.outcome_date:
        return (
            "Each period is scored by a model fitted on all earlier loans, including outcomes that were not yet known. "
            "Set `outcome_date` in [data] to exclude those."
        )
    text = "Each period is scored by a model fitted on the outcomes that were known at its start."
    if not isinstance(settings.pd.horizon, int):
        text += " Defaults are observed sooner than good outcomes, so PD may be overestimated."
    return text


def _check_folds(test_name: str, folds: pd.DataFrame, reference_auc: float) -> Finding:
    """Compare `reference_auc` with the mean AUC of cross-validation, or the latest AUC of a walk-forward test."""
    tested_folds = folds[folds["auc"].notna()]
    if tested_folds.empty:
        return Finding("untested", test_name, "There were too few loans, defaults or periods to fit and test a model.")
    aucs = tested_folds["auc"]
    count_text = str(len(folds)) if len(tested_folds) == len(folds) else f"{len(tested_folds)} of {len(folds)}"
    text = f"AUC ranges from {aucs.min():.3f} to {aucs.max():.3f} over {count_text} "
    if test_name == _WALK_FORWARD:
        compared_folds = tested_folds.tail(1)
        text += f"periods, and is {aucs.iloc[-1]:.3f} in {tested_folds['period'].iloc[-1]}."
    else:
        compared_folds = tested_folds
        text += f"folds, with a mean of {aucs.mean():.3f}."
    has_decreased = has_auc_decreased(reference_auc, compared_folds["auc"].mean(), compared_folds["auc_high"].mean())
    if has_decreased:
        text += f" That is significantly below this model's {reference_auc:.3f}."
    return create_finding(test_name, text, is_healthy=not has_decreased)
