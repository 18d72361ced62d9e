"""The finite element forms: linear elements with their mass lumped at the points."""

import basix
import basix.ufl
import numpy as np
import ufl
from dolfinx import fem
from dolfinx.mesh import create_mesh
from mpi4py import MPI
from scipy import sparse

from anatomy.model import Floats
from diffusion_metabolism.results import NutrientMesh
from tmjlab.errors import SolverError

CELL_TYPES = {4: basix.CellType.tetrahedron, 6: basix.CellType.prism}


def corner_measure(cell_type: basix.CellType) -> ufl.Measure:
    """Quadrature at the corners. Exact integration would couple the points of a thin wedge with the wrong sign."""
    corners = basix.geometry(cell_type)
    weights = np.full(len(corners), basix.cell.volume(cell_type) / len(corners))
    return ufl.dx(metadata={"quadrature_rule": "custom", "quadrature_points": corners, "quadrature_weights": weights})


class Elements:
    """One mesh's integrals. Arrays go in and come out in the mesh's own numbering, not dolfinx's."""

    def __init__(self, mesh: NutrientMesh) -> None:
        self.mesh = mesh
        cell_type = CELL_TYPES[mesh.cells.shape[1]]
        geometry = ufl.Mesh(basix.ufl.element("Lagrange", cell_type, 1, shape=(3,)))
        domain = create_mesh(MPI.COMM_SELF, cells=mesh.cells.astype(np.int64), e=geometry, x=mesh.points_mm)
        self.space = fem.functionspace(domain, ("Lagrange", 1))
        self.cell_order = np.asarray(domain.topology.original_cell_index)
        self.dof_of_point = np.empty(len(mesh.points_mm), dtype=np.int32)
        self.dof_of_point[mesh.cells[self.cell_order]] = self.space.dofmap.list

        self._weight = fem.Function(fem.functionspace(domain, ("DG", 0)))
        trial, test = ufl.TrialFunction(self.space), ufl.TestFunction(self.space)
        self._diffusion = fem.form(self._weight * ufl.dot(ufl.grad(trial), ufl.grad(test)) * corner_measure(cell_type))
        self._matrix = fem.create_matrix(self._diffusion)
        self._volume = fem.form(self._weight * test * ufl.dx(degree=3))

        self.point_volumes_mm3 = self.weighted_volumes_mm3(np.ones(len(mesh.cells)))
        cell_volumes = fem.assemble_vector(fem.form(ufl.TestFunction(self._weight.function_space) * ufl.dx(degree=3)))
        self.cell_volumes_mm3 = cell_volumes.array[np.argsort(self.cell_order)]
        if not (self.cell_volumes_mm3 > 0).all():
            raise SolverError("The disc's mesh has cells without volume. Mesh the disc again.")
        samples, weights = basix.make_quadrature(cell_type, 5, rule=basix.QuadratureType.gauss_jacobi)
        self._sampling = self.space.element.basix_element.tabulate(0, samples)[0, :, :, 0].T
        self._sample_shares = weights / weights.sum()
        self._corners = np.ascontiguousarray(mesh.cells.T, dtype=np.intp)

    def diffusion_matrix(self, cell_diffusivity_mm2_s: Floats) -> sparse.csr_array:
        """∫ D ∇φi·∇φj, in mm³/s."""
        self._weight.x.array[:] = cell_diffusivity_mm2_s[self.cell_order]
        self._matrix.data[:] = 0
        matrix = sparse.csr_array(fem.assemble_matrix(self._matrix, self._diffusion).to_scipy())
        matrix = matrix[self.dof_of_point][:, self.dof_of_point].sorted_indices()
        matrix.eliminate_zeros()
        # Products with it are bound by memory, so narrow indices pay.
        matrix.indices, matrix.indptr = sparse.safely_cast_index_arrays(matrix, np.int32)
        return matrix

    def weighted_volumes_mm3(self, cell_weights: Floats) -> Floats:
        """∫ weight φi."""
        self._weight.x.array[:] = cell_weights[self.cell_order]
        return fem.assemble_vector(self._volume).array[self.dof_of_point]

    def cell_shares_below(self, values: Floats, level: float) -> Floats:
        """How much of each cell lies below a level, for values at the points."""
        below = (values < level)[self._corners]
        shares = below.all(axis=0).astype(float)
        crossed = below.any(axis=0) & (shares == 0)
        shares[crossed] = (values[self.mesh.cells[crossed]] @ self._sampling < level) @ self._sample_shares
        return shares
