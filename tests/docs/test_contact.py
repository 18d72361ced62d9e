from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import pyvista as pv

from anatomy.generated import JawShape, generate_jaw
from anatomy.joint import joint_geometry
from anatomy.mandible import mandible_from_surface
from anatomy.model import Surface
from anatomy.surfaces import write_surface
from diffusion_metabolism.refinement import boundary_facets
from fem.joint import build_joint
from fem.problem import wind_outward
from fem.settings import ContactSettings
from tests.docs.manual import run_page


def test_the_page_solves_a_measured_joint_and_exports_a_generic_one(tmp_path):
    jaw = generate_jaw(JawShape()).surface
    mandible = mandible_from_surface(jaw)
    joint = build_joint(replace(joint_geometry(mandible, "left"), surfaces="articular"), ContactSettings())
    points_mm, cells = joint.disc.points_mm, joint.disc.tetrahedra
    disc = Surface(points_mm, wind_outward(points_mm, cells, boundary_facets(cells)))
    write_surface(jaw, tmp_path / "jaw.stl")
    for name, part in (("disc", disc), ("fossa", joint.fossa_cartilage)):
        write_surface(replace(part, points_mm=mandible.frame.to_scan(part.points_mm)), tmp_path / f"{name}.stl")

    coarse = {"mesh_size_mm = 0.3": "mesh_size_mm = 1.2", "ContactSettings()": "ContactSettings(mesh_size_mm=1.2)"}
    names = run_page("docs/contact.md", tmp_path, smaller=coarse)

    rows = pd.read_csv(tmp_path / "out/contact.csv").query("load_case == 'constant' and load_n == 60").set_index("side")
    assert rows.joint_geometry.to_dict() == {"left": "measured", "right": "generic"}
    # The measured parts are copies of the generic ones, meshed anew.
    assert rows.contact_area_mm2["left"] == pytest.approx(rows.contact_area_mm2["right"], rel=0.15)
    grid = pv.read(tmp_path / "out/participants/P01/fields/contact_left_bite_60N.vtu")
    assert grid.points[:, 1].min() > 0
    assert {"displacement_mm", "pressure_mpa", "contact_share", "strain", "stress_mpa"} < set(grid.array_names)
    assert np.linalg.norm(pv.read(tmp_path / "disc.vtu").field_data["joint_force_n"]) == pytest.approx(60)
    assert names["light"].contact_area_mm2 < names["heavy"].contact_area_mm2
    assert (tmp_path / "joint.inp").read_text().count("*STEP") == 2
