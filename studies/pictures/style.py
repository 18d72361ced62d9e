"""The colours, lines and words that the pictures, the web pages and the viewer share."""

import matplotlib as mpl
import numpy as np

from anatomy.model import Floats

BONE = np.array([0.97, 0.93, 0.84])
REGION_COLOURS = {"condyle": "#e8875a", "coronoid": "#d9a0c0", "ramus": "#7fc3ea", "body": "#f7edd6", "chin": "#5cc2a0"}
GEOMETRY = {
    "generic": "generic disc and fossa",
    "measured_disc": "measured disc, generic fossa",
    "measured": "measured disc and fossa",
}
LENGTH_LINES = (("condylion", "gnathion"), ("gonion", "menton"), ("condylion", "gonion"), ("ramus_front", "ramus_back"))


def saliency_colours(saliency: Floats) -> Floats:
    """RGB from 0 to 1: bone where there is none, and deep red at the jaw's own peak."""
    strength = saliency / max(float(saliency.max()), 1e-30)
    blend = np.minimum(2.5 * strength, 1)[:, None]
    return (1 - blend) * BONE + blend * mpl.colormaps["YlOrRd"](0.15 + 0.85 * strength)[:, :3]
