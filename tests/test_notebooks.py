"""The notebooks run from top to bottom, and draw their plots."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
SYNTHETIC = "the synthetic shop"
RUNS = [
    pytest.param(path, data, id=f"{path.stem}-{data}")
    for path in NOTEBOOKS
    for data in (["Online Retail"] if "real_shop" in path.stem else [SYNTHETIC, "MovieLens"])
]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_is_stored_without_outputs(path):
    cells = json.loads(path.read_text("utf-8"))["cells"]
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


@pytest.mark.parametrize(("path", "data"), RUNS)
@pytest.mark.slow
def test_notebook_runs_and_plots(path, data, request, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    folder = "" if data == SYNTHETIC else request.getfixturevalue("real_data")
    monkeypatch.setenv("RECSIM_DATA", str(folder))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbclient.execute(nbformat.read(path, as_version=4), cwd=str(FOLDER))

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any(f"from {data}" in output.get("text", "") for output in outputs)
    plots = sum("image/png" in output.get("data", {}) for output in outputs)
    assert plots == sum(cell.source.count("plt.show()") for cell in notebook.cells) > 0
