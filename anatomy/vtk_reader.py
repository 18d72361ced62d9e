"""A script that reads the VTK or VTP file that it is given, and writes its faces to standard output as `.npz`.

VTK's readers of these formats trust the file, and a damaged one can crash them or fill the memory. So they get a
process of their own, which imports nothing of tmjlab.
"""

import resource
import sys
from io import BytesIO
from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkTriangleFilter
from vtkmodules.vtkIOLegacy import vtkDataSetReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

MAX_BYTES = 3 * 2**30
NOT_A_SURFACE = 3  # exit status


def main(path: str) -> None:
    wanted = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + MAX_BYTES
    allowed = resource.getrlimit(resource.RLIMIT_AS)[1]
    resource.setrlimit(resource.RLIMIT_AS, (wanted if allowed < 0 else min(wanted, allowed), allowed))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    data = (vtkXMLPolyDataReader if path.casefold().endswith(".vtp") else vtkDataSetReader)(file_name=path)()
    space = data.GetFieldData().GetAbstractArray("SPACE")
    if data.IsA("vtkUnstructuredGrid"):
        from vtkmodules.vtkFiltersGeometry import vtkDataSetSurfaceFilter

        data = vtkDataSetSurfaceFilter()(data)
    elif not data.IsA("vtkPolyData"):
        sys.exit(NOT_A_SURFACE)
    mesh = vtkTriangleFilter(pass_verts=False, pass_lines=False)(data)
    np.savez(
        arrays := BytesIO(),
        points=vtk_to_numpy(mesh.GetPoints().GetData()).reshape(mesh.GetNumberOfPoints(), 3),
        triangles=vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3),
        is_ras=space is not None and space.GetValue(0) == "RAS",
    )
    sys.stdout.buffer.write(arrays.getbuffer())


if __name__ == "__main__":
    main(sys.argv[1])
