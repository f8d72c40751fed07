"""Model files and project files written by release 0.1.0 keep their content, fingerprint and scores."""

import json
import logging

import pandas as pd
import pytest
from format_1_support import (
    FIXTURE_DIRECTORY,
    MODEL_NAMES,
    REPORT_MODEL_NAMES,
    add_tolerance,
    convert_frame,
    copy_model_project,
    count_notices_in_report,
)

import creditsql

APPLICANTS_PATH = FIXTURE_DIRECTORY / "data" / "applicants.csv"


def get_model_path(model_name):
    return FIXTURE_DIRECTORY / "models" / model_name / "model.json"


def read_expected(model_name):
    return json.loads(get_model_path(model_name).with_name("expected.json").read_text())


def assert_columns_match(frame, expected_columns, rows=slice(None)):
    actual_columns = convert_frame(frame)
    for name, expected in expected_columns.items():
        assert actual_columns[name] == [add_tolerance(value) for value in expected[rows]], name


def assert_contains(actual, expected, path="model"):
    """Assert that the JSON value `actual` has every key and value of `expected`. Additional keys are allowed."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path}.{key} is missing"
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == expected, path


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_load_and_save_keep_every_value_and_the_fingerprint(model_name, tmp_path):
    model_path, saved_path = get_model_path(model_name), tmp_path / "model.json"
    model = creditsql.load(model_path)
    model.save(saved_path)

    assert_contains(json.loads(saved_path.read_text()), json.loads(model_path.read_text()))
    assert model.fingerprint == read_expected(model_name)["fingerprint"]
    assert creditsql.load(saved_path).fingerprint == model.fingerprint


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_scores_match_the_recorded_scores(model_name):
    model = creditsql.load(get_model_path(model_name))
    expected = read_expected(model_name)["scores"]
    first_applicant = pd.read_csv(APPLICANTS_PATH).iloc[0].to_dict()

    assert_columns_match(model.score(APPLICANTS_PATH), expected)
    assert_columns_match(model.score(first_applicant), expected, rows=slice(1))


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_project_file_loads_its_model_without_warnings(model_name, caplog):
    with caplog.at_level(logging.WARNING, logger="creditsql"):
        model = creditsql.Project(get_model_path(model_name).parent).model()

    assert model.fingerprint == read_expected(model_name)["project_fingerprint"]
    assert caplog.messages == []


def test_selection_table_keeps_the_recorded_reasons():
    model_path = get_model_path("leak")
    candidates = json.loads(model_path.read_text())["development"]["candidates"]

    reasons = creditsql.load(model_path).selection()["reason"].tolist()

    assert reasons == [candidate["reason"] for candidate in candidates]
    assert any(reason.startswith("likely leak") for reason in reasons)


def test_model_with_reject_inference_recognises_its_training_data():
    """Inferred rejects inflate the stored training counts, which validation must allow for."""
    validation = creditsql.load(get_model_path("scorecard")).validate(FIXTURE_DIRECTORY / "data" / "train.parquet")

    assert validation.metrics()["sample"].tolist() == ["training", "holdout"]


@pytest.mark.parametrize("model_name", REPORT_MODEL_NAMES)
def test_report_shows_the_recorded_notices_and_findings(model_name, tmp_path):
    copy_model_project(model_name, tmp_path)
    project = creditsql.Project(tmp_path)
    expected = read_expected(model_name)

    report_path = project.report(refits=False)

    assert count_notices_in_report(report_path, tmp_path / "model.json") == expected["notice_counts"]
    assert_columns_match(project.validate().metrics(), expected["metrics"])
