"""A lit, parallel view of a surface. It is drawn without OpenGL, which a server may lack and a worker can die in."""

import numba
import numpy as np

from anatomy.model import Floats, Indices, Surface

KEY_LIGHT = np.array([-0.35, 0.55, 0.76])  # from above the viewer's left shoulder


def shade(
    surface: Surface, normals: Floats, colours: Floats, axes: Floats, pixel_mm: float
) -> tuple[Floats, tuple[float, float, float, float]]:
    """RGBA with its first row at the bottom, and its extent in mm. `axes` are right, up and toward the viewer."""
    seen_mm, facing = surface.points_mm @ axes.T, normals @ axes.T
    light = 0.30 + 0.50 * (facing @ KEY_LIGHT).clip(0) + 0.24 * np.abs(facing[:, 2])
    low_mm = seen_mm.min(axis=0)
    pixels = ((seen_mm - low_mm) / pixel_mm).astype(float)
    image = np.zeros((int(pixels[:, 1].max()) + 2, int(pixels[:, 0].max()) + 2, 4), np.float32)
    _paint(pixels, surface.triangles.astype(np.int64), (colours * light[:, None]).clip(0, 1), image)
    left, bottom = low_mm[:2] - pixel_mm / 2
    return image, (left, left + image.shape[1] * pixel_mm, bottom, bottom + image.shape[0] * pixel_mm)


@numba.njit(cache=True)
def _paint(points: Floats, triangles: Indices, colours: Floats, image: Floats) -> None:
    nearest = np.full(image.shape[:2], -1.0)
    for corner in range(len(triangles)):
        a, b, c = triangles[corner]
        ax, ay, bx, by, cx, cy = points[a, 0], points[a, 1], points[b, 0], points[b, 1], points[c, 0], points[c, 1]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if area <= 0:
            continue
        for y in range(int(min(ay, by, cy)), int(max(ay, by, cy)) + 1):
            for x in range(int(min(ax, bx, cx)), int(max(ax, bx, cx)) + 1):
                of_a = ((bx - x) * (cy - y) - (by - y) * (cx - x)) / area
                of_b = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) / area
                of_c = 1 - of_a - of_b
                depth = of_a * points[a, 2] + of_b * points[b, 2] + of_c * points[c, 2]
                if min(of_a, of_b, of_c) > -1e-9 and depth > nearest[y, x]:
                    nearest[y, x], image[y, x, 3] = depth, 1
                    for band in range(3):
                        image[y, x, band] = of_a * colours[a, band] + of_b * colours[b, band] + of_c * colours[c, band]
