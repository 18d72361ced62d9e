"""One solute's implicit balance, solved so that no concentration is negative and none is clipped.

Linear elements keep the maximum principle only if no two points have a positive entry in the diffusion matrix, and
obtuse cells give such entries. Dropping them all would add diffusion everywhere. Here a point that goes negative is
*guarded*: its positive entries move to the diagonal, which conserves mass, and the balance is solved again. A guarded
point cannot be the negative minimum, so every round guards a new point, and the last has no negative value.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from anatomy.model import Floats, Mask
from diffusion_metabolism.loading import Transport
from diffusion_metabolism.network import Network
from tmjlab.errors import OutOfRangeError, SolverError

MAX_NEWTON_STEPS = 60
ROUND_OFF = 1e-14

type Source = Callable[[Floats], tuple[Floats, Floats]]  # concentrations to production and its slope


@dataclass(frozen=True, eq=False)
class Storage:
    """The time derivative, as rate_per_s × (c − history). The history is nowhere negative."""

    rate_per_s: float
    history_mmol_l: Floats


class SoluteBalance:
    """storage + diffusion = exchange + production, at every point that is not held at the surface value."""

    def __init__(self, name: str, transport: Transport, volumes_mm3: Floats, tolerance: float) -> None:
        self.name, self.transport, self.tolerance = name, transport, tolerance
        self.free = np.flatnonzero(~transport.held)
        self.volumes_mm3 = volumes_mm3[self.free]
        self.guarded: Mask = np.zeros(len(volumes_mm3), dtype=bool)
        self._restrict(transport.diffusion)

    def guard(self, points: Mask) -> None:
        if not (points & ~self.guarded).any():
            return
        self.guarded = self.guarded | points
        entries = self.transport.diffusion.tocoo()
        rows, columns = entries.coords
        wrong = (entries.data > 0) & (rows != columns) & (self.guarded[rows] | self.guarded[columns])
        moved = sparse.csr_array((entries.data[wrong], (rows[wrong], columns[wrong])), shape=entries.shape)
        self._restrict(self.transport.diffusion - moved + sparse.diags_array(moved.sum(axis=1)))

    def inflow_nmol_s(self, free_mmol_l: Floats) -> float:
        """From the surface to the free points."""
        return float(self._to_surface @ (self.transport.surface_mmol_l - free_mmol_l))

    def solve(self, guess_mmol_l: Floats, source: Source, storage: Storage) -> Floats:
        """All arrays are over the free points."""
        values = guess_mmol_l
        while True:
            values = self._newton(values, source, storage)
            negative = values < 0
            if not negative.any():
                return values
            if self.guarded[self.free[negative]].all():
                return self._solve_exactly(negative, values, source, storage)
            self.guard(np.bincount(self.free[negative], minlength=len(self.guarded)) > 0)

    def _restrict(self, diffusion: sparse.csr_array) -> None:
        rows = diffusion[self.free]
        exchange = self.transport.exchange_mm3_s[self.free]
        self._matrix = sparse.csr_array(rows[:, self.free] + sparse.diags_array(exchange))
        self._to_surface = exchange - rows @ self.transport.held.astype(float)
        self._network = Network(self._matrix)

    def _newton(self, values: Floats, source: Source, storage: Storage) -> Floats:
        supply = self._to_surface * self.transport.surface_mmol_l
        holding = storage.rate_per_s * self.volumes_mm3

        def imbalance(trial: Floats) -> tuple[Floats, Floats, float]:
            # An iterate may dip below zero, where the law continues along its tangent and so meets no pole.
            production, slope = source(np.maximum(trial, 0))
            made = self.volumes_mm3 * (production + slope * np.minimum(trial, 0))
            residual = self._network.times(trial) + holding * (trial - storage.history_mmol_l) - supply - made
            allowed = self.tolerance * (np.abs(made).sum() + holding @ np.abs(trial))
            return residual, slope, allowed + ROUND_OFF * (self._network.diagonal @ np.abs(trial))

        residual, slope, allowed = imbalance(values)
        for _ in range(MAX_NEWTON_STEPS):
            size = np.abs(residual).sum()
            if size <= allowed:
                return values
            reduction = np.clip(0.3 * allowed / size, 1e-3, 0.3)
            step = self._network.solve(holding + self.volumes_mm3 * np.maximum(-slope, 0), residual, reduction)
            for damping in 0.5 ** np.arange(8):
                trial = values - damping * step
                residual, slope, allowed = imbalance(trial)
                if np.abs(residual).sum() < size:
                    break
            values = trial
        raise SolverError(
            f"The balance of {self.name} did not converge in {MAX_NEWTON_STEPS} Newton steps. Check that its rate law "
            "is smooth and has a steady state, or shorten the nutrient resolution's longest_step_s."
        )

    def _solve_exactly(self, block: Mask, values: Floats, source: Source, storage: Storage) -> Floats:
        """Solve directly at guarded points that iteration left a hair below zero.

        Their block is an M-matrix with no negative term on its right, so elimination only adds like signs.
        """
        rest = np.where(block, 0, values)
        production, slope = source(rest)
        if (production[block] < 0).any():
            raise OutOfRangeError(
                f"The rate law takes up {self.name} where none is left. Use a law whose uptake falls to zero with "
                "the concentration, such as Michaelis-Menten."
            )
        rows, volumes = self._matrix[np.flatnonzero(block)], self.volumes_mm3[block]
        matrix = rows[:, block] + sparse.diags_array(volumes * (storage.rate_per_s + np.maximum(-slope[block], 0)))
        right = volumes * (storage.rate_per_s * storage.history_mmol_l[block] + production[block]) - rows @ rest
        rest[block] = spsolve(matrix.tocsc(), right + self._to_surface[block] * self.transport.surface_mmol_l)
        if not (rest >= 0).all():
            raise SolverError(f"{self.name} stayed negative on this disc's mesh. Mesh the disc again.")
        return rest
