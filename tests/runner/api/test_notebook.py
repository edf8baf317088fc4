"""The shipped notebook runs in a real kernel."""

from pathlib import Path

import pytest

NOTEBOOK = Path(__file__).parents[3] / "examples" / "tour.ipynb"


@pytest.mark.slow
def test_the_notebook_runs_and_shows_its_bar_scores_curves_and_graph(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    pytest.importorskip("ipykernel")
    notebook = nbformat.read(NOTEBOOK, 4)
    nbclient.NotebookClient(notebook, timeout=600, startup_timeout=300).execute(cwd=str(tmp_path))
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    pages = [each.get("text/html", "") for each in shown]
    assert sum("<progress" in page for page in pages) == 1  # the estimator is quiet
    assert any("accuracy" in page and "<img" in page for page in pages)
    assert any("hidden" in each.get("image/svg+xml", "") for each in shown)
    assert (tmp_path / "mlflow.db").is_file()
