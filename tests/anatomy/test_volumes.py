from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk  # noqa: N813
from hypothesis import given
from hypothesis import strategies as st
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, RLELossless, generate_uid
from scipy.spatial.transform import Rotation

from anatomy.grid import SAGITTAL
from anatomy.volumes import Volume, read_stacks, read_volume, volume_name, write_volume
from tmjlab.errors import InputError

SCANNER_FILES = Path(pydicom.__file__).parent / "data" / "test_files"


def stack(x_mm=40.0, seed=0, yaw_deg=0.0, slices=5):
    steps = Rotation.from_euler("z", yaw_deg, degrees=True).apply(SAGITTAL * [[3.0], [0.5], [0.4]])
    voxels = np.random.default_rng(seed).integers(0, 1000, (slices, 32, 40)).astype(np.int16)
    return Volume(voxels, np.array([x_mm, -20.0, 15.0]), steps)


def header(volume, series):
    tags = pydicom.Dataset()
    tags.SOPClassUID, tags.SOPInstanceUID, tags.SeriesInstanceUID = MRImageStorage, generate_uid(), f"1.2.3.{series}"
    tags.Modality, tags.SeriesNumber, tags.PatientName, tags.SliceThickness = "MR", series, "SECRET", 3
    tags.ImageOrientationPatient = (volume.steps_mm / volume.spacing_mm[:, None])[[2, 1]].round(6).ravel().tolist()
    tags.PixelSpacing = volume.spacing_mm[1:].round(6).tolist()
    tags.file_meta = pydicom.dataset.FileMetaDataset()
    tags.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return tags


def position(volume, index):
    return volume.to_lps(np.array([index, 0, 0])).round(3).tolist()


def write_series(folder, *volumes, series=1, rle=False, numbers=None, each=()):
    """File names are shuffled, so that they cannot give the order."""
    folder.mkdir(exist_ok=True)
    slices = [(which, index) for which, volume in enumerate(volumes) for index in range(len(volume.voxels))]
    for count, (which, index) in enumerate(slices):
        tags = header(volumes[which], series)
        tags.InstanceNumber = numbers[count] if numbers else count + 1
        tags.ImagePositionPatient = position(volumes[which], index)
        tags.update(each[which] if each else {})
        tags.set_pixel_data(volumes[which].voxels[index], "MONOCHROME2", 16)
        if rle:
            tags.compress(RLELossless)
        tags.save_as(folder / f"IM{count * 7 % 101}-{series}", enforce_file_format=True)
    return folder


def assert_same(found, expected):
    assert len(found) == len(expected)
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one.on_grid_of(other).voxels, other.voxels)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nii", "a.nrrd", "a.mha", "A.NII.GZ"])
def test_a_file_keeps_voxels_and_geometry(tmp_path, name):
    volume = stack(yaw_deg=17)
    write_volume(volume, tmp_path / name)
    assert_same([read_volume(tmp_path / name)], [volume])
    assert volume_name(tmp_path / name).casefold() == "a"


def test_geometry_is_itks(tmp_path):
    volume = stack(yaw_deg=17)
    write_volume(volume, tmp_path / "a.nrrd")
    point = sitk.ReadImage(tmp_path / "a.nrrd").TransformIndexToPhysicalPoint((7, 3, 2))
    np.testing.assert_allclose(point, volume.to_lps(np.array([2, 3, 7])))


@given(st.permutations(range(3)), st.lists(st.sampled_from([-1, 1]), min_size=3, max_size=3), st.floats(-40, 40))
def test_turning_moves_no_voxel(order, signs, yaw_deg):
    volume = stack(yaw_deg=yaw_deg)
    turned = volume.turned_to(np.eye(3)[order] * np.array(signs)[:, None])
    index = turned.to_indices(volume.to_lps(np.array([1, 2, 3]))).round().astype(int)
    assert turned.voxels[tuple(index)] == volume.voxels[1, 2, 3]
    np.testing.assert_array_equal(turned.sagittal().voxels, volume.voxels)


def test_a_shifted_grid_is_another_grid():
    assert stack(40.5).on_grid_of(stack(40)) is None


@pytest.mark.parametrize("rle", [False, True])
@pytest.mark.parametrize("yaw_deg", [0, 15])
def test_both_joints_in_one_series(tmp_path, rle, yaw_deg):
    joints = [stack(-55, 1, -yaw_deg), stack(45, 2, yaw_deg)]
    folder = write_series(tmp_path / "scan", *joints, rle=rle)
    (folder / "README.txt").write_text("not DICOM")
    assert_same(read_stacks(folder), joints)
    with pytest.raises(InputError, match="2 stacks"):
        read_volume(folder)


