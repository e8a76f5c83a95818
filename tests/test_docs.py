"""The manual's examples run, and its links lead somewhere."""

import inspect
import os
import re
import runpy
import subprocess
import sys
import tomllib
import typing
from pathlib import Path

import pytest
import typer

import recsim
from recsim.cli import app
from recsim.config.section import Section

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL, REFERENCE = ROOT / "docs/tutorial.md", ROOT / "docs/reference.md"


def examples(page, language):
    block = rf"(?<!<!-- not run -->\n)^```{language}\n(.*?)^```"
    return re.findall(block, page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page != TUTORIAL and examples(page, "python")],
    ids=lambda page: page.name,
)
@pytest.mark.slow
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for example in examples(page, "python"):
        exec(compile(example, page.name, "exec"), namespace)


@pytest.mark.slow
def test_the_tutorial_leads_to_a_page_that_follows_a_purchase(tmp_path, monkeypatch):
    from fastapi.testclient import TestClient

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RECSIM_DB", raising=False)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for program in examples(TUTORIAL, "python"):
        Path(program.split()[1]).write_text(program)  # Its first line names its file.
    script = "".join(examples(TUTORIAL, "sh"))
    said = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
    assert said.returncode == 0, said.stderr
    assert examples(TUTORIAL, "text")[0].splitlines()[-1] in said.stdout

    def rows(response):
        return re.findall("<h2>(.*?)</h2>", response.raise_for_status().text)

    shop = runpy.run_path("app.py")
    with shop["store"], shop["rec"], TestClient(shop["app"]) as browser:
        home = browser.get("/")
        assert rows(home) == ["Trending"]
        product = browser.get(re.findall('href="(.*?)"', home.text)[0])
        assert rows(product) == ["Bought together", "Trending"]
        bought = browser.post(re.findall('action="(.*?)"', product.text)[0])
        assert rows(bought) == rows(browser.get("/?customer=user-17")) == ["For you", "Trending"]


def test_every_config_in_the_manual_is_valid():
    configs = [config for page in PAGES for config in examples(page, "toml")]
    assert configs
    for config in configs:
        recsim.Config(**tomllib.loads(config))


def missing_from(text, names):
    words = set(re.findall(r"[\w-]+", " ".join(re.findall("`(.+?)`", text))))
    return sorted(set(names) - words)


def test_the_reference_names_every_public_name():
    modules = recsim, recsim.similarity, recsim.clustering
    classes = recsim.Store, recsim.Recommender, recsim.Model
    names = [name for module in modules for name in module.__all__]
    for name, method in (own for class_ in classes for own in inspect.getmembers(class_, callable)):
        if not name.startswith("_"):
            names += name, *inspect.signature(method).parameters.keys() - {"self"}
    assert missing_from(REFERENCE.read_text(), names) == []


def section_in(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(section_in, typing.get_args(annotation))), None)


def test_the_reference_names_every_config_key_in_its_tables_row():
    lines = REFERENCE.read_text().splitlines()
    assert missing_from("\n".join(lines), recsim.Config.model_fields) == []
    for name, field in recsim.Config.model_fields.items():
        if section := section_in(field.annotation):
            (row,) = [line for line in lines if line.startswith(f"| `[{name}]`")]
            assert missing_from(row, section.model_fields) == [], name


def test_the_reference_names_every_command():
    commands = REFERENCE.read_text().partition("## Commands")[2]
    names = []
    for name, command in typer.main.get_command(app).commands.items():
        names += name, *getattr(command, "commands", ())
    assert missing_from(commands, names) == []


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_its_heading():
    links = [
        (page.parent / (file or page.name), anchor)
        for page in [*PAGES, ROOT / "CHANGELOG.md"]
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert links
    assert [file for file, _ in links if not file.exists()] == []
    assert [
        (file, anchor) for file, anchor in links if anchor and anchor not in anchors(file)
    ] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
