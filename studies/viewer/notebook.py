"""A view in a Jupyter cell. The kernel draws each picture, so it needs no WebGL, no network and no open port."""

import io
from functools import partial
from typing import Any

import ipywidgets
from PIL import Image

from studies.viewer.window import Slider, View

TURNS_DEG, TILTS_DEG = range(-180, 181, 5), range(-85, 86, 5)


def widget(view: View) -> ipywidgets.VBox:
    """The picture, over the view's sliders and two that turn it."""
    picture = ipywidgets.Image(format="jpeg", layout={"width": "100%", "max_width": "900px"})

    def redraw() -> None:
        encoded = io.BytesIO()
        Image.fromarray(view.picture()).save(encoded, "jpeg", quality=92)
        picture.value = encoded.getvalue()

    def moved(slider: Slider, change: Any) -> None:
        slider.choose(change.new)
        redraw()

    def angles(name: str, values: range, now_deg: float, choose: Any) -> Slider:
        return Slider(
            name, [f"{each}°" for each in values], values.index(round(now_deg)), lambda to: choose(values[to])
        )

    turning = [
        angles("turn", TURNS_DEG, view.angles_deg[0], lambda to: view.turn(to, view.angles_deg[1])),
        angles("tilt", TILTS_DEG, view.angles_deg[1], lambda to: view.turn(view.angles_deg[0], to)),
    ]
    controls = []
    for slider in [*view.controls(), *turning]:
        if len(slider.labels) > 1:
            options = [(label, number) for number, label in enumerate(slider.labels)]
            control = ipywidgets.SelectionSlider(
                options=options, value=slider.position, description=slider.name, continuous_update=False
            )
            control.observe(partial(moved, slider), "index")
            controls.append(control)
    redraw()
    return ipywidgets.VBox([picture, ipywidgets.HBox(controls, layout={"flex_flow": "row wrap"})])
