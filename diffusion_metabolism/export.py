"""Nutrient fields for ParaView and for section plots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyvista

from anatomy.model import Floats, Indices
from diffusion_metabolism.results import NutrientMesh, Snapshot
from diffusion_metabolism.settings import SOLUTES
from fem.layers import split_prisms, volumes_mm3
from fem.vtu import write_grid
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
    """As tetrahedra. VTK 9.3 and 9.7 wind a wedge oppositely, so its volume would be negative in some ParaView."""
    cells = mesh.cells if mesh.cells.shape[1] == 4 else split_prisms(mesh.cells).transpose(1, 0, 2).reshape(-1, 4)
    cells = np.where(volumes_mm3(mesh.points_mm, cells)[:, None] < 0, cells[:, [1, 0, 2, 3]], cells)
    grid = pyvista.UnstructuredGrid({pyvista.CellType.TETRA: cells}, mesh.points_mm)
    if snapshot is not None:
        grid.point_data.update(_arrays(snapshot))
    return grid


def _arrays(snapshot: Snapshot) -> dict[str, Floats]:
    return {ARRAY_NAMES[species]: values for species, values in snapshot.fields.items()}


def sagittal_section(mesh: NutrientMesh, values: Floats, y_mm: float | None = None) -> Section:
    """Cut a field, such as `load.final.fields["glucose"]`, at y_mm. The default is midway across the disc."""
    least, most = mesh.points_mm[:, 1].min(), mesh.points_mm[:, 1].max()
    y_mm = float((least + most) / 2) if y_mm is None else y_mm
    if not least < y_mm < most:
        raise InputError(f"The plane y = {y_mm:g} mm misses the disc. Choose y between {least:.1f} and {most:.1f} mm.")
    beside_mm = mesh.points_mm[mesh.cells, 1] - y_mm
    grid = to_grid(replace(mesh, cells=mesh.cells[beside_mm.min(axis=1) * beside_mm.max(axis=1) <= 0]))
    grid.point_data["values"] = values
    cut = grid.slice(normal="y", origin=(0, y_mm, 0), generate_triangles=True)
    points = np.array(cut.points)
    return Section(points[:, 0], points[:, 2], np.array(cut.regular_faces), np.array(cut.point_data["values"]), y_mm)


def write_series(mesh: NutrientMesh, snapshots: Sequence[Snapshot], target: Path) -> None:
    """Write `target` (.pvd), and a VTU file for each snapshot in a folder of the same name beside it."""
    if not snapshots:
        raise InputError("There are no frames to write. Solve with keep_frames=True, or pass the final state.")
    grid = to_grid(mesh)
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for number, snapshot in enumerate(snapshots):
        name = f"{target.stem}/{number:04d}.vtu"
        grid.point_data.update(_arrays(snapshot))
        write_grid(grid, target.parent / name)
        ElementTree.SubElement(collection, "DataSet", timestep=repr(snapshot.time_s), part="0", file=name)
    ElementTree.indent(root)
    with atomic_path(target) as partial:
        ElementTree.ElementTree(root).write(partial, encoding="utf-8", xml_declaration=True)
