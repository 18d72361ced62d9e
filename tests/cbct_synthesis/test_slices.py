import shutil

import numpy as np
import pandas as pd
import pydicom
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from PIL import Image
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid
from scipy import ndimage

from anatomy.grid import Volume
from anatomy.mandible import mandible_from_surface
from anatomy.model import RAS_TO_LPS, Surface
from anatomy.volumes import write_volume
from cbct_synthesis.folders import png, read_samples
from cbct_synthesis.phantom import VOXEL_MM, generate_scan
from cbct_synthesis.settings import SynthesisSettings
from cbct_synthesis.slicing import cut_joint, site_at, site_in_range, sites_of_mandible
from cbct_synthesis.sources import parse_point, parse_range
from tmjlab.errors import AnatomyError, InputError

SMALL = SynthesisSettings(slice_px=80, sagittal_slices=1, coronal_slices=1)
NAME, BORN, ID = "Quixote", "19470929", "MRN7734412"


def ball(seed=0, centre=(0, 0, 0), noise=10):
    """A ball of bone, 6 mm in radius, in a 48 mm cube of soft tissue round the origin."""
    z, y, x = np.mgrid[-24:24, -24:24, -24:24] - np.array(centre)[::-1, None, None, None]
    values = 1000 * (6.5 - np.sqrt(x**2 + y**2 + z**2)).clip(0, 1) + np.random.default_rng(seed).normal(
        0, noise, x.shape
    )
    return Volume(values.astype(np.int16), np.full(3, -24.0), np.eye(3)[::-1])


def write_dicom(volume, folder, patient_id):
    folder.mkdir(parents=True)
    series = generate_uid()
    for number, pixels in enumerate(volume.voxels):
        file = pydicom.Dataset()
        file.file_meta = pydicom.dataset.FileMetaDataset()
        file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        file.SOPClassUID, file.SeriesInstanceUID, file.InstanceNumber = CTImageStorage, series, number
        file.PatientName, file.PatientBirthDate, file.PatientID = f"{NAME}^Don", BORN, patient_id
        file.SeriesDescription = file.ImageComments = f"{NAME} {BORN} {patient_id}"
        file.ImagePositionPatient = volume.to_lps(np.array([number, 0, 0])).tolist()
        file.ImageOrientationPatient, file.PixelSpacing = [1, 0, 0, 0, 1, 0], [1, 1]
        file.set_pixel_data(pixels, "MONOCHROME2", 16)
        file.save_as(folder / f"{NAME}_{number}.dcm", enforce_file_format=True)


@hypothesis_settings(max_examples=10)
@given(st.tuples(*[st.integers(-3, 3)] * 3), st.permutations(range(3)), st.tuples(*[st.sampled_from([1, -1])] * 3))
def test_a_ball_appears_where_it_lies_however_the_file_is_stored(centre, order, signs):
    volume = ball(centre=centre).turned_to(np.eye(3)[list(order)] * signs)
    joint = cut_joint(volume, site_at(volume, np.zeros(3)), SMALL)
    left, back, up = centre
    for image, (across, off_plane) in zip(joint.pixels, ((back, left), (left, back)), strict=True):
        bone = image > 0.625 * 255  # halfway from soft tissue to bone
        assert (np.array(ndimage.center_of_mass(bone)) - 39.5) * 0.5 == pytest.approx([-up, across], abs=0.15)
        assert bone.sum() * 0.25 == pytest.approx(np.pi * (36 - off_plane**2), rel=0.08)


def test_the_scanners_scale_and_padding_leave_the_slices_alone():
    volume = ball()
    padded = 2.0 * volume.voxels + 1000
    padded[:, :3] = -9000
    one, other = (cut_joint(each, site_at(each, np.zeros(3)), SMALL) for each in (volume, volume.with_voxels(padded)))
    assert np.abs(one.pixels[1].astype(int) - other.pixels[1]).max() <= 1


def test_a_range_is_in_the_files_columns_rows_and_slices():
    site = site_in_range(ball(), parse_range("20-30, 22:26, 18-20"))
    assert (*site.centre_mm, *site.spans_mm) == (1, 0, -5, 10, 4)
    with pytest.raises(InputError, match="past the scan"):
        site_in_range(ball(), parse_range("20-48,1-2,1-2"))


@given(st.tuples(*[st.floats(-999, 999)] * 3))
def test_points_are_read_back(point):
    assert tuple(parse_point(", ".join(map(repr, point)))) == point


