"""The finite element forms: linear elements with their mass lumped at the points."""

import numpy as np
from scipy import sparse

from anatomy.model import Floats, Indices
from diffusion_metabolism.results import NutrientMesh
from fem.engines import importing_engines
from tmjlab.errors import SolverError

with importing_engines():
    import basix
    import basix.ufl
    import ufl
    from dolfinx import fem
    from dolfinx.mesh import create_mesh
    from mpi4py import MPI

CELL_TYPES = {4: basix.CellType.tetrahedron, 6: basix.CellType.prism}


def corner_measure(cell_type: basix.CellType) -> ufl.Measure:
    """Quadrature at the corners. Exact integration would couple the points of a thin wedge with the wrong sign."""
    corners = basix.geometry(cell_type)
    weights = np.full(len(corners), basix.cell.volume(cell_type) / len(corners))
    return ufl.dx(metadata={"quadrature_rule": "custom", "quadrature_points": corners, "quadrature_weights": weights})


def _links(cells: Indices, matrices: Floats) -> tuple[sparse.csr_array, sparse.csc_array]:
    """The pairs of points that share a cell, as an upper triangle, and each cell's entry (pairs, cells) for them."""
    first, second = np.triu_indices(cells.shape[1], 1)
    ends = cells[:, first].ravel(), cells[:, second].ravel()
    pairs, points = (np.minimum(*ends), np.maximum(*ends)), cells.max() + 1
    links = sparse.csr_array((np.ones(len(pairs[0]), dtype=np.int32), pairs), (points, points))
    links.data[:] = np.arange(links.nnz)
    starts = len(first) * np.arange(len(cells) + 1)
    return links, sparse.csc_array((matrices[:, first, second].ravel(), links[pairs], starts))


class Elements:
    """One mesh's integrals. Arrays go in and come out in the mesh's own numbering, not dolfinx's."""

    def __init__(self, mesh: NutrientMesh) -> None:
        self.mesh = mesh
        corners = mesh.cells.shape[1]
        cell_type = CELL_TYPES[corners]
        geometry = ufl.Mesh(basix.ufl.element("Lagrange", cell_type, 1, shape=(3,)))
        domain = create_mesh(MPI.COMM_SELF, cells=mesh.cells.astype(np.int64), e=geometry, x=mesh.points_mm)
        self.space = fem.functionspace(domain, ("Lagrange", 1))
        self.cell_order = np.asarray(domain.topology.original_cell_index)
        by_cell = np.argsort(self.cell_order)
        self.dof_of_point = np.empty(len(mesh.points_mm), dtype=np.int32)
        self.dof_of_point[mesh.cells[self.cell_order]] = self.space.dofmap.list

        self._weight = fem.Function(fem.functionspace(domain, ("DG", 0)))
        self._volume = fem.form(self._weight * ufl.TestFunction(self.space) * ufl.dx(degree=3))

        # Each cell's matrix is assembled once, on its own. Any diffusivity then only weighs them.
        apart = fem.functionspace(domain, ("DG", 1))
        form = ufl.dot(ufl.grad(ufl.TrialFunction(apart)), ufl.grad(ufl.TestFunction(apart)))
        rows = fem.assemble_matrix(fem.form(form * corner_measure(cell_type))).data.reshape(-1, corners)
        dofs = apart.dofmap.list[by_cell]  # a row holds the columns of its own cell, in rising order
        self._links, self._link_of_cell = _links(mesh.cells, rows[dofs[..., None], dofs.argsort().argsort()[:, None]])

        self.point_volumes_mm3 = self.weighted_volumes_mm3(np.ones(len(mesh.cells)))
        cell_volumes = fem.assemble_vector(fem.form(ufl.TestFunction(self._weight.function_space) * ufl.dx(degree=3)))
        self.cell_volumes_mm3 = cell_volumes.array[by_cell]
        if not (self.cell_volumes_mm3 > 0).all():
            raise SolverError("The disc's mesh has cells without volume. Mesh the disc again.")
        samples, weights = basix.make_quadrature(cell_type, 5, rule=basix.QuadratureType.gauss_jacobi)
        self._sampling = self.space.element.basix_element.tabulate(0, samples)[0, :, :, 0].T
        self._sample_shares = weights / weights.sum()
        self._corners = np.ascontiguousarray(mesh.cells.T, dtype=np.intp)

    def diffusion_matrix(self, cell_diffusivity_mm2_s: Floats) -> sparse.csr_array:
        """∫ D ∇φi·∇φj, in mm³/s."""
        links = self._links
        upper = sparse.csr_array(
            (self._link_of_cell @ cell_diffusivity_mm2_s, links.indices, links.indptr), links.shape
        )
        between = upper + upper.T
        return between - sparse.diags_array(between.sum(axis=1), format="csr")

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
