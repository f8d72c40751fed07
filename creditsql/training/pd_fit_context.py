"""The inputs that every family's `fit_pd(model, context)` receives. See `creditsql/models/families.py`."""

from dataclasses import dataclass

from creditsql.config.pd import PdSettings
from creditsql.datasets.training_data import TrainingData
from creditsql.diagnostics import DiagnosticLog
from creditsql.readers.source import Source
from creditsql.training.candidates import CandidateSet


@dataclass(frozen=True)
class PdFitContext:
    """The data of one PD fit.

    Attributes:
        training: The training loans and the holdout.
        candidates: The candidate features. They may be empty if the family does not learn from features.
        loan_count: The number of loans, including the holdout.
        rejects: Declined applications, for reject inference.
        diagnostics: Receives the findings of the fit.
    """

    training: TrainingData
    candidates: CandidateSet
    loan_count: int
    rejects: Source | None
    diagnostics: DiagnosticLog

    @property
    def settings(self) -> PdSettings:
        return self.training.settings.pd
