"""Position, surface and registration, on shapes with known answers and on generated joints."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import RigidTransform, Rotation

from anatomy.generated import JawShape, generate_jaw
from anatomy.grid import SAGITTAL, Volume
from anatomy.mandible import mandible_from_surface
from anatomy.meshes import to_polydata
from segmentation.disc_surface import disc_surface
from segmentation.generated import generate_patient
from segmentation.masks import label_points_mm, single_joints
from segmentation.placing import closed_and_open, place_disc
from segmentation.position import DEFAULTS, JointPoints, read_position
from segmentation.position_classes import DiscPosition, classify_joint
from segmentation.registration import file_to_jaw, register
from segmentation.transforms import read_transform, write_transform
from tmjlab.errors import AnatomyError, InputError

NORMAL, DISPLACED, UNSURE = DiscPosition


@pytest.fixture(scope="module")
def patients():
    kinds = {"normal": "A", "reducing": "B", "stuck": "A"}
    return [generate_patient(np.random.default_rng(n), site, kind) for n, (kind, site) in enumerate(kinds.items())]


@pytest.fixture(scope="module")
def mandible(patients):
    return mandible_from_surface(patients[0].mandible)


def field(shape=(13, 128, 128), shift=0.0, roll_deg=0.0):
    """An empty stack about a left joint, and each voxel's place forward, leftward and up from its middle."""
    steps = Rotation.from_euler("x", roll_deg, degrees=True).apply(SAGITTAL * [[2.5], [0.25], [0.25]])
    volume = Volume(np.zeros(shape, np.uint8), (50, 0, 0) - (np.array(shape) / 2 + shift) @ steps, steps)
    left, back, up = np.moveaxis(volume.to_lps(np.moveaxis(np.indices(shape), 0, -1)) - (50, 0, 0), -1, 0)
    return volume, -back, left, up


def clock_face(rear_deg, gap_mm=0.5, roll_deg=0.0):
    """A cylinder of 5 mm radius on a neck, under a disc that spans 90° and is thinnest in its middle."""
    volume, x, y, z = field(roll_deg=roll_deg)
    radius, along = np.hypot(x, z), (np.degrees(np.arctan2(x, z)) - rear_deg) / 45 - 1
    disc = (np.abs(along) < 1) & (radius > 5 + gap_mm) & (radius < 6 + gap_mm + 2 * along**2)
    condyle = (radius < 5) | ((np.abs(x) < 3) & (z < 0))
    return volume.with_voxels(((disc + 2 * (condyle & ~disc)) * (np.abs(y) < 9)).astype(np.uint8))


@given(st.floats(-40, 50), st.floats(-30, 30))
def test_the_clock_angle_is_from_the_scanners_vertical(rear_deg, roll_deg):
    position = read_position(clock_face(rear_deg, roll_deg=roll_deg))
    assert position.clock_angle_deg == pytest.approx(rear_deg, abs=2.5)
    assert position.thin_zone_offset_mm == pytest.approx(0.5, abs=0.35) or rear_deg < -30


@pytest.mark.parametrize(
    ("rear_deg", "gap_mm", "closed", "opened"),
    [
        (-5, 0.5, NORMAL, NORMAL),
        (8, 0.5, NORMAL, UNSURE),
        (30, 3.5, DISPLACED, DISPLACED),
        (30, 0.5, UNSURE, UNSURE),
        (-10, 3.5, UNSURE, UNSURE),
    ],
)
def test_both_signs_must_agree(rear_deg, gap_mm, closed, opened):
    labels = clock_face(rear_deg, gap_mm).turned_to(-np.eye(3)[[1, 2, 0]])
    assert [read_position(labels, mouth).disc_position for mouth in ("closed", "open")] == [closed, opened]


def test_pixels_need_not_be_square():
    labels = clock_face(10)
    oblong = replace(labels, voxels=labels.voxels[:, ::2], steps_mm=labels.steps_mm * [[1], [2], [1]])
    assert read_position(oblong).clock_angle_deg == pytest.approx(10, abs=3)


