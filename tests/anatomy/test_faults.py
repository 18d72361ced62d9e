"""Faults that must change nothing, and faults that must be refused."""

import numpy as np
import pytest
import pyvista as pv

from anatomy import Surface, meshes
from anatomy.generated import JawShape, generate_jaw
from anatomy.mandible import mandible_from_surface
from anatomy.measures import measure
from anatomy.voxels import occupancy
from tmjlab.errors import AnatomyError


def joined(*parts):
    starts = np.cumsum([0] + [len(part.points_mm) for part in parts])
    triangles = [part.triangles + start for part, start in zip(parts, starts, strict=False)]
    return Surface(np.vstack([part.points_mm for part in parts]), np.vstack(triangles))


def solid(mesh):
    return meshes.from_polydata(mesh.triangulate())


def without(surface, centre, radius):
    return meshes.keep_triangles(surface, np.linalg.norm(meshes.triangle_centres(surface) - centre, axis=1) > radius)


def carved(surface, remove):
    """A closed surface again, less the places where `remove(x, y, z, inside)` holds."""
    origin, shape = np.array([-15.0, -68, -85]), (210, 272, 200)
    inside = occupancy(surface, origin_mm=origin, spacing_mm=0.5, shape=shape)
    x, y, z = (start + 0.5 * index for start, index in zip(origin, np.indices(shape, sparse=True), strict=True))
    return meshes.zero_level((inside & ~remove(x, y, z, inside)) - np.float32(0.5), origin, 0.5)


@pytest.mark.parametrize(("unit", "mm"), [("centimetres", 10), ("metres", 1000)])
def test_units_are_recognised_and_reported(jaw, assert_same_jaw, unit, mm):
    found = mandible_from_surface(Surface(jaw.surface.points_mm / mm, jaw.surface.triangles))
    assert_same_jaw(found, mm=0.01)
    assert f"taken as {unit}" in found.assumptions[0]
    np.testing.assert_allclose(
        found.frame.to_scan(found.landmarks.at("menton")) * mm, jaw.landmarks.at("menton"), atol=1
    )


def test_flipped_triangles_holes_and_crumbs(jaw, assert_same_jaw):
    rng = np.random.default_rng(0)
    flip = rng.random(len(jaw.surface.triangles)) < 0.5
    surface = Surface(
        jaw.surface.points_mm, np.where(flip[:, None], jaw.surface.triangles[:, ::-1], jaw.surface.triangles)
    )
    surface = meshes.keep_triangles(surface, rng.random(len(flip)) > 0.01)
    surface = without(without(surface, (55, 32, -58), 8), (18, -47, -35), 6)
    crumbs = [solid(pv.Sphere(radius=3, center=centre)) for centre in ((0, 50, 14), (40, 0, -75), (900, 2000, -70))]
    speck = solid(pv.Icosahedron(radius=0.5))
    specks = rng.uniform((-40, -90, -110), (120, 90, 40), (6000, 3))
    far = np.linalg.norm(specks[:, None] - jaw.surface.points_mm[::100], axis=2).min(axis=1) > 6
    crumbs += [Surface(speck.points_mm + centre, speck.triangles) for centre in specks[far]]
    found = mandible_from_surface(joined(surface, *crumbs))
    assert_same_jaw(found)
    assert "Loose pieces" in " ".join(found.assumptions)


