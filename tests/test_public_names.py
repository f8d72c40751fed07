"""A notebook's help calls `inspect.signature`, which evaluates annotations that may name a lazily imported module."""

import inspect

import pytest

import creditsql


def list_public_functions():
    """List the exported functions, and the methods of the exported classes, that creditsql defines."""
    functions = {}
    for name in creditsql.__all__:
        exported = getattr(creditsql, name)
        if inspect.isclass(exported):
            for method_name, method in inspect.getmembers(exported, inspect.isfunction):
                if method.__module__.startswith("creditsql."):
                    functions[f"{name}.{method_name}"] = method
        else:
            functions[name] = exported
    return functions


def test_signature_of_every_public_function_evaluates():
    functions = list_public_functions()
    assert {"fit", "Model.score", "Project.refresh", "ScorecardClassifier.fit", "AuditError.__init__"} <= set(functions)
    for name, function in functions.items():
        assert inspect.signature(function).parameters, name


@pytest.mark.parametrize(
    ("name", "base", "exit_status"),
    [
        ("CreditSQLError", ValueError, 1),
        ("DataError", creditsql.CreditSQLError, 1),
        ("ProjectError", creditsql.CreditSQLError, 2),
        ("AuditError", creditsql.DataError, 1),
    ],
)
def test_error_has_documented_base_class_and_exit_status(name, base, exit_status):
    error = getattr(creditsql, name)("message")
    assert isinstance(error, base)
    assert (str(error), error.exit_status) == ("message", exit_status)


def test_unknown_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'Modle'"):
        _ = creditsql.Modle
