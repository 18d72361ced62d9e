"""A jaw from the right, the front and the left, with its landmarks or its saliency."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from anatomy.meshes import point_normals
from anatomy.model import MIDLINE_LANDMARKS, PAIRED_LANDMARKS, SIDES, Floats, Mandible, Side, Surface
from studies.pictures.canvas import FAINT, INK, PALETTE, figure
from studies.pictures.shading import shade
from studies.pictures.style import BONE, LENGTH_LINES, saliency_colours

# Rows: right, up and toward the viewer, in the jaw frame.
VIEWS: dict[Side | None, Floats] = {
    "right": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
    None: np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]]),
    "left": np.array([[-1.0, 0, 0], [0, 0, 1], [0, 1, 0]]),
}
# Each label, and where it stands from its point in mm: forward (or outward, from the front) and up.
SIDE_LABELS = {
    "condylion": ("Co", -3, 5),
    "sigmoid_notch": ("Sg", 0, 6),
    "coronoid": ("Cor", 3, 5),
    "gonion": ("Go", -5, -5),
    "menton": ("Me", -3, -6),
    "gnathion": ("Gn", 7, -4),
    "pogonion": ("Pog", 9, 1),
    "incisor": ("incisor", 4, 5),
    "molar": ("molar", 3, 6),
}
FRONT_LABELS = {"lateral_pole": ("lat.", 7, 0), "medial_pole": ("med.", -9, 0), "gonion": ("Go", 6, -4)}
MARGIN_MM = 13


def draw_landmarks(mandible: Mandible, target: Path) -> None:
    marks = mandible.landmarks
    with figure(target, 10, 3.1, fit_labels=False) as canvas:
        for side, axes in _panels(canvas, mandible.surface, BONE):
            view = VIEWS[side][:2]
            for of_side in [side] if side else SIDES:
                names = {name: name for name in MIDLINE_LANDMARKS}
                names |= {name: f"{name}_{of_side}" for name in PAIRED_LANDMARKS}
                at = {name: view @ marks.points_mm[full] for name, full in names.items()}
                labels = SIDE_LABELS if side else FRONT_LABELS
                shown = [*labels, *(("ramus_front", "ramus_back") if side else ("condylion", "menton", "incisor"))]
                colours = [PALETTE[2] if names[name] in marks.given else PALETTE[1] for name in shown]
                x_mm, y_mm = np.transpose([at[name] for name in shown])
                axes.scatter(x_mm, y_mm, s=17, c=colours, ec="white", lw=0.6, zorder=3)
                sign = view[0, 0] if side else np.sign(at["gonion"][0])
                for name, (text, out_mm, up_mm) in labels.items():
                    axes.text(at[name][0] + sign * out_mm, at[name][1] + up_mm, text, ha="center", va="center", size=8)
                if side:
                    for ends in LENGTH_LINES:
                        axes.plot(*np.transpose([at[name] for name in ends]), color=PALETTE[0], lw=1)
                    plane_mm = at["incisor"] + np.outer([6, -60], [sign, 0])
                    axes.plot(*plane_mm.T, color=FAINT, lw=0.7, ls=(0, (4, 3)))


def draw_saliency(surface: Surface, saliency: Floats, target: Path) -> None:
    with figure(target, 10, 3.1, fit_labels=False) as canvas:
        list(_panels(canvas, surface, saliency_colours(saliency)))


def _panels(canvas: Figure, surface: Surface, colours: Floats) -> Iterator[tuple[Side | None, Axes]]:
    normals = point_normals(surface)
    panels = canvas.subplots(1, 3, gridspec_kw={"left": 0, "right": 1, "bottom": 0, "top": 1, "wspace": 0})
    half_mm = max(72.0, float(np.ptp(surface.points_mm, axis=0).max()) / 2 + MARGIN_MM)
    for (side, view), axes in zip(VIEWS.items(), panels, strict=True):
        near = surface
        if side:  # the far half would show through the notch, and be mistaken for this side
            near = Surface(
                surface.points_mm, surface.triangles[(surface.points_mm @ view[2])[surface.triangles[:, 0]] > -8]
            )
        image, (left, right, bottom, top) = shade(near, normals, colours, view, pixel_mm=0.25)
        axes.imshow(image, extent=(left, right, bottom, top), origin="lower")
        x_mm, y_mm = (left + right) / 2, (bottom + top) / 2 + 3
        axes.set(xlim=(x_mm - half_mm, x_mm + half_mm), ylim=(y_mm - 0.93 * half_mm, y_mm + 0.93 * half_mm))
        axes.set_axis_off()
        title = f"Patient's {side} side" if side else "From the front"
        axes.text(0.5, 0.97, title, transform=axes.transAxes, ha="center", va="top", color=FAINT)
        if side is None:
            axes.plot([x_mm - 10, x_mm + 10], [bottom - 8] * 2, color=INK, lw=1.5)
            axes.text(x_mm + 13, bottom - 8, "20 mm", va="center", size=8, color=FAINT)
        yield side, axes
