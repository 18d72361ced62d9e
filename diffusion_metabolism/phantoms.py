"""Generated discs and loads with known answers, for checking the solver and trying rate laws."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from anatomy.model import Floats
from fem.results import DiscMesh, DiscState


def block(size_mm: tuple[float, float, float], cells: tuple[int, int, int], *, layered: bool = True) -> DiscMesh:
    """A box with a corner at the origin and its lower face at z = 0."""
    axes = [np.linspace(0, size, count + 1) for size, count in zip(size_mm, cells, strict=True)]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    index = np.arange(points[..., 0].size).reshape(points.shape[:3])
    first, last = index[:-1, :-1], index[1:, 1:]
    levels = np.vstack(
        [
            np.stack([first, between, last], axis=-1).reshape(-1, cells[2] + 1, 3)
            for between in (index[1:, :-1], index[:-1, 1:])
        ]
    )
    wedges = np.concatenate([levels[:, :-1], levels[:, 1:]], axis=-1)
    tetrahedra = wedges[..., [[0, 1, 2, 5], [0, 1, 4, 5], [0, 3, 4, 5]]].reshape(-1, 4)
    disc = DiscMesh(points.reshape(-1, 3), tetrahedra, levels[:, 0], levels[:, -1])
    return replace(disc, columns=index.reshape(-1, cells[2] + 1)) if layered else disc


def pressed(
    disc: DiscMesh, touches: Callable[[Floats], Floats], *, strain: float = 0.0, stress_mpa: float = 0.0
) -> DiscState:
    """Even compression along z. `touches` says which of the points (..., 3) on the lower face meet the condyle."""
    along = np.tile(np.diag([0.0, 0.0, -1.0]), (len(disc.tetrahedra), 1, 1))
    across, up = np.meshgrid(*[(np.arange(40) + 0.5) / 40] * 2)
    weights = np.column_stack([across.ravel(), up.ravel()])
    weights[weights.sum(axis=1) > 1] = 1 - weights[weights.sum(axis=1) > 1]
    weights = np.column_stack([weights, 1 - weights.sum(axis=1)])
    shares = np.mean(touches(weights @ disc.points_mm[disc.lower_triangles]), axis=1)
    return DiscState(
        load_direction=np.array([0.0, 0.0, 1.0]),
        displacement_mm=-strain * disc.points_mm * [0, 0, 1],
        strain=strain * along,
        stress_mpa=stress_mpa * along,
        energy_density_mpa=np.full(len(along), strain * stress_mpa / 2),
        lower_pressure_mpa=stress_mpa * shares,
        upper_pressure_mpa=np.zeros(len(disc.upper_triangles)),
        lower_contact_share=shares,
        upper_contact_share=np.zeros(len(disc.upper_triangles)),
    )