@given(st.text(max_size=12))
def test_other_text_is_a_point_or_a_message(text):
    for parse in (parse_point, parse_range):
        try:
            parsed = parse(text)
        except InputError:
            continue
        assert len(parsed) == 3


@pytest.mark.parametrize(("point", "cause"), [((60, 0, 0), "outside the scan"), ((12, 12, 10), "No bone")])
def test_a_point_off_the_bone_is_refused(point, cause):
    with pytest.raises(AnatomyError, match=cause):
        cut_joint(ball(), site_at(ball(), np.array(point, float)), SMALL)


def test_the_mandible_gives_the_generated_condyles_unless_it_is_ras():
    scan = generate_scan(np.random.default_rng(0))
    volume = Volume(scan.values.T, scan.origin_mm, VOXEL_MM * np.eye(3)[::-1])
    for site in sites_of_mandible(mandible_from_surface(scan.mandible)):
        assert site.centre_mm == pytest.approx(scan.condyles_mm[site.side], abs=1)
        assert site_at(volume, site.centre_mm).side == site.side
        assert np.diag(site.axes).min() > 0.8
        # Going up from the condyle's middle: its cortex, the joint space, then the fossa's roof.
        bone = cut_joint(volume, site, SMALL).pixels[0, 40:10:-1, 40] > 130
        assert ndimage.label(bone)[1] >= 2
    with pytest.raises(AnatomyError, match="not RAS"):
        sites_of_mandible(mandible_from_surface(Surface(scan.mandible.points_mm * RAS_TO_LPS, scan.mandible.triangles)))


def test_no_name_birth_date_or_id_reaches_the_output(cbct, tmp_path):
    clinic = tmp_path / f"{NAME}_{BORN}_{ID}"
    for seed, patient in enumerate((ID, f" {ID}", ID + "2")):
        write_dicom(ball(seed), clinic / f"{NAME}_{BORN}_{patient.strip()}" / f"{ID}_{seed}", patient)
    write_volume(ball(3), clinic / f"{NAME}_{BORN}_{ID}.nii.gz")
    (clinic / f"{NAME}_{BORN}_{ID}_damaged.nrrd").write_text("NRRD")
    out = tmp_path / "share" / "out"
    status, said = cbct("slices", clinic, "--at", "0,0,0", "-o", out)
    assert status == 1
    assert "damaged.nrrd" in said

    files = list(out.rglob("*"))
    assert sum(file.suffix == ".png" for file in files) == 4 * 12
    for file in files:
        found = (file.name.encode() + file.read_bytes()).lower()
        for secret in (NAME, BORN, "1947-09-29", ID):
            assert not any(secret.lower().encode(form) in found for form in ("ascii", "utf-16-le"))
        if file.suffix == ".png":
            with Image.open(file) as image:
                assert (image.size, image.info) == ((256, 256), {})

    key = pd.read_csv(tmp_path / "share" / "out.key.csv")
    assert sorted(key.groupby("patient").size()) == [1, 1, 2]  # the two series of one PatientID are one patient
    assert key["volume"].str.contains(NAME).all()
    splits = pd.read_csv(out / "slices.csv").groupby("patient")["split"].unique()
    assert sorted(map(list, splits)) == [["test"], ["train"], ["train"]]


def test_ids_follow_neither_names_nor_order_and_only_kept_columns_are_carried(cbct, tmp_path):
    (tmp_path / "small.toml").write_text("[synthesis]\nslice_px = 32")
    for seed, name in enumerate("abcd"):
        write_volume(ball(seed), tmp_path / f"{name}.nrrd")
    shutil.copy(tmp_path / "a.nrrd", tmp_path / "e.nrrd")
    for out, order in (("one", "abcde"), ("other", "edcba")):
        rows = "".join(f"{name}.nrrd;0,5;0;0;Left;{NAME};{'yes' if name == 'b' else 'no'}\n" for name in order)
        (tmp_path / "scans.csv").write_text("Volume;X (mm);Y (mm);Z (mm);Side;Name;DJD\n" + rows)
        options = ("--keep", "DJD", "--settings", tmp_path / "small.toml", "-o", tmp_path / out)
        assert cbct("slices", tmp_path / "scans.csv", *options)[0] == 0
    one, other = ({file.name: file.read_bytes() for file in (tmp_path / out).iterdir()} for out in ("one", "other"))
    assert one == other
    table = pd.read_csv(tmp_path / "one" / "slices.csv")
    assert list(table) == ["file", "patient", "split", "side", "view", "offset_mm", "djd"]
    assert sorted(table.groupby("patient")["djd"].first()) == ["no", "no", "no", "yes"]  # a and e are one scan
    assert set(table["side"]) == {"left"}

    assert cbct("slices", tmp_path / "scans.csv", "-o", tmp_path / "finer")[0] == 0
    assert (tmp_path / "finer.key.csv").read_text() == (tmp_path / "other.key.csv").read_text()


