"""Two blocks pressed together: the problems with exact answers, against which the solver is verified."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from anatomy.generic_joint import rounded_grid
from anatomy.model import Floats, Indices
from fem.layers import stack
from fem.problem import ContactPair, ContactProblem, Material
from fem.settings import SolverSettings
from fem.solver import ContactSolver

type Block = tuple[Floats, Indices]  # sheets (levels, n, 3) from the bottom up, and their triangles


def block(cells: int, heights_mm: Floats, spacing: Callable[[Floats], Floats] = np.asarray) -> Block:
    """A block over x and y from `spacing`(0) to `spacing`(1), with an even number of `cells` along each."""
    grid, triangles, _ = rounded_grid(cells, cells, 1, 0)
    plan = spacing((grid + 1) / 2)
    return np.array([np.c_[plan, np.full(len(plan), height)] for height in heights_mm]), triangles


def press(upper: Block, lower: Block, materials: tuple[Material, Material], *, confined: bool) -> ContactProblem:
    """The lower block's base is the condyle, and the upper block's top is held.

    Both slide on the planes x = 0 and y = 0, and on the two opposite sides if `confined`.
    """
    (upper_points, upper_cells), (lower_points, lower_cells) = stack(*upper), stack(*lower)
    points = np.vstack([upper_points, lower_points])
    start, upper_sheet, lower_sheet = len(upper_points), upper[0].shape[1], lower[0].shape[1]
    fixed = np.isclose(points, 0) | (confined & np.isclose(points, points.max(axis=0)))
    fixed[:, 2] = False
    fixed[start - upper_sheet : start, 2] = True
    return ContactProblem(
        points_mm=points,
        tetrahedra=np.vstack([upper_cells, start + lower_cells]),
        part=np.repeat([0, 1], [len(upper_cells), len(lower_cells)]),
        materials=materials,
        pairs=(ContactPair("condyle", upper[1][:, ::-1], len(points) - lower_sheet + lower[1]),),
        fixed=fixed,
        condyle_nodes=start + np.arange(lower_sheet),
    )


def hertz_quarter(cells: int, material: Material, radius_mm: float, extent_mm: float) -> ContactProblem:
    """A quarter of a ball under a half space, both finest near the axis. Their meshes do not match."""

    def graded(share: Floats) -> Floats:
        return extent_mm * np.sinh(5 * share) / np.sinh(5)

    depths = graded(np.linspace(0, 1, cells + 1))
    ball, triangles = block(cells + 2, -depths[::-1], graded)
    ball[..., 2] -= (ball[..., :2] ** 2).sum(axis=-1).clip(max=(extent_mm / 3) ** 2) / (2 * radius_mm)
    materials = (material, replace(material, name="ball"))
    return press(block(cells, depths, graded), (ball, triangles), materials, confined=False)


def hertz_errors(cells: int) -> Floats:
    """The worst relative errors of contact radius and of peak pressure, over three loads on Hertz's problem."""
    material, radius_mm, contact_mm = Material("disc", 5.4, 0.4), 100.0, np.array([1.0, 1.25, 1.5])
    modulus_mpa = material.young_mpa / (2 * (1 - material.poisson**2))
    loads_n = 4 * modulus_mpa * contact_mm**3 / (3 * radius_mm)
    solver = ContactSolver(hertz_quarter(cells, material, radius_mm, 40.0), SolverSettings(penalty_n_per_mm3=2000))
    states = [each.pairs[0] for each in solver.solve([np.array([0, 0, load / 4]) for load in loads_n])]
    radii = np.sqrt([4 * each.area_mm2 / np.pi for each in states])
    peaks = np.array([each.peak_pressure_mpa for each in states])
    return np.abs([radii / contact_mm - 1, peaks / (1.5 * loads_n / (np.pi * contact_mm**2)) - 1]).max(axis=1)
