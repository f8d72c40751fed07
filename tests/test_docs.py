"""Run the manual's examples, check its links, and compare its reference pages with the code.

Each page's code blocks run in order, in an empty directory that contains only the example data:

- A block with a file name, in its first line (`# creditsql.toml`, `-- models/x.sql`) or after its language
  (`csv rates.csv`), is written to that file.
- Any other `toml` block must be a valid fragment of a project file.
- A `python` block is executed, as is each `creditsql` line of an `sh` block.
- An `output` block must occur in the standard output of those commands.
"""

import ast
import inspect
import json
import re
import shlex
import shutil
import tomllib
from operator import attrgetter
from pathlib import Path

import pandas as pd
import pytest
from project_fixtures import run_command
from shared_files import ROOT, locate_shared
from typer.main import get_command

import creditsql
from creditsql.cli.app import app
from creditsql.config.settings import Settings
from creditsql.demo.example import write_demo

DOCS_DIRECTORY = ROOT / "docs"
INDEX_PAGE = DOCS_DIRECTORY / "README.md"
PAGES = [ROOT / "README.md", *sorted(DOCS_DIRECTORY.rglob("*.md"))]
CODE_BLOCK = re.compile(r"(?ms)^```(\w+) ?(\S*)\n(.*?)^```")

DEMO_LOAN_COUNT = 5000
LENDING_CLUB_FILE = "lendingclub_2007_2011.csv.gz"
BASE_SETTINGS = {
    "data": {"train": "loans.csv", "id": "id"},
    "pd": {"default": "bad", "horizon": 12},
    "lgd": {"given": 0.5},
    "ead": {"amount": "amount"},
}
DOCUMENTED_TYPE_NAMES = {"array": "list", "object": "table"}
ABBREVIATIONS = {
    "PD": "probability of default",
    "LGD": "loss given default",
    "EAD": "exposure at default",
    "EL": "expected loss",
    "ECL": "expected credit loss",
    "CCF": "credit conversion factor",
    "WoE": "weight of evidence",
    "IV": "information value",
    "PSI": "population stability index",
    "RWA": "risk-weighted assets",
    "SICR": "significant increase in credit risk",
    "CTE": "common table expression",
}


def get_page_id(page):
    return page.relative_to(ROOT).with_suffix("").as_posix()


def read_page(page):
    return page.read_text(encoding="utf-8")


def read_prose(page):
    """Return the text of `page` without code blocks or inline code."""
    return re.sub(r"(?s)```.*?```|`[^`\n]*`", "", read_page(page))


def merge_settings(base, overrides):
    merged = dict(base)
    for key, value in overrides.items():
        merged[key] = merge_settings(base.get(key, {}), value) if isinstance(value, dict) else value
    return merged


@pytest.fixture(scope="module")
def demo_data_directory(tmp_path_factory):
    """The data files of `creditsql demo`, without the cost of building that project."""
    project_directory = tmp_path_factory.mktemp("demo")
    write_demo(project_directory, DEMO_LOAN_COUNT)
    return project_directory / "data"


def copy_example_data(page, demo_data_directory, output_directory):
    """Create the input files that the examples of `page` read but do not define."""
    shutil.copytree(demo_data_directory, output_directory / "demo" / "data")
    if page == ROOT / "README.md":  # `loans.csv` represents the reader's own file
        columns = ["loan_id", "bureau_score", "utilisation", "purpose", "defaulted"]
        loans = pd.read_parquet(demo_data_directory / "history.parquet", columns=columns)
        loans.to_csv(output_directory / "loans.csv", index=False)
    if LENDING_CLUB_FILE in read_page(page):
        shutil.copy(locate_shared(f"data/{LENDING_CLUB_FILE}"), output_directory)


def run_shell_block(code):
    """Run each `creditsql` command in `code`, and return their standard output."""
    stdout = ""
    for arguments in re.findall(r"(?m)^creditsql (.*)", code.replace("\\\n", "")):
        result = run_command(*shlex.split(arguments, comments=True))
        assert result.status == 0, f"creditsql {arguments}\n{result.err}"
        stdout += result.out
    return stdout


