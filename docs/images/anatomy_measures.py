"""Draws anatomy_measures.png on a generated jaw: ./run python docs/images/anatomy_measures.py"""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Arc, Patch

from anatomy import REGIONS, Surface, meshes
from anatomy.generated import generate_jaw
from anatomy.mandible import mandible_from_surface
from anatomy.measures import measure
from anatomy.model import Floats

REGION_COLOURS = ("#f6c9bd", "#cfe0f2", "#dcebcf", "#f5efe0", "#f7dfae")
INK, LINE = "#222222", "#0b5cad"
# Rows: the page's right and up, and the direction toward the reader.
FROM_RIGHT = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
FROM_FRONT = np.array([[0, 1.0, 0], [0, 0, 1], [1, 0, 0]])
FROM_ABOVE = np.array([[0, 1.0, 0], [-1, 0, 0], [0, 0, 1]])


def draw(axes: Axes, surface: Surface, colours: Floats, view: Floats, title: str) -> None:
    seen = Surface(surface.points_mm @ view.T, surface.triangles)
    normals = meshes.unit(meshes.point_normals(seen)[seen.triangles].sum(axis=1))
    shaded = colours[:, :3] * np.clip(0.62 + 0.42 * normals @ meshes.unit(np.array([0.3, 0.5, 1])), 0, 1)[:, None]
    order = np.argsort(meshes.triangle_centres(seen)[:, 2])
    axes.add_collection(PolyCollection(list(seen.points_mm[seen.triangles[order], :2]), color=shaded[order], lw=0.3))
    axes.set(aspect="equal", title=title)
    axes.autoscale()
    axes.axis("off")


def note(axes: Axes, place: Floats, text: str, offset: tuple[float, float]) -> None:
    axes.plot(*place[:2], "o", color=INK, ms=4.5, zorder=5)
    align = "left" if offset[0] > 0 else "right" if offset[0] else "center"
    axes.annotate(text, tuple(place[:2]), offset, textcoords="offset points", ha=align, va="center", color=INK)


def span(axes: Axes, start: Floats, end: Floats, text: str, share: float = 0.5) -> None:
    axes.plot(*np.array([start, end])[:, :2].T, color=LINE, lw=1.8)
    angle = np.degrees(np.arctan2(*(end - start)[1::-1]))
    box = {"fc": "white", "ec": "none", "pad": 1.5}
    x, y = (start + share * (end - start))[:2]
    axes.text(x, y, text, rotation=(angle + 90) % 180 - 90, ha="center", va="center", color=LINE, bbox=box)


def main() -> None:
    jaw = mandible_from_surface(generate_jaw().surface)
    figure = Figure((11, 6.6), layout="constrained")
    panels = figure.subplot_mosaic("sf\nsa", width_ratios=(2.1, 1))
    side, front, top = panels["s"], panels["f"], panels["a"]
    points = {name.removesuffix("_right"): point for name, point in jaw.landmarks.points_mm.items()}

    right = meshes.triangle_centres(jaw.surface)[:, 1] < 3
    colours = to_rgba_array(REGION_COLOURS)[jaw.regions[jaw.surface.triangles[right, 0]]]
    draw(side, meshes.keep_triangles(jaw.surface, right), colours, FROM_RIGHT, "From the right")
    at = {name: FROM_RIGHT @ point for name, point in points.items()}
    offsets = {"condylion": (0, 11), "sigmoid_notch": (4, 22), "coronoid": (0, 11), "gonion": (-8, -5)}
    offsets |= {"menton": (0, -11), "gnathion": (8, -3), "pogonion": (8, 2), "incisor": (0, 11), "molar": (0, 11)}
    for name, offset in (offsets | {"ramus_front": (10, 12), "ramus_back": (-8, 0)}).items():
        note(side, at[name], name.replace("_", "\n"), offset)
    span(side, at["condylion"], at["gnathion"], "3D length", 0.72)
    span(side, at["gonion"], at["menton"], "2D length")
    span(side, at["condylion"], at["gonion"], "ramus height", 0.27)
    span(side, at["ramus_back"], at["ramus_front"], "ramus width", 0.42)
    low, high = (np.degrees(np.arctan2(*(at[name] - at["gonion"])[1::-1])) for name in ("menton", "condylion"))
    side.add_patch(Arc(tuple(at["gonion"][:2]), 14, 14, theta1=low, theta2=high, color=LINE))
    side.text(*(at["gonion"][:2] + np.array([6.5, 5])), "gonial angle", color=LINE)
    side.plot([42, 100], [at["incisor"][1]] * 2, "--", color=INK, lw=0.8)
    side.text(100, at["incisor"][1] - 3, "occlusal plane", ha="right")
    side.legend(
        handles=[Patch(color=c, label=n) for n, c in zip(REGIONS, REGION_COLOURS, strict=True)],
        frameon=False,
        loc="upper right",
    )

    cut_z = points["condylion"][2] - measure(jaw).sides["right"].condyle_cut_mm
    up = np.array([0, 0, 1.0])
    head, neck = (meshes.clip(jaw.condyles["right"], cut_z * up, way * up) for way in (1, -1))
    for axes, view, title in ((front, FROM_FRONT, "Right condyle from the front"), (top, FROM_ABOVE, "From above")):
        for part, colour in ((neck, "#f5efe0"), (head, "#f4a793")):
            draw(axes, part, to_rgba_array([colour] * len(part.triangles)), view, title)
    lateral, medial = points["lateral_pole"], points["medial_pole"]
    for name, offset in (("condylion", (0, -12)), ("lateral_pole", (-6, 15)), ("medial_pole", (6, 15))):
        note(front, FROM_FRONT @ points[name], name.replace("_", "\n"), offset)
    span(front, np.array([lateral[1] - 4, cut_z]), np.array([medial[1] + 4, cut_z]), "cut")
    front.text((lateral[1] + medial[1]) / 2, cut_z + 2, "area, volume, flatness", ha="center", color=LINE)
    span(top, FROM_ABOVE @ lateral, FROM_ABOVE @ medial, "width", 0.22)
    across = meshes.unit(np.cross(lateral - medial, up))
    reach = (head.points_mm - (lateral + medial) / 2) @ across
    span(
        top,
        *(FROM_ABOVE @ ((lateral + medial) / 2 + across * end) for end in (reach.min(), reach.max())),
        "depth",
        0.25,
    )
    top.set_xlim(front.get_xlim())
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)


if __name__ == "__main__":
    main()
