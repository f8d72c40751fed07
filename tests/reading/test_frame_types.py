import pandas as pd
from project_fixtures import generate_loans

import creditsql

LOANS = generate_loans(400)


def test_period_is_read_as_its_first_day():
    days = pd.Series(pd.date_range("2020-01-01", periods=3, freq="MS")).where([True, True, False])
    frame = pd.DataFrame({"risk": 0.1, "month": days.dt.to_period("M")})
    actual = creditsql.fit(None, given="risk").score(frame, ["month"]).month
    assert actual.dt.date[:2].tolist() == days.dt.date[:2].tolist()
    assert pd.isna(actual[2])


def test_intervals_are_categories_and_float16_is_number():
    frame = LOANS.assign(band=pd.cut(LOANS.income, [10, 40, 90]), half=LOANS.income.round().astype("float16"))
    model = creditsql.fit(frame, default="bad", features=["band"], holdout=0)
    counts = model.scorecard().set_index("bin").loans
    assert counts["Missing"] == frame.band.isna().sum()
    assert counts.filter(like="(10, 40]").item() == LOANS.income.between(10, 40, "right").sum()
    assert model.score(frame, ["half"]).half.tolist() == LOANS.income.round().tolist()