@pytest.mark.parametrize("page", [page for page in PAGES if CODE_BLOCK.search(read_page(page))], ids=get_page_id)
def test_examples_run(page, demo_data_directory, tmp_path, monkeypatch):
    copy_example_data(page, demo_data_directory, tmp_path)
    monkeypatch.chdir(tmp_path)
    namespace, stdout = {}, ""
    for language, file_name, code in CODE_BLOCK.findall(read_page(page)):
        if file_name_comment := re.match(r"(?:#|--) ([\w/]+\.(?:toml|sql))\n", code):
            file_name = file_name_comment[1]
        if file_name:
            Path(file_name).parent.mkdir(parents=True, exist_ok=True)
            Path(file_name).write_text(code, encoding="utf-8")
        elif language == "toml":
            Settings.parse_document(merge_settings(BASE_SETTINGS, tomllib.loads(code)), page.name)
        elif language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "sh":
            stdout += run_shell_block(code)
        elif language == "output":
            assert code in stdout


def test_index_documents_the_size_of_the_example_data():
    assert f"`creditsql demo demo --loans {DEMO_LOAN_COUNT}`" in read_page(INDEX_PAGE)


def find_links(page):
    """Return the target path and anchor of each relative link in `page`."""
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_prose(page))
    return [((page.parent / target).resolve() if target else page, anchor) for target, anchor in links]


def find_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", CODE_BLOCK.sub("", read_page(page)))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=get_page_id)
def test_links_resolve(page):
    for target, anchor in find_links(page):
        assert target.exists()
        if anchor:
            assert anchor in find_anchors(target), target


def test_index_links_to_every_page():
    linked_pages = {target for target, _ in find_links(INDEX_PAGE)}
    assert {page.resolve() for page in DOCS_DIRECTORY.rglob("*.md") if page != INDEX_PAGE} <= linked_pages


@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "architecture.md"], ids=get_page_id)
def test_abbreviations_are_spelled_out(page):
    prose = " ".join(read_prose(page).split())
    used_terms = [term for abbreviation, term in ABBREVIATIONS.items() if re.search(rf"\b{abbreviation}s?\b", prose)]
    assert [term for term in used_terms if term not in prose.lower()] == []


def read_reference_tables(page_name, first_column):
    """Map each heading that is inline code to the rows of its tables whose first column is titled `first_column`."""
    text = CODE_BLOCK.sub("", read_page(DOCS_DIRECTORY / "reference" / page_name))
    rows_by_heading = {}
    for section in re.split(r"(?m)^#+ ", text):
        rows = []
        for table_body in re.findall(rf"(?m)^\| {first_column} \|.*\n.*\n((?:\|.*\n)+)", section):
            rows += [[cell.strip() for cell in line.strip("|").split("|")] for line in table_body.splitlines()]
        if heading := re.match(r"`(.*)`\n", section):
            assert heading[1] not in rows_by_heading
            rows_by_heading[heading[1]] = rows
        else:
            assert rows == []
    return rows_by_heading


def list_schema_variants(schema):
    """Return the alternatives of a JSON schema, flattening nested unions and omitting null."""
    if "anyOf" in schema:
        return [variant for member in schema["anyOf"] for variant in list_schema_variants(member)]
    return [] if schema.get("type") == "null" else [schema]


def list_type_names(schema):
    """Return the type names and literal values with which the reference must describe a key."""
    type_names = set()
    for variant in list_schema_variants(schema):
        if "enum" in variant or "const" in variant:
            values = variant.get("enum") or [variant["const"]]
            type_names.update(f"`{json.dumps(value)}`" for value in values)
        elif variant.get("minLength") == 1:  # only SQL expressions have this constraint
            type_names.add("SQL")
        else:
            type_names.add(DOCUMENTED_TYPE_NAMES.get(variant["type"], variant["type"]))
    return type_names


def format_default(schema, is_required):
    if is_required:
        return "required"
    default = schema.get("default", {})  # the schema omits a default that comes from `default_factory=dict`
    return "unset" if default is None else f"`{json.dumps(default)}`"


