"""Locates the third-party data beside the checkout, and skips tests whose data or modules are missing."""

import os
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def skip_or_fail(reason):
    """Skip the test, or fail it in CI, where every dependency must be present."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def require_module(module_name):
    if not find_spec(module_name):
        skip_or_fail(f"needs {module_name}")
    return import_module(module_name)


def locate_shared(relative_path):
    path = ROOT.parent / "shared" / relative_path
    if not path.exists():
        skip_or_fail(f"needs ../shared/{relative_path}, third-party data that is not part of the project")
    return path
