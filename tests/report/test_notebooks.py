from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("name", ["1_one_jaw", "2_mixed_effects", "3_bite_force_sweep", "4_views"])
def test_a_notebook_is_stored_bare_and_runs_to_a_picture(name, study, tmp_path, monkeypatch):
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    monkeypatch.setenv("TMJLAB_STUDY", str(study.folder))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    NotebookClient(notebook, timeout=None, startup_timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = {kind for cell in cells for output in cell.outputs for kind in output.get("data", ())}
    assert ("application/vnd.jupyter.widget-view+json" if name == "4_views" else "image/png") in shown
    assert not list(tmp_path.iterdir())
