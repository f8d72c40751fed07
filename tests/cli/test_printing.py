import json
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from creditsql.cli.printing import OutputFormat, print_json, print_table


@pytest.fixture
def format_table(capsys):
    def format_lines(columns):
        print_table(pa.table(columns), OutputFormat.table)
        return capsys.readouterr().out.splitlines()

    return format_lines


def test_numbers_align_right_and_text_aligns_left(format_table):
    assert format_table(
        {"bin": ["[-inf, 60)", "日本", None], "points": [56, None, None], "pd": [0.5, 1234.5, None]}
    ) == [
        "bin         points       pd",
        "----------  ------  -------",
        "[-inf, 60)      56      0.5",
        "日本                1234.50",
        "",
    ]


def test_empty_result_prints_header(format_table):
    assert format_table({"id": pa.array([], pa.int64()), "name": pa.array([], pa.string())}) == ["id  name", "--  ----"]


def test_narrow_terminal_does_not_wrap_or_truncate(format_table, monkeypatch):
    monkeypatch.setenv("COLUMNS", "10")
    text = " ".join(["word"] * 500)
    assert format_table({"text": [text], "id": [2**62]})[2:] == [f"{text}  {2**62}"]


def test_markup_and_control_characters_print_as_text(format_table, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    lines = format_table({"[bold]\n": ["[red]x[/blue]", ":smile:", "\x1b[31m", "a\tb\nc"]})
    assert lines == ["[bold]\\n", "-" * 13, "[red]x[/blue]", ":smile:", "\\x1b[31m", "a\\tb\\nc"]


def test_table_stops_at_row_limit(capsys):
    print_table(pa.table({"id": range(1_001)}), OutputFormat.table)
    captured = capsys.readouterr()
    assert captured.out.splitlines()[-1] == "999"
    assert "first 1,000 rows" in captured.err


def test_json_has_null_for_non_finite_numbers_and_keeps_decimals_numeric(capsys):
    values = [float("nan"), {"x": float("-inf")}, "NaN", Decimal(10**30), Decimal("0.25"), datetime(2024, 1, 31, 6)]
    print_json(values)
    assert json.loads(capsys.readouterr().out) == [None, {"x": None}, "NaN", 10**30, 0.25, "2024-01-31 06:00:00"]
