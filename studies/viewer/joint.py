"""One joint, cut away in a sagittal plane, beside its whole disc seen from the condyle."""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyvista as pv

from anatomy.meshes import unit
from anatomy.model import SIDE_SIGN, Floats, Side
from studies.pictures.canvas import FAINT, INK, PALETTE
from studies.pictures.style import BONE, GEOMETRY
from studies.viewer.meshes import load_index, time_index
from studies.viewer.window import BONE_LOOK, MATTE, Person, Slider, View, colour_scale
from tmjlab.errors import InputError

CUT_SHARES = np.linspace(0.1, 0.9, 17)  # of the disc's width, from its lateral edge
FOSSA_LIFT_MM = 0.06
CARTILAGE, CUT_DISC = "#b9d3e0", "#d9dee3"
FIELD_LOOK = MATTE | {"ambient": 0.55, "diffuse": 0.5}  # little shade, which would falsify the colours


@dataclass(frozen=True)
class Field:
    title: str
    colours: str
    values: Callable[[pv.UnstructuredGrid], Floats]  # at the points or the cells


def _compression(grid: pv.UnstructuredGrid, tensor: str) -> Floats:
    load_n = np.asarray(grid.field_data["joint_force_n"])
    return -np.asarray(grid[tensor]).reshape(-1, 3, 3) @ load_n @ load_n / (load_n @ load_n)


CONTACT_FIELDS = {
    "pressure": Field("Contact pressure (MPa)", "YlOrRd", lambda grid: grid["pressure_mpa"]),
    "energy": Field("Strain energy density (kPa)", "YlOrRd", lambda grid: 1000 * grid["energy_density_mpa"]),
    "strain": Field("Compression along the load (%)", "YlOrRd", lambda grid: 100 * _compression(grid, "strain")),
    "stress": Field("Compressive stress along the load (MPa)", "YlOrRd", lambda grid: _compression(grid, "stress_mpa")),
    "displacement": Field("Displacement (mm)", "YlGnBu", lambda grid: np.linalg.norm(grid["displacement_mm"], axis=1)),
}
SOLUTE_FIELDS = {
    "oxygen": Field("Oxygen (mM)", "viridis", lambda grid: grid["oxygen_mmol_l"]),
    "glucose": Field("Glucose (mM)", "viridis", lambda grid: grid["glucose_mmol_l"]),
    "lactate": Field("Lactate (mM)", "magma", lambda grid: grid["lactate_mmol_l"]),
    "atp": Field("ATP production (mM/h)", "viridis", lambda grid: grid["atp_mmol_l_h"]),
}


