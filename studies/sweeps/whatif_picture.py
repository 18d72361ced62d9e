"""One person's jaw and joints, before and after an operation."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.transforms import Bbox
from PIL import Image, ImageDraw
from scipy import ndimage

from anatomy.meshes import area_vectors
from anatomy.model import SIDE_SIGN, SIDES
from studies.pictures.canvas import FAINT, PALETTE, figure
from studies.pictures.joint import draw_pressure, draw_section
from studies.pictures.style import GEOMETRY
from studies.sweeps.evaluate import JointCase

COLOURS = {"before": FAINT, "after": PALETTE[1]}
FORCES = ": joint force {joint_force_n:.1f} N, arm ratio {moment_arm_ratio:.3f}"
PIXEL_MM = 0.2
ARROW_MM = 25.0  # of the largest joint force


def draw_what_if(joint_cases: Sequence[JointCase], target: Path) -> None:
    """Both joints in both states at one bite. Nothing is drawn unless some bite was solved."""
    bitten = [each for each in joint_cases if "joint_force_n" in each.row]
    if not bitten:
        return
    pressed = [each for each in bitten if "contact_area_mm2" in each.row]
    fed = [each for each in pressed if "glucose_change_pct" in each.row]
    peak_mpa = max((each.contact.disc.lower_pressure_mpa.max() for each in pressed), default=1)
    pressure = ScalarMappable(Normalize(0, float(peak_mpa)), "YlOrRd")
    glucose = ScalarMappable(Normalize(0, bitten[0].settings.nutrients.glucose_surface_mmol_l), "viridis")
    rows = 1 + 2 * bool(pressed)
    with figure(target, 12, 2.6 * rows + 1.2) as canvas:
        bite = "{bite_force_n:g} N bite at the {bite_point}, {attachments} attachments".format(**bitten[0].row)
        canvas.suptitle(f"{bite}. A model, and no surgical plan.")
        grid = canvas.add_gridspec(rows, 4, height_ratios=[1.3, 1, 1][:rows])
        for number, side in enumerate(SIDES):
            own = [each for each in bitten if each.side == side]
            largest_n = max(each.row["joint_force_n"] for each in bitten)
            _draw_jaws(canvas.add_subplot(grid[0, 2 * number : 2 * number + 2]), own, largest_n)
            for row in range(1, rows):
                panels = {state: canvas.add_subplot(grid[row, 2 * number + at]) for at, state in enumerate(COLOURS)}
                for each in own:
                    axes, state = panels[each.row["state"]], each.row["state"].capitalize()
                    if each not in pressed:
                        axes.text(0.5, 0.5, f"{state}: no result", ha="center", transform=axes.transAxes)
                    elif row == 1:
                        draw_pressure(axes, each.joint, each.contact, pressure, state)
                    elif each in fed:
                        field = each.nutrients[0], each.nutrients[1].fields["glucose"]
                        title = f"{state}: glucose {each.row['glucose_change_pct']:+.1f}%"
                        draw_section(axes, each.mandible, each.joint, field, glucose, title)
                    else:
                        draw_section(axes, each.mandible, each.joint, None, glucose, state)
                _share_window(list(panels.values()))
        bars = [(1, pressure, "Pressure of the condyle (MPa)", pressed), (2, glucose, "Glucose at the end (mM)", fed)]
        for row, scale, label, _ in filter(lambda bar: bar[3], bars):
            in_row = [axes for axes in canvas.axes if (at := axes.get_subplotspec()) and at.rowspan.start == row]
            canvas.colorbar(scale, ax=in_row, label=label, shrink=0.8, pad=0.01)


def _share_window(panels: Sequence[Axes]) -> None:
    """So that what has moved is seen to move."""
    windows = [axes.viewLim for axes in panels if axes.has_data()]
    window = Bbox.union(windows) if windows else Bbox.unit()
    for axes in panels:
        axes.set(xlim=window.intervalx, ylim=window.intervaly)
        axes.set_axis_off()


def _draw_jaws(axes: Axes, states: Sequence[JointCase], largest_n: float) -> None:
    """One half of the jaw from the side, with its bite point and joint force."""
    for each in states:
        state, marks = each.row["state"], each.mandible.landmarks
        _draw_outline(axes, each, COLOURS[state])
        x_mm, _, z_mm = marks.condyle_centre(each.side)
        forward_mm, _, up_mm = each.load.force_n * ARROW_MM / largest_n
        axes.arrow(x_mm, z_mm, forward_mm, up_mm, color=COLOURS[state], head_width=2, length_includes_head=True)
        teeth_mm = np.array([marks.at("incisor"), marks.at("molar", each.side)])
        label = state.capitalize() + FORCES.format(**each.row)
        axes.plot(teeth_mm[:, 0], teeth_mm[:, 2], "o", markersize=4, color=COLOURS[state], label=label)
    side = states[0].side.capitalize()
    kind = next((f", {GEOMETRY[each.row['joint_geometry']]}" for each in states if "joint_geometry" in each.row), "")
    axes.set(aspect="equal", title=f"{side} side{kind}", xlabel="Forward (mm)", ylabel="Up (mm)")
    axes.legend(loc="upper left", bbox_to_anchor=(0.3, 1), fontsize=8, handletextpad=0)


def _draw_outline(axes: Axes, state: JointCase, colour: str) -> None:
    surface = state.mandible.surface
    corners_mm = surface.points_mm[surface.triangles]
    sign = SIDE_SIGN[state.side]
    seen_mm = corners_mm[(corners_mm[:, 0, 1] * sign > 0) & (area_vectors(surface)[:, 1] * sign > 0)][..., ::2]
    start_mm = seen_mm.min(axis=(0, 1)) - 2
    pixels = (seen_mm - start_mm) / PIXEL_MM
    width, height = (pixels.max(axis=(0, 1)) + 10).astype(int)
    shadow = Image.new("1", (width, height))
    pen = ImageDraw.Draw(shadow)
    for triangle in pixels.reshape(-1, 6).tolist():
        pen.polygon(triangle, fill=1)
    x_mm, z_mm = (start + PIXEL_MM * np.arange(count) for start, count in zip(start_mm, shadow.size, strict=True))
    axes.contour(x_mm, z_mm, ndimage.binary_fill_holes(shadow), [0.5], colors=colour, linewidths=1)
