"""One joint's surfaces, from a mandible and whatever else was segmented with it."""

from pathlib import Path
from typing import Literal

from anatomy.model import JointGeometry, Mandible, Side, Surface
from anatomy.surfaces import read_surface
from tmjlab.errors import InputError


def joint_geometry(
    mandible: Mandible,
    side: Side,
    *,
    disc: Path | None = None,
    fossa: Path | None = None,
    surfaces: Literal["bone", "articular"] = "bone",
) -> JointGeometry:
    """`disc` and `fossa` are meshes or label maps in the coordinates and unit of the mandible's own file."""
    if surfaces not in ("bone", "articular"):
        raise InputError(f"surfaces is {surfaces!r}. Write 'bone', or 'articular' if they include the cartilage.")

    def in_jaw_frame(path: Path | None) -> Surface | None:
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
