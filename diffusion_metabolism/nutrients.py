"""Oxygen, glucose, lactate and ATP in the disc: at rest, and through clenching."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from diffusion_metabolism.assembly import Elements
from diffusion_metabolism.kinetics import DEFAULT_KINETICS, Kinetics, compile_rates
from diffusion_metabolism.loading import Loading, Transport, check_state, map_load, solute_transports
from diffusion_metabolism.phantoms import block
from diffusion_metabolism.refinement import refine
from diffusion_metabolism.results import LoadResponse, NutrientResult, Snapshot, TimeCourse
from diffusion_metabolism.settings import SECONDS_PER_HOUR, SOLUTES, SPECIES, Episode, NutrientSettings
from diffusion_metabolism.stepping import Metabolism, Solution
from fem.results import DiscMesh, DiscState
from tmjlab.errors import InputError, SolverError

MAX_MASS_BALANCE_ERROR = 1e-3
MAX_STEPS = 100_000
SHORTEST_PHASE_S = 0.001


@dataclass(frozen=True, eq=False)
class Phase:
    """A time under one load, or at rest."""

    duration_s: float
    state: DiscState | None = None


def solve_nutrients(
    disc: DiscMesh,
    states: Sequence[DiscState],
    settings: NutrientSettings | None = None,
    *,
    kinetics: Kinetics = DEFAULT_KINETICS,
    keep_frames: bool = False,
) -> NutrientResult:
    """The unloaded steady state, and from it the settings' schedule (a two-hour bite) under each state."""
    settings = settings or NutrientSettings()
    schedules = [clenching(state, settings.schedule) for state in states]
    return solve_schedules(disc, schedules, settings, kinetics=kinetics, keep_frames=keep_frames)


def solve_schedules(
    disc: DiscMesh,
    schedules: Sequence[Sequence[Phase]],
    settings: NutrientSettings | None = None,
    *,
    kinetics: Kinetics = DEFAULT_KINETICS,
    keep_frames: bool = False,
) -> NutrientResult:
    """The same for any phases, whose loads may differ. Each schedule starts from the unloaded steady state."""
    settings = settings or NutrientSettings()
    for phases in schedules:
        durations_s = [phase.duration_s for phase in phases]
        if not durations_s or not all(SHORTEST_PHASE_S <= duration_s < math.inf for duration_s in durations_s):
            raise InputError(f"A schedule needs at least one clench or rest, each of {SHORTEST_PHASE_S} s or more.")
        if sum(durations_s) > MAX_STEPS * settings.resolution.longest_step_s:
            raise InputError(f"A schedule of {sum(durations_s):g} s needs over {MAX_STEPS:,} steps. Shorten it.")
    states = {phase.state for phases in schedules for phase in phases if phase.state is not None}
    model = DiscModel(disc, states, settings, kinetics)
    loads = tuple(model.respond(phases, keep_frames=keep_frames) for phases in schedules)
    return NutrientResult(model.elements.mesh, model.volume_mm3, model.unloaded, loads)


def clenching(state: DiscState, episodes: Sequence[Episode]) -> list[Phase]:
    pairs = ([Phase(each.clench_s, state), Phase(each.rest_s)] * each.repeats for each in episodes)
    return [phase for pair in pairs for phase in pair if phase.duration_s > 0]


def warm_up() -> None:
    """Compile every form and kernel. Call it before starting workers, which would race to fill the same caches."""
    for layered in (True, False):
        solve_nutrients(block((0.5, 0.5, 0.5), (2, 2, 2), layered=layered), [])