def test_classes():
    found = [
        classify_joint(*each)
        for each in [
            *((NORMAL, None, None), (DISPLACED, NORMAL, True), (DISPLACED, DISPLACED, True)),
            *((DISPLACED, DISPLACED, False), (DISPLACED, DISPLACED, None), (DISPLACED, None, True)),
            *((DISPLACED, UNSURE, True), (UNSURE, NORMAL, False), (NORMAL, DISPLACED, False)),
        ]
    ]
    assert found == [
        *("normal", "with_reduction", "without_reduction_limited_opening", "without_reduction_no_limited_opening"),
        *("without_reduction_opening_unknown", *["displaced_reduction_unknown"] * 2, *["indeterminate"] * 2),
    ]


def test_generated_joints_get_the_class_that_they_were_built_with(patients):
    for patient in patients:
        for closed, opened in (patient.scans[:2], patient.scans[2:]):
            read = [read_position(each.labels, each.mouth).disc_position for each in (closed, opened)]
            assert classify_joint(*read, patient.mol) == closed.joint_class


def test_points_stand_in_for_the_condyle(patients):
    for patient, expected in zip(patients, (NORMAL, DISPLACED, DISPLACED), strict=True):
        scan = patient.scans[0]
        disc = scan.labels.with_voxels(scan.labels.voxels == 1)
        points = JointPoints(scan.condyle_centre_mm, scan.crest_mm)
        assert read_position(disc, points=points).disc_position == expected
    with pytest.raises(AnatomyError, match=r"no condyle.*centre and the eminence's crest"):
        read_position(disc)
    with pytest.raises(AnatomyError, match="LPS"):
        read_position(disc, points=JointPoints(scan.condyle_centre_mm * (-1, -1, 1), scan.crest_mm * (-1, -1, 1)))
    with pytest.raises(AnatomyError, match="cut by the edge"):
        read_position(clock_face(0).with_voxels(clock_face(0).voxels[..., :62]))
    with pytest.raises(InputError, match="how its axes lie"):
        read_position(replace(scan.labels, oriented=False))


def test_an_open_mouth_is_told_from_a_closed_one(patients, mandible):
    closed, opened = (scan.labels for scan in patients[0].scans[:2])
    assert closed_and_open([opened, closed], DEFAULTS) == (1, 0)
    assert closed_and_open([closed, closed], DEFAULTS) == (0, None)
    with pytest.raises(AnatomyError, match="mouth is not closed"):
        place_disc(opened, mandible)


@pytest.mark.parametrize("shift", [0, 0.3, 0.6])
def test_an_arched_lens_is_rebuilt(shift):
    """An ellipsoid of 6 × 10 × 1 mm, bent so that near its ends one slice's section misses the next's."""
    volume, x, y, z = field(shift=shift)
    lens = (x / 6) ** 2 + (y / 10) ** 2 + (z + y**2 / 25) ** 2 < 1
    lens[0, :4, :4] = True
    built = disc_surface(volume.with_voxels(lens).turned_to(np.eye(3)))
    assert built.volume_mm3 == pytest.approx(4 / 3 * np.pi * 60, rel=0.04)
    assert to_polydata(built.surface).is_manifold
    left, back, up = (built.surface.points_mm - (50, 0, 0)).T
    half = np.sqrt((1 - (back / 6) ** 2 - (left / 10) ** 2).clip(0))
    assert np.abs(np.abs(up + left**2 / 25) - half).mean() < 0.12


def test_masks_that_give_no_shape_are_refused():
    labels = clock_face(0)
    one, alternate = labels.voxels.copy(), labels.voxels.copy()
    one[np.arange(13) != 6], alternate[6] = 0, 0
    thick = replace(labels, steps_mm=labels.steps_mm * [[2], [1], [1]])
    for bad, cause in (
        (labels.with_voxels(one), "on 1 "),
        (labels.with_voxels(alternate), "pieces"),
        (thick, "5.0 mm"),
    ):
        with pytest.raises(AnatomyError, match=cause):
            disc_surface(bad)


def test_both_joints_in_one_volume_are_parted():
    labels = clock_face(0)
    both = labels.with_voxels(np.concatenate([labels.voxels, np.zeros((27, 128, 128), np.uint8), labels.voxels]))
    left, right = (label_points_mm(each, 1).mean(axis=0)[0] for each in single_joints(both))
    assert left - right == pytest.approx(100)


