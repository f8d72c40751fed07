import numpy as np
import pytest
from project_fixtures import generate_loans

import creditsql

LOANS = generate_loans(400)
PERCENT_TEXT = LOANS.assign(income=LOANS.income.map("{}%".format))
FRACTIONS = LOANS.assign(income=LOANS.income / 100)


def test_transformer_reads_percentages_in_training_units():
    transformer = creditsql.WoETransformer().fit(LOANS[["income"]], LOANS.bad)
    expected = transformer.transform(LOANS[["income"]])
    np.testing.assert_array_equal(transformer.transform(PERCENT_TEXT[["income"]]), expected)
    with pytest.raises(creditsql.DataError, match="'income' is mostly far smaller"):
        transformer.transform(FRACTIONS[["income"]])


def test_rejects_are_read_in_the_units_of_the_accepted_loans():
    def fit_scorecard_table(rejects):
        settings = {"columns": {"twice": "2 * income"}, "features": ["twice"], "reject_inference": {}}
        return creditsql.fit(LOANS, default="bad", rejects=rejects, **settings).scorecard()

    assert fit_scorecard_table(PERCENT_TEXT).equals(fit_scorecard_table(LOANS))
    with pytest.raises(creditsql.DataError, match="'income' is mostly far smaller"):
        fit_scorecard_table(FRACTIONS)
