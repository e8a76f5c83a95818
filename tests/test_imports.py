"""Imports point one way, and heavy ones wait until they are needed."""

import ast
import subprocess
import sys
import tomllib
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import recsim
from tests.cases import F

PACKAGE = Path(recsim.__file__).parent
LAYERS = [
    *["errors", "limits", "runtime", "arrays", "config", "data", "files", "neighbourhood"],
    *[
        "similarity",
        "clustering",
        "metrics",
        "scoring",
        "sources",
        "prediction",
        "queries",
        "build",
        "ranking",
    ],
    *["model", "migrations", "store", "evaluation", "job", "serving", "demo", "cli", "__main__"],
]


def imports():
    """Each (layer, file, dotted name that it imports)."""
    for path in sorted(PACKAGE.rglob("*.py")):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((layer, path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((layer, path.name, f"{node.module}.{name.name}") for name in node.names)


def test_a_module_imports_only_from_earlier_layers():
    backwards = [
        (layer, file, name)
        for layer, file, name in imports()
        if layer != "__init__"
        and name.startswith("recsim.")
        and LAYERS.index(name.split(".")[1]) > LAYERS.index(layer)
    ]
    assert backwards == []


def test_no_modules_import_each_other_in_a_circle():
    modules = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
    }
    needs = {module: set() for module in modules}
    for module, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                named = {node.module, *(f"{node.module}.{name.name}" for name in node.names)}
                needs[module] |= named & modules.keys()
    assert len(list(TopologicalSorter(needs).static_order())) == len(modules)


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for path in PACKAGE.rglob("*.py")
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_only_the_store_knows_sql():
    users = {layer for layer, _, name in imports() if name.startswith(("sqlalchemy", "alembic"))}
    assert users == {"store"}


@pytest.mark.parametrize(
    ("command", "unneeded"),
    [
        ("--help", {"numpy", "pydantic", "sqlalchemy"}),
        ("rebuild", {"alembic", "dask", "implicit", "matplotlib", "scipy.stats", "sklearn"}),
        ("status", {"alembic", "numba", "pandas"}),
    ],
)
@pytest.mark.slow
def test_a_command_imports_only_what_it_needs(command, unneeded, tmp_path):
    store = recsim.Store(f"sqlite:///{tmp_path}/recsim.db")
    store.migrate()
    store.add_ratings(F)
    store.add_items([("A", "Red tent"), ("B", "Blue tent")])
    recsim.rebuild(store)
    script = (
        "import atexit, sys, recsim.cli; "
        "atexit.register(lambda: print(*sys.modules)); recsim.cli.main()"
    )
    run = subprocess.run(
        [sys.executable, "-c", script, command], cwd=tmp_path, check=True, stdout=subprocess.PIPE
    )
    assert unneeded & set(run.stdout.decode().split()) == set()


def test_every_public_name_loads():
    assert [name for name in recsim.__all__ if not hasattr(recsim, name)] == []


def test_every_package_is_in_the_wheel():
    listed = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["tool"]["setuptools"]
    folders = {path.parent.relative_to(PACKAGE.parent) for path in PACKAGE.rglob("*.py")}
    migrations = {"recsim.migrations", "recsim.migrations.versions"}
    assert set(listed["packages"]) == {".".join(folder.parts) for folder in folders} | migrations