def disc_error_mm(patient, labels, mandible, registration):
    disc = label_points_mm(labels, 1)
    true = (file_to_jaw(mandible) * patient.mri_to_mandible).apply(disc)
    return np.linalg.norm(registration.mri_to_jaw.apply(disc) - true, axis=1).max()


def test_the_condyle_finds_the_true_transform(patients, mandible):
    for scan in patients[0].scans[::2]:
        fit = register(scan.labels, mandible)
        assert (fit.side, fit.method) == (scan.side, "condyle")
        assert fit.error_mm < 0.25
        assert disc_error_mm(patients[0], scan.labels, mandible, fit) < 0.25


def test_bad_fits_are_refused(patients, mandible):
    labels = patients[0].scans[0].labels
    with pytest.raises(AnatomyError, match=r"fits the left condyle|head turned"):
        register(labels, mandible, side="right")
    with pytest.raises(AnatomyError, match="at best"):
        register(labels, mandible_from_surface(generate_jaw(JawShape(size=0.8, condyle_size=0.8)).surface))
    with pytest.raises(AnatomyError, match="does not tell its side"):
        register(replace(labels, origin_mm=labels.origin_mm - labels.centre_mm), mandible)
    with pytest.raises(AnatomyError, match="no condyle"):
        register(labels.with_voxels(labels.voxels == 1), mandible)


def test_the_other_joint_tells_a_wider_jaw_from_ones_own(patients, mandible):
    left, right = (scan.labels for scan in patients[0].scans[::2])
    assert register(left, mandible, opposite=right).span_error_mm == pytest.approx(0, abs=0.3)
    outward = (right.centre_mm - left.centre_mm) / np.linalg.norm(right.centre_mm - left.centre_mm)
    with pytest.raises(AnatomyError, match=r"(4\.[89]|5\.[012]) mm further apart"):
        register(left, mandible, opposite=replace(right, origin_mm=right.origin_mm + 5 * outward))


def test_a_given_transform_is_checked(patients, mandible):
    labels, true = patients[0].scans[0].labels, patients[0].mri_to_mandible
    assert disc_error_mm(patients[0], labels, mandible, register(labels, mandible, true)) < 1e-9
    assert register(labels.with_voxels(labels.voxels == 1), mandible, true).error_mm is None
    with pytest.raises(AnatomyError, match="inverse fits"):
        register(labels, mandible, true.inv())
    with pytest.raises(AnatomyError, match="outline lies"):
        register(labels, mandible, RigidTransform.from_translation([0, 3, 0]) * true)


@pytest.mark.parametrize("suffix", [".tfm", ".h5", ".mat"])
def test_a_transform_moves_points_as_itk_moves_the_image(tmp_path, suffix):
    stored = sitk.Euler3DTransform((3, 2, 1), 0.1, -0.2, 0.3, (4, -2, 1))
    sitk.WriteTransform(stored, str(tmp_path / f"a{suffix}"))
    mri = sitk.GaussianSource(sitk.sitkFloat64, (40,) * 3, (2,) * 3, (18, 22, 20), spacing=(1,) * 3)
    laid = sitk.GetArrayFromImage(sitk.Resample(mri, mri, stored)).T
    spot = [np.average(each, weights=laid) for each in np.indices(laid.shape)]
    transform = read_transform(tmp_path / f"a{suffix}")
    np.testing.assert_allclose(transform.apply([18, 22, 20]), spot, atol=0.02)
    write_transform(transform, tmp_path / "b.tfm")
    np.testing.assert_allclose(read_transform(tmp_path / "b.tfm").as_matrix(), transform.as_matrix(), atol=1e-9)


def test_transforms_that_are_not_rigid_are_refused(tmp_path):
    bad = {"scales": sitk.ScaleTransform(3, (1.1,) * 3), "mirrors": sitk.ScaleTransform(3, (-1, 1, 1))}
    for cause, transform in (bad | {"not a linear": sitk.BSplineTransform(3)}).items():
        sitk.WriteTransform(transform, str(tmp_path / "a.tfm"))
        with pytest.raises(InputError, match=cause):
            read_transform(tmp_path / "a.tfm")
    for text in (b"1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n", b"Transform: \xff_double_3_3\n"):
        (tmp_path / "a.txt").write_bytes(text)
        with pytest.raises(InputError, match=r"a\.txt"):
            read_transform(tmp_path / "a.txt")
