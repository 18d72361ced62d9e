"""Both joints of one person at the strongest bite: pressure on the disc, and glucose within it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize

from anatomy.meshes import to_polydata
from anatomy.model import SIDES, Floats, Mandible, Side, Surface
from diffusion_metabolism.export import sagittal_section
from diffusion_metabolism.results import NutrientMesh, NutrientResult
from fem.results import ContactResult
from studies.pictures.canvas import FAINT, INK, figure
from studies.pictures.sketch import point_means
from studies.pictures.style import GEOMETRY
from studies.results import LoadedJoint
from studies.settings import StudySettings

if TYPE_CHECKING:
    from fem.joint import Joint

HALF_WIDTH_MM = 14


def draw_joints(
    mandible: Mandible,
    joints: Mapping[Side, LoadedJoint],
    solutes: Mapping[Side, NutrientResult],
    settings: StudySettings,
    target: Path,
) -> None:
    sides = [side for side in SIDES if side in joints]
    peak_mpa = max(float(joints[side].bites[-1].disc.lower_pressure_mpa.max()) for side in sides)
    pressure = ScalarMappable(Normalize(0, peak_mpa), "YlOrRd")
    most_mmol_l = max((float(each.unloaded.fields["glucose"].max()) for each in solutes.values()), default=1)
    glucose = ScalarMappable(Normalize(0, most_mmol_l), "viridis")
    bite = f"{settings.protocol.bite_forces_n[-1]:g} N bite"
    height_in = 2.45 * len(sides) + 0.65
    with figure(target, 10, height_in, fit_labels=False) as canvas:
        box = {"left": 0.06, "right": 0.995, "bottom": 0.6 / height_in, "top": 0.99, "wspace": 0.02, "hspace": 0.02}
        for side, row in zip(sides, canvas.subplots(len(sides), 3, squeeze=False, gridspec_kw=box), strict=True):
            loaded = joints[side]
            draw_pressure(row[0], loaded.joint, loaded.bites[-1], pressure, f"Disc from above, {bite}")
            heading = f"{side.capitalize()} joint\n{GEOMETRY[loaded.joint.joint_geometry]}"
            row[0].text(-0.1, 0.5, heading, transform=row[0].transAxes, rotation=90, ha="center", va="center")
            if side not in solutes:
                draw_section(row[1], mandible, loaded.joint, None, glucose, "Section through the middle")
                row[2].set_axis_off()
                continue
            rest, end = solutes[side].unloaded, solutes[side].loads[-1].final
            titles = "Glucose at rest", f"Glucose after {end.time_s / 3600:.2g} h, {bite}"
            for axes, snapshot, title in zip(row[1:], (rest, end), titles, strict=True):
                field = solutes[side].mesh, snapshot.fields["glucose"]
                draw_section(axes, mandible, loaded.joint, field, glucose, title)
        bars = [(pressure, 0.10, "Pressure of the condyle on the disc (MPa)"), (glucose, 0.55, "Glucose (mM)")]
        for scale, left, label in bars[: 2 if solutes else 1]:
            bar = canvas.add_axes((left, 0.44 / height_in, 0.24, 0.1 / height_in))
            canvas.colorbar(scale, cax=bar, orientation="horizontal", label=label).outline.set_visible(False)


def draw_pressure(axes: Axes, joint: "Joint", result: ContactResult, scale: ScalarMappable, title: str) -> None:
    disc = joint.disc
    at_points = point_means(disc.lower_triangles, result.disc.lower_pressure_mpa, len(disc.points_mm))
    # Seen from above with the face at the top, the patient's left is on the left.
    across_mm, forward_mm = -disc.points_mm[:, 1], disc.points_mm[:, 0]
    colours: dict[str, Any] = {"cmap": scale.cmap, "norm": scale.norm}
    axes.tripcolor(across_mm, forward_mm, at_points, triangles=disc.lower_triangles, shading="gouraud", **colours)
    _frame(axes, across_mm, forward_mm, f"{title}: {result.contact_area_mm2:.0f} mm² touch")
    outer = 0.03 if joint.side == "left" else 0.97
    for text, x, y, turn in (("lateral", outer, 0.5, 90), ("medial", 1 - outer, 0.5, 90), ("back", 0.5, 0.05, 0)):
        axes.text(x, y, text, transform=axes.transAxes, rotation=turn, ha="center", va="center", size=8, color=FAINT)


def draw_section(
    axes: Axes,
    mandible: Mandible,
    joint: "Joint",
    field: tuple[NutrientMesh, Floats] | None,
    scale: ScalarMappable,
    title: str,
) -> None:
    disc = joint.disc
    cut = sagittal_section(*(field or (NutrientMesh(disc.points_mm, disc.tetrahedra), disc.points_mm[:, 0] * 0)))
    colours: dict[str, Any] = (
        {"cmap": scale.cmap, "norm": scale.norm} if field else {"cmap": "Greys", "vmin": -1, "vmax": 2}
    )
    axes.tripcolor(cut.x_mm, cut.z_mm, cut.values, triangles=cut.triangles, shading="gouraud", **colours)
    bone = mandible.condyles[joint.side]
    bone = Surface(bone.points_mm + joint.condyle_shift_mm, bone.triangles)
    for surface, colour, width in (
        (bone, INK, 1.2),
        (joint.condylar_cartilage, FAINT, 0.7),
        (joint.fossa_cartilage, FAINT, 1.2),
    ):
        outline = to_polydata(surface).slice(normal="y", origin=(0, cut.y_mm, 0))
        segments_mm = np.asarray(outline.points)[outline.lines.reshape(-1, 3)[:, 1:]][..., [0, 2]]
        axes.add_collection(LineCollection(list(segments_mm), colors=colour, linewidths=width, capstyle="round"))
    _frame(axes, cut.x_mm, cut.z_mm - 1.5, title)
    x_mm, _, z_mm = joint.condylar_cartilage.points_mm.mean(axis=0)
    axes.text(x_mm, z_mm - 2.5, "condyle", ha="center", size=8, color=FAINT)
    axes.text(0.97, 0.05, "front →", transform=axes.transAxes, ha="right", va="center", size=8, color=FAINT)


def _frame(axes: Axes, x_mm: Floats, y_mm: Floats, title: str) -> None:
    half_mm = max(HALF_WIDTH_MM, float(np.ptp(x_mm)) / 2 + 2)
    x, y = (x_mm.min() + x_mm.max()) / 2, (y_mm.min() + y_mm.max()) / 2 + 0.5
    axes.set(xlim=(x - half_mm, x + half_mm), ylim=(y - 0.76 * half_mm, y + 0.76 * half_mm), aspect="equal")
    axes.set_axis_off()
    axes.text(0.5, 0.98, title, transform=axes.transAxes, ha="center", va="top")
