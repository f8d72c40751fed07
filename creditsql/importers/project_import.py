"""Imports a PD model into a project, and fits the LGD and EAD models that the project's settings require."""

from pathlib import Path

from creditsql.config.data import ReaderOptions
from creditsql.config.settings import Settings
from creditsql.datasets.project_sources import ProjectSources, open_project_sources
from creditsql.diagnostics import log
from creditsql.errors import ProjectError
from creditsql.importers.imported_model import apply_project_settings
from creditsql.importers.points_table import read_points_table
from creditsql.importers.scorecard import BaselineDataset, import_scorecard
from creditsql.models.fitted_model import FittedModel
from creditsql.models.scoring_spec import ScoringConfig, resolve_scoring_spec
from creditsql.training.fit_model import fit_loss_components


def import_points_table(
    project_directory: Path,
    settings: Settings,
    current: FittedModel | None,
    path: Path,
    reader_options: ReaderOptions,
    *,
    calibrate: bool,
) -> FittedModel:
    """Build a project's model from a points table.

    Args:
        project_directory: The directory against which the paths in `settings` are resolved.
        settings: The project file.
        current: The project's model. Its LGD and EAD are kept if they suit the settings and the new scorecard.
        path: The points table.
        reader_options: How the table is read.
        calibrate: Fit the PD of each score to the training data.

    Raises:
        ProjectError: If nothing defines the PD of a score, or `settings` take the PD from another source.
        DataError: If the table is invalid, or does not match the project's loans.
    """
    table = read_points_table(path, reader_options)
    with open_project_sources(project_directory, settings) as sources:
        imported = import_scorecard(table, settings, current, _open_baseline_dataset(sources), calibrate=calibrate)
    if current:
        try:
            return resolve_scoring_spec(current.with_pd_of(imported), ScoringConfig(settings=settings))
        except ProjectError:
            log.info("The current model does not match the settings or the new scorecard, so LGD and EAD are refitted.")
    return fit_with_imported_pd(project_directory, settings, imported)


def fit_with_imported_pd(project_directory: Path, settings: Settings, imported: FittedModel) -> FittedModel:
    """Keep the PD of `imported`, and fit the other components that `settings` call for.

    Raises:
        ProjectError: If `settings` take the PD from another source.
    """
    if not settings.pd.family.learns_from_features:
        raise ProjectError(
            f"model.json was imported from {imported.imported}, but [pd] takes its PD from `given` or from market "
            "prices. Run `creditsql fit --replace` to archive it."
        )
    if not settings.fits_loss_components:
        return apply_project_settings(imported, settings)
    if settings.data.train is None:  # as when LGD and EAD were fitted by `convert`
        return resolve_scoring_spec(imported, ScoringConfig(settings=settings))
    with open_project_sources(project_directory, settings) as sources:
        return fit_loss_components(apply_project_settings(imported, settings), sources.open_role("train"))


def _open_baseline_dataset(sources: ProjectSources) -> BaselineDataset | None:
    data = sources.settings.data
    if data.train:
        has_outcomes = sources.settings.pd.default is not None
        return BaselineDataset(sources.open_role("train"), data.train_where, has_outcomes)
    if data.portfolio:
        return BaselineDataset(sources.open_role("portfolio"), data.portfolio_where, has_outcomes=False)
    return None
