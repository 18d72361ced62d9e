"""Draw docs/images/contact.png: a generated condyle in the generic joint, healthy and with a displaced disc."""

from pathlib import Path

import numpy as np
import pyvista as pv
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from anatomy.generated import JawShape, generate_jaw
from anatomy.joint import joint_geometry
from anatomy.joint_settings import GenericJointSettings
from anatomy.mandible import mandible_from_surface
from fem.contact import solve_contact
from fem.joint import build_joint, constant_load
from fem.settings import ContactSettings

COLOURS = np.array(["#e8b04a", "#6b9ac4", "#6b9ac4"])

if __name__ == "__main__":
    geometry = joint_geometry(mandible_from_surface(generate_jaw(JawShape()).surface), "left")
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    figure.suptitle("A generated condyle in the generic joint")
    for (section, plan), displacement_mm in zip(figure.subplots(2, 2).T, (0, 3), strict=True):
        settings = ContactSettings(generic=GenericJointSettings(disc_displacement_mm=displacement_mm))
        joint = build_joint(geometry, settings)
        grid = pv.UnstructuredGrid({pv.CellType.TETRA: joint.problem.tetrahedra}, joint.problem.points_mm)
        grid.cell_data["part"] = joint.problem.part
        cut = grid.slice("y", origin=joint.disc.points_mm.mean(axis=0), generate_triangles=True)
        section.add_collection(PolyCollection(cut.points[cut.regular_faces][..., ::2], color=COLOURS[cut["part"]]))
        section.set(aspect=1, xlim=(-10, 15), xlabel="forward (mm)", ylabel="up (mm)")
        section.set_title(f"Unloaded, disc displaced by {displacement_mm} mm")
        section.autoscale(axis="y")
        (result,) = solve_contact(joint, [constant_load("left", 60, settings)], settings)
        x, y, _ = joint.disc.points_mm.T
        pressure = plan.tripcolor(x, y, joint.disc.lower_triangles, result.disc.lower_pressure_mpa, vmin=0, vmax=3)
        plan.set(aspect=1, xlim=(-10, 15), xlabel="forward (mm)", ylabel="left (mm)")
        plan.set_title(f"At 60 N: {result.contact_area_mm2:.0f} mm² in contact")
    figure.colorbar(pressure, label="pressure of the condyle (MPa)", extend="max")
    figure.savefig(Path(__file__).resolve().parents[1] / "docs" / "images" / "contact.png", dpi=90)
