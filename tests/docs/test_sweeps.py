import shutil
from pathlib import Path

import pandas as pd
import pytest

from studies.settings import load_settings
from tests.docs.manual import run_page
from tests.sweeps.conftest import in_process, jaw_file, loaded_once, mandible  # noqa: F401

QUICK = """
protocol.bite_forces_n = [30]
contact.mesh_size_mm = 1.2
nutrients.resolution = { layers = 4, edge_mm = 2.5, patch_edge_mm = 1.5 }
sweep.samples = 16
"""
SMALLER = {
    "5:100:5": "10:30:10",
    "range(5, 105, 5)": "[10, 30]",
    '"left-molar"]})': '"left-molar"]}, settings=quick)',
    "-o doubt": "-o doubt --only masseter_origin",
    'uncertainty("cohort.csv")': 'uncertainty("cohort.csv", ["masseter_origin"], settings=quick)',
    'stage="contact"': 'stage="contact", settings=quick',
}


@pytest.mark.usefixtures("loaded_once", "in_process")
def test_the_page_runs(jaw_file, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    shutil.copy(jaw_file, "jaw.stl")  # `loaded_once` stands in for reading it
    Path("cohort.csv").write_text("participant,mandible\na,jaw.stl\nb,jaw.stl\nc,jaw.stl\n")
    Path("quick.toml").write_text(QUICK)
    quick = {"quick": load_settings(Path("quick.toml"))}
    names = run_page("docs/sweeps.md", tmp_path, quick=QUICK, smaller=SMALLER, names=quick)

    assert pd.read_csv("ramp/sweep.csv").query("side == 'left'")["contact_area_mm2"].diff()[1:].gt(0).tolist() == [1, 1]
    assert names["ramp"]["status"].tolist() == ["ok"] * 8

    assert pd.read_csv("doubt/ranking.csv")["survives"].tolist() == names["ranking"]["survives"].tolist() == [0, 0]
    ranges = pd.read_csv("doubt/ranges.csv")
    assert ranges["high"].tolist() == [6, 6, 6]
    assert ranges["basis"].str.contains("Sagl").all()
    totals = pd.read_csv("doubt/sensitivity.csv")["total"].to_numpy()
    assert totals.reshape(12, 3).sum(axis=1) == pytest.approx(1, abs=0.05)
    assert load_settings(Path("ranges.toml")).sweep.ranges["contact.disc_young_mpa"].at(1, 5) == 40

    changes = pd.read_csv("advanced/whatif.csv")
    assert (set(changes["joint_geometry"]), set(changes["advance_mm"]), len(changes)) == ({"generic"}, {5}, 22)
    written, returned = (each.query("outcome == 'joint_force_n'")["change"] for each in (changes, names["changes"]))
    assert written.tolist() == pytest.approx(returned.tolist())
    assert (written > 0).all()
    page = Path("advanced/report.html").read_text()
    assert "no surgical plan" in page
    assert "advanced by 5 mm" in page
    assert Path("advanced/participants/jaw/whatif.png").is_file()
