import tomllib

import pytest
import pyvista as pv

from anatomy.generated import JawShape, generate_jaw
from anatomy.surfaces import write_surface
from diffusion_metabolism.settings import NutrientSettings
from tests.docs.manual import run_page

COARSE = "NutrientSettings(resolution={'layers': 4, 'edge_mm': 4, 'patch_edge_mm': 4})"


def test_the_page_solves_bites_schedules_and_another_law(tmp_path):
    write_surface(generate_jaw(JawShape()).surface, tmp_path / "jaw.stl")
    smaller = {"ContactSettings()": "ContactSettings(mesh_size_mm=1.5)", "Phase(3600)]]": f"Phase(3600)]], {COARSE}"}
    smaller |= {keyword: f"{COARSE}, {keyword}" for keyword in ("keep_frames=True", "kinetics=pasteur")}
    names = run_page("docs/nutrients.md", tmp_path, smaller=smaller, names={"NutrientSettings": NutrientSettings})

    bite = names["bite"]
    assert pv.get_reader(tmp_path / "out/bite.pvd").time_values == pytest.approx(bite.course.time_s)
    assert names["cut"].values.max() == pytest.approx(4)
    assert names["normalised"]["glucose"] < bite.change_pct["glucose"] < 0
    assert names["mixed"].loads[0].final.time_s == pytest.approx(4260)
    assert names["coupled"].unloaded.mean["glucose"] < names["result"].unloaded.mean["glucose"]
    schedule = NutrientSettings(**tomllib.loads((tmp_path / "bruxism.toml").read_text())["nutrients"]).schedule
    assert [each.repeats * (each.clench_s + each.rest_s) / 3600 for each in schedule] == [2, 6]
