"""The inputs of the report."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from creditsql.model import Model
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.report.warehouse import PublishedWarehouse
from creditsql.validation.plots import Plots
from creditsql.validation.results import Validation


@dataclass(frozen=True)
class ReportContext:
    """Everything that a section may read.

    Attributes:
        project_name: The title of the report.
        model: The model to describe.
        validation: Its results on past loans.
        warehouse: The published portfolio, which another model may have scored.
        comparison_path: The file that `creditsql compare` writes. It need not exist.
        include_refits: Whether to run cross-validation and the walk-forward test, which take most of the time.
    """

    project_name: str
    model: Model
    validation: Validation
    warehouse: PublishedWarehouse
    comparison_path: Path
    include_refits: bool

    @property
    def spec(self) -> ScoringSpec:
        return self.model.spec

    @property
    def horizon(self) -> str:
        """The description of the model's PD horizon."""
        return self.spec.settings.horizon or "not stated"

    @cached_property
    def plots(self) -> Plots:
        """One instance for all sections, because it caches the curves."""
        return self.validation.plots
