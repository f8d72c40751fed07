"""A PD model other than a scorecard. A table appears if the model has rows for it, whatever its method."""

from collections.abc import Iterator

import pandas as pd

from creditsql.config.pd_methods import NEEDS_CALIBRATION
from creditsql.models.calibration import Calibration
from creditsql.report.content import Finding, Section
from creditsql.report.context import ReportContext
from creditsql.report.table import Table


def build_section(context: ReportContext) -> Section | None:
    spec = context.spec
    if spec.predictor is None:
        return None
    coefficients = get_pd_coefficients(context)

    sentences = [f"The probability of default (PD) is {spec.pd_description}."]
    if spec.predictor.calibration:
        sentences.append(_describe_calibration(spec.predictor.calibration))
    if spec.development.sample:
        sentences.append(f"It was fitted on a random sample of {spec.development.sample:,} training loans.")
    if coefficients.empty:
        sentences.append("It gives no reason codes, because they would not be exact.")

    findings = []
    if spec.settings.pd.is_market_implied:
        text = f"{NEEDS_CALIBRATION[0].upper()}{NEEDS_CALIBRATION[1:]}."
        findings.append(Finding("attention", "Market-implied PD", text))
    tables = [table for table in _iter_tables(context, coefficients) if not table.frame.empty]
    return Section("The PD model", " ".join(sentences), tables, findings)


def get_pd_coefficients(context: ReportContext) -> pd.DataFrame:
    """Return the rows of `Model.coefficients` that belong to the PD model."""
    coefficients = context.model.coefficients()
    return coefficients[coefficients["model"] == "pd"].drop(columns="model")


def _describe_calibration(calibration: Calibration) -> str:
    if calibration.knots:
        return f"Its log-odds are calibrated by a piecewise-linear function with {len(calibration.knots)} knots."
    return (
        f"Its log-odds are calibrated with a slope of {calibration.slope:.4g} "
        f"and an intercept of {calibration.intercept:+.4g}."
    )


def _iter_tables(context: ReportContext, coefficients: pd.DataFrame) -> Iterator[Table]:
    yield _build_coefficient_table(coefficients.dropna(axis="columns", how="all"))
    yield _build_imputation_table(context)
    market_settings = context.spec.settings.pd.market
    if market_settings:
        inputs = pd.DataFrame(market_settings.model_dump(exclude_none=True).items(), columns=["input", "sql"])
        yield Table("Market inputs", inputs.astype(str), width="half")
    yield Table(
        "Importance",
        context.model.importance(),
        bar_columns=["importance"],
        formats={"importance": "share"},
        note="Each feature's share of the total split gain on the training sample.",
        width="half",
    )
    yield Table(
        "Trees tried",
        context.model.trials(),
        note="Hyperparameters were selected by the lowest cross-validated log loss.",
        width="half",
    )


def _build_coefficient_table(coefficients: pd.DataFrame) -> Table:
    # The scale of a coefficient depends on its feature's unit, so the page displays significant digits.
    excerpt = coefficients.copy()
    for column in ("coefficient", "std_error"):
        if column in excerpt:
            excerpt[column] = excerpt[column].map("{:.4g}".format, na_action="ignore")
    note = "The change in the log-odds of default per unit of a numeric feature, or for membership of a category."
    return Table("Coefficients", coefficients, excerpt=excerpt, note=note)


def _build_imputation_table(context: ReportContext) -> Table:
    """List the features for which the model file stores a `fill` value."""
    rows = []
    for feature in context.spec.pd_features:
        imputation = feature.model_dump(include={"fill_rule", "fill"})
        if imputation.get("fill") is not None:
            rows.append((feature.name, imputation.get("fill_rule"), imputation["fill"]))
    frame = pd.DataFrame(rows, columns=["feature", "rule", "median"]).dropna(axis="columns", how="all")
    note = "A missing or infinite value is imputed by the feature's rule if that gives a value, or else by the median."
    return Table("Missing values", frame, formats={"median": "plain"}, note=note, width="half")
