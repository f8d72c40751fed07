"""Reads, writes and archives model files."""

from pathlib import Path

from creditsql.diagnostics import log
from creditsql.errors import ProjectError
from creditsql.files import write_text
from creditsql.models.fitted_model import FittedModel


def read_model_file(path: Path) -> FittedModel:
    """Return the model in `path`. Raise ProjectError if it is unreadable or invalid."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ProjectError(f"Cannot read the model file {path}: {error.strerror}.") from None
    return FittedModel.from_json(content, path.name)


def read_imported_model(path: Path) -> FittedModel | None:
    """Return the model in `path` if its PD was imported, which means that no fit can reproduce it."""
    # The byte search comes first, so that a fit can overwrite a damaged file that holds no import.
    if not path.is_file() or b'"imported"' not in path.read_bytes():
        return None
    model = read_model_file(path)
    return model if model.imported else None


def archive_model_file(path: Path, successor: FittedModel) -> None:
    """Copy the model in `path` to `model-<fingerprint>.json` beside it, unless it equals `successor`."""
    if not path.is_file():
        return
    model = read_model_file(path)
    if model.fingerprint != successor.fingerprint:
        archive = path.with_name(f"model-{model.fingerprint}.json")
        write_text(archive, model.to_json())
        log.warning(
            f"The previous model is kept as {archive.name}. "
            f"`creditsql diff {archive.name} {path.name}` shows the change."
        )


def find_model_file(name: str | Path, project_directory: Path) -> Path | None:
    """Look for a file in the working directory, and then in `project_directory`."""
    for path in (Path(name), project_directory / name):
        if path.is_file():
            return path
    return None
