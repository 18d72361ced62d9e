"""Sampling a surface along rays, which makes a mesh independent of how the surface was triangulated."""

import numpy as np
from vtkmodules.vtkCommonCore import reference
from vtkmodules.vtkCommonDataModel import vtkStaticCellLocator

from anatomy.meshes import to_polydata
from anatomy.model import Floats, Surface

REACH_MM = 60.0


def first_hits_mm(surface: Surface, origins_mm: Floats, directions: Floats) -> Floats:
    """The distance along each unit direction to the surface, or NaN."""
    locator = vtkStaticCellLocator()
    locator.SetDataSet(to_polydata(surface))
    locator.BuildLocator()
    starts, ends = np.broadcast_arrays(origins_mm, origins_mm + REACH_MM * directions)
    share, unused = reference(0.0), ([0.0] * 3, [0.0] * 3, reference(0))
    return REACH_MM * np.array(
        [
            float(share) if locator.IntersectWithLine(start, end, 1e-7, share, *unused) else np.nan
            for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
        ]
    )


def signed_distances_mm(points_mm: Floats, direction: Floats, surface: Surface) -> Floats:
    """How far each point is short of the surface along `direction`: negative if past it, NaN if it would miss."""
    return first_hits_mm(surface, points_mm - REACH_MM / 2 * direction, direction) - REACH_MM / 2
