"""The whole jaw: its landmarks, regions or saliency, or its muscles and the forces on it."""

import numpy as np
import pyvista as pv
from matplotlib.colors import ListedColormap

from anatomy.model import MIDLINE_LANDMARKS, REGIONS, SIDE_SIGN, Side
from studies.pictures.canvas import FAINT, PALETTE
from studies.pictures.forces import LONGEST_ARROW_MM
from studies.pictures.style import LENGTH_LINES, REGION_COLOURS, saliency_colours
from studies.viewer.meshes import load_index
from studies.viewer.window import BONE_LOOK, MATTE, Person, Slider, View, colour_scale

# Where each landmark's label stands from it, in mm: forward, outward and up.
LABEL_PLACES_MM = {
    "condylion": (-8, 0, 5),
    "lateral_pole": (-16, 0, 0),
    "medial_pole": (9, 0, 11),
    "sigmoid_notch": (0, 4, -5),
    "coronoid": (3, 0, 5),
    "ramus_front": (12, 0, 5),
    "ramus_back": (-15, 0, 0),
    "gonion": (-8, 0, -5),
    "molar": (0, 0, 5),
    "incisor": (10, 0, 3),
    "pogonion": (16, 0, 2),
    "gnathion": (17, 0, -1),
    "menton": (0, 0, -6),
}
IN_FRONT = (0, -66000)  # a depth offset that lifts an actor over all others


