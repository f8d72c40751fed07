import numpy as np
import pytest
from factories import generate_applicants

import creditsql
from creditsql import DataError, ProjectError

LOANS = generate_applicants(600)


def replace_one_value(name, value):
    return LOANS.assign(**{name: LOANS[name].astype(object).where(LOANS.index != 7, value).infer_objects()})


@pytest.mark.parametrize(
    ("loans", "settings", "error", "message"),
    [
        (LOANS.assign(bad=0), {}, DataError, "one class"),
        (replace_one_value("bad", 2), {}, DataError, "true or false, or 0 or 1"),
        (LOANS, {"default": "home"}, DataError, "true or false, or 0 or 1"),
        (LOANS[:0], {}, DataError, "no loans"),
        (replace_one_value("id", 8), {}, DataError, "repeated: 8 appears 2 times"),
        (replace_one_value("id", None), {}, DataError, "is empty for 1 loans"),
        (replace_one_value("strong", "high"), {}, DataError, "'strong'.*'high'"),
        (LOANS, {"features": ["strng"]}, DataError, "Did you mean 'strong'"),
        (LOANS[["id", "bad"]], {}, DataError, "No column is left"),
        (LOANS, {"weight": "noise"}, DataError, "negative"),
        (LOANS, {"weight": "bad"}, DataError, "zero for all loans of one class"),
        (LOANS, {"bins": {"home": {"cuts": [1]}}}, ProjectError, "takes groups"),
        (LOANS, {"bins": {"strong": {"cuts": [2, 1]}}}, ProjectError, "must be strictly increasing"),
        (LOANS, {"bins": {"strong": {"special": ["x"]}}}, ProjectError, "Bins of 'strong'"),
        (LOANS, {"bins": {"home": {"groups": [["own"], ["OWN"]]}}}, ProjectError, "in two bins"),
        (LOANS, {"selection": {"min_iv": 99}}, DataError, "left no feature"),
        (LOANS, {"selection": {"keep": ["strong", "weak"]}, "max_features": 1}, ProjectError, "max_features"),
        (LOANS, {"reject_inference": {}}, ProjectError, "rejects"),
        (LOANS, {"reasons": {"wording": {"strng": "x"}}}, ProjectError, "Did you mean 'strong'"),
        (LOANS, {"group": "home", "features": ["rents"], "columns": {"rents": "home = 'rent'"}}, ProjectError, "group"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_input_raises_specific_error(loans, settings, error, message):
    with pytest.raises(error, match=message):
        creditsql.fit(loans, **{"default": "bad", "id": "id"} | settings)


@pytest.mark.parametrize("method", ["scorecard", "woe"])
@pytest.mark.parametrize(
    "values", [1.0, np.nan, "a", np.where(LOANS.id % 3, np.inf, -np.inf), LOANS.strong * 1e300], ids=range(5)
)
def test_degenerate_feature_gives_calibrated_pd(method, values):
    loans = LOANS.assign(x=values)
    model = creditsql.fit(loans, default="bad", id="id", features=["x"], method=method, holdout=0)
    assert model.score(loans).pd.mean() == pytest.approx(loans.bad.mean(), rel=1e-6)
