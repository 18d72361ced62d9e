"""Frictionless sliding contact, by a semi-smooth quasi-Newton method on an augmented Lagrangian.

The contact law is p = k max(0, −gap), with k the penalty. A stiff k makes an ill-conditioned problem, so each round
solves p = max(0, λ/ρ − gap) / (1/ρ + 1/k) with a soft ρ and then sets λ = p, which converges to the same law. With ρ
near the tissue's own stiffness, the Newton matrix can leave out the coupling between the parts and go many steps
between factorisations: BFGS updates supply what it lacks.

Contact points and normals stay put during a step, which keeps that step's problem convex, and follow the sliding
between steps.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anatomy.model import Floats, Mask
from fem.elasticity import Elasticity
from fem.interface import Interface, PairState
from fem.problem import ContactProblem
from fem.settings import SolverSettings
from fem.system import System
from tmjlab.errors import SolverError

# ρ, as a multiple of the surface's own stiffness. Points outnumber nodes, and their λ converges more slowly.
AUGMENTATION = {"nodes": 1.5, "points": 3.0}
# Contact points go this share of the way to their new places after each step, and less once a solve has gone on long.
SLIDE_SHARE, SLIDE_STEPS = 0.6, 100
MEMORY = 25  # BFGS updates kept
GUIDE_N_PER_MM = 1e6  # holds the condyle on the load's line
MAX_MOVE_MM = 0.3  # of any node in one step, so that the search can follow
BALANCE = 5e-4  # the largest net force on any body, as a share of the load

# A factorisation costs about fifteen steps. It is renewed when it is old, or fairly old and the contact has changed.
OLD_STEPS, FAIRLY_OLD_STEPS, CHANGED_SHARE = 60, 30, 0.3
# In the Newton matrix only, an open gap has some stiffness: half of a closed one's if it is about to close, and a
# trace otherwise, so that a part which touches nothing yet is not singular.
ABOUT_TO_CLOSE_MM, TRACE = 0.03, 1e-3
CONDYLE_TRACE_N_PER_MM = 0.1

# A load continues a ramp if it lies this near the last two's line, and within this share of the last.
RAMP_ANGLE_DEG, RAMP_STEP_SHARE = 2.0, 0.4
RAMP_REACH = 2.0  # of the last step: extrapolating farther would magnify the two solutions' errors


@dataclass(frozen=True, eq=False)
class Solution:
    force_n: Floats
    displacement_mm: Floats  # (points, 3)
    condyle_shift_mm: Floats  # (3,)
    pairs: tuple[PairState, ...]
    spring_tension_n: Floats
    steps: int
    factorisations: int


class ContactSolver:
    """Solves one problem for any number of loads, each starting from those before it."""

    def __init__(self, problem: ContactProblem, settings: SolverSettings) -> None:
        self._problem, self._settings = problem, settings
        self.elasticity = Elasticity(problem, finite_strain=settings.material_law == "neo_hookean")
        self._system = System(problem, self.elasticity)
        young_mpa = problem.materials[0].young_mpa
        self._interfaces = [Interface(problem.points_mm, pair, young_mpa, settings) for pair in problem.pairs]
        self._splits = np.cumsum([len(each.stiffness_n_per_mm3) for each in self._interfaces])[:-1]
        surface_stiffness = np.concatenate([each.stiffness_n_per_mm3 for each in self._interfaces])
        self._soft = AUGMENTATION[settings.gap_at] * surface_stiffness
        self._series = 1 / (1 / self._soft + 1 / settings.penalty_n_per_mm3)
        self._multiplier: Floats = np.zeros_like(self._soft)
        self._touching: Mask = self._multiplier > 0  # at the last factorisation
        self._age = OLD_STEPS  # steps since then
        self._solved: list[tuple[Floats, Floats, Floats]] = []  # force, unknowns, pressure
        self._updates: deque[tuple[Floats, Floats, float]] = deque(maxlen=MEMORY)

    def solve(self, forces_n: Sequence[Floats]) -> list[Solution]:
        """Solutions in the order of the forces, which are solved from the lightest up."""
        order = sorted(range(len(forces_n)), key=lambda index: float(np.linalg.norm(forces_n[index])))
        solutions = {index: self._solve(np.asarray(forces_n[index], dtype=float)) for index in order}
        return [solutions[index] for index in range(len(forces_n))]

    def _solve(self, force_n: Floats) -> Solution:
        self._force_n, load_n = force_n, float(np.linalg.norm(force_n))
        across = np.eye(3) - np.outer(force_n, force_n) / load_n**2
        self._guide = across * (GUIDE_N_PER_MM if self._settings.condyle_freedom == "along_load" else 0)
        unknowns = self._continue_ramp(force_n)
        if unknowns is None:
            unknowns, self._age = self._start(force_n), OLD_STEPS
        self._move_to(unknowns)
        self._slide(1.0, search_afresh=True)
        factorisations, located = 0, False
        for steps in range(self._settings.max_steps):
            if self._age >= OLD_STEPS or (self._age >= FAIRLY_OLD_STEPS and self._changed_share() > CHANGED_SHARE):
                self._factorise(unknowns)
                factorisations, self._age = factorisations + 1, 0
            residual = self._residual()
            step = self._newton_step(residual)
            # Both errors are energies: what a step would release, and what an update of λ would store.
            pressure = self._pressure()
            step_error = -float(step @ residual)
            law_error = float((pressure - self._multiplier) ** 2 / self._soft @ self._covered_mm2)
            if not np.isfinite(step_error):
                break
            allowed = self._settings.tolerance**2 * float(unknowns @ self._elastic_n)
            unbalanced_n = np.abs(self._system.net_forces_n(residual) @ force_n).max() / load_n
            if max(abs(step_error), law_error) < allowed and unbalanced_n < BALANCE * load_n:
                if located:
                    self._solved.append((force_n, unknowns, pressure))
                    return self._solution(unknowns, steps, factorisations)
                # The answer must survive moving the contact points all the way, with a global search.
                self._slide(1.0, search_afresh=True)
                located = True
                continue
            unknowns = self._search_line(unknowns, step, residual)
            if step_error < law_error:
                self._multiplier = self._pressure()
            self._slide(SLIDE_SHARE / (1 + steps / SLIDE_STEPS))
            self._age, located = self._age + 1, False
        raise SolverError(
            f"Contact did not converge at {load_n:.3g} N: it stopped after {steps + 1} steps. "
            "Check that the load presses the condyle into the disc, or raise max_steps."
        )

    def _continue_ramp(self, force_n: Floats) -> Floats | None:
        """In a ramp of small steps, extrapolate the last two solutions. Their factorisation still serves."""
        if len(self._solved) < 2 or self.elasticity.finite_strain:
            return None
        forces, unknowns, pressures = (np.array(each) for each in zip(*self._solved[-2:], strict=True))
        sizes_n, load_n = np.linalg.norm(forces, axis=1), np.linalg.norm(force_n)
        last_step, step = np.diff(np.sqrt([*sizes_n, load_n]))
        in_line = (forces @ force_n > np.cos(np.radians(RAMP_ANGLE_DEG)) * sizes_n * load_n).all()
        if not (in_line and 0 < step <= RAMP_REACH * last_step and load_n <= (1 + RAMP_STEP_SHARE) * sizes_n[1]):
            return None
        weights = np.array([0, 1]) + np.array([-1, 1]) * step / last_step
        self._multiplier = (weights @ pressures).clip(0)
        return weights @ unknowns

    def _start(self, force_n: Floats) -> Floats:
        if not self._solved:
            self._multiplier = np.zeros_like(self._soft)
            return np.zeros(self._system.size)
        before, unknowns, pressure = min(self._solved, key=lambda each: float(np.linalg.norm(each[0] - force_n)))
        # In a thin layer, both the dent and the pressure grow about as the square root of the load.
        growth = float(np.sqrt(np.linalg.norm(force_n) / np.linalg.norm(before)))
        self._multiplier = pressure * growth
        # Scaling up could turn a neo-Hookean element inside out.
        return unknowns * min(growth, 1.0 if self.elasticity.finite_strain else 2.0)

    def _move_to(self, unknowns: Floats) -> None:
        self._elastic_n = self._system.elastic_forces_n(unknowns)
        self._condyle_n = self._guide @ unknowns[-3:] - self._force_n
        self._points_mm = self._problem.points_mm + self._system.displacement_mm(unknowns)

    def _measure(self) -> None:
        for each in self._interfaces:
            each.measure(self._points_mm)
        self._gap_mm = np.concatenate([each.gap_mm for each in self._interfaces])

    def _pressure(self) -> Floats:
        return self._series * np.maximum(0, self._multiplier / self._soft - self._gap_mm)

    def _by_pair(self, values: Floats) -> list[tuple[Interface, Floats]]:
        return list(zip(self._interfaces, np.split(values, self._splits), strict=True))

    def _residual(self) -> Floats:
        contact_n = np.zeros_like(self._points_mm)
        for each, pressure in self._by_pair(self._pressure()):
            each.add_forces(pressure, contact_n)
        residual = self._elastic_n - self._system.gather(contact_n)
        residual[-3:] += self._condyle_n
        return residual

    def _changed_share(self) -> float:
        touching = self._pressure() > 0
        return float((touching != self._touching).sum() / max(1, touching.sum()))

    def _slide(self, share: float, *, search_afresh: bool = False) -> None:
        for each in self._interfaces:
            if search_afresh:
                each.locate()
            each.slide(self._points_mm - self._problem.points_mm, share)
        self._covered_mm2 = np.concatenate([each.covered_mm2 for each in self._interfaces])
        self._measure()

    def _factorise(self, unknowns: Floats) -> None:
        slack_mm = self._gap_mm - self._multiplier / self._soft
        self._touching = slack_mm < 0
        share = np.where(self._touching, 1, TRACE + np.exp(-slack_mm.clip(0) / ABOUT_TO_CLOSE_MM) / 2)
        blocks = np.sum([each.node_stiffness(values) for each, values in self._by_pair(self._series * share)], axis=0)
        self._system.factorise(unknowns, blocks, self._guide + CONDYLE_TRACE_N_PER_MM * np.eye(3))
        self._updates.clear()

    def _newton_step(self, residual: Floats) -> Floats:
        step, shares = -residual, []
        for move, change, scale in reversed(self._updates):
            shares.append(scale * (move @ step))
            step -= shares[-1] * change
        step = self._system.factor.solve(step)
        for (move, change, scale), share in zip(self._updates, reversed(shares), strict=True):
            step += (share - scale * (change @ step)) * move
        return step

    def _search_line(self, unknowns: Floats, step: Floats, residual: Floats) -> Floats:
        """Shorten the step until it does not overshoot much, and learn the curvature along it."""
        start = float(step @ residual)
        length = MAX_MOVE_MM / max(MAX_MOVE_MM, float(np.abs(step).max()))
        for _ in range(20):
            moved = unknowns + length * step
            self._move_to(moved)
            self._measure()
            after = self._residual()
            slope = float(step @ after)
            if slope < -0.6 * start:
                break
            length *= float(np.clip(start / (start - slope), 0.1, 0.7)) if np.isfinite(slope) else 0.3
        else:
            self._updates.clear()
            self._move_to(unknowns)
            self._measure()
            return unknowns
        if slope - start > -0.01 * start * length:
            self._updates.append((length * step, after - residual, 1 / (length * (slope - start))))
        return moved

    def _solution(self, unknowns: Floats, steps: int, factorisations: int) -> Solution:
        return Solution(
            force_n=self._force_n,
            displacement_mm=self._system.displacement_mm(unknowns),
            condyle_shift_mm=unknowns[-3:].copy(),
            pairs=tuple(each.state(pressure) for each, pressure in self._by_pair(self._pressure())),
            spring_tension_n=self._problem.springs.stiffness_n_per_mm * (self._system.stretch @ unknowns),
            steps=steps,
            factorisations=factorisations,
        )