def test_what_cannot_start_writes_nothing(cbct, tmp_path):
    write_volume(ball(), scan := tmp_path / "a.nrrd")
    (tmp_path / "kept.csv").write_text("mine")
    for options, cause in (
        (["-o", tmp_path / "out"], "Nothing says where"),
        (["--at", "1,2", "-o", tmp_path / "out"], "not a point"),
        (["--at", "0,0,0", "-o", tmp_path], "holds files already"),
        (["--at", "0,0,0", "-o", tmp_path / "out", "--key", tmp_path / "out" / "key.csv"], "inside"),
        (["--at", "0,0,0", "-o", tmp_path / "out", "--key", tmp_path / "kept.csv"], "never replaced"),
    ):
        status, said = cbct("slices", scan, *options)
        assert (status, cause in said) == (2, True)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.nrrd", "kept.csv"]


def cut_table(cbct, folder, text, *options):
    (folder / "small.toml").write_text("[synthesis]\nslice_px = 32")
    (folder / "scans.csv").write_text(text)
    return cbct("slices", folder / "scans.csv", "--settings", folder / "small.toml", "-o", folder / "out", *options)


@pytest.mark.parametrize("heading", ["Patient ID", "subject", "ParticipantNo."])
def test_two_scans_of_one_person_stay_together_under_any_usual_heading(cbct, tmp_path, heading):
    for seed in (0, 1):
        write_volume(ball(seed), tmp_path / f"{seed}.nrrd")
    text = f"volume,{heading},side\n0.nrrd,a1,L\n1.nrrd,A1,r"
    assert "cannot be kept" in cut_table(cbct, tmp_path, text, "--at", "0,0,0", "--keep", heading)[1]
    assert "Joints: 2. Patients: 1," in cut_table(cbct, tmp_path, text, "--at", "0,0,0")[1]


def test_a_side_or_class_that_contradicts_the_rest_is_refused(cbct, tmp_path):
    """Both condyles of a scan 144 mm wide, at x = 0 and 96. A point copied as RAS may land on the other one."""
    write_volume(ball().with_voxels(np.tile(ball().voxels, 3)), tmp_path / "wide.nrrd")
    assert (
        "placed on the patient's right" in cut_table(cbct, tmp_path, "volume,side\nwide.nrrd,left", "--at", "0,0,0")[1]
    )
    text = "volume,joint,djd\nwide.nrrd,left,yes\nwide.nrrd,right,no"
    assert "different classes" in cut_table(cbct, tmp_path, text, "--at", "0,0,0", "--keep", "djd")[1]
    assert not (tmp_path / "out").exists()


def test_an_image_that_is_damaged_or_out_of_bounds_is_refused(tmp_path):
    (tmp_path / "samples.csv").write_text("file,view\nimage,coronal")
    whole = png(np.zeros((8, 8), np.uint8))
    for spoil, cause in (
        (lambda path: path.write_bytes(whole[:-16] + bytes(4) + whole[-12:]), "damaged"),  # the pixels' checksum
        (lambda path: Image.new("L", (8, 8)).save(path, "EPS"), "not a PNG"),
        (lambda path: Image.new("I;16", (8, 8)).save(path, "PNG"), "8-bit"),
        (lambda path: Image.new("L", (2049, 2049)).save(path, "PNG"), "at most 2048"),
    ):
        spoil(tmp_path / "image")
        with pytest.raises(InputError, match=cause):
            read_samples(tmp_path)


def test_both_joints_of_the_head_phantom(cbct, shared_data, tmp_path):
    points = ("--at", "56,-209,395", "--at", "-50,-209,397")
    assert cbct("slices", shared_data / "head-ct", *points, "-o", tmp_path / "out")[0] == 0
    middle = pd.read_csv(tmp_path / "out" / "slices.csv").query("offset_mm == 0")
    assert len(middle.groupby(["side", "view"])) == 4
    for file in middle["file"]:
        image = np.asarray(Image.open(tmp_path / "out" / file))
        assert image[118:138, 118:138].mean() > 180
