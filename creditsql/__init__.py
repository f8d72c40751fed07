"""Fit PD, LGD and EAD in Python, and score the loan portfolio in SQL."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from creditsql.errors import AuditError, CreditSQLError, DataError, ProjectError

if TYPE_CHECKING:
    from creditsql.estimators import ScorecardClassifier, WoETransformer
    from creditsql.importers.conversion import convert
    from creditsql.model import Model, fit, load
    from creditsql.project import Project
    from creditsql.training.buckets import buckets

__all__ = [
    "AuditError",
    "CreditSQLError",
    "DataError",
    "Model",
    "Project",
    "ProjectError",
    "ScorecardClassifier",
    "WoETransformer",
    "buckets",
    "convert",
    "fit",
    "load",
]

# Imported on first use, so that a command loads only the libraries that it needs.
_MODULE_BY_NAME = {
    "Model": "model",
    "Project": "project",
    "ScorecardClassifier": "estimators",
    "WoETransformer": "estimators",
    "buckets": "training.buckets",
    "convert": "importers.conversion",
    "fit": "model",
    "load": "model",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'creditsql' has no attribute {name!r}")
    return getattr(import_module(f"creditsql.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
