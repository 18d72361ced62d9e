"""A generic disc and fossa. They have shapes of their own, and a condyle decides only their size and pose.

Coordinates are mm for a condyle of the nominal width: x forward, y along the poles, z up, and the origin on the disc's
lower face at 12 o'clock. That face is a sagittal profile swept along a coronal arch. A place on it is given by its arc
length forward along the profile, and its offset along y.
"""

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import PchipInterpolator

from anatomy.joint_settings import GenericJointSettings
from anatomy.model import Floats, Indices, Surface

# Forward of the thin zone, as shares of the disc's length.
REAR_EDGE, POSTERIOR_BAND, ANTERIOR_BAND, FRONT_EDGE = -0.55, -0.35, 0.3, 0.45
RIM_LOSS_BELOW, RIM_LOSS_ABOVE = 0.35, 0.1  # shares of the thickness that rounding takes from the rim
FOSSA_MARGIN_MM = 2.0  # beyond the disc, for it to slide on


def rounded_grid(length: float, width: float, size: float, rounding: float) -> tuple[Floats, Indices, Floats]:
    """Mesh the square [-1, 1]², its corners drawn in by `rounding` (1 gives a circle), for a patch of this extent.

    Returns points (n, 2), anticlockwise triangles, and each point's nearness to the edge: 0 at the centre, 1 on it.
    """
    rows, columns = (2 * max(2, round(extent / size / 2)) for extent in (length, width))
    u, v = np.reshape(
        np.meshgrid(np.linspace(-1, 1, rows + 1), np.linspace(-1, 1, columns + 1), indexing="ij"), (2, -1)
    )
    i, j = np.mgrid[:rows, :columns].reshape(2, -1)
    a = i * (columns + 1) + j
    b, c, d = a + columns + 1, a + columns + 2, a + 1
    # Diagonals point at the corners, where rounding flattens the cells.
    rising = (i < rows // 2) == (j < columns // 2)
    triangles = np.hstack([np.where(rising, [a, b, c], [a, b, d]), np.where(rising, [a, c, d], [b, c, d])]).T
    points = np.c_[u * np.sqrt(1 - rounding * v**2 / 2), v * np.sqrt(1 - rounding * u**2 / 2)]
    return points, triangles, 1 - (1 - u**8) * (1 - v**8)


class GenericJoint:
    def __init__(self, settings: GenericJointSettings, scale: float = 1.0) -> None:
        """`scale` is that at which the joint will be used: the disc's displacement alone does not grow with it."""
        self._settings = settings
        self._displacement_mm = settings.disc_displacement_mm / scale
        tilt = np.radians(settings.seating_tilt_deg)
        self.closing = np.array([np.sin(tilt), 0, np.cos(tilt)])
        self.forward = np.array([np.cos(tilt), 0, -np.sin(tilt)])

        # The profile is a circle over the condyle. It straightens behind, and levels out under the eminence.
        radius, thin_rad = settings.sagittal_radius_mm, np.radians(settings.intermediate_zone_deg)
        self._thin_mm = thin = radius * thin_rad
        rear = -radius * np.radians(30)
        arcs = [rear - 25, rear - 3, rear, thin, thin + 2.5, thin + 7, thin + 13, thin + 25]
        slopes = [-0.8, -0.8, rear / radius, thin_rad, thin_rad + 1.2 / radius, thin_rad, 0, 0]
        self._slope_rad = PchipInterpolator(arcs, slopes)
        arc = np.linspace(arcs[0], arcs[-1], 1000)
        slope = self._slope_rad(arc)
        profile = cumulative_trapezoid(np.c_[np.cos(slope), 0 * slope, -np.sin(slope)], arc, axis=0, initial=0)
        self._profile = PchipInterpolator(arc, profile - PchipInterpolator(arc, profile)(0))
        self._thickness = PchipInterpolator(
            thin + settings.disc_length_mm * np.array([-9, POSTERIOR_BAND, 0, ANTERIOR_BAND, 9]),
            np.repeat(
                [settings.posterior_band_mm, settings.intermediate_zone_mm, settings.anterior_band_mm], [2, 1, 2]
            ),
        )
        self._outline = self._profile(arc) @ self.forward, self._profile(arc) @ self.closing, self._thickness(arc)

    def disc(self, size_mm: float) -> tuple[Floats, Floats, Indices]:
        """The lower and upper ends of the disc's columns, and their triangles, wound upward.

        A displaced or thinned disc lies against the fossa, unstressed, as one that has been so for long.
        """
        settings = self._settings
        grid, triangles, rim = rounded_grid(settings.disc_length_mm, settings.disc_width_mm, size_mm, 0.7)
        arc = self._thin_mm + settings.disc_length_mm * (grid[:, 0] + REAR_EDGE + FRONT_EDGE) / 2
        roof, up = self._roof(self._displaced(arc), grid[:, 1] * settings.disc_width_mm / 2)
        column = up * self._thickness(arc)[:, None] * (1 - settings.disc_thinning)
        rim = rim[:, None]
        return roof - column * (1 - RIM_LOSS_BELOW * rim), roof - column * RIM_LOSS_ABOVE * rim, triangles

    def fossa(self, size_mm: float) -> tuple[Surface, Floats]:
        """The articular surface of fossa and eminence, wound downward, and unit vectors out of it."""
        settings = self._settings
        rear, front = self._thin_mm + settings.disc_length_mm * np.array([REAR_EDGE, FRONT_EDGE])
        length = float(self._displaced(front)) - rear + 2 * FOSSA_MARGIN_MM
        width = settings.disc_width_mm + 2 * FOSSA_MARGIN_MM
        grid, triangles, _ = rounded_grid(length, width, size_mm, 0.6)
        roof, up = self._roof(rear - FOSSA_MARGIN_MM + length * (grid[:, 0] + 1) / 2, grid[:, 1] * width / 2)
        return Surface(roof, triangles[:, ::-1]), -up

    def over(self, points_mm: Floats) -> tuple[Floats, Floats]:
        """How far along `closing` each point is from a healthy disc (extended past its rim), and how thick that is."""
        height, thickness = (np.interp(points_mm @ self.forward, self._outline[0], each) for each in self._outline[1:])
        return height - self._arch_drop_mm(points_mm[:, 1]) - points_mm @ self.closing, thickness

    def _displaced(self, arc_mm: Floats) -> Floats:
        """Where places of the disc come to lie, when its upper face slides along the fossa without stretching."""
        arcs = np.linspace(-20, 30, 1000)
        steps = np.linalg.norm(np.diff(self._roof(arcs, 0 * arcs)[0], axis=0), axis=1)
        along_fossa = np.r_[0, steps.cumsum()]
        return np.interp(np.interp(arc_mm, arcs, along_fossa) + self._displacement_mm, along_fossa, arcs)

    def _arch_drop_mm(self, offset_mm: Floats) -> Floats:
        return offset_mm**2 / (2 * self._settings.coronal_radius_mm)

    def _roof(self, arc_mm: Floats, offset_mm: Floats) -> tuple[Floats, Floats]:
        """Points of the fossa, which lies a healthy disc's thickness above the lower face, and that face's normals."""
        across = np.array([0, 1, 0])
        face = (
            self._profile(arc_mm) + np.outer(offset_mm, across) - np.outer(self._arch_drop_mm(offset_mm), self.closing)
        )
        slope = self._slope_rad(arc_mm)
        sideways = across - np.outer(offset_mm / self._settings.coronal_radius_mm, self.closing)
        up = np.cross(np.c_[np.cos(slope), 0 * slope, -np.sin(slope)], sideways)
        up /= np.linalg.norm(up, axis=1, keepdims=True)
        return face + up * self._thickness(arc_mm)[:, None], up