class DiscModel:
    """One disc, refined and assembled once for all of its loads."""

    def __init__(
        self,
        disc: DiscMesh,
        states: Collection[DiscState],
        settings: NutrientSettings,
        kinetics: Kinetics = DEFAULT_KINETICS,
    ) -> None:
        for state in states:
            check_state(disc, state)
        self.disc, self.settings = disc, settings
        self.rates = compile_rates(kinetics, settings)
        self.fine = refine(disc, states, settings.resolution)
        self.elements = Elements(self.fine.mesh)
        self.volume_mm3 = float(self.elements.point_volumes_mm3.sum())
        self._at_rest = self.transports(self.loading(None))

    @cached_property
    def steady(self) -> Solution:
        return self.metabolism(self._at_rest).steady_state()

    @cached_property
    def unloaded(self) -> Snapshot:
        return self._snapshot(self.steady)

    def loading(self, state: DiscState | None) -> Loading:
        return map_load(self.disc, self.fine, self.elements, state, self.settings)

    def transports(self, loading: Loading) -> dict[str, Transport]:
        return solute_transports(self.elements, loading, self.settings)

    def metabolism(self, transports: dict[str, Transport]) -> Metabolism:
        return Metabolism(self.elements, transports, self.rates, self.settings.resolution)

    def respond(self, phases: Sequence[Phase], *, keep_frames: bool = False) -> LoadResponse:
        loadings = {state: self.loading(state) for state in {phase.state for phase in phases} if state is not None}
        start = final = self.unloaded
        snapshots, imbalance, guarded_mm3 = [start], 0.0, 0.0
        for solution in self._march(phases, loadings):
            final = self._snapshot(solution)
            snapshots.append(final if keep_frames else replace(final, fields={}))
            imbalance = max(imbalance, *(self._imbalance(name, final, solution) for name in SOLUTES))
            guarded = np.any(list(solution.guarded.values()), axis=0)
            guarded_mm3 = max(guarded_mm3, float(self.elements.point_volumes_mm3 @ guarded))
        if imbalance > MAX_MASS_BALANCE_ERROR:
            raise SolverError(
                f"The solutes' mass balance is out by {imbalance:.2%}. Lower the nutrient resolution's tolerance."
            )

        loaded = np.max([np.zeros(len(self.fine.mesh.cells)), *(each.loaded for each in loadings.values())], axis=0)
        loaded_shares = self.elements.weighted_volumes_mm3(loaded) / self.volume_mm3
        return LoadResponse(
            final=final,
            course=_time_course(snapshots),
            change_pct={name: 100 * (_ratio(final.mean[name], start.mean[name]) - 1) for name in SPECIES},
            loaded_mass_share={
                name: _ratio(float(loaded_shares @ start.fields[name]), start.mean[name]) for name in SPECIES
            },
            loaded_volume_share=float(loaded_shares.sum()),
            mass_balance_error=imbalance,
            guarded_volume_share=guarded_mm3 / self.volume_mm3,
            frames=tuple(snapshots) if keep_frames else (),
        )

    def _march(self, phases: Sequence[Phase], loadings: dict[DiscState, Loading]) -> Iterator[Solution]:
        transports = {None: self._at_rest} | {state: self.transports(each) for state, each in loadings.items()}
        solution = self.steady
        for phase in phases:
            # Guards that an earlier load needed are lifted, so that rest leads back to the same steady state.
            start = replace(solution, guarded=self.steady.guarded)
            for solution in self.metabolism(transports[phase.state]).advance(start, phase.duration_s):
                yield solution

    def _imbalance(self, solute: str, now: Snapshot, solution: Solution) -> float:
        initial = self.unloaded.mean[solute]
        return abs(now.mean[solute] - initial - solution.gained_nmol[solute] / self.volume_mm3) / initial

    def _snapshot(self, solution: Solution) -> Snapshot:
        elements, settings = self.elements, self.settings
        fields = dict(solution.fields_mmol_l)
        fields["atp"] = SECONDS_PER_HOUR * self.rates["atp"](fields, elements.mesh.points_mm, solution.time_s)[0]

        def share_below(solute: str, level_mmol_l: float) -> float:
            shares = elements.cell_shares_below(fields[solute], level_mmol_l)
            return float(np.average(shares, weights=elements.cell_volumes_mm3))

        return Snapshot(
            time_s=solution.time_s,
            fields=fields,
            mean={name: float(elements.point_volumes_mm3 @ fields[name]) / self.volume_mm3 for name in SPECIES},
            min_oxygen_mmol_l=float(fields["oxygen"].min()),
            min_glucose_mmol_l=float(fields["glucose"].min()),
            critical_oxygen_share=share_below("oxygen", settings.critical_oxygen_mmol_l),
            critical_glucose_share=share_below("glucose", settings.critical_glucose_mmol_l),
        )


def _ratio(part: float, whole: float) -> float:
    """NaN for a species that the rate laws never make."""
    return part / whole if whole else math.nan


def _time_course(snapshots: Sequence[Snapshot]) -> TimeCourse:
    return TimeCourse(
        time_s=np.array([each.time_s for each in snapshots]),
        mean={name: np.array([each.mean[name] for each in snapshots]) for name in SPECIES},
        min_oxygen_mmol_l=np.array([each.min_oxygen_mmol_l for each in snapshots]),
        min_glucose_mmol_l=np.array([each.min_glucose_mmol_l for each in snapshots]),
        critical_oxygen_share=np.array([each.critical_oxygen_share for each in snapshots]),
        critical_glucose_share=np.array([each.critical_glucose_share for each in snapshots]),
    )
