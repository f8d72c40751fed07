"""The report as rendered in a browser, in print and in a spreadsheet."""

import json
import shutil
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from shared_files import skip_or_fail
from typer.testing import CliRunner
from validation_portfolio import generate_portfolio

from creditsql import Project, ProjectError
from creditsql.cli.app import app
from creditsql.report.content import Chart, HeatMap
from creditsql.report.table import Table

pytestmark = pytest.mark.xdist_group(__name__)  # one worker builds the fixtures

SPECIAL_STRINGS = [
    "Farmer's",
    "A\\B",
    "{{x}}",
    "{% endraw %}",
    "${x}$",
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(2)>',
    "=1+1",
    "{=1+1}",
    "mailto:x",
    "<r>&</r>",
    "東京",
]
FEATURE = "<b>$kind$ & co</b>"
PROJECT_TOML = f"""
[data]
train = "history.parquet"
portfolio = "portfolio.parquet"
snapshot = "month"
id = "id"
date = "originated_on"
outcome_date = "resolved_on"
segments = ["{FEATURE}"]
[pd]
default = "bad"
horizon = 12
features = ["score", "pd", "{FEATURE}", "term"]
master_scale = {{ "<i>A" = 0.1, "=B" = 0.3, "C" = 1 }}
bins."{FEATURE}".groups = {json.dumps([[name] for name in SPECIAL_STRINGS])}
[lgd]
recovered = "recovered"
[ead]
amount = "amount"
at_default = "exposure"
[strategy]
cutoff_pd = 0.2
group = "order"
interest_rate = "rate"
term = "term"
[validation]
later = "later.parquet"
folds = 2
periods = 1
"""


def generate_edge_case_portfolio(loan_count, seed):
    loans = generate_portfolio(loan_count, seed).rename(columns={"bureau": "score", "income": "pd"})
    category_indexes = np.random.default_rng(seed).integers(0, 6, loan_count) + 6 * (loans["purpose"] == "trip")
    return loans.assign(
        **{FEATURE: np.array(SPECIAL_STRINGS)[category_indexes]}, order=loans["sex"].map({"f": "<hr>", "m": "=2+2"})
    )


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    generate_edge_case_portfolio(4_000, 0).to_parquet(directory / "history.parquet")
    generate_edge_case_portfolio(1_000, 1).to_parquet(directory / "later.parquet")
    loans = generate_edge_case_portfolio(3_000, 2)
    snapshots = [loans.assign(month="2024-01-31"), loans.assign(month="2024-02-29", score=loans["score"] - 0.8)]
    pd.concat(snapshots).to_parquet(directory / "portfolio.parquet")
    (directory / "creditsql.toml").write_text(PROJECT_TOML, encoding="utf-8")
    project = Project(directory)
    project.build()
    return project


@pytest.fixture(scope="module")
def report(project):
    return project.review(refits=False)


@pytest.fixture(scope="module")
def browser_session(project):
    """The page in headless Chromium, and every request, console message, error and dialog that it caused."""
    chromium = shutil.which("chromium") or skip_or_fail("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(offline=True, viewport={"width": 1300, "height": 900})
        events = []
        for event in ("request", "console", "pageerror", "dialog"):
            page.on(event, lambda detail, event=event: events.append((event, getattr(detail, "url", detail))))
        page.goto((project.target / "report.html").as_uri(), wait_until="networkidle")
        yield page, events
        browser.close()


def test_page_causes_no_error_and_no_network_request(project, browser_session):
    _, events = browser_session
    assert events == [("request", (project.target / "report.html").as_uri())]


def test_every_chart_is_drawn(report, browser_session):
    page, _ = browser_session
    # A line or a bar of data is clipped to its axes, and is not in the colour of the grid.
    is_drawn_by_title = page.eval_on_selector_all(
        "figure",
        """figures => Object.fromEntries(figures.map(figure => [
            figure.ariaLabel,
            figure.querySelector("svg").getBoundingClientRect().height > 200 &&
            [...figure.querySelectorAll("path[clip-path]")].some(path =>
                !path.getAttribute("style").includes("#e3e8ee") && path.getBoundingClientRect().height > 10)
        ]))""",
    )
    charts = [title for title, block in report.blocks.items() if isinstance(block, Chart)]
    assert len(charts) >= 16
    assert is_drawn_by_title == dict.fromkeys([*charts, "Cross-validation AUC", "Walk-forward AUC"], True)
    get_max_bar_width = "panel => Math.max(...[...panel.querySelectorAll('.woe i')].map(bar => bar.offsetWidth))"
    panels = page.query_selector_all("#features div.block .panel")
    assert len(panels) >= 3 and all(panel.evaluate(get_max_bar_width) > 20 for panel in panels)
    heat_maps = [block for block in report.blocks.values() if isinstance(block, HeatMap)]
    assert page.locator("table.heat-map").count() == len(heat_maps) == 4


def test_page_starts_with_the_verdict(browser_session):
    page, _ = browser_session
    assert page.locator("main section h2").all_inner_texts()[0].endswith("need attention")
    rows = page.eval_on_selector_all(".findings tr", "rows => rows.map(row => [row.cells[1].innerText, row.className])")
    attention_topics = {topic for topic, status in rows if status == "attention"}
    assert {"Score stability", "Feature stability", "Adverse impact"} <= attention_topics
    assert not attention_topics & {"Ranking", "Calibration, holdout", "Later loans", "Training data", "Published model"}
    assert page.eval_on_selector_all("a", "links => links.every(link => document.querySelector(link.hash))")


def test_page_escapes_special_strings(browser_session):
    page, _ = browser_session
    assert page.locator("script, img, hr, h4 b, td i:not([style])").count() == 0
    for selector in ("#the-card", "#features", "#portfolio"):
        assert set(SPECIAL_STRINGS) <= set(page.locator(f"{selector} td").all_inner_texts())
        assert FEATURE in page.inner_text(selector)
    assert {"<hr>", "=2+2"} <= set(page.locator("#strategy td").all_inner_texts())


def test_no_block_overflows_on_screen_or_in_print(browser_session):
    page, _ = browser_session
    find_overflowing_blocks = (
        "blocks => blocks.filter(block => block.scrollWidth > block.clientWidth + 1).map(b => b.innerText)"
    )
    assert page.eval_on_selector_all(".block, .panel", find_overflowing_blocks) == []
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 695, "height": 1000})  # A4, minus its margins
    assert page.eval_on_selector_all(".block, .panel", find_overflowing_blocks) == []
    assert not page.is_visible("nav")
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 1300, "height": 900})


