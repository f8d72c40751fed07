"""Factories for valid models and for loans at their bin edges, and the comparison with the oracle."""

import json
import math
from itertools import chain

import duckdb
import pyarrow as pa
import pytest
from oracle import score_loan

from creditsql.compiler.outputs import select_outputs
from creditsql.compiler.scoring_query import build_column_catalog, compile_scoring
from creditsql.features.binning import NumericBinning
from creditsql.model import Model
from creditsql.models.fitted_model import FittedModel
from creditsql.sqlgen.nodes import to_table

STYLES = ["plain", "packed", "native"]


def build_scorecard_feature(name, binning, points, reference=0):
    bins = [
        {"bin": label, "loans": 1, "defaults": 0, "points": value}
        for label, value in zip(binning.labels, points, strict=True)
    ]
    return {"name": name, "binning": binning.model_dump(), "bins": bins, "reference": reference}


def build_loss_feature(name, binning, coefficients):
    bins = [
        {"bin": label, "loans": 1, "coefficient": value}
        for label, value in zip(binning.labels, coefficients, strict=True)
    ]
    return {"name": name, "binning": binning.model_dump(), "bins": bins, "p_value": 0}


def build_regression(intercept, *features, decimals=4):
    return {"intercept": intercept, "decimals": decimals, "features": list(features), "loans": 1, "mean": 0}


def build_model(scorecard_features=(), *, link=None, recovery=None, ccf=None, **settings):
    """Return a Model with these scorecard features, loss regressions and sections of the project file.

    It is parsed from JSON, so it passes the same validation as a model file.
    """
    regressions = [*(recovery or {}).values(), *([ccf] if ccf else [])]
    features = list(scorecard_features)
    for regression in regressions:
        features += regression["features"]
    types = {feature["name"]: "number" if feature["binning"]["type"] == "ranges" else "text" for feature in features}
    document = {
        "format": 1,
        "settings": settings | {"pd": {"default": "bad"} | settings.get("pd", {})},
        "types": types,
        "derived_types": {},
        "scorecard": {"features": list(scorecard_features), "link": link or {"offset": 0, "factor": 30}}
        if scorecard_features
        else None,
        "ratings": {"cuts": [0.01, 0.1, 0.4]},
        "recovery": recovery,
        "ccf": ccf,
    }
    return Model(FittedModel.from_json(json.dumps(document), "the test model"))


def list_edge_values(binning):
    """Return every cut and special code with its neighbouring doubles, or variants of every category."""
    if isinstance(binning, NumericBinning):
        neighbours = []
        for edge in (*binning.cuts, *binning.special, 0.0):
            neighbours += [math.nextafter(edge, -math.inf), edge, math.nextafter(edge, math.inf)]
        return [*neighbours, -0.0, None, math.nan, math.inf, -math.inf]
    variants = []
    for name in chain(*binning.groups, binning.special):
        variants += [name, name.upper(), name.lower(), f" {name}  ", f"{name}\t"]
    return [*variants, None, "", " ", "NA", "n/a", "Null", "never seen", "Ünseen"]


def generate_edge_loans(model, base_loans=({},)):
    """Return loans that cover every edge value of every feature. Other columns cycle through `base_loans`."""
    values = {}
    for feature in model.spec.features:
        values.setdefault(feature.name, []).extend(list_edge_values(feature.binning))
    loan_count = max([len(base_loans), *map(len, values.values())])
    loans = []
    for row_index in range(loan_count):
        loan = dict(base_loans[row_index % len(base_loans)])
        for feature_index, (name, edge_values) in enumerate(values.items()):
            loan[name] = edge_values[(row_index + 5 * feature_index) % len(edge_values)]
        loans.append(loan)
    return loans


def run_sql(model, loans, style, columns=None):
    """Run the compiled SQL on a plain DuckDB connection, without creditsql's readers."""
    outputs = select_outputs(model.spec.settings, columns, None)
    sql = compile_scoring(model.spec, to_table("loans"), outputs, build_column_catalog(model.spec), style).sql
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("input_loans", pa.Table.from_pylist(loans) if isinstance(loans, list) else loans)
        connection.execute("CREATE TABLE loans AS FROM input_loans")
        return connection.sql(sql.to_text(pretty=True)).to_arrow_table().to_pylist()


def to_records(frame):
    return pa.Table.from_pandas(frame, preserve_index=False).to_pylist()


def assert_matches_oracle(model, loans, scores):
    document = json.loads(model.spec.to_json())
    for loan, actual in zip(loans, scores, strict=True):
        for name, expected in score_loan(document, loan).items():
            tolerant_expected = (
                pytest.approx(expected, rel=1e-12, abs=1e-12) if isinstance(expected, float) else expected
            )
            assert actual[name] == tolerant_expected, f"{name} of {loan}"
