"""The validators of the PD settings and of calibration knots name the key and the rejected value."""

import pytest

from creditsql.config.pd import BinRules, PdSettings, ScaleSettings
from creditsql.config.pd_methods import CdsSettings
from creditsql.config.scales import RatingScale, ScoreLink
from creditsql.errors import ProjectError
from creditsql.features.binning import NumericBinning
from creditsql.models.calibration import Calibration

LINK = {"offset": 0, "factor": 1}


@pytest.mark.parametrize(
    ("model_class", "document", "message"),
    [
        (BinRules, {"cuts": [3, 1]}, "`cuts` must be strictly increasing, got [3, 1]"),
        (NumericBinning, {"cuts": [1.5, 1.5]}, "`cuts` must be strictly increasing, got [1.5, 1.5]"),
        (RatingScale, {"cuts": [0.5, 0.1]}, "`cuts` must be strictly increasing, got [0.5, 0.1]"),
        (PdSettings, {"master_scale": [0.2, 0.2]}, "`master_scale` must be strictly increasing, got [0.2, 0.2]"),
        (PdSettings, {"master_scale": [0, 0.2]}, "starting above 0"),
        (PdSettings, {"master_scale": {"A": 0.1, "B": 0.9}}, "must be 1, so that every PD has a rating, got 0.9"),
        (ScoreLink, LINK | {"knots": [[2, 1], [1, 0]]}, "scores of `knots` must be strictly increasing, got [2, 1]"),
        (ScoreLink, LINK | {"knots": [[1, 0], [2, 0]]}, "log-odds of `knots`"),
        (Calibration, {"knots": [[1, 0], [1, 1]]}, "raw log-odds of `knots` must be strictly increasing, got [1, 1]"),
        (Calibration, {"knots": [[1, 1], [2, 0]]}, "must not decrease, got [1, 0]"),
        (ScaleSettings, {"base_score": 0, "pdo": 20}, "got ['base_score', 'pdo']"),
        (CdsSettings, {"recovery": 0.4, "spread": "s", "price": "p"}, "got ['spread', 'price']"),
    ],
)
def test_invalid_value_is_named_in_error(model_class, document, message):
    with pytest.raises(ProjectError) as error:
        model_class.parse_document(document, "creditsql.toml")
    assert message in str(error.value)


def test_calibration_allows_flat_segment():
    assert Calibration(knots=((1, 0), (2, 0))).knots == ((1, 0), (2, 0))
