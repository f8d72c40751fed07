"""`creditsql compare`: resolves the names of the challengers, compares them, and writes the results."""

from collections.abc import Sequence
from pathlib import Path

from creditsql.analysis.compare import DEFAULT_METHODS, METHODS, compare_methods
from creditsql.analysis.comparison_result import COMPARISON_FILE, Comparison
from creditsql.config.settings import Settings
from creditsql.datasets.project_sources import open_project_sources
from creditsql.errors import ProjectError, suggest_closest
from creditsql.files import write_text
from creditsql.models.fitted_model import FittedModel
from creditsql.models.model_file import find_model_file, read_model_file
from creditsql.training.fit_model import NEEDS_DEFAULT


def compare_challengers(
    project_directory: Path,
    settings: Settings,
    champion: FittedModel | None,
    names: Sequence[str],
    output_directory: Path,
) -> Comparison:
    """Compare challengers with a project's model on one holdout.

    Args:
        project_directory: The directory against which paths are resolved.
        settings: The project file.
        champion: The project's model if no fit can reproduce it. None fits it by the project's method.
        names: Methods and model files. Empty for the default methods.
        output_directory: Receives the comparison, and a model file for each method.

    Raises:
        ProjectError: If a name is neither a method nor a model file, or the settings define no outcome.
    """
    model_files = {name: _read_challenger(name, project_directory) for name in names if name not in METHODS}
    if settings.pd.default is None:
        raise ProjectError(NEEDS_DEFAULT)
    methods = [name for name in dict.fromkeys(names or DEFAULT_METHODS) if name in METHODS]
    with open_project_sources(project_directory, settings) as sources:
        rejects = sources.open_role("rejects") if settings.data.rejects else None
        outcome = compare_methods(settings, champion, methods, model_files, sources.open_role("train"), rejects)
    for method in methods:
        write_text(output_directory / "challengers" / f"{method}.json", outcome.models[method].to_json())
    write_text(output_directory / COMPARISON_FILE, outcome.comparison.model_dump_json(indent=1) + "\n")
    return outcome.comparison


def _read_challenger(name: str, project_directory: Path) -> FittedModel:
    path = find_model_file(name, project_directory)
    if path is None:
        hint = suggest_closest(name, METHODS) or f" The methods are: {', '.join(METHODS)}."
        raise ProjectError(f"{name!r} is neither a method that can be fitted nor a model file.{hint}")
    return read_model_file(path)
