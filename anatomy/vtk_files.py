"""OBJ, VTK and VTP, through VTK's readers."""

import re
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOGeometry import vtkOBJReader

from anatomy import vtk_reader
from anatomy.model import Surface
from anatomy.polygons import damaged, triangulated
from tmjlab.errors import InputError

READING_LIMIT_S = 300
# Where the data runs out, some readers only warn.
COMPLAINT = re.compile(rb"ERR\||Error reading|Premature EOF|Cannot read|end of file", re.IGNORECASE)


def read_obj(path: Path, tail: bytes) -> Surface:
    reader, errors = vtkOBJReader(file_name=str(path)), []
    reader.AddObserver("ErrorEvent", lambda *event: errors.append(event))
    reader.AddObserver("WarningEvent", lambda *_: None)
    reader.GetExecutive().AddObserver("ErrorEvent", lambda *_: None)
    mesh = reader()
    if errors or not mesh.GetNumberOfPoints():
        raise damaged(path, "it cannot be read to its end")
    points, corners, offsets = map(
        vtk_to_numpy,
        (mesh.GetPoints().GetData(), mesh.GetPolys().GetConnectivityArray(), mesh.GetPolys().GetOffsetsArray()),
    )
    surface = triangulated(path, points, corners, np.diff(offsets))
    # OBJ has no counts. Cut short, it has points that no face uses.
    if not tail.endswith((b"\n", b"\r")) and np.count_nonzero(np.bincount(corners)) < 0.99 * len(points):
        raise damaged(path, "it stops in the middle of its faces")
    return surface


def read_vtk(path: Path) -> tuple[Surface, bool]:
    """Also whether the file's field data says that it is in RAS, which is how Slicer marks a VTP."""
    command = [sys.executable, "-P", vtk_reader.__file__, str(path)]
    try:
        done = subprocess.run(command, capture_output=True, timeout=READING_LIMIT_S)
    except subprocess.TimeoutExpired as error:
        raise damaged(path, f"it was not read in {READING_LIMIT_S} s") from error
    if done.returncode == vtk_reader.NOT_A_SURFACE:
        raise InputError(f"{path.name}: holds a volume, not a surface. Save it as NRRD or NIfTI.")
    if done.returncode or COMPLAINT.search(done.stderr):
        raise damaged(path, "it cannot be read to its end")
    arrays = np.load(BytesIO(done.stdout))
    triangles = arrays["triangles"]
    return triangulated(path, arrays["points"], triangles.ravel(), np.full(len(triangles), 3)), bool(arrays["is_ras"])
