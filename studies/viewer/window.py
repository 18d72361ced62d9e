"""What every view shares: its window, caption, colour bar and sliders, and saving it as a picture."""

import os
import sys
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyvista as pv
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from PIL import Image, PngImagePlugin

from anatomy.model import Floats
from studies.pictures.canvas import FAINT, INK, PALETTE
from studies.pictures.style import BONE
from studies.viewer.exported import ExportedMeshes
from studies.viewer.meshes import PersonMeshes
from tmjlab.errors import InputError
from tmjlab.files import atomic_path

type Person = PersonMeshes | ExportedMeshes

SIZE = (1400, 900)
MATTE: dict[str, Any] = {
    "smooth_shading": True,
    "ambient": 0.22,
    "diffuse": 0.85,
    "reset_camera": False,
    "render": False,
}
BONE_LOOK = MATTE | {"color": tuple(BONE)}
SLIDER_WIDTH, SLIDER_HEIGHT = 0.36, 0.05


@dataclass(frozen=True)
class Slider:
    name: str
    labels: Sequence[str]  # one for each position
    position: int
    choose: Callable[[int], None]


class View:
    """A PyVista plotter that is built once, and then either shown or saved."""

    def __init__(self, person: Person, *, off_screen: bool, panes: int = 1) -> None:
        self.person, self.sliders = person, dict[str, Any]()
        pv.vtk_verbosity("error")  # without a display, VTK warns before it falls back on Mesa
        theme = pv.themes.DocumentTheme()
        theme.font.color = INK
        self.plotter = pv.Plotter(
            shape=(1, panes), border=False, off_screen=off_screen or None, window_size=SIZE, title="tmjlab", theme=theme
        )
        lines = textwrap.wrap(f"{person.caution}For research, not for diagnosis.", 90)
        self.text("note", "\n".join(lines), (0.03, 0.91 - 0.02 * len(lines)), 8, FAINT)

    def controls(self) -> list[Slider]:
        """Each view has its own."""
        return []

    def show(self) -> Any:
        """In a window, or as a widget in a notebook's cell."""
        if self.plotter.notebook:
            from studies.viewer.notebook import widget

            return widget(self)
        if sys.platform == "linux" and not os.environ.get("DISPLAY"):
            raise InputError("There is no display to open a window on. Write a picture with --png FILE.")
        self.add_sliders()
        return self.plotter.show()

    def add_sliders(self) -> None:
        """Along the foot of the window, two to a pane."""
        panes = len(self.plotter.renderers)
        for number, slider in enumerate(self.controls()):
            self.plotter.subplot(0, number // 2)
            if len(slider.labels) > 1:
                self._add_slider(slider, 0.08 + 0.48 * (number % 2) if panes > 1 else 0.41, SLIDER_WIDTH * panes / 2)

    def save(self, target: Path | str) -> None:
        """As a PNG, without sliders. It replaces only an earlier picture of tmjlab's."""
        target = Path(target)
        if target.suffix.casefold() != ".png":
            raise InputError(f"{target.name}: the picture is a PNG. Give it a name that ends in .png.")
        if target.exists() and b"Software\0tmjlab" not in target.read_bytes()[:200]:
            raise InputError(f"{target}: is not a picture from tmjlab view, and would be lost. Choose another name.")
        mark = PngImagePlugin.PngInfo()
        mark.add_text("Software", "tmjlab")
        with atomic_path(target) as partial:
            Image.fromarray(self.picture()).save(partial, pnginfo=mark)

    def picture(self) -> Any:
        """Rows of RGB pixels."""
        self.plotter.enable_anti_aliasing("ssaa")
        self.plotter.render()
        return self.plotter.screenshot()

    def caption(self, title: str, detail: str) -> None:
        name = self.person.name.replace("$", r"\$").replace("|", "¦")  # VTK would typeset these as a formula or a table
        self.text("title", f"{name}: {title}", (0.03, 0.95), 13)
        self.text("detail", detail, (0.03, 0.918), 10)

    def text(self, name: str, text: str, place: tuple[float, float], size: int, colour: str = INK) -> None:
        """`place` is in shares of the active pane. A text replaces the earlier one of its name."""
        self.plotter.add_text(
            text, position=place, viewport=True, font_size=size, color=colour, name=name, render=False
        )

    def label(self, text: str, place_mm: Floats, colour: str = INK, name: str | None = None) -> None:
        """A text that follows a point as the view turns."""
        label = pv.Label(text, position=place_mm, size=19)
        label.prop.color, label.prop.background_color, label.prop.background_opacity = colour, "white", 0.75
        label.prop.justification_horizontal = label.prop.justification_vertical = "center"
        self.plotter.add_actor(label, name=name or text, reset_camera=False, render=False)

    def _add_slider(self, slider: Slider, left: float, width: float) -> None:
        def moved(position: float, widget: Any) -> None:
            number = round(position)
            widget.GetRepresentation().SetValue(number)
            widget.GetRepresentation().SetTitleText(slider.labels[number])
            if slider.name in self.sliders:  # PyVista also calls this as it makes the slider
                slider.choose(number)
                self.plotter.render()

        widget = self.plotter.add_slider_widget(
            moved,
            (0, len(slider.labels) - 1),
            value=slider.position,
            pointa=(left, SLIDER_HEIGHT),
            pointb=(left + width, SLIDER_HEIGHT),
            style="modern",
            title_height=0.02,
            slider_width=0.018,
            tube_width=0.006,
            pass_widget=True,
        )
        widget.GetRepresentation().ShowSliderLabelOff()
        widget.GetRepresentation().GetSliderProperty().SetColor(pv.Color(PALETTE[0]).float_rgb)
        self.sliders[slider.name] = widget

    def turn(self, turn_deg: float, tilt_deg: float) -> None:
        """Move the first pane's camera to this angle from the front toward the patient's left, and this far above."""
        self.plotter.subplot(0, 0)
        self.angles_deg, camera = (turn_deg, tilt_deg), self.plotter.camera
        turn, tilt = np.radians(self.angles_deg)
        toward = np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)
        self.look(np.array(camera.focal_point), camera.parallel_scale, toward)

    def look(self, at: Floats, half_height_mm: float, toward: ArrayLike = (1, 0, 0), up: ArrayLike = (0, 0, 1)) -> None:
        """`toward` points at the camera. The projection is parallel, so that sizes can be compared."""
        self.plotter.enable_parallel_projection()
        self.plotter.camera_position = [np.add(at, 300 * np.array(toward)), at, up]
        self.plotter.camera.parallel_scale = half_height_mm
        self.plotter.reset_camera_clipping_range()


def colour_scale(title: str, most: float, left: float, width: float) -> dict[str, Any]:
    """Arguments of add_mesh: a scale from zero to a round figure, and its bar. Places are shares of the pane."""
    ticks = MaxNLocator(6, steps=(1, 2, 5, 10)).tick_values(0, most * 0.999)
    place = {"position_x": left, "position_y": 0.1, "width": width, "height": 0.07}
    text = {"title": f"{title}\n", "title_font_size": 19, "label_font_size": 17, "fmt": "{:.3g}"}
    return {"clim": (0, ticks[-1]), "scalar_bar_args": place | text | {"n_labels": len(ticks), "render": False}}
