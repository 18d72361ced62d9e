"""One person through many cases. Each step runs once for all the cases that agree in what it reads."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from anatomy.model import SIDES, JointLoad, Mandible, Side
from anatomy.surgery import operate
from anatomy.surgery_settings import Operation
from diffusion_metabolism.results import NutrientMesh, Snapshot
from diffusion_metabolism.settings import SPECIES
from fem.results import ContactResult
from musculoskeletal.surgery import after_operation
from musculoskeletal.trial import Trial
from studies.cohort import Participant
from studies.settings import StudySettings
from studies.stages import bite, measure
from studies.sweeps.cases import Case
from tmjlab.errors import OutOfRangeError, TmjlabError

if TYPE_CHECKING:
    from fem.joint import Joint

CONTACT = ("contact_area_mm2", "mean_energy_density_mpa", "peak_pressure_mpa")
MINIMA = ("min_oxygen_mmol_l", "min_glucose_mmol_l")
OUTCOMES = {
    "bite": ("joint_force_n", "moment_arm_ratio"),
    "contact": CONTACT,
    "nutrients": (*(f"{species}_change_pct" for species in SPECIES), *MINIMA),
}


@dataclass(eq=False)
class JointCase:
    """One joint in one case, filled in stage by stage for as long as `row["status"]` is ok."""

    case: Case
    side: Side
    row: dict[str, Any]
    mandible: Mandible = field(init=False)  # after the case's operation
    load: JointLoad = field(init=False)
    joint: "Joint" = field(init=False)
    contact: ContactResult = field(init=False)
    nutrients: tuple[NutrientMesh, Snapshot] = field(init=False)

    @property
    def settings(self) -> StudySettings:
        return self.case.settings

    @property
    def operation(self) -> Operation:
        return self.settings.sweep.operation.on(self.side)

    @property
    def ok(self) -> bool:
        return bool(self.row["status"] == "ok")


def unsolved(person: Participant, cases: Sequence[Case]) -> list[JointCase]:
    def row(case: Case, side: Side) -> dict[str, Any]:
        load = {"bite_point": case.settings.protocol.bite_point, "bite_force_n": case.bite_force_n}
        return {"participant": person.name, "side": side, **load, **case.labels, "status": "ok", "message": ""}

    return [JointCase(case, side, row(case, side)) for case in cases for side in SIDES]


def evaluate(person: Participant, cases: Sequence[Case], stage: str) -> list[JointCase]:
    """Both joints of every case. A failure stops only the cases that share the step, whose earlier results stay."""
    everything = unsolved(person, cases)
    for same_jaw in _alike(everything, lambda each: each.settings.anatomy):
        with _attempt(same_jaw):
            mandible = measure.load(person, same_jaw[0].settings)
            for group in _alike(same_jaw, _reading_settings):
                with _attempt(group):
                    _bite(person, mandible, bite.trial_of(person, group[0].settings), group)
            for same_side in _alike(same_jaw, lambda each: each.side) if stage != "bite" else ():
                with _attempt(same_side):
                    _contact(person, mandible, same_side)
    if stage == "nutrients":
        for group in _alike(everything, lambda each: (id(each.joint), each.settings.nutrients)):
            with _attempt(group):
                _nutrients(group)
    return everything


def _reading_settings(each: JointCase) -> object:
    return each.settings.bite.emg, each.settings.bite.motion, each.settings.bite.trial


def _bite(person: Participant, mandible: Mandible, trial: Trial | None, joint_cases: list[JointCase]) -> None:
    for group in _alike(joint_cases, lambda each: (each.settings.bite, each.settings.sweep.operation)):
        with _attempt(group):
            settings, operated = group[0].settings, mandible
            model = bite.model_of(person, mandible, settings.bite)
            if (operation := settings.sweep.operation) != Operation():
                operated = operate(mandible, operation, settings.anatomy)
                model = after_operation(model, operated, operation)
            for same_bite in _alike(group, lambda each: (each.settings.protocol.bite_point, each.case.bite_force_n)):
                with _attempt(same_bite):
                    held = bite.held_bite(model, same_bite[0].case.bite_force_n, trial, same_bite[0].settings)
                    for each in same_bite:
                        each.mandible, each.load = operated, held.joint_loads[each.side]
                        each.row |= {
                            "joint_force_n": held.joint_force_n(each.side),
                            "moment_arm_ratio": held.moment_arm_ratio,
                            "attachments": held.attachments,
                        }


def _contact(person: Participant, mandible: Mandible, same_side: list[JointCase]) -> None:
    from fem.contact import solve_each  # a sweep of the bite alone needs no dolfinx
    from fem.joint import build_joint
    from studies.stages.discs import geometry_of

    def shape(each: JointCase) -> object:
        return each.settings.contact, each.operation.flatten_condyle_mm, each.operation.displace_disc_mm

    side = same_side[0].side
    geometry = geometry_of(person, mandible, side, same_side[0].settings)
    for group in _alike(same_side, shape):
        with _attempt(group):
            settings, operation = group[0].settings.contact, group[0].operation
            condyle = group[0].mandible.condyles[side] if operation.flatten_condyle_mm else None
            joint = build_joint(geometry, settings, new_condyle=condyle, disc_slip_mm=operation.displace_disc_mm)
            by_load = _alike(group, lambda each: each.load.force_n.tolist())
            for index, result in solve_each(joint, [same_load[0].load for same_load in by_load], settings):
                with _attempt(by_load[index]):
                    if isinstance(result, TmjlabError):
                        raise result
                    for each in by_load[index]:
                        each.joint, each.contact = joint, result
                        each.row |= {name: getattr(result, name) for name in (*CONTACT, "joint_geometry")}
                        if result.crushed:
                            each.row["message"] = "A sharp lip crushes a few elements of the disc, so it has no peak."


def _nutrients(group: list[JointCase]) -> None:
    from diffusion_metabolism.nutrients import solve_nutrients

    by_load = _alike(group, lambda each: id(each.contact))
    states = [same_load[0].contact.disc for same_load in by_load]
    result = solve_nutrients(group[0].joint.disc, states, group[0].settings.nutrients)
    for same_load, response in zip(by_load, result.loads, strict=True):
        for each in same_load:
            each.nutrients = result.mesh, response.final
            each.row |= {f"{species}_change_pct": change for species, change in response.change_pct.items()}
            each.row |= {name: getattr(response.final, name) for name in MINIMA}


def _alike(joint_cases: Sequence[JointCase], key: Callable[[JointCase], object]) -> list[list[JointCase]]:
    """Those that have not failed, in groups of equal key."""
    groups: dict[bytes, list[JointCase]] = {}
    for each in joint_cases:
        if each.ok:
            groups.setdefault(to_json(key(each)), []).append(each)
    return list(groups.values())


@contextmanager
def _attempt(group: Sequence[JointCase]) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # even a fault of ours must not cost the other cases their results
        status = "out_of_range" if isinstance(error, OutOfRangeError) else "failed"
        message = str(error) if isinstance(error, TmjlabError) else f"Unexpected {error!r}. Please report it."
        for each in group:
            if each.ok:
                each.row |= {"status": status, "message": message}
