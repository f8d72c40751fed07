"""Whatever the model, each style of SQL agrees with the oracle."""

import math

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st
from model_fixtures import (
    STYLES,
    assert_matches_oracle,
    build_loss_feature,
    build_model,
    build_regression,
    build_scorecard_feature,
    generate_edge_loans,
    run_sql,
    to_records,
)

from creditsql.features.binning import CategoricalBinning, NumericBinning
from creditsql.schema.text_values import normalize_category

NUMBERS = ["income", "order", "Loan Amt", "a.b", "score", "number_0", "x_income"]
TEXTS = ["home", "pd", 'say "no"', "{{x}}", "Größe"]
SPECIAL_TEXTS = [
    "Farmer's",
    "A\\B",
    "{{x}}",
    "{% endraw %}",
    "${x}",
    "<script>",
    "=1+1",
    "NA",
    "Missing",
    "*/",
    "É",
    "é",
]

numbers = st.floats(-1e300, 1e300) | st.sampled_from([0.0, 0.1, 0.7, 0.0301, 0.0304, -7.0, 1e15, 1e16, 1e22, 5e-324])
ranges = st.builds(
    NumericBinning,
    cuts=st.lists(numbers, unique=True, max_size=20).map(sorted).map(tuple),
    special=st.lists(numbers, unique=True, max_size=2).map(tuple),
)
names = (
    st.sampled_from(SPECIAL_TEXTS)
    | st.text("abAB \n", max_size=3)
    | st.text(st.characters(min_codepoint=1, codec="utf-8"))
)


@st.composite
def categories(draw):
    drawn = draw(st.lists(names, unique_by=normalize_category, max_size=16))
    special = drawn[: draw(st.integers(0, 1))]
    ordinary, group_count = drawn[len(special) :], draw(st.integers(1, 5))
    return CategoricalBinning(
        groups=[ordinary[i::group_count] for i in range(group_count) if ordinary[i::group_count]], special=special
    )


@st.composite
def binned_features(draw, min_features, max_magnitude):
    """Draw features, each as its name, its binning and an integer for each bin."""
    features = []
    for name in draw(st.lists(st.sampled_from(NUMBERS + TEXTS), unique=True, min_size=min_features, max_size=5)):
        binning = draw(ranges if name in NUMBERS else categories())
        values = draw(
            st.lists(st.integers(-max_magnitude, max_magnitude), min_size=binning.size, max_size=binning.size)
        )
        features.append((name, binning, values))
    return features


@st.composite
def regressions(draw):
    decimals = draw(st.sampled_from([1, 4, 8]))
    features = [
        build_loss_feature(name, binning, [value / 10**decimals for value in values])
        for name, binning, values in draw(binned_features(0, 10**decimals // 2))
    ]
    return build_regression(draw(st.floats(-0.5, 1.5)), *features, decimals=decimals)


EAD_SETTINGS = [
    {"amount": "lent", "at_default": "owed"},
    {"amount": "lent", "at_default": "owed", "limit": "line"},
    {"amount": "lent", "at_default": "owed", "balance": "now"},
    {"amount": "lent", "at_default": "owed", "balance": "now", "limit": "line"},
    {"amount": "lent", "limit": "line", "ccf": "share"},
    {"amount": "lent", "ccf": "0.8"},
    {"amount": "lent"},
    {"given": "now"},
]
BASE_LOANS = [
    {"lent": lent, "line": line, "now": now, "share": share, "is_closed": is_closed, "is_in_default": is_in_default}
    for lent, line, now, share, is_closed, is_in_default in [
        (1000.0, 5000.0, 400.0, 0.25, False, False),
        (6000.0, 5000.0, 5500.0, 1.0, False, True),
        (None, 5000.0, None, 0.5, None, None),
        (-300.0, 100.0, -20.0, 0.0, False, False),
        (1000.0, None, 400.0, None, False, True),
        (math.nan, 5000.0, math.nan, math.nan, False, False),
        (None, None, None, None, True, True),
    ]
]


@st.composite
def models(draw):
    features = [
        build_scorecard_feature(*feature, draw(st.integers(-40, 40)) / 10) for feature in draw(binned_features(1, 8))
    ]
    reason_texts = {
        feature["name"]: draw(st.sampled_from(SPECIAL_TEXTS[:4])) for feature in features if draw(st.booleans())
    }
    knots = draw(st.sampled_from([[], [[0, -1.0]], [[-5, 0.5], [0, -1.0], [7, -4.0]]]))
    lgd = draw(st.sampled_from([{"recovered": "back"}, {"recovered": "back"}, {"given": "share"}, None]))
    recovery = draw(st.fixed_dictionaries({"rate": regressions()}, optional={"chance": regressions()}))
    ead = draw(st.sampled_from(EAD_SETTINGS))
    return build_model(
        features,
        link={"offset": -9.5, "factor": 4.3, "knots": knots},
        recovery=recovery if lgd and "recovered" in lgd else None,
        ccf=draw(regressions()) if "at_default" in ead else None,
        pd={"reasons": {"wording": reason_texts}},
        data=draw(
            st.fixed_dictionaries({}, optional={"closed": st.just("is_closed"), "in_default": st.just("is_in_default")})
        ),
        lgd=lgd,
        ead=ead,
    )


@settings(max_examples=30)
@given(models())
def test_every_sql_style_matches_oracle(model):
    loans = generate_edge_loans(model, BASE_LOANS)
    for style in STYLES:
        assert_matches_oracle(model, loans, run_sql(model, loans, style))
    assert_matches_oracle(model, loans, to_records(model.score(pa.Table.from_pylist(loans))))


@settings(max_examples=10)
@given(models(), st.sets(st.sampled_from(["score", "pd", "rating", "lgd", "ead", "el", "reason_3"]), min_size=1))
def test_selecting_columns_changes_no_value(model, selected):
    loans = generate_edge_loans(model, BASE_LOANS)
    expected = [{name: row[name] for name in selected} for row in run_sql(model, loans, "native")]
    assert run_sql(model, loans, "native", sorted(selected)) == expected
