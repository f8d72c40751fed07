"""The models that the scoring benchmarks run, and their naive, textbook translation to SQL."""

import json
import random
from pathlib import Path
from typing import Any

from benchmarks.synthetic import FEATURES, get_history_file

TRAINING_LOAN_COUNT = 200_000
Json = dict[str, Any]


def fit_models(directory: Path) -> tuple[Path, Path]:
    """Return the paths of two model files: as fitted, and with all 16 features in all four components."""
    import creditsql

    fitted, dense = directory / "fitted.json", directory / "dense.json"
    creditsql.fit(
        get_history_file(TRAINING_LOAN_COUNT, seed=1),
        id="loan_id",
        default="defaulted",
        features=FEATURES,
        selection={"keep": FEATURES},
        lgd={"recovered": "recovered"},
        ead={"amount": "amount", "at_default": "balance_at_default"},
    ).save(fitted)
    dense.write_text(json.dumps(_add_dropped_features(json.loads(fitted.read_text()))))
    return fitted, dense


def build_textbook_sql(model: Json) -> str:
    """Return SQL with one two-sided CASE for each feature and component, and plain decimal literals."""

    def format_case(feature: Json, key: str) -> str:
        name = feature["name"]
        binning = feature["binning"]
        values = [feature_bin[key] for feature_bin in feature["bins"]]
        if binning["type"] == "ranges":
            lower_bounds = ["TRUE", *(f"{name} >= {cut}" for cut in binning["cuts"])]
            upper_bounds = [*(f"{name} < {cut}" for cut in binning["cuts"]), "TRUE"]
            conditions = [f"{low} AND {high}" for low, high in zip(lower_bounds, upper_bounds, strict=True)]
            missing = values[-1]
        else:
            conditions = [f"{name} IN ({str(group)[1:-1]})" for group in binning["groups"]]
            missing = values[-2]
        branches = " ".join(
            f"WHEN {condition} THEN {value}" for condition, value in zip(conditions, values, strict=False)
        )
        return f"CASE WHEN {name} IS NULL THEN {missing} {branches} ELSE {values[-1]} END"

    def format_linear_predictor(regression: Json) -> str:
        return " + ".join(
            [str(regression["intercept"]), *(format_case(feature, "coefficient") for feature in regression["features"])]
        )

    scorecard, link = model["scorecard"], model["scorecard"]["link"]
    score = " + ".join(format_case(feature, "points") for feature in scorecard["features"])
    recovery_log_odds, recovery_rate, ccf = map(format_linear_predictor, list_regressions(model))
    return f"""
        WITH sums AS (
          SELECT loan_id, amount, {score} AS score,
            {recovery_log_odds} AS chance, {recovery_rate} AS rate,
            {ccf} AS ccf
          FROM loans
        ), measures AS (
          SELECT loan_id, score, 1 / (1 + EXP((score - {link["offset"]}) / {link["factor"]})) AS pd,
            1 - LEAST(GREATEST(rate, 0), 1) / (1 + EXP(-chance)) AS lgd, amount * GREATEST(ccf, 0) AS ead
          FROM sums
        )
        SELECT *, pd * lgd * ead AS el FROM measures"""


def _add_dropped_features(model: Json) -> Json:
    """Add to each loss regression the features that it dropped, with the scorecard's bins and random coefficients."""
    generator = random.Random(0)
    for regression in list_regressions(model):
        existing_features = {feature["name"] for feature in regression["features"]}
        for feature in model["scorecard"]["features"]:
            if feature["name"] not in existing_features:
                bins = [
                    {
                        "bin": feature_bin["bin"],
                        "loans": 0,
                        "coefficient": round(generator.gauss(0, 0.01), regression["decimals"]),
                    }
                    for feature_bin in feature["bins"]
                ]
                regression["features"].append({"name": feature["name"], "binning": feature["binning"], "bins": bins})
                regression["features"][-1]["p_value"] = 1
    return model


def list_regressions(model: Json) -> list[Json]:
    return [model["recovery"]["chance"], model["recovery"]["rate"], model["ccf"]]