@pytest.mark.parametrize("compressor", ["JPEG2000", "JPEG"])
def test_jpeg_series(tmp_path, compressor):
    volume = stack()
    for path in write_series(tmp_path / "scan", volume).iterdir():
        writer = sitk.ImageFileWriter()
        writer.SetImageIO("GDCMImageIO")
        writer.KeepOriginalImageUIDOn()
        writer.SetCompressor(compressor)
        writer.SetFileName(str(path))
        writer.UseCompressionOn()
        writer.Execute(sitk.ReadImage(path))
        assert pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed
    assert_same(read_stacks(tmp_path / "scan"), [volume])


@pytest.mark.parametrize("shift_mm", [0, 0.4, 1.5])
def test_closed_and_open_in_one_series(tmp_path, shift_mm):
    """Half a slice apart, the two would make one evenly spaced, wrong grid."""
    passes = [stack(40, 1), stack(40 + shift_mm, 2)]
    assert_same(read_stacks(write_series(tmp_path / "scan", *passes)), passes)


def test_interleaved_echoes_and_slices(tmp_path):
    echoes, numbers = [stack(seed=1), stack(seed=2)], [1, 7, 3, 9, 5, 2, 8, 4, 10, 6]
    folder = write_series(tmp_path / "scan", *echoes, numbers=numbers, each=[{"EchoTime": 12}, {"EchoTime": 80}])
    assert_same(read_stacks(folder), echoes)
    with pytest.raises(InputError, match="nothing tells their passes apart"):
        read_stacks(write_series(tmp_path / "bare", *echoes, numbers=numbers))


def test_several_series_a_scout_and_a_copy(tmp_path):
    write_series(tmp_path, stack(seed=2), series=5)
    write_series(tmp_path / "sub", stack(seed=1), stack(0, yaw_deg=90, slices=1), series=2)
    (tmp_path / "copy").write_bytes((tmp_path / "IM0-5").read_bytes())
    assert_same(read_stacks(tmp_path), [stack(seed=1), stack(seed=2)])


def test_rescale_is_applied(tmp_path):
    folder = write_series(tmp_path / "scan", stack(), each=[{"RescaleSlope": 2, "RescaleIntercept": -1000}])
    assert_same(read_stacks(folder), [stack().with_voxels(stack().voxels * 2 - 1000)])


