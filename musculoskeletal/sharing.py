"""Muscle redundancy: of all activations that balance a bite, the nearest to a first estimate."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog, nnls

from anatomy.model import Floats

ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Demand:
    """Three linear functions, `of_activation @ a + of_bite × force + constant`, for activations a in [0, 1].

    The first is the moment about the line through the condyles, and must vanish. The others are each joint's push,
    and must not be negative.
    """

    of_activation: Floats  # (3, lines)
    of_bite: Floats  # (3,)
    constant: Floats  # (3,)

    def nearest_activations(self, force_n: float, estimate: Floats) -> Floats | None:
        """Minimise Σ(a − estimate)². None if no activations balance the bite."""
        scale = np.linalg.norm(self.of_activation, axis=1).clip(min=ROUNDING)
        rows, offsets = self.of_activation / scale[:, None], (self.of_bite * force_n + self.constant) / scale

        # Step onto the plane of zero moment. What remains is the shortest move within it that meets the limits.
        start = estimate - rows[0] * (rows[0] @ estimate + offsets[0])
        in_plane = np.eye(len(start)) - np.outer(rows[0], rows[0])
        limits = np.vstack([in_plane, -in_plane, rows[1:] @ in_plane])
        shortfall = np.concatenate([-start, start - 1, -(rows[1:] @ start + offsets[1:])])

        # Least distance programming as non-negative least squares (Lawson and Hanson 1974), which is exact.
        system, target = np.vstack([limits.T, shortfall]), np.append(np.zeros(len(start)), 1.0)
        misfit = system @ nnls(system, target, maxiter=20 * len(limits))[0] - target
        if misfit[-1] > -ROUNDING:
            return None
        move = -misfit[:-1] / misfit[-1]
        return (start + move).clip(0, 1) if (limits @ move >= shortfall - ROUNDING).all() else None

    def scaled_to_balance(self, force_n: float, estimate: Floats) -> Floats:
        """The estimate times the one gain that meets the moment, where such a gain exists."""
        made, needed = self.of_activation[0] @ estimate, -(self.of_bite[0] * force_n + self.constant[0])
        return estimate * (needed / made) if made * needed > 0 else estimate

    def bite_range_n(self) -> tuple[float, float] | None:
        """The least and the greatest bite that can be balanced, if any can."""
        rows = np.column_stack([self.of_activation, self.of_bite])
        bounds = [(0, 1)] * self.of_activation.shape[1] + [(0, np.inf)]
        bite = np.eye(len(bounds))[-1]
        least, greatest = (
            linprog(sign * bite, -rows[1:], self.constant[1:], rows[:1], -self.constant[:1], bounds) for sign in (1, -1)
        )
        return (least.fun, -greatest.fun if greatest.success else np.inf) if least.success else None
