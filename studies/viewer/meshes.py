"""One person's results as PyVista meshes, in mm in the jaw frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyvista as pv

from anatomy.meshes import to_polydata
from anatomy.model import REGIONS, Side
from diffusion_metabolism.export import to_grid
from diffusion_metabolism.results import Snapshot
from studies.pictures.forces import reactions
from studies.results import LoadedJoint, PersonResults
from tmjlab.errors import InputError

if TYPE_CHECKING:
    from musculoskeletal.bite import BiteResult

MAX_FRAMES = 500  # each takes about 1 MB
REPLAY_TOLERANCE = 1e-3  # of a field's largest value


def load_index(loads_n: Sequence[float], bite_n: float | None) -> int:
    """The strongest bite, unless one is named. Nothing is interpolated between loads."""
    if bite_n is None:
        return len(loads_n) - 1
    if bite_n not in loads_n:
        solved = ", ".join(f"{each:g}" for each in loads_n)
        raise InputError(f"There is no result for a bite of {bite_n:g} N. Choose from {solved}.")
    return list(loads_n).index(bite_n)


def time_index(times_s: Sequence[float], time_s: float | None) -> int:
    """The end, or the time step nearest to `time_s`."""
    if time_s is None:
        return len(times_s) - 1
    if not 0 <= time_s <= times_s[-1] * (1 + 1e-6):
        raise InputError(f"{time_s / 60:g} min is outside the simulation. Choose from 0 to {times_s[-1] / 60:g} min.")
    return int(np.abs(np.subtract(times_s, time_s)).argmin())


@dataclass(frozen=True, eq=False)
class PersonMeshes:
    """`bite_n` is one of `bite_forces_n`, and the strongest if it is left out."""

    results: PersonResults
    caution: str
    saliency_doubt: str = ""
    _replays: dict[tuple[Side, int], tuple[Snapshot, ...]] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        return self.results.name

    @property
    def bite_point(self) -> str:
        return self.results.settings.protocol.bite_point

    @property
    def bite_forces_n(self) -> tuple[float, ...]:
        return self.results.settings.protocol.bite_forces_n

    def jaw(self) -> pv.PolyData:
        """With `region` at each point, an index into the field data `region_names`."""
        mandible = self._of("measure", self.results.mandible())
        mesh = to_polydata(mandible.surface)
        mesh["region"], mesh.field_data["region_names"] = mandible.regions, list(REGIONS)
        return mesh

    def saliency(self) -> pv.PolyData:
        """The jaw, with `grad_cam`."""
        mesh = self.jaw()
        mesh["grad_cam"] = self._of("classify", self.results.saliency())
        return mesh

    def landmarks(self) -> pd.DataFrame:
        marks = self._of("measure", self.results.mandible()).landmarks
        table = pd.DataFrame.from_dict(dict(marks.points_mm), "index", columns=["x_mm", "y_mm", "z_mm"])
        return table.assign(corrected=table.index.isin(marks.given)).rename_axis("landmark")

    def muscles(self, bite_n: float | None = None) -> pv.PolyData:
        """A line from each insertion to its origin, with the teeth together, and its `force_n` and `activation`."""
        bite, lines = self._bite(bite_n), self._of("bite", self.results.jaw_model()).lines
        mesh = pv.line_segments_from_points(np.concatenate([(each.insertion_mm, each.origin_mm) for each in lines]))
        mesh.cell_data.update(
            {"muscle": list(bite.muscle_names), "force_n": bite.muscle_forces_n, "activation": bite.activations}
        )
        mesh.field_data["attachments"] = [bite.attachments]
        return mesh

    def forces(self, bite_n: float | None = None) -> pv.PolyData:
        """A point at the bite and at each joint, with its `name` and the vector `force_n` on the mandible."""
        found = reactions(self._of("measure", self.results.mandible()).landmarks, self._bite(bite_n))
        mesh = pv.PolyData(np.array([each.point_mm for each in found]))
        mesh["name"], mesh["force_n"] = [each.name for each in found], np.array([each.force_n for each in found])
        return mesh

    def joint(self, side: Side) -> dict[str, pv.PolyData]:
        """The surfaces round the disc, at first touch: `condyle`, its `cartilage`, and the `fossa`."""
        joint = self._joint(side).joint
        condyle = to_polydata(self._of("measure", self.results.mandible()).condyles[side])
        return {
            "condyle": condyle.translate(joint.condyle_shift_mm),
            "cartilage": to_polydata(joint.condylar_cartilage),
            "fossa": to_polydata(joint.fossa_cartilage),
        }

    def contact(self, side: Side, bite_n: float | None = None) -> pv.UnstructuredGrid:
        """The undeformed disc, with its pressure, displacement, strain, stress and energy density."""
        from fem.export import contact_grid

        loaded = self._joint(side)
        return contact_grid(loaded.joint, loaded.bites[load_index(self.bite_forces_n, bite_n)])

    def times_s(self, side: Side, bite_n: float | None = None) -> list[float]:
        """Of the nutrient solver's steps."""
        result = self._of(f"{side} nutrients", self.results.nutrients(side))
        return result.loads[load_index(self.bite_forces_n, bite_n)].course.time_s.tolist()

    def nutrients(self, side: Side, bite_n: float | None = None, time_s: float | None = None) -> pv.UnstructuredGrid:
        """The disc with its solutes and ATP, at the end or at the step nearest `time_s`, which is in its field data.

        A study stores the start and the end. The steps between are solved again, once for each load.
        """
        result = self._of(f"{side} nutrients", self.results.nutrients(side))
        number = load_index(self.bite_forces_n, bite_n)
        load = result.loads[number]
        last = len(load.course.time_s) - 1
        step = time_index(load.course.time_s.tolist(), time_s)
        snapshot = {0: result.unloaded, last: load.final}.get(step) or self._replay(side, number, load.final, last)[
            step
        ]
        grid = to_grid(result.mesh, snapshot)
        grid.field_data["time_s"] = [snapshot.time_s]
        return grid

    def _replay(self, side: Side, number: int, final: Snapshot, steps: int) -> tuple[Snapshot, ...]:
        if (side, number) in self._replays:
            return self._replays[side, number]
        if steps > MAX_FRAMES:
            raise InputError(f"The schedule has {steps} steps, over the {MAX_FRAMES} shown. Choose its start or end.")
        from diffusion_metabolism.nutrients import DiscModel, clenching

        loaded, settings = self._joint(side), self.results.settings.nutrients
        states = [bite.disc for bite in loaded.bites]  # all of them, since the mesh is refined wherever any touches
        phases = clenching(states[number], settings.schedule)
        frames = DiscModel(loaded.joint.disc, states, settings).respond(phases, keep_frames=True).frames
        if len(frames) != steps + 1 or not _same_fields(frames[-1], final):
            raise InputError(f"{self.name}: this tmjlab does not reproduce the stored nutrients. Run the study again.")
        return self._replays.setdefault((side, number), frames)

    def _bite(self, bite_n: float | None) -> "BiteResult":
        return self._of("bite", self.results.bites())[load_index(self.bite_forces_n, bite_n)]

    def _joint(self, side: Side) -> LoadedJoint:
        return self._of(f"{side} contact", self.results.joint(side))

    def _of[T](self, stage: str, result: T | None) -> T:
        if result is None:
            raise InputError(f"{self.name} has no {stage} result: see status.csv, and run that stage.")
        return result


def _same_fields(replayed: Snapshot, stored: Snapshot) -> bool:
    return all(
        values.shape == replayed.fields[name].shape
        and np.abs(replayed.fields[name] - values).max() <= REPLAY_TOLERANCE * values.max()
        for name, values in stored.fields.items()
    )
