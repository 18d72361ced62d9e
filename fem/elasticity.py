"""The tissues' stored energy in UFL, and what dolfinx assembles from it, in the problem's own numbering."""

from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from anatomy.model import Floats, Indices
from fem.engines import importing_engines
from fem.problem import ContactProblem

with importing_engines():
    import basix.ufl
    import ufl
    from dolfinx import fem, mesh
    from mpi4py import MPI

type Expression = Any


def linear_energy(gradient: Expression, shear: Expression, lame: Expression) -> Expression:
    """ψ = μ ε:ε + λ/2 (tr ε)²."""
    strain = ufl.sym(gradient)
    return shear * ufl.inner(strain, strain) + lame / 2 * ufl.tr(strain) ** 2


def neo_hookean_energy(gradient: Expression, shear: Expression, lame: Expression) -> Expression:
    """ψ = μ/2 (F:F − 3) − μ ln J + λ/2 (ln J)², which is FEBio's "neo-Hookean" and tends to the linear law."""
    deformation = ufl.Identity(3) + gradient
    log_volume = ufl.ln(ufl.det(deformation))
    return shear / 2 * (ufl.inner(deformation, deformation) - 3) - shear * log_volume + lame / 2 * log_volume**2


def definite_tangent(gradient: Expression, shear: Expression, lame: Expression) -> Expression:
    """The neo-Hookean tangent without the stress's own stiffness, which can make it indefinite. Exact at rest."""
    deformation = ufl.Identity(3) + gradient
    trial, test = (
        ufl.sym(ufl.grad(each(NODAL)) * ufl.inv(deformation)) for each in (ufl.TrialFunction, ufl.TestFunction)
    )
    stiffened = shear - lame * ufl.min_value(ufl.ln(ufl.det(deformation)), 0)
    return 2 * stiffened * ufl.inner(trial, test) + lame * ufl.tr(trial) * ufl.tr(test)


DOMAIN = ufl.Mesh(basix.ufl.element("Lagrange", "tetrahedron", 1, shape=(3,)))
# Displacement; shear and Lamé moduli; and displacement gradient, stress and energy density side by side.
NODAL, MODULI, FIELDS = (
    ufl.FunctionSpace(DOMAIN, basix.ufl.element(family, "tetrahedron", degree, shape=(size,)))
    for family, degree, size in (("Lagrange", 1, 3), ("DG", 0, 2), ("DG", 0, 19))
)
DISPLACEMENT, MATERIAL = ufl.Coefficient(NODAL), ufl.Coefficient(MODULI)
FORMS = ("force", "stiffness", "fields")


@cache
def compiled(name: str, finite_strain: bool) -> Any:
    """One form, for any mesh and materials."""
    gradient = ufl.variable(ufl.grad(DISPLACEMENT))
    energy = (neo_hookean_energy if finite_strain else linear_energy)(gradient, MATERIAL[0], MATERIAL[1])
    stress = ufl.diff(energy, gradient)
    dx = ufl.dx(degree=0)
    form = ufl.inner(stress, ufl.grad(ufl.TestFunction(NODAL))) * dx
    if name == "stiffness" and finite_strain:
        form = definite_tangent(gradient, MATERIAL[0], MATERIAL[1]) * dx
    elif name == "stiffness":
        form = ufl.derivative(form, DISPLACEMENT)
    elif name == "fields":
        entries = [tensor[i, j] for tensor in (gradient, stress) for i in range(3) for j in range(3)]
        form = ufl.inner(ufl.as_vector([*entries, energy]), ufl.TestFunction(FIELDS)) / ufl.CellVolume(DOMAIN) * dx
    return fem.compile_form(MPI.COMM_SELF, form, {"scalar_type": np.float64})


class Elasticity:
    """Forces, stiffness and fields of every part. Displacements and forces are (points, 3)."""

    def __init__(self, problem: ContactProblem, *, finite_strain: bool) -> None:
        self.finite_strain = finite_strain
        cells = problem.tetrahedra.astype(np.int64)
        domain = mesh.create_mesh(MPI.COMM_SELF, cells, NODAL.ufl_element(), problem.points_mm)
        nodal, moduli, fields = (fem.functionspace(domain, each.ufl_element()) for each in (NODAL, MODULI, FIELDS))
        self._node_of = np.empty(len(problem.points_mm), dtype=np.int32)
        self._node_of[nodal.dofmap.list] = domain.geometry.input_global_indices[domain.geometry.dofmaps[0]]
        cell_of = np.argsort(domain.topology.original_cell_index)
        self._field_rows = fields.dofmap.list[cell_of, 0]

        self._displacement, material = fem.Function(nodal), fem.Function(moduli)
        by_part = np.array([(each.shear_mpa, each.lame_mpa) for each in problem.materials])
        material.x.array.reshape(-1, 2)[moduli.dofmap.list[cell_of, 0]] = by_part[problem.part]
        coefficients = {DISPLACEMENT: self._displacement, MATERIAL: material}
        self._force, self._stiffness, self._fields = (
            fem.create_form(compiled(name, finite_strain), spaces, domain, {}, coefficients, {})
            for name, spaces in zip(FORMS, ([nodal], [nodal, nodal], [fields]), strict=True)
        )

    def stiffness(self, displacement_mm: Floats) -> sparse.csr_array:
        """A positive stiffness matrix, (3 × points) square."""
        self._displacement.x.array[:] = displacement_mm[self._node_of].ravel()
        blocks = fem.assemble_matrix(self._stiffness).to_scipy()
        renumbered = sparse.bsr_array((blocks.data, self._node_of[blocks.indices], blocks.indptr), shape=blocks.shape)
        return renumbered.tocsr()[(3 * np.argsort(self._node_of)[:, None] + np.arange(3)).ravel()]

    def forces_n(self, displacement_mm: Floats) -> Floats:
        """The internal forces, which are not finite where a neo-Hookean element is inside out."""
        forces = np.empty_like(displacement_mm)
        forces[self._node_of] = self._assemble(self._force, displacement_mm).reshape(-1, 3)
        return forces

    def fields(self, displacement_mm: Floats, cells: Indices) -> tuple[Floats, Floats, Floats]:
        """Strain, Cauchy stress and energy per unloaded volume. Finite strain is U − I: change of length ÷ length."""
        values = self._assemble(self._fields, displacement_mm).reshape(-1, 19)[self._field_rows[cells]]
        gradient, stress, energy = values[:, :9].reshape(-1, 3, 3), values[:, 9:18].reshape(-1, 3, 3), values[:, 18]
        if not self.finite_strain:
            return (gradient + gradient.mT) / 2, stress.copy(), energy.copy()
        deformation = np.eye(3) + gradient
        squares, axes = np.linalg.eigh(deformation.mT @ deformation)
        strain = axes * (np.sqrt(squares) - 1)[:, None] @ axes.mT
        return strain, stress @ deformation.mT / np.linalg.det(deformation)[:, None, None], energy.copy()

    def _assemble(self, form: fem.Form, displacement_mm: Floats) -> Floats:
        self._displacement.x.array[:] = displacement_mm[self._node_of].ravel()
        return fem.assemble_vector(form).array