class JawView(View):
    def __init__(self, person: Person, show: str, side: Side, bite_n: float | None, *, off_screen: bool) -> None:
        super().__init__(person, off_screen=off_screen)
        self.side, self.bite = side, load_index(person.bite_forces_n, bite_n)
        self.with_muscles = show == "muscles"
        bone = person.saliency() if show == "saliency" else person.jaw()
        if show == "saliency":
            self._saliency(bone)
        elif show == "regions" and "region" in bone.point_data:
            self._regions(bone)
        else:
            self.plotter.add_mesh(bone, **BONE_LOOK)
            self.caption("mandible", "")
        if show == "landmarks":
            self._landmarks()
        if self.with_muscles:
            self._strongest = (
                person.muscles()["force_n"].max(),
                np.linalg.norm(person.forces()["force_n"], axis=1).max(),
            )
            self.set_bite(self.bite)
        low, high = np.reshape(self.plotter.bounds, (3, 2)).T
        reach_mm = np.linalg.norm(high - low)
        self.look((low + high) / 2 + (0, 0, 4), (0.49 if self.with_muscles else 0.43) * reach_mm)
        self.turn(55 * SIDE_SIGN[side], 15)
        axes = {"xlabel": "front", "ylabel": "left", "zlabel": "up", "label_size": (0.3, 0.12)}
        if show != "saliency" or "region_names" in bone.field_data:  # format 1 kept saliency in the scan's axes
            self.plotter.add_axes(color=FAINT, viewport=(0.84, 0.02, 1, 0.24), **axes)

    def controls(self) -> list[Slider]:
        labels = [f"{each:g} N bite" for each in self.person.bite_forces_n]
        return [Slider("bite", labels, self.bite, self.set_bite)] if self.with_muscles else []

    def set_bite(self, number: int) -> None:
        """Widths, colours and lengths keep the scale of the strongest bite."""
        self.bite, bite_n = number, self.person.bite_forces_n[number]
        lines, forces = self.person.muscles(bite_n), self.person.forces(bite_n)
        muscle_n, reaction_n = self._strongest
        attachments, lines = lines.field_data["attachments"][0], lines.cell_data_to_point_data()
        lines["radius_mm"] = 0.3 + 1.7 * np.sqrt(lines["force_n"].clip(0) / muscle_n)
        self.plotter.add_mesh(
            lines.tube(scalars="radius_mm", absolute=True),
            scalars="force_n",
            cmap=ListedColormap(pv.LookupTable("Reds").values[45:] / 255),
            **colour_scale("Muscle force (N)", muscle_n, 0.04, 0.24),
            name="muscles",
            **MATTE,
        )
        sizes_n = np.linalg.norm(forces["force_n"], axis=1)
        along = forces["force_n"] / sizes_n[:, None]
        # A joint's force acts at the condyle's centre, so its arrow stops short, at about the surface.
        tips_mm = forces.points - along * np.where(forces["name"] == "bite", 0, 5)[:, None]
        lengths_mm = LONGEST_ARROW_MM * sizes_n / reaction_n
        tails_mm = tips_mm - along * lengths_mm[:, None]
        arrows = [
            pv.Arrow(
                start=tail,
                direction=way,
                scale=length,
                tip_length=min(6 / length, 0.6),
                tip_radius=2.6 / length,
                shaft_radius=1 / length,
            )
            for tail, way, length in zip(tails_mm, along, lengths_mm, strict=True)
        ]
        self.plotter.add_mesh(pv.merge(arrows), color=PALETTE[0], name="arrows", **MATTE | {"smooth_shading": False})
        for name, size_n, place_mm in zip(forces["name"], sizes_n, tails_mm - 4 * along, strict=True):
            self.label(f"{name} {size_n:.1f} N", place_mm, name=name)
        self.caption(
            f"muscles and forces on the mandible, {bite_n:g} N {self.person.bite_point} bite",
            f"{attachments.capitalize()} attachments",
        )

    def _landmarks(self) -> None:
        table = self.person.landmarks()
        at = table[["x_mm", "y_mm", "z_mm"]]
        names = [name if name in MIDLINE_LANDMARKS else f"{name}_{self.side}" for ends in LENGTH_LINES for name in ends]
        lengths = pv.line_segments_from_points(at.loc[names].to_numpy()).tube(radius=0.25)
        on_top = [self.plotter.add_mesh(lengths, color=PALETTE[0], **MATTE)]
        for name, point_mm in zip(at.index, at.to_numpy(), strict=True):
            colour = PALETTE[2] if table["corrected"][name] else PALETTE[1]
            ball = self.plotter.add_mesh(pv.Sphere(radius=1.2, center=point_mm), color=colour, **MATTE)
            if (short := name.removesuffix(f"_{self.side}")) in LABEL_PLACES_MM:
                on_top.append(ball)
                shift_mm = np.multiply(LABEL_PLACES_MM[short], (1, SIDE_SIGN[self.side], 1))
                self.label(short.replace("_", " "), point_mm + shift_mm)
        for actor in on_top:
            actor.mapper.SetResolveCoincidentTopologyToPolygonOffset()
            actor.mapper.SetRelativeCoincidentTopologyPolygonOffsetParameters(*IN_FRONT)
        self.caption(
            "landmarks",
            f"Found by rule (orange) or corrected (green), and the {self.side} side's lengths, seen through the bone",
        )

    def _regions(self, bone: pv.PolyData) -> None:
        colours = np.array([pv.Color(REGION_COLOURS[name]).int_rgb for name in REGIONS], np.uint8)
        self.plotter.add_mesh(bone, scalars=colours[bone["region"]], rgb=True, **MATTE)
        for number, name in enumerate(REGIONS):
            own = bone.points[(bone["region"] == number) & (bone.points[:, 1] * SIDE_SIGN[self.side] > 0)]
            self.label(name, own.mean(axis=0))
        self.caption("regions", "By which saliency is summed")

    def _saliency(self, bone: pv.PolyData) -> None:
        peak = float(bone["grad_cam"].max())
        self.plotter.add_mesh(
            bone,
            scalars=bone["grad_cam"] / (peak or 1),
            cmap=ListedColormap(saliency_colours(np.linspace(0, 1, 256))),
            **colour_scale("Grad-CAM, as a share of this jaw's peak", 1, 0.04, 0.26),
            **MATTE,
        )
        detail = self.person.saliency_doubt or "Evidence for the case group, however weak. Read it with the report."
        self.caption("saliency", detail if peak else "The map is blank: the network sees nothing of the case group.")
