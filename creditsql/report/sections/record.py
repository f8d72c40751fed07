"""The diagnostics of the fit, and the settings that define the model."""

import json
from collections.abc import Iterator

import pandas as pd

from creditsql.diagnostics import EXCLUDED_COLUMNS
from creditsql.report.content import BulletList, Finding, Section
from creditsql.report.context import ReportContext
from creditsql.report.table import Table


def build_section(context: ReportContext) -> Section:
    settings = []
    for key, value in context.spec.settings.to_flat_dict().items():
        if value != []:
            settings.append((key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)))
    blocks = [
        BulletList("Notices from the fit", [str(diagnostic) for diagnostic in context.spec.development.notices]),
        Table("Settings", pd.DataFrame(settings, columns=["setting", "value"])),
    ]
    summary = "The diagnostics that the fit reported to the modeller, and the settings that define the model."
    return Section("Record", summary, blocks, list(_check_development(context)))


def _check_development(context: ReportContext) -> Iterator[Finding]:
    if context.spec.settings.horizon is None:
        text = "No horizon is stated, so the period that PD and EL cover is unknown. Set `horizon` in [pd]."
        yield Finding("attention", "Horizon", text)
    if context.validation.matches_training_data is False:
        text = (
            "The training data have changed since the fit, so the training and holdout samples are not those of the "
            "fit. Restore the data, or run `creditsql fit` again."
        )
        yield Finding("attention", "Training data", text)
    unscored_counts = context.validation.totals.unscored.groupby("sample")["records"].sum()
    for sample, loan_count in unscored_counts.items():
        text = f"{loan_count:,} loans of the {sample} sample have no PD. The tests exclude them."
        yield Finding("attention", "Loans without a PD", text)
    for diagnostic in context.spec.development.notices:
        # A column that the fit excluded does not affect the model.
        if diagnostic.severity == "warning" and diagnostic.code != EXCLUDED_COLUMNS:
            yield Finding("attention", "From the fit", diagnostic.message)
