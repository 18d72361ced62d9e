"""Nutrient fields for ParaView and for section plots."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyvista

from anatomy.model import Floats, Indices
from diffusion_metabolism.results import NutrientMesh, Snapshot
from diffusion_metabolism.settings import SOLUTES
from fem.layers import volumes_mm3
from tmjlab.errors import InputError
from tmjlab.files import atomic_path

ARRAY_NAMES = {solute: f"{solute}_mmol_l" for solute in SOLUTES} | {"atp": "atp_mmol_l_h"}


@dataclass(frozen=True, eq=False)
class Section:
    """For matplotlib: `tripcolor(x_mm, z_mm, triangles, values, shading="gouraud")`. x is forward and z is up."""

    x_mm: Floats
    z_mm: Floats
    triangles: Indices
    values: Floats
    y_mm: float


def to_grid(mesh: NutrientMesh, snapshot: Snapshot | None = None) -> pyvista.UnstructuredGrid:
    wedges = mesh.cells.shape[1] == 6
    inverted = volumes_mm3(mesh.points_mm, mesh.cells[:, :4]) < 0
    cells = np.where(inverted[:, None], mesh.cells[:, [0, 2, 1, 3, 5, 4] if wedges else [0, 2, 1, 3]], mesh.cells)
    grid = pyvista.UnstructuredGrid(
        {pyvista.CellType.WEDGE if wedges else pyvista.CellType.TETRA: cells}, mesh.points_mm
    )
    if snapshot is not None:
        grid.point_data.update({ARRAY_NAMES[species]: values for species, values in snapshot.fields.items()})
    return grid


def sagittal_section(mesh: NutrientMesh, values: Floats, y_mm: float | None = None) -> Section:
    """Cut a field, such as `load.final.fields["glucose"]`, at y_mm. The default is midway across the disc."""
    least, most = mesh.points_mm[:, 1].min(), mesh.points_mm[:, 1].max()
    y_mm = float((least + most) / 2) if y_mm is None else y_mm
    grid = to_grid(mesh)
    grid.point_data["values"] = values
    cut = grid.slice(normal="y", origin=(0, y_mm, 0), generate_triangles=True)
    if not cut.n_cells:
        raise InputError(f"The plane y = {y_mm:g} mm misses the disc. Choose y between {least:.1f} and {most:.1f} mm.")
    points = np.array(cut.points)
    return Section(points[:, 0], points[:, 2], np.array(cut.regular_faces), np.array(cut.point_data["values"]), y_mm)


def write_series(mesh: NutrientMesh, snapshots: Sequence[Snapshot], target: Path) -> None:
    """Write `target` (.pvd), and a VTU file for each snapshot in a folder of the same name beside it."""
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for number, snapshot in enumerate(snapshots):
        name = f"{target.stem}/{number:04d}.vtu"
        with atomic_path(target.parent / name) as partial:
            to_grid(mesh, snapshot).save(partial)
        ElementTree.SubElement(collection, "DataSet", timestep=repr(snapshot.time_s), part="0", file=name)
    ElementTree.indent(root)
    with atomic_path(target) as partial:
        ElementTree.ElementTree(root).write(partial, encoding="utf-8", xml_declaration=True)
