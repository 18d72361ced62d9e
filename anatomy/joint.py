"""One joint's surfaces, from a mandible and whatever else was segmented with it."""

from pathlib import Path
from typing import Literal

import numpy as np

from anatomy.meshes import from_polydata, to_polydata
from anatomy.model import SIDE_SIGN, JointGeometry, Mandible, Side, Surface
from anatomy.surfaces import read_surface
from tmjlab.errors import InputError

LPS_TO_JAW = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
POLE_DEPTH_MM = 8.0  # the poles of a loose condyle lie less than this below its top
COARSE_TRIANGLES = 5000  # a loose condyle with fewer has facets that contact would find


def joint_geometry(
    mandible: Mandible,
    side: Side,
    *,
    disc: Path | str | None = None,
    fossa: Path | str | None = None,
    surfaces: Literal["bone", "articular"] = "bone",
) -> JointGeometry:
    """`disc` and `fossa` are meshes or label maps in the coordinates and unit of the mandible's own file."""
    if surfaces not in ("bone", "articular"):
        raise InputError(f"surfaces is {surfaces!r}. Write 'bone', or 'articular' if they include the cartilage.")

    def in_jaw_frame(path: Path | str | None) -> Surface | None:
        if path is None:
            return None
        surface = read_surface(path)
        return Surface(mandible.frame.to_jaw(surface.points_mm), surface.triangles)

    return JointGeometry(
        side=side,
        condyle=mandible.condyles[side],
        lateral_pole_mm=mandible.landmarks.at("lateral_pole", side),
        medial_pole_mm=mandible.landmarks.at("medial_pole", side),
        disc=in_jaw_frame(disc),
        fossa=in_jaw_frame(fossa),
        surfaces=surfaces,
    )


def loose_condyle(path: Path | str, side: Side) -> JointGeometry:
    """A condyle without its jaw, in LPS millimetres. The file's axes stand in for the jaw frame."""
    surface = read_surface(path)
    if len(surface.triangles) < COARSE_TRIANGLES:
        surface = from_polydata(to_polydata(surface).subdivide(1, "butterfly"))
    points = surface.points_mm @ LPS_TO_JAW.T
    head = points[points[:, 2] > points[:, 2].max(initial=-np.inf) - POLE_DEPTH_MM]
    if len(head) < 10:
        raise InputError(f"{Path(path).name}: not the surface of a condyle. Export it in millimetres, with its neck.")
    outward = head[:, 1] * SIDE_SIGN[side]
    return JointGeometry(side, Surface(points, surface.triangles), head[outward.argmax()], head[outward.argmin()])
