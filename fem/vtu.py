"""Writing a grid for ParaView."""

from pathlib import Path

import numpy as np
import pyvista as pv
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

from tmjlab.files import atomic_path


def write_grid(grid: pv.UnstructuredGrid, path: Path) -> None:
    """In single precision, which holds more digits than any solve has, and as compressed bytes rather than text."""
    small = grid.copy(deep=False)
    small.SetPoints(pv.vtk_points(grid.points.astype(np.float32)))
    for arrays in (small.point_data, small.cell_data):
        for name, values in arrays.items():
            arrays.set_array(values.astype(np.float32), name)
    writer = vtkXMLUnstructuredGridWriter()
    writer.SetInputData(small)
    writer.SetIdTypeToInt32()
    writer.SetCompressionLevel(1)
    writer.EncodeAppendedDataOff()
    with atomic_path(path) as partial:
        writer.SetFileName(str(partial))
        if not writer.Write():
            raise OSError(f"{path} could not be written.")
