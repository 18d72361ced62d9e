"""The three solutes together: their steady state, and their course through time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from anatomy.model import Floats, Mask
from diffusion_metabolism.assembly import Elements
from diffusion_metabolism.implicit import SoluteBalance, Storage
from diffusion_metabolism.kinetics import Rate
from diffusion_metabolism.loading import Transport
from diffusion_metabolism.settings import SOLUTES, Resolution
from tmjlab.errors import SolverError

MAX_SWEEPS = 200
STEP_GROWTH = 1.5  # two-step backward differences are stable below 1 + √2
FEWEST_STEPS = 4


@dataclass(frozen=True, eq=False)
class Solution:
    time_s: float
    fields_mmol_l: Mapping[str, Floats]
    gained_nmol: Mapping[str, float]  # inflow plus production since t = 0, for the mass balance
    guarded: Mapping[str, Mask]


def step_ends_s(duration_s: float, resolution: Resolution) -> Floats:
    """Times from 0 to the duration: short steps for oxygen's first minutes, then longer ones for glucose's hours."""
    times, step = [0.0], min(resolution.first_step_s, resolution.longest_step_s)
    while times[-1] < duration_s or len(times) <= FEWEST_STEPS:
        times.append(times[-1] + step)
        step = min(step * STEP_GROWTH, resolution.longest_step_s)
    steps = len(times) - 1
    positions = np.linspace(0, steps, steps * 2**resolution.halvings + 1)
    return np.interp(positions, np.arange(steps + 1), times) * (duration_s / times[-1])


class Metabolism:
    """The solutes under one load."""

    def __init__(
        self, elements: Elements, transports: Mapping[str, Transport], rates: Mapping[str, Rate], resolution: Resolution
    ) -> None:
        self.rates, self.resolution = rates, resolution
        self.points_mm, self.volumes_mm3 = elements.mesh.points_mm, elements.point_volumes_mm3
        self.balances = {
            name: SoluteBalance(name, transports[name], self.volumes_mm3, resolution.tolerance) for name in SOLUTES
        }

    def steady_state(self) -> Solution:
        surface = {
            name: np.full(len(self.points_mm), balance.transport.surface_mmol_l)
            for name, balance in self.balances.items()
        }
        fields = self._solve(surface, {name: Storage(0.0, surface[name]) for name in SOLUTES}, 0.0)
        return Solution(0.0, fields, dict.fromkeys(SOLUTES, 0.0), self._guarded())

    def advance(self, start: Solution, duration_s: float) -> Iterator[Solution]:
        """Second-order backward differences, begun with one backward Euler step."""
        for name, balance in self.balances.items():
            balance.guard(start.guarded[name])
        before = now = start
        for time_s in start.time_s + step_ends_s(duration_s, self.resolution)[1:]:
            step_s = time_s - now.time_s
            ratio = 0.0 if now is start else step_s / (now.time_s - before.time_s)
            storages, guesses, gained = {}, {}, {}
            for name in SOLUTES:
                values = now.fields_mmol_l[name]
                change = values - before.fields_mmol_l[name]
                # Where a solute is collapsing, two steps' history can be negative. One step's never is.
                own = ratio if (values + _memory(ratio) * change >= 0).all() else 0.0
                storages[name] = Storage((1 + 2 * own) / (1 + own) / step_s, values + _memory(own) * change)
                guesses[name] = np.maximum(values + ratio * change, values / 2)
                gained[name] = now.gained_nmol[name] + _memory(own) * (now.gained_nmol[name] - before.gained_nmol[name])
            fields = self._solve(guesses, storages, time_s)
            for name in SOLUTES:
                gained[name] += self._gain_nmol(name, fields, storages[name], time_s)
            before, now = now, Solution(float(time_s), fields, gained, self._guarded())
            yield now

    def _guarded(self) -> dict[str, Mask]:
        return {name: balance.guarded for name, balance in self.balances.items()}

    def _solve(
        self, guesses: Mapping[str, Floats], storages: Mapping[str, Storage], time_s: float
    ) -> dict[str, Floats]:
        """Solve one solute at a time, and again if one that it needs has moved. The default laws take one sweep."""
        fields, pending = dict(guesses), list(SOLUTES)
        for _ in range(MAX_SWEEPS * len(SOLUTES)):
            name = pending.pop(0)
            solved = self._solve_one(name, fields, storages[name], time_s)
            if not np.array_equal(solved, fields[name]):
                pending += [other for other in SOLUTES if name in self.rates[other].needs and other not in pending]
            fields[name] = solved
            if not pending:
                return fields
        raise SolverError(
            f"The solutes did not settle in {MAX_SWEEPS} sweeps. Their rate laws are coupled too strongly."
        )

    def _solve_one(self, name: str, fields: Mapping[str, Floats], storage: Storage, time_s: float) -> Floats:
        balance, rate = self.balances[name], self.rates[name]
        for needed in rate.needs:  # so that lactate leaves by the paths along which its glucose came
            balance.guard(self.balances[needed].guarded)
        free = balance.free
        local, points_mm = {each: values[free] for each, values in fields.items()}, self.points_mm[free]
        solved = np.full(len(self.points_mm), balance.transport.surface_mmol_l)
        solved[free] = balance.solve(
            local[name],
            lambda values: rate(local | {name: values}, points_mm, time_s),
            Storage(storage.rate_per_s, storage.history_mmol_l[free]),
        )
        return solved

    def _gain_nmol(self, name: str, fields: Mapping[str, Floats], storage: Storage, time_s: float) -> float:
        """One step's inflow and production at the free points, and what refilled the held ones."""
        balance, values = self.balances[name], fields[name]
        free, held = balance.free, balance.transport.held
        production = balance.volumes_mm3 @ self.rates[name](fields, self.points_mm, time_s)[0][free]
        refill = self.volumes_mm3[held] @ (values - storage.history_mmol_l)[held]
        return float((balance.inflow_nmol_s(values[free]) + production) / storage.rate_per_s + refill)


def _memory(ratio: float) -> float:
    """The weight of the last change in the history, when this step is `ratio` times the last."""
    return ratio**2 / (1 + 2 * ratio)