def collect_settings(section_schema, definitions, path=()):
    """Map each section of the project file to the type names and default of each of its keys."""
    keys, sections = {}, {}
    for key, schema in section_schema["properties"].items():
        variant = list_schema_variants(schema)[0]
        entry_schema = variant.get("additionalProperties", {})
        if reference := variant.get("$ref"):
            sections |= collect_settings(definitions[reference.split("/")[-1]], definitions, (*path, key))
        elif reference := entry_schema.get("$ref"):
            sections |= collect_settings(definitions[reference.split("/")[-1]], definitions, (*path, key, "*"))
        elif not path:  # a section whose keys the user names, such as [columns]
            sections[f"[{key}]"] = {}
        else:
            is_required = key in section_schema.get("required", ())
            keys[key] = (list_type_names(schema), format_default(schema, is_required))
    if path:
        sections[f"[{'.'.join(path)}]"] = keys
    return sections


def test_project_file_reference_matches_settings():
    documented = {}
    for heading, rows in read_reference_tables("project-file.md", "Key").items():
        keys = {}
        for key, type_names, default, meaning in rows:
            assert meaning, key
            keys[key.strip("`")] = (set(re.split(r", | or ", type_names)), default)
        assert len(keys) == len(rows), f"Duplicate key in {heading}"
        documented[re.sub(r"<\w+>", "*", heading)] = keys

    schema = Settings.model_json_schema()
    expected = collect_settings(schema, schema["$defs"])
    assert sorted(documented) == sorted(expected)
    for section, expected_keys in expected.items():
        assert documented[section] == expected_keys, section


def collect_options(cli_command, path=()):
    """Map the program and each of its commands to the names of its options."""
    names = [name for parameter in cli_command.params for name in (*parameter.opts, *parameter.secondary_opts)]
    subcommands = getattr(cli_command, "commands", {})
    options = {}
    if not (path and subcommands):  # a group such as `export` is documented through its subcommands
        options[" ".join(path) or "creditsql"] = sorted(name for name in names if name.startswith("-"))
    for name, subcommand in subcommands.items():
        options |= collect_options(subcommand, (*path, name))
    return options


def test_command_reference_matches_cli():
    documented = {}
    for heading, rows in read_reference_tables("commands.md", "Option").items():
        command_name = " ".join(word for word in heading.split() if word.islower())
        documented[command_name] = sorted(name for cell, _ in rows for name in re.findall(r"`(-[\w-]+)", cell))
    assert documented == collect_options(get_command(app))


def parse_parameters(parameter_list):
    """Return the name and default of each named parameter in the source text `parameter_list`."""
    arguments = ast.parse(f"def function({parameter_list}): ...").body[0].args
    padding = [None] * (len(arguments.args) - len(arguments.defaults))
    defaults = [*padding, *arguments.defaults, *arguments.kw_defaults]
    return [
        (argument.arg, inspect.Parameter.empty if default is None else ast.literal_eval(default))
        for argument, default in zip([*arguments.args, *arguments.kwonlyargs], defaults, strict=True)
    ]


def test_python_reference_matches_signatures():
    text = read_page(DOCS_DIRECTORY / "reference" / "python-api.md")
    assert [name for name in creditsql.__all__ if f"`{name}" not in text] == []

    signatures = re.findall(rf"(?m)^\| `((?:{'|'.join(creditsql.__all__)})(?:\.\w+)?)\((.*?)\)`", text)
    assert signatures
    for name, parameter_list in signatures:
        parameters = inspect.signature(attrgetter(name)(creditsql)).parameters.values()
        expected = [
            (parameter.name, parameter.default)
            for parameter in parameters
            if parameter.name != "self" and parameter.kind != parameter.VAR_KEYWORD
        ]
        assert parse_parameters(parameter_list) == expected, name


def test_architecture_page_names_existing_paths():
    paths = re.findall(r"`((?:creditsql|sql|tests)/[\w/.]*)`", (ROOT / "docs" / "architecture.md").read_text())
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