def test_both_joints_in_one_enhanced_file_with_a_rescale_for_each_frame(tmp_path):
    joints = [stack(-55, 1), stack(45, 2)]
    tags = header(joints[0], 1)
    tags.SOPClassUID = EnhancedMRImageStorage
    tags.PerFrameFunctionalGroupsSequence = [pydicom.Dataset() for _ in range(10)]
    for number, group in enumerate(tags.PerFrameFunctionalGroupsSequence):
        group.PlanePositionSequence = [pydicom.Dataset()]
        group.PlanePositionSequence[0].ImagePositionPatient = position(joints[number // 5], number % 5)
        group.PixelValueTransformationSequence = [pydicom.Dataset()]
        group.PixelValueTransformationSequence[0].update({"RescaleSlope": 2 + number, "RescaleIntercept": -7 - number})
    tags.set_pixel_data(np.concatenate([each.voxels for each in joints]), "MONOCHROME2", 16)
    tags.save_as(tmp_path / "scan.dcm", enforce_file_format=True)
    for found, joint, numbers in zip(
        read_stacks(tmp_path / "scan.dcm"), joints, np.arange(10).reshape(2, 5, 1, 1), strict=True
    ):
        np.testing.assert_allclose(
            found.on_grid_of(joint).voxels, joint.voxels * (2 + numbers) - 7 - numbers, atol=1e-2
        )


def test_monochrome1_is_inverted(tmp_path):
    volume = stack().with_voxels(stack().voxels.astype(np.uint16))
    for path in write_series(tmp_path / "scan", volume).iterdir():
        tags = pydicom.dcmread(path)
        tags.update({"PhotometricInterpretation": "MONOCHROME1", "BitsStored": 12, "HighBit": 11})
        tags.save_as(path)
    assert_same(read_stacks(tmp_path / "scan"), [volume.with_voxels(4095 - volume.voxels)])


def test_a_film_of_one_slice_is_left_out_and_two_patients_are_refused(tmp_path):
    write_series(tmp_path, stack())
    write_series(tmp_path, *[stack(seed=seed, slices=1) for seed in range(6)], series=2)
    assert_same(read_stacks(tmp_path), [stack()])
    write_series(tmp_path, stack(), series=3, each=[{"PatientID": "SECRET"}])
    with pytest.raises(InputError, match="more than one patient") as refusal:
        read_stacks(tmp_path)
    assert "SECRET" not in str(refusal.value)


def test_a_scanners_own_series_among_its_scouts_is_read_as_itk_reads_it():
    visit = SCANNER_FILES / "dicomdirtests" / "98892001"
    image, volume = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(visit / "CT5N")), read_volume(visit)
    np.testing.assert_array_equal(volume.voxels, sitk.GetArrayFromImage(image))
    np.testing.assert_allclose(volume.to_lps(np.array([4, 9, 3])), image.TransformIndexToPhysicalPoint((3, 9, 4)))


@pytest.mark.parametrize("syntax", ["implicit", "bigendian", "RLE", "jpeg_ls_lossless", "jp2klossless"])
def test_a_scanners_slice_in_each_transfer_syntax(tmp_path, syntax):
    tags = pydicom.dcmread(SCANNER_FILES / f"MR_small_{syntax}.dcm")
    for height_mm in (0, 1):
        tags.ImagePositionPatient = [0, 0, height_mm]
        tags.save_as(tmp_path / f"{height_mm}.dcm")
    np.testing.assert_array_equal(
        read_volume(tmp_path).voxels[1], pydicom.dcmread(SCANNER_FILES / "MR_small.dcm").pixel_array
    )


def write_nrrd(path, *lines):
    path.write_bytes(
        b"\n".join(
            [b"NRRD0004", b"type: uchar", b"dimension: 3", b"sizes: 2 2 2", *lines, b"encoding: raw", b"", bytes(8)]
        )
    )
    return path


@pytest.mark.parametrize(
    ("space", "x_mm", "oriented"), [(b"LPS", 1, True), (b"RAS", -1, True), (b"scanner-xyz", 1, False)]
)
def test_only_an_anatomical_space_gives_the_sides(tmp_path, space, x_mm, oriented):
    geometry = b"space directions: (1,0,0) (0,1,0) (0,0,1)", b"space origin: (1,2,3)"
    volume = read_volume(write_nrrd(tmp_path / "a.nrrd", b"space: " + space, *geometry))
    assert (volume.origin_mm[0], volume.oriented) == (x_mm, oriented)


@pytest.mark.parametrize("line", [b"SECRET: NAME", b"SECRET\xff: NAME", b"spacings: 1 1 1e-30"])
def test_a_damaged_header_is_refused_and_not_quoted(tmp_path, line):
    with pytest.raises(InputError, match="damaged") as refusal:
        read_volume(write_nrrd(tmp_path / "a.nrrd", line))
    assert "SECRET" not in f"{refusal.value}{refusal.value.__cause__}"


@pytest.mark.parametrize(
    ("name", "kept", "cause"),
    [("IM14-1", None, "some are missing"), ("IM0-1", 400, "damaged"), ("IM0-1", -500, "cannot be decoded")],
)
def test_a_lost_or_cut_slice_is_refused(tmp_path, name, kept, cause):
    path = write_series(tmp_path / "scan", stack()) / name
    path.write_bytes(path.read_bytes()[:kept]) if kept else path.unlink()
    with pytest.raises(InputError, match=cause) as refusal:
        read_stacks(path.parent)
    assert "SECRET" not in str(refusal.value)


def test_other_refusals(tmp_path):
    sheared = Volume(stack().voxels, stack().origin_mm, stack().steps_mm + np.outer([1, 0, 0], [0, 0.8, 0]))
    write_volume(stack().with_voxels(np.full((2, 2, 2), np.nan)), tmp_path / "nan.nrrd")
    (tmp_path / "empty").mkdir()
    (tmp_path / "huge.nrrd").write_text("NRRD0004\ntype: uchar\ndimension: 3\nsizes: 4000 4000 4000\nencoding: raw\n\n")
    write_series(tmp_path / "tilted", sheared)
    causes = {"tilted": "gantry", "nan.nrrd": "finite", "empty": "no DICOM", "huge.nrrd": "limit", "gone": "not found"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_volume(tmp_path / name)
