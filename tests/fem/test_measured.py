"""Measured anatomy, on a ball in a socket with a disc between them, so that every fault has a known size."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813

from anatomy.joint import joint_geometry
from anatomy.meshes import enclosed_volume, triangle_areas, zero_level
from anatomy.model import JawFrame, JointGeometry, Surface
from anatomy.surfaces import write_surface
from fem.contact import solve_contact
from fem.joint import build_joint, constant_load
from fem.layers import volumes_mm3
from tmjlab.errors import AnatomyError, InputError, OutOfRangeError

STEP_MM = 0.25
X, Y, Z = np.mgrid[-14:14:STEP_MM, -14:14:STEP_MM, -10:14:STEP_MM] + 0.01
RADIUS = np.sqrt(X**2 + Y**2 + Z**2)
CORNER_MM = np.array([X.min(), Y.min(), Z.min()])
UP = np.array([np.sin(np.radians(20)), 0, np.cos(np.radians(20))])
HEIGHT = X * UP[0] + Z * UP[2]
OFF_AXIS = np.sqrt(np.maximum(RADIUS**2 - HEIGHT**2, 0))


def shell(inner_mm, outer_mm, reach_mm):
    """Positive between two spheres, within a distance of the closing axis."""
    return np.minimum.reduce([RADIUS - inner_mm, outer_mm - RADIUS, reach_mm - OFF_AXIS, HEIGHT])


def surface(field):
    return zero_level(field.astype(np.float32), CORNER_MM, STEP_MM)


def moved(part, distance_mm):
    return replace(part, points_mm=part.points_mm + distance_mm * UP)


DISC, FOSSA = shell(8, 10, 6), shell(10, 11, 9)


@pytest.fixture(scope="module")
def socket():
    pole = np.array([0, 8.0, 0])
    return JointGeometry("left", surface(8 - RADIUS), pole, -pole, surface(DISC), surface(FOSSA), "articular")


def repaired(joint, words):
    return sum(each.amount for each in joint.repairs if words in each.action)


def solved(joint, settings):
    return solve_contact(joint, [constant_load("left", 30, settings)], settings)[0]


def test_a_clean_joint_keeps_its_shape_and_touches_widely(socket, coarse):
    joint = build_joint(socket, coarse)
    assert joint.joint_geometry == "measured"
    volume_mm3 = volumes_mm3(joint.disc.points_mm, joint.disc.tetrahedra).sum()
    assert volume_mm3 == pytest.approx(enclosed_volume(socket.disc), rel=0.1)
    assert np.linalg.norm(joint.condylar_cartilage.points_mm, axis=1) == pytest.approx(8, abs=0.02)
    assert np.linalg.norm(joint.condyle_shift_mm) < 0.1
    cap_mm2 = 2 * np.pi * 8 * (8 - np.sqrt(8**2 - 6**2))
    assert 0.8 * cap_mm2 < solved(joint, coarse).contact_area_mm2 < cap_mm2


def test_cartilage_grows_on_bone_and_lies_inside_articular_surfaces(socket, coarse):
    bones = replace(socket, condyle=surface(7.6 - RADIUS), fossa=surface(shell(10.4, 11.4, 9)), surfaces="bone")
    on_bone, inside = (solved(build_joint(each, coarse), coarse) for each in (bones, socket))
    assert on_bone.travel_mm == pytest.approx(inside.travel_mm, rel=0.1)
    assert on_bone.mean_energy_density_mpa == pytest.approx(inside.mean_energy_density_mpa, rel=0.05)


def test_gaps_are_closed_and_reported(socket, coarse):
    joint = build_joint(replace(socket, disc=moved(socket.disc, 0.5), fossa=moved(socket.fossa, 1.3)), coarse)
    assert repaired(joint, "disc moved") == pytest.approx(0.8, abs=0.05)
    assert joint.condyle_shift_mm == pytest.approx(1.3 * UP, abs=0.1)


def test_overlap_is_trimmed_and_reported(socket, coarse):
    joint = build_joint(replace(socket, disc=surface(shell(7.5, 10.3, 6))), coarse)
    assert repaired(joint, "with the condyle") == pytest.approx(0.5, abs=0.1)
    assert repaired(joint, "with the fossa") == pytest.approx(0.3, abs=0.1)
    clean = solved(build_joint(socket, coarse), coarse)
    assert solved(joint, coarse).mean_energy_density_mpa == pytest.approx(clean.mean_energy_density_mpa, rel=0.05)


def test_a_thin_middle_with_a_hole_is_repaired(socket, coarse):
    worn = np.minimum(shell(np.interp(OFF_AXIS, [2.5, 4.5], [9.7, 8]), 10, 6), OFF_AXIS - 1)
    joint = build_joint(replace(socket, disc=surface(worn)), coarse)
    assert repaired(joint, "holes") == pytest.approx(np.pi, rel=0.2)
    assert repaired(joint, "thickened") > 0.05
    ends = joint.disc.points_mm[joint.disc.columns]
    assert np.linalg.norm(ends[:, -1] - ends[:, 0], axis=1).min() == pytest.approx(0.4)
    assert solved(joint, coarse).contact_area_mm2 > 20


def test_a_disc_alone_gets_the_generic_fossa(socket, coarse):
    assert solved(build_joint(replace(socket, fossa=None), coarse), coarse).joint_geometry == "measured_disc"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda: {"disc": surface(np.minimum(DISC, OFF_AXIS - 3))}, r"2\d mm² of holes, .* above the condyle"),
        (lambda: {"disc": surface(np.minimum(DISC, np.abs(Y - 2) - 0.5))}, r"in pieces: .* lateral to"),
        (lambda: {"disc": surface(shell(6, 10, 5))}, r"overlaps the condyle's cartilage by 2\.\d mm"),
        (lambda: {"disc": surface(np.maximum(shell(8, 9, 6), shell(11, 12, 6)))}, "folded"),
        (lambda: {"disc": moved(surface(DISC), 100)}, "this side's"),
        (lambda: {"disc": surface(shell(8, 10, 1.5))}, "covers under"),
        (lambda: {"fossa": moved(surface(FOSSA), 4)}, r"[34]\.\d mm from the fossa"),
        (lambda: {"fossa": surface(shell(10, 11, 2))}, "fossa covers only"),
        (lambda: {"fossa": moved(surface(FOSSA), 100)}, "fossa covers only 0%"),
    ],
)
def test_what_cannot_be_repaired_is_refused_with_its_place(socket, coarse, fault, cause):
    with pytest.raises(AnatomyError, match=cause):
        build_joint(replace(socket, **fault()), coarse)


def test_a_fossa_without_a_disc_is_refused(socket, coarse):
    with pytest.raises(InputError, match="no disc"):
        build_joint(replace(socket, disc=None), coarse)


def test_label_maps_and_meshes_give_the_same_joint(socket, mandible, coarse, tmp_path):
    shift_mm = np.array([30.0, -20, 100])
    placed = replace(mandible, frame=JawFrame(np.eye(3), shift_mm))
    energies = []
    for suffix in (".stl", ".nrrd"):
        paths = {name: tmp_path / f"{name}{suffix}" for name in ("disc", "fossa")}
        for path, field in zip(paths.values(), (DISC, FOSSA), strict=True):
            if suffix == ".stl":
                write_surface(Surface(surface(field).points_mm + shift_mm, surface(field).triangles), path)
                continue
            image = sitk.GetImageFromArray((field[::2, ::2, ::2] > 0).T.astype(np.uint8))
            image.SetSpacing([2 * STEP_MM] * 3)
            image.SetOrigin((CORNER_MM + shift_mm).tolist())
            sitk.WriteImage(image, path)
        read = joint_geometry(placed, "left", **paths)
        joint = build_joint(replace(socket, disc=read.disc, fossa=read.fossa), coarse)
        energies.append(solved(joint, coarse).mean_energy_density_mpa)
    assert energies[1] == pytest.approx(energies[0], rel=0.15)


def test_a_condyle_that_reaches_the_fossa_beside_the_disc_gives_no_number(socket, coarse):
    # Beyond the disc, the socket comes to within 0.1 mm of the ball.
    lip = shell(np.interp(OFF_AXIS, [3.5, 4.2], [10, 8.1]), 11, 9)
    joint = build_joint(replace(socket, disc=surface(shell(8, 10, 3.5)), fossa=surface(lip)), coarse)
    with pytest.raises(OutOfRangeError, match="past the disc"):
        solved(joint, coarse)


def test_specks_the_other_sides_disc_and_mixed_winding_change_nothing(socket, coarse):
    def joined(first, second):
        triangles = np.vstack([first.triangles, second.triangles + len(first.points_mm)])
        return Surface(np.vstack([first.points_mm, second.points_mm]), triangles)

    speck = surface(0.5 - np.hypot(OFF_AXIS, HEIGHT - 6))
    flipped = np.random.default_rng(0).random((len(socket.disc.triangles), 1)) < 0.3
    disc = replace(socket.disc, triangles=np.where(flipped, socket.disc.triangles[:, ::-1], socket.disc.triangles))
    other = replace(disc, points_mm=disc.points_mm - [0, 100, 0])
    untidy = replace(socket, disc=joined(joined(disc, speck), other), fossa=joined(socket.fossa, speck))
    joint, clean = build_joint(untidy, coarse), build_joint(socket, coarse)
    assert joint.problem.points_mm == pytest.approx(clean.problem.points_mm, abs=1e-4)
    dropped_mm2 = repaired(joint, "from the fossa") - repaired(clean, "from the fossa")
    assert dropped_mm2 == pytest.approx(triangle_areas(speck).sum())
