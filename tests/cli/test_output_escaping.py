"""CSV output holds no spreadsheet formula, and a terminal receives no control character."""

import csv
import io
import json
import sys

import pandas as pd
import pyarrow as pa
import pytest
from project_fixtures import JANUARY, ProjectFixture, generate_loans

import creditsql
from creditsql.cli.printing import OutputFormat, print_table

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1+1", "\t=1+1", "\n=1+1", "-1+cmd|' /C calc'!A0", '=A1,"x"']
PLAIN_TEXTS = ["north", "-5", "+44", "-1,234.50", "-1e-3", "-2%", "-", "007", "a=b", "'quoted"]
TEXTS = FORMULAS + PLAIN_TEXTS
EXPECTED_CELLS = [f"'{formula}" for formula in FORMULAS] + PLAIN_TEXTS
CONTROL_TEXT = "a\x1b[2J\x07\x9b\u202eb"


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_score_escapes_formulas_in_csv_only(tmp_path):
    loans = pd.DataFrame({"id": range(-len(TEXTS), 0), "=name": TEXTS, "change": -1.5, "risk": 0.25})
    loans["kind"] = loans["=name"].astype("category")
    model = creditsql.fit(None, given="risk", id="id")
    columns = ["id", "=name", "kind", "change"]
    model.score_file(loans, tmp_path / "scores.csv", columns)
    assert parse_csv((tmp_path / "scores.csv").read_text()) == [
        {"id": str(loan_id), "'=name": cell, "kind": cell, "change": "-1.5"}
        for loan_id, cell in zip(loans["id"], EXPECTED_CELLS, strict=True)
    ]
    model.score_file(loans, tmp_path / "scores.parquet", columns)
    assert pd.read_parquet(tmp_path / "scores.parquet")["=name"].tolist() == TEXTS


def test_printed_csv_escapes_formulas(capsys):
    print_table(pa.table({"=name": TEXTS, "change": [-1.5] * len(TEXTS)}), OutputFormat.csv)
    assert parse_csv(capsys.readouterr().out) == [{"'=name": cell, "change": "-1.5"} for cell in EXPECTED_CELLS]


def test_commands_escape_formula_in_segment(tmp_path):
    fixture = ProjectFixture(tmp_path)
    fixture.write_snapshot(JANUARY, generate_loans(3).assign(region="=1+1"))
    fixture.run_refresh()
    for arguments in (["query", "SELECT value FROM segment_summary"], ["stress", "--set", "pd = pd", "--by", "region"]):
        rows = parse_csv(fixture.run_command(*arguments, "--format", "csv").out)
        assert {row["value"] for row in rows} == {"'=1+1"}


@pytest.mark.parametrize("output_format", OutputFormat)
def test_terminal_receives_no_control_character(capsys, monkeypatch, output_format):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_table(pa.table({CONTROL_TEXT: [CONTROL_TEXT]}), output_format)
    assert capsys.readouterr().out.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("output_format", "parse_text"), [(OutputFormat.csv, parse_csv), (OutputFormat.json, json.loads)]
)
def test_redirected_output_preserves_control_characters(capsys, output_format, parse_text):
    print_table(pa.table({CONTROL_TEXT: [CONTROL_TEXT]}), output_format)
    assert parse_text(capsys.readouterr().out) == [{CONTROL_TEXT: CONTROL_TEXT}]


def test_errors_warnings_and_summaries_escape_control_characters(tmp_path):
    fixture = ProjectFixture(tmp_path)
    input_path = tmp_path / f"{CONTROL_TEXT}.parquet"
    loans = generate_loans(3).assign(id=CONTROL_TEXT)
    loans.drop(columns="risk").assign(**{CONTROL_TEXT: 1}).to_parquet(input_path)
    missing_column = fixture.run_command("score", input_path, "-o", tmp_path / "scores.csv")
    fixture.write_snapshot(JANUARY, loans)
    blocked_refresh = fixture.run_command("refresh")
    fixture.edit_settings("[pd]", '[audits]\nwarn = ["unique_ids"]\n[pd]')
    loans.to_parquet(input_path)
    scored = fixture.run_command("score", input_path, "-o", tmp_path / f"{CONTROL_TEXT}.csv")
    for text in (missing_column.err, blocked_refresh.err, scored.err, scored.out):
        assert "a\\x1b[2J" in text
        assert text.replace("\n", "").isprintable()