class JointView(View):
    def __init__(
        self, person: Person, show: str, side: Side, bite_n: float | None, time_s: float | None, *, off_screen: bool
    ) -> None:
        super().__init__(person, off_screen=off_screen, panes=2)
        self.side, self.solutes = side, show in SOLUTE_FIELDS
        self.fields = SOLUTE_FIELDS if self.solutes else CONTACT_FIELDS
        self.times_s = person.times_s(side, bite_n) if self.solutes else [0.0]
        # The position of each slider.
        self.at = {
            "field": list(self.fields).index(show),
            "bite": load_index(person.bite_forces_n, bite_n),
            "time": time_index(self.times_s, time_s if self.solutes else None),
            "cut": len(CUT_SHARES) // 2,
        }
        disc = person.contact(side)
        self.geometry, self.parts = GEOMETRY[disc.field_data["joint_geometry"][0]], person.joint(side)
        if "fossa" in self.parts:  # it lies on the disc, and the two would flicker through each other
            self.parts["fossa"] = self.parts["fossa"].translate((0, 0, FOSSA_LIFT_MM))
        self.edges_mm = sorted(disc.bounds[2:4], key=abs, reverse=True)  # lateral, then medial
        # Colours keep one scale over all loads and times, that of the strongest bite.
        ends = [person.nutrients(side, time_s=at) for at in (0, None)] if self.solutes else [disc]
        self.most = {
            name: max(float(_at_points(grid, field)["value"].max()) for grid in ends)
            for name, field in self.fields.items()
        }
        self.draw()

        centre_mm, sign = np.array(disc.center), SIDE_SIGN[side]
        half_mm = 0.95 * max(np.ptp(disc.points, axis=0))
        self.plotter.subplot(0, 1)
        self._face_underside(disc.points, half_mm)
        self.plotter.subplot(0, 0)
        self.look(centre_mm - (0, 0, 3), half_mm)
        self.turn(70 * sign, 10)
        self.text("pane", "Cut away from the lateral side, undeformed", (0.22, 0.82), 9, FAINT)
        self.plotter.add_axes(color=FAINT, viewport=(0, 0.08, 0.28, 0.28), xlabel="front", ylabel="left", zlabel="up")

    def controls(self) -> list[Slider]:
        labels = {
            "bite": [f"{each:g} N bite" for each in self.person.bite_forces_n],
            "time": [f"{each / 60:.3g} min" for each in self.times_s],
            "field": list(self.fields),
            "cut": [f"cut at {each:.0%}" for each in CUT_SHARES],
        }
        return [Slider(name, own, self.at[name], partial(self.move, name)) for name, own in labels.items()]

    def move(self, slider: str, position: int) -> None:
        self.at[slider] = position
        try:
            self.draw()
        except InputError as error:  # a slider has nobody to raise it to
            self.plotter.subplot(0, 0)
            self.text("refusal", textwrap.fill(f"Not redrawn. {error}", 70), (0.03, 0.84), 10, PALETTE[1])

    def draw(self) -> None:
        name, field = list(self.fields.items())[self.at["field"]]
        bite_n, time_s = self.person.bite_forces_n[self.at["bite"]], self.times_s[self.at["time"]]
        person, add = self.person, self.plotter.add_mesh
        grid = person.nutrients(self.side, bite_n, time_s) if self.solutes else person.contact(self.side, bite_n)
        self.disc = _at_points(grid, field)
        skin = self.disc.extract_surface(algorithm="dataset_surface")
        y_mm = np.interp(CUT_SHARES[self.at["cut"]], (0, 1), self.edges_mm)
        plane = {"normal": (0, SIDE_SIGN[self.side], 0), "origin": (0, y_mm, 0)}
        paint = {"scalars": "value", "cmap": field.colours} | colour_scale(field.title, self.most[name], 0.2, 0.6)

        self.plotter.subplot(0, 1)
        for title in list(self.plotter.scalar_bars.keys()):
            self.plotter.remove_scalar_bar(title, render=False)
        add(skin, name="disc", split_sharp_edges=True, **FIELD_LOOK | paint)
        edge = skin.slice(**plane).tube(radius=0.025)
        add(edge, name="edge", color=INK, **MATTE)

        self.plotter.subplot(0, 0)
        paint["show_scalar_bar"] = False
        add(skin.clip(**plane), name="disc", split_sharp_edges=True, **FIELD_LOOK | paint)
        add(edge, name="edge", color=INK, **MATTE)
        inside = {"color": CUT_DISC} if name == "pressure" else paint  # pressure exists only on the faces
        add(self.disc.slice(**plane), name="cut", lighting=False, reset_camera=False, render=False, **inside)
        for part, surface in self.parts.items():
            self._draw_part(part, surface, plane)
        self.plotter.remove_actor("refusal", reset_camera=False, render=False)
        when = f", after {time_s / 60:.3g} min" if self.solutes else ""
        self.caption(f"{self.side} joint", f"{bite_n:g} N {person.bite_point} bite{when}; {self.geometry}")

    def _draw_part(self, name: str, surface: pv.PolyData, plane: Mapping[str, object]) -> None:
        look = BONE_LOOK if name == "condyle" else MATTE | {"color": CARTILAGE, "opacity": 0.45}
        kept, outline = surface.clip(**plane), surface.slice(**plane).strip(join=True, max_length=100_000)
        self.plotter.remove_actor([name, f"{name} cut"], reset_camera=False, render=False)
        if kept.n_cells:
            self.plotter.add_mesh(kept, name=name, **look)
        if outline.n_cells and name == "condyle":
            face = pv.PolyData(outline.points, faces=outline.lines).triangulate()
            self.plotter.add_mesh(
                face, name=f"{name} cut", color=tuple(0.97 * BONE), lighting=False, reset_camera=False, render=False
            )
        elif outline.n_cells:
            self.plotter.add_mesh(outline.tube(radius=0.04), name=f"{name} cut", color=FAINT, **MATTE)

    def _face_underside(self, points_mm: Floats, half_mm: float) -> None:
        """Square to the disc, however it is tilted, with the patient's front at the top."""
        self.text("pane", "The disc, seen from the condyle", (0.3, 0.82), 9, FAINT)
        centre_mm = points_mm.mean(axis=0)
        thinnest = np.linalg.eigh(np.cov(points_mm.T)).eigenvectors[:, 0]
        down = -np.sign(thinnest[2]) * thinnest
        front = unit(np.cross(down, (0, 1, 0)))
        lateral = SIDE_SIGN[self.side] * np.cross(front, down)
        self.look(centre_mm - 0.5 * front, half_mm, down, up=front)
        for text, way in {"front": front, "back": -front, "lateral": lateral, "medial": -lateral}.items():
            gap_mm = 1 if text in ("front", "back") else 2
            self.label(text, centre_mm + way * (((points_mm - centre_mm) @ way).max() + gap_mm), FAINT)


def _at_points(grid: pv.UnstructuredGrid, field: Field) -> pv.UnstructuredGrid:
    """A copy that holds only this field, as `value`."""
    bare = grid.copy(deep=False)
    bare.clear_data()
    bare["value"] = np.asarray(field.values(grid))
    return bare.cell_data_to_point_data()
