"""One portfolio gives the same scores, totals and movements, however its files store it."""

import random
import tempfile
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from project_fixtures import ProjectFixture

from creditsql import CreditSQLError, DataError

DATES = [date(2024, 1, 31), date(2024, 2, 29), date(2024, 3, 31)]
LONG_ID = 400_000_000_000_000_001
PROJECT_FILE = """
[data]
portfolio = "book"
id = "id"
snapshot = "month"
segments = ["branch", "region"]
closed = "paid_1 + paid_2 >= due"
[pd]
given = "CASE WHEN dpd > 30 THEN 0.5 ELSE 0.125 END"
horizon = 12
[lgd]
given = 0.5
[ead]
amount = "due"
balance = "due"
[loan]
term = 12
months_on_book = 0
interest_rate = 0.0
[provision]
days_past_due = "dpd"
"""
QUERIES = {
    "scores": "SELECT as_of, id, closed, stage, pd, ead, ecl FROM loan_scores_history",
    "totals": "SELECT as_of, segment, value, loans, ROUND(ead, 2) FROM segment_summary",
    "movements": "SELECT as_of, movement, from_stage, stage, loans, opening, closing FROM stage_migration",
}
INTEGER_STORAGES = ["int64", "double", "text", "padded text", "decimal", "wide decimal"]
AMOUNT_STORAGES = ["double", "text", "decimal", "wide decimal"]
DATE_STORAGES = ["date", "text", "timestamp", "UTC", "Europe/Berlin", "America/Los_Angeles", "Pacific/Auckland"]


class FileLayout(NamedTuple):
    """How the files of one date store its loans."""

    id: str = "int64"
    integers: str = "int64"
    amounts: str = "decimal"
    month: str = "date"
    region: str = "text"
    hour: int = 0
    file_count: int = 1
    seed: int = 0


file_layouts = st.builds(
    FileLayout,
    id=st.sampled_from(INTEGER_STORAGES),
    integers=st.sampled_from(INTEGER_STORAGES),
    amounts=st.sampled_from(AMOUNT_STORAGES),
    month=st.sampled_from(DATE_STORAGES),
    region=st.sampled_from(["text", "padded text"]),
    hour=st.sampled_from([0, 23]),
    file_count=st.integers(1, 3),
    seed=st.integers(0, 100),
)


def generate_snapshot(date_index, first_id):
    """At each date three loans leave and three arrive. A quarter have paid exactly what is due."""
    rng = random.Random(date_index)
    loans = []
    for number in range(3 * date_index, 3 * date_index + 24):
        paid_1, paid_2 = (Decimal(rng.randrange(1, 10**6)) / 100 for _ in range(2))
        loans.append(
            {
                "id": first_id + number,
                "branch": 10 + number % 3,
                "region": ["north", "south"][number % 2],
                "dpd": rng.choice([0, 9, 45, 100]),
                "paid_1": paid_1,
                "paid_2": paid_2,
                "due": paid_1 + paid_2 + Decimal("0.01") * ((number + date_index) % 4),
            }
        )
    return loans


def store_values(values, storage):
    match storage:
        case "int64":
            return pa.array(values, pa.int64())
        case "double":
            return pa.array([float(value) for value in values])
        case "text":
            return pa.array([str(value) for value in values])
        case "padded text":
            return pa.array([f"{value} " for value in values])
        case "decimal":
            return pa.array(map(Decimal, values), pa.decimal128(22, 2))
        case "wide decimal":
            return pa.array(map(Decimal, values), pa.decimal128(38, 10))


def store_dates(as_of, count, layout):
    if layout.month in ("date", "text"):
        return pa.array([as_of if layout.month == "date" else str(as_of)] * count)
    zone = None if layout.month == "timestamp" else ZoneInfo(layout.month)
    return pa.array([datetime(as_of.year, as_of.month, as_of.day, layout.hour, tzinfo=zone)] * count)


def write_snapshot(directory, date_index, first_id, file_format, layout):
    loans = generate_snapshot(date_index, first_id)
    random.Random(layout.seed).shuffle(loans)
    storages = {"id": layout.id, "branch": layout.integers, "dpd": layout.integers, "region": layout.region}
    for file_index in range(layout.file_count):
        rows = loans[file_index :: layout.file_count]
        columns = {
            name: store_values([row[name] for row in rows], storages.get(name, layout.amounts)) for name in rows[0]
        }
        table = pa.table(columns | {"month": store_dates(DATES[date_index], len(rows), layout)})
        path = directory / f"{DATES[date_index]}-{file_index}.{file_format}"
        if file_format == "parquet":
            pyarrow.parquet.write_table(table, path)
        else:
            pyarrow.csv.write_csv(table, path)


def publish(first_id, deliveries, *, is_incremental):
    """Return the published results. `deliveries` holds the file format and the layout of each date."""
    with tempfile.TemporaryDirectory() as directory:
        fixture = ProjectFixture(Path(directory), PROJECT_FILE)
        for date_index, (file_format, layout) in enumerate(deliveries):
            if is_incremental:  # each delivery replaces the last one
                for path in fixture.portfolio_directory.iterdir():
                    path.unlink()
            write_snapshot(fixture.portfolio_directory, date_index, first_id, file_format, layout)
            if is_incremental or date_index == len(DATES) - 1:
                fixture.run_refresh()
        return {name: fixture.fetch_rows(f"{query} ORDER BY ALL") for name, query in QUERIES.items()}


@cache
def publish_clean_files(first_id):
    return publish(first_id, [("parquet", FileLayout())] * len(DATES), is_incremental=False)


@pytest.mark.parametrize("first_id", [101, LONG_ID])
def test_clean_files_match_the_generated_loans(first_id):
    expected = [
        (as_of, loan["id"], loan["paid_1"] + loan["paid_2"] >= loan["due"])
        for date_index, as_of in enumerate(DATES)
        for loan in generate_snapshot(date_index, first_id)
    ]
    assert [row[:3] for row in publish_clean_files(first_id)["scores"]] == expected


@settings(max_examples=8, phases=[Phase.generate])  # shrinking would take minutes
@given(
    first_id=st.sampled_from([101, LONG_ID]),
    file_formats=st.lists(st.sampled_from(["parquet", "csv"]), min_size=3, max_size=3),
    layouts=st.lists(file_layouts, min_size=3, max_size=3),
    is_incremental=st.booleans(),
)
def test_results_do_not_depend_on_storage(first_id, file_formats, layouts, is_incremental):
    if not is_incremental:  # the files of one source share a format
        file_formats = file_formats[:1] * len(DATES)
    deliveries = list(zip(file_formats, layouts, strict=True))
    if first_id == LONG_ID and any(layout.id == "double" for layout in layouts):
        with pytest.raises(CreditSQLError, match=r"\bid\b"):
            publish(first_id, deliveries, is_incremental=is_incremental)
        return

    try:
        actual = publish(first_id, deliveries, is_incremental=is_incremental)
    except DataError as error:
        # In a CSV file, or beside a Parquet file of text ids, the id 101.00 is text, which differs from the text 101.
        has_text_ids = "csv" in file_formats or any("text" in layout.id for layout in layouts)
        assert has_text_ids and any(layout.id in ("double", "decimal", "wide decimal") for layout in layouts), error
        assert "'id' changes form" in str(error)
        return

    # An id that the first file stores as text is text for the project.
    actual["scores"] = [(as_of, Decimal(loan_id), *results) for as_of, loan_id, *results in actual["scores"]]
    assert actual == publish_clean_files(first_id)
