"""The table of PD methods."""

import pytest

import creditsql
from creditsql.models.families import FAMILY_BY_METHOD, USER_SUPPLIED
from creditsql.models.pd_model import PdModel


@pytest.mark.parametrize("family", [*dict.fromkeys(FAMILY_BY_METHOD.values()), USER_SUPPLIED], ids=lambda f: f.package)
def test_family_implements_every_role(family):
    assert issubclass(family.load_module("spec").MODEL_CLASS, PdModel)
    assert callable(family.load_module("sql").compile_pd)
    assert callable(family.load_module("reference").build_reference)
    if family != USER_SUPPLIED:
        assert callable(family.load_module("fit").fit_pd)


def test_unknown_method_is_an_error_that_suggests_the_closest():
    with pytest.raises(creditsql.ProjectError, match=r"unknown method 'forrest'\. Did you mean 'forest'"):
        creditsql.fit("loans.csv", default="bad", method="forrest")