def test_every_block_with_pd_or_el_states_the_horizon(browser_session):
    page, _ = browser_session
    texts = page.eval_on_selector_all(
        ".block, .key-figures div",
        """blocks => blocks
            .filter(block => [...block.querySelectorAll("th, text, span")]
                .some(label => /\\b(PD|EL)\\b|Expected loss/.test(label.textContent)))
            .map(block => block.textContent)""",
    )
    assert len(texts) > 15
    assert [text for text in texts if "12 months" not in text] == []


def test_workbook_contains_every_table(project, report):
    workbook = openpyxl.load_workbook(project.target / "report.xlsx")
    assert workbook.sheetnames[0] == "Verdict"
    for title, block in report.blocks.items():
        if isinstance(block, Table) and len(block.frame):
            header, *rows = workbook[title[:31]].iter_rows(min_row=4, values_only=True)
            assert list(header) == list(block.frame.columns) and len(rows) == len(block.frame), title
    header, *rows = workbook["Metrics"].iter_rows(min_row=4, values_only=True)
    assert [row[header.index("auc")] for row in rows] == pytest.approx(report["Metrics"].frame["auc"].tolist(), 1e-14)


def test_workbook_stores_special_strings_as_text(project):
    path = project.target / "report.xlsx"
    workbook = openpyxl.load_workbook(path)
    for sheet in ("Scorecard", "By segment", "Portfolio by segment"):
        texts = {cell.value for row in workbook[sheet] for cell in row if cell.data_type == "s"}
        assert {*SPECIAL_STRINGS, FEATURE} <= texts
    with zipfile.ZipFile(path) as archive:
        sheets = [archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/")]
    assert not any(b"<f>" in sheet or b"<f " in sheet or b"<hyperlink" in sheet for sheet in sheets)


def test_plots_and_blocks_render_in_a_notebook(project, report, tmp_path):
    model = project.model()
    assert "${x}$" in model.plot_feature(FEATURE)._repr_svg_()
    assert "&lt;b&gt;$kind$" in model.plot_correlations()._repr_svg_()
    project.validate().plots.roc().savefig(tmp_path / "roc.png")
    assert (tmp_path / "roc.png").stat().st_size > 10_000
    assert "<svg" in report["ROC curve"]._repr_html_() and "Score stability" in report._repr_html_()
    with pytest.raises(ProjectError, match="Did you mean 'ROC curve'"):
        report["roc curves"]


def test_report_command_skips_refits_on_request(project, tmp_path):
    project_copy = shutil.copytree(project.directory, tmp_path / "copy", ignore=lambda *_: ["target"])
    result = CliRunner().invoke(app, ["-C", str(project_copy), "report", "--no-refits"])
    assert result.exit_code == 0, result.output
    assert "report.html" in result.stdout and "Warning" not in result.stderr
    assert "were turned off" in (project_copy / "target" / "report.html").read_text(encoding="utf-8")
