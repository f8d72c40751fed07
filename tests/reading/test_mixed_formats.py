"""One table, written in random mixes of the formats that people save, gives the same scores and the same model."""

import csv
import gzip
import io
import tempfile
from datetime import date
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xlsxwriter
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import creditsql

FEATURES = ["rate", "income", "net_worth", "home", "branch", "opened"]
SETTINGS = {
    "default": "bad",
    "id": "id",
    "date": "made",
    "features": FEATURES,
    "selection": {"keep": FEATURES},
    "lgd": {"given": 0.5},
    "ead": {"amount": "income"},
}
AMOUNT_FORMATTERS = [
    "{:.2f}".format,
    "{:,.2f}".format,
    "{:.10e}".format,
    lambda x: f"${x:,.2f} " if x >= 0 else f"(${-x:,.2f})",
    lambda x: f"{abs(x):,.2f}".replace(",", "\xa0") + "-" * (x < 0) + " €",
]
FORMATTERS = {
    "rate": st.sampled_from([repr, lambda x: f"{x * 100:.2f}%"]),
    "income": st.sampled_from(AMOUNT_FORMATTERS),
    "net_worth": st.sampled_from(AMOUNT_FORMATTERS),
    "home": st.sampled_from([str, str.lower, " {} ".format]),
    "made": st.sampled_from(["{:%Y-%m-%d}".format, "{:%b-%y}".format, "{:%b-%Y}".format, "{:%Y%m%d}".format]),
    "opened": st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d-%b-%y", "%d.%m.%Y", "%d%b%Y"]).map(
        lambda date_format: lambda day: day.strftime(date_format)
    ),
    "bad": st.sampled_from([("0", "1"), ("no", "yes"), ("FALSE", "TRUE")]).map(lambda words: words.__getitem__),
}


def generate_loans(loan_count=500):
    random = np.random.default_rng(0)
    loans = pd.DataFrame(
        {
            "id": [f"{index:05}" for index in range(loan_count)],
            "rate": random.uniform(0.05, 0.25, loan_count).round(4),
            "income": random.lognormal(10.5, 0.6, loan_count).round(2),
            "net_worth": np.where(
                random.random(loan_count) < 0.1, np.nan, random.normal(0, 3_000, loan_count).round(2)
            ),
            "home": random.choice(["RENT", "OWN, outright", "Coopérative"], loan_count),
            "branch": random.choice(["007", "07", "70"], loan_count),
            "made": [date(2011, month, 1) for month in random.integers(1, 13, loan_count)],
            "opened": [date.fromordinal(day) for day in random.integers(715_000, 733_000, loan_count)],
        }
    )
    odds = 12 * loans.rate - np.log(loans.income) - loans.net_worth.fillna(0) / 4_000 + (loans.home == "RENT") + 7
    odds += (loans.branch == "07") + np.array([day.year - 1980 for day in loans.opened]) / 20
    return loans.assign(bad=(random.random(loan_count) < 1 / (1 + np.exp(-odds))).astype(int))


LOANS = generate_loans()


@st.composite
def saved_files(draw):
    """Draw a file's name and its bytes."""
    formatters, marker = draw(st.fixed_dictionaries(FORMATTERS)), draw(st.sampled_from(["", "NA", "n/a", "#N/A", "."]))
    mark_translation = str.maketrans(*draw(st.sampled_from([("", ""), (".,", ",.")])))
    delimiter, names = draw(st.sampled_from(",;\t| ")), draw(st.permutations(list(LOANS)))

    def format_cell(name, value):
        text = marker if pd.isna(value) else formatters.get(name, str)(value)
        return text.translate(mark_translation) if isinstance(value, float) and not pd.isna(value) else text

    rows = [[format_cell(name, loan[name]) for name in names] for loan in LOANS.to_dict("records")]
    blank = draw(st.sampled_from([[], [""] * len(names)]))
    for position in draw(st.lists(st.integers(0, len(rows)), max_size=2)):
        rows.insert(position, blank)
    title = draw(st.sampled_from([[], [["Loans, as at 31 March"], blank], [["Loan book", *blank[1:]]]]))
    placeholder_header = draw(st.sampled_from([[], [[f"X{index}" for index in range(len(names))]]]))
    header = list(map(draw(st.sampled_from([str, str.upper, " {} ".format])), names))
    footer = draw(
        st.sampled_from([[], [blank, ["Total amount funded: 5"]], [["Total", *[""] * (len(names) - 2), "5"]]])
    )
    rows = [*title, *placeholder_header, header, *rows, *footer]
    if draw(st.integers(0, 4)) == 4:
        with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as workbook:
            sheet = workbook.add_worksheet()
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
        return "loans.xlsx", content.getvalue()
    quoting = csv.QUOTE_ALL if delimiter == " " else draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    line_terminator, text = draw(st.sampled_from(["\n", "\r\n", "\r"])), io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=line_terminator).writerows(rows)
    content = text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    return ("loans.csv.gz", gzip.compress(content, mtime=0)) if draw(st.booleans()) else ("loans.txt", content)


def call_with_file(saved, action):
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, saved[0])).write_bytes(saved[1])
        return action(path)


@cache
def fit_reference_model():
    model = creditsql.fit(LOANS, **SETTINGS)
    return model, model.score(LOANS)


@settings(max_examples=30, phases=[Phase.generate])
@given(saved_files())
def test_any_mix_of_formats_gives_same_scores(saved):
    model, scores = fit_reference_model()
    pd.testing.assert_frame_equal(call_with_file(saved, model.score), scores, check_exact=True)


@settings(max_examples=6, phases=[Phase.generate])
@given(saved_files())
def test_any_mix_of_formats_gives_same_model(saved):
    model = call_with_file(saved, lambda path: creditsql.fit(path, **SETTINGS))
    outputs = ["score", "pd", "rating", "el"]  # reasons use the file's own column names
    pd.testing.assert_frame_equal(model.score(LOANS, outputs), fit_reference_model()[1][outputs], check_exact=True)