def test_open_pieces_that_share_no_points(jaw, assert_same_jaw):
    rng = np.random.default_rng(0)
    cell = np.unique(meshes.triangle_centres(jaw.surface) // 40, axis=0, return_inverse=True)[1]
    parts = [meshes.keep_triangles(jaw.surface, cell == each) for each in range(cell.max() + 1)]
    surface = joined(*(Surface(part.points_mm + rng.normal(0, 0.02, 3), part.triangles) for part in parts))
    assert_same_jaw(mandible_from_surface(surface), mm=0.3, share=0.03)


def test_a_hollow_perforated_shell_is_filled(jaw, assert_same_jaw):
    def marrow_and_holes(x, y, z, inside):
        deep = np.all([np.roll(inside, step, axis) for step in (-3, 3) for axis in range(3)], axis=0)
        return deep | (np.hypot(x - 55, z + 58) < 1.5) | (np.hypot(x - 18, z + 22) < 4)

    found = mandible_from_surface(carved(jaw.surface, marrow_and_holes))
    assert_same_jaw(found, mm=0.6, share=0.06)
    assert meshes.enclosed_volume(found.surface) == pytest.approx(meshes.enclosed_volume(jaw.surface), rel=0.06)


def test_a_stray_fused_tooth_leaves_the_pitch(jaw, mandible, assert_same_jaw):
    tooth = solid(pv.Sphere(radius=5, center=jaw.landmarks.at("molar_left") + np.array([-9, 2, 4])))
    found = mandible_from_surface(joined(jaw.surface, tooth))
    assert_same_jaw(found, mm=0.3)
    assert meshes.angle_deg(found.frame.axes[0], mandible.frame.axes[0]) < 2


def test_a_terraced_mesh_is_flagged_and_not_taken_for_a_cut():
    jaw = generate_jaw(JawShape(condyle_flatness=1, teeth=False))
    origin, spacing = np.array([-15, -68, jaw.landmarks.at("condylion_left")[2] - 89.8]), np.array([1, 1, 2.5])
    inside = occupancy(jaw.surface, origin_mm=origin, spacing_mm=spacing, shape=(105, 136, 40))
    flags = mandible_from_surface(meshes.zero_level(inside - 0.5, origin, spacing)).flags
    assert sum("slice terrace" in flag for flag in flags) == 2


def test_a_hole_in_a_condyle_is_flagged(jaw):
    found = mandible_from_surface(without(jaw.surface, jaw.landmarks.at("condylion_right"), 2))
    assert [flag[:27] for flag in measure(found).flags] == ["A hole in the right condyle"]


@pytest.mark.parametrize(
    ("remove", "reason"),
    [
        (lambda x, y, z, _: z > 1, "both condyles are cut off"),
        (lambda x, y, z, _: z > -20, "both condyles are cut off"),
        (lambda x, y, z, _: (z > -3) & (y > 0) & (x < 15), "found one: on the left"),
        (lambda x, y, z, _: (z > -18) & (y < 0) & (x < 18), "found one: on the right"),
        (lambda x, y, z, _: (y > 0) & (x < 38), "found one"),
        (lambda x, y, z, _: y > 0, "found one"),
    ],
    ids=["both heads", "both rami", "one head", "one process", "one ramus", "one half"],
)
def test_missing_condyles_are_refused(jaw, remove, reason):
    with pytest.raises(AnatomyError, match=reason):
        mandible_from_surface(carved(jaw.surface, remove))


def test_a_mesh_that_is_open_at_the_condyles_is_refused(jaw):
    with pytest.raises(AnatomyError, match="both condyles are cut off"):
        mandible_from_surface(meshes.keep_triangles(jaw.surface, meshes.triangle_centres(jaw.surface)[:, 2] < 2))


def test_a_given_notch_stands_in_for_a_resected_coronoid(jaw, mandible, table):
    notch = jaw.landmarks.at("sigmoid_notch_left")
    resected = carved(jaw.surface, lambda x, y, z, _: (y > 0) & (x > notch[0]) & (z > notch[2] - 0.2 * (x - notch[0])))
    found = mandible_from_surface(resected, landmarks={"sigmoid_notch_left": notch})
    np.testing.assert_allclose(table(found)[:, [0, 1, 3]], table(mandible)[:, [0, 1, 3]], atol=0.6)


def test_a_whole_skull_is_refused(jaw):
    cranium = solid(pv.ParametricEllipsoid(90, 70, 65).translate((0, 0, 45)))
    with pytest.raises(AnatomyError, match="whole skull"):
        mandible_from_surface(joined(jaw.surface, cranium))


@pytest.mark.parametrize(
    "mesh",
    [
        pv.Box((0, 120, 0, 90, 0, 40)),
        pv.ParametricTorus(50, 8),
        pv.CircularArc(pointa=(0, -55, 0), pointb=(0.1, 55, 0), center=(0, 0, 0)).tube(radius=9),
        pv.Cylinder(radius=10, height=120),
        pv.Sphere(radius=20),
        pv.Plane(i_size=120, j_size=100),
    ],
    ids=["box", "ring", "horseshoe", "rod", "ball", "sheet"],
)
def test_other_shapes_are_refused(mesh):
    with pytest.raises(AnatomyError, match=r"not a (whole )?mandible|encloses no bone"):
        mandible_from_surface(solid(mesh))
