import json

import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from anatomy.grid import SAGITTAL, Volume
from anatomy.volumes import write_volume
from segmentation.cases import read_cases, require_strangers, row_of
from segmentation.crops import read_painted
from segmentation.datasets import read_dataset
from segmentation.labelled import IGNORED, patient_folds
from segmentation.preparation import QUANTILES, matched, plan, prepare
from segmentation.scan_files import read_joint_labels
from segmentation.settings import SegmentationSettings
from tmjlab.errors import InputError

STEPS_MM = SAGITTAL * [[3], [0.5], [0.5]]


def noise(seed, shape=(8, 12, 10)):
    return np.random.default_rng(seed).random(shape, np.float32)


def marks(slices=slice(1, 7), values=(1,)):
    labels = np.zeros((8, 12, 10), np.uint8)
    for row, value in enumerate(values):
        labels[slices, 2 * row, 3:6] = value
    return labels


def write(path, voxels, steps_mm=STEPS_MM):
    write_volume(Volume(voxels, np.zeros(3), steps_mm), path)


def add(folder, name, labels):
    write(folder / "images" / f"{name}.nii.gz", noise(list(name.encode())))
    write(folder / "labels" / f"{name}.nii.gz", labels)


def test_unnamed_labels_are_one_structure_and_named_ones_are_classes(tmp_path):
    add(tmp_path, "a", marks(values=(1, 2)))
    together, apart = read_dataset(tmp_path), read_dataset(tmp_path, classes=["Condyle", "disc"])
    assert np.array_equal(together.scans[0].labels, marks(values=(1, 1)))
    assert "learnt together" in together.notes[0]
    assert apart.classes == ("disc", "condyle")
    assert np.array_equal(apart.scans[0].labels, marks(values=(2, 1)))
    (tmp_path / "dataset.json").write_text('{"labels": {"Bandscheibe": 1, "condyle": 2}}')
    with pytest.raises(InputError, match="none of the labels"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("newer", [True, False])
def test_nnunets_layout_with_its_names_and_its_ignore_label(tmp_path, newer):
    labels = marks(slice(3, 4), (1, 2, 3))
    labels[:2] = 4
    write(tmp_path / "imagesTr" / "tmj_7_0000.nii.gz", noise(0))
    turned = Volume(labels, np.zeros(3), STEPS_MM).turned_to(np.eye(3))
    write_volume(turned, tmp_path / "labelsTr" / "tmj_7.nrrd")
    names = dict(enumerate(["background", "retrodiscal tissue", "Glenoid fossa", "Articular disk", "ignore"]))
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": {v: k for k, v in names.items()} if newer else names}))
    dataset = read_dataset(tmp_path)
    assert (dataset.classes, dataset.scans[0].case) == (("disc", "temporal_bone"), "tmj_7")
    assert np.array_equal(dataset.scans[0].labels, np.array([0, 0, 2, 1, IGNORED])[labels])
    assert dataset.scans[0].traced[:, 0].tolist() == [False] * 2 + [True] * 6
    assert "retrodiscal" in dataset.notes[0]


def write_segmentation(path, *layers):
    """As 3D Slicer saves one. Each layer maps its segments' names to their masks."""
    voxels = np.stack([sum(n * mask for n, mask in enumerate(layer.values(), 1)) for layer in layers], axis=-1)
    write(path, marks())
    image = sitk.GetImageFromArray(voxels.astype(np.uint8).squeeze(), isVector=len(layers) > 1)
    image.CopyInformation(sitk.ReadImage(path))
    segments = [(name, layer, value) for layer, own in enumerate(layers) for value, name in enumerate(own, 1)]
    for number, segment in enumerate(segments):
        for key, value in zip(("Name", "Layer", "LabelValue"), segment, strict=True):
            image.SetMetaData(f"Segment{number}_{key}", str(value))
    sitk.WriteImage(image, path)
    path.write_bytes(path.read_bytes().replace(b"\nSegment0_Name", b"\nnot UTF-8 \xff:=1\nSegment0_Name"))


def test_slicers_segments_go_by_name_in_whatever_order_they_were_drawn(tmp_path):
    true = marks(values=(1, 2))
    disc, condyle, muscle = true == 1, true == 2, marks(values=(0, 0, 1))
    files = {
        "a": [{"Disc": disc, "Condyle": condyle}],
        "b": [{"Mandibular condyle": condyle, "Muscle": muscle, "Articular disc": disc}],
        "overlapping": [{"disc": disc}, {"condyle": condyle | disc}],
    }
    for name, layers in files.items():
        write(tmp_path / "images" / f"{name}.nrrd", noise(len(name) + ord(name[0])))
        write_segmentation(tmp_path / "labels" / f"{name}.seg.nrrd", *layers)
        assert np.array_equal(read_joint_labels(tmp_path / "labels" / f"{name}.seg.nrrd").voxels, true)
    dataset = read_dataset(tmp_path)
    assert (dataset.classes, dataset.notes[0]) == (("disc", "condyle"), "Learnt as background: Muscle.")
    assert [np.array_equal(scan.labels, true) for scan in dataset.scans] == [True] * 3
    write_segmentation(tmp_path / "labels" / "a.seg.nrrd", {"Condyle": condyle, "Segment_2": disc})
    with pytest.raises(InputError, match="none of its segments is called the disc"):
        read_dataset(tmp_path)


def test_unmarked_slices_are_background_only_beside_a_whole_tracing(tmp_path):
    for name, slices in {"empty": [], "every-other": slice(0, 8, 2), "two": [3, 4], "whole": slice(1, 7)}.items():
        add(tmp_path, name, marks(slices))

    def traced(rule):
        dataset = read_dataset(tmp_path, SegmentationSettings(labelled_slices=rule))
        return {scan.case: scan.traced.sum() for scan in dataset.scans}

    assert traced("auto") == {"every-other": 4, "two": 2, "whole": 8}
    assert traced("marked") == {"every-other": 4, "two": 2, "whole": 6}
    assert traced("all") == {"empty": 8, "every-other": 8, "two": 8, "whole": 8}
    assert "2 of 4 scans are taken as partly labelled" in " ".join(read_dataset(tmp_path).notes)


def test_every_problem_is_listed_at_once(tmp_path):
    names = ["good", "good2", "alone", "small", "blurred", "flat", "broken", "coronal", "unlisted", "nobody", "metres"]
    for name in names:
        add(tmp_path, name, marks())
    (tmp_path / "labels" / "alone.nii.gz").rename(tmp_path / "labels" / "orphan.nii.gz")
    write(tmp_path / "labels" / "small.nii.gz", marks()[:, 2:])
    write(tmp_path / "labels" / "blurred.nii.gz", marks() / 3)
    write(tmp_path / "images" / "flat.nii.gz", np.ones((8, 12, 10)))
    (tmp_path / "images" / "broken.nii.gz").write_text("not a scan")
    for kind, voxels in {"images": noise(0), "labels": marks()}.items():
        write(tmp_path / kind / "coronal.nii.gz", voxels, np.roll(STEPS_MM, 1, axis=1))
        write(tmp_path / kind / "metres.nii.gz", voxels, STEPS_MM / 50)
    rows = [f"{name},{'' if name == 'nobody' else name}" for name in names if name != "unlisted"]
    (tmp_path / "cases.csv").write_text("\n".join(["case,patient", *rows]))
    with pytest.raises(InputError, match="10 problems") as refusal:
        read_dataset(tmp_path)
    causes = {line.split(":")[0].strip().split(".")[0]: line for line in str(refusal.value).splitlines()[1:]}
    expected = {"alone": "no labels", "orphan": "no image", "small": "not on the grid", "blurred": "no label map"}
    expected |= {"flat": "one grey value", "coronal": "a coronal scan", "unlisted": "no row", "nobody": "no patient"}
    assert causes.keys() == {*expected, "broken", "metres"}
    assert all(cause in causes[name] for name, cause in expected.items())


def test_the_table_as_people_type_it(tmp_path):
    table = tmp_path / "cases.csv"
    table.write_text("Case;Participant;MOL;Mouth position\na.nii.gz;007;Yes;Closed\nb.jpg;007;n/a;\n")
    cases = read_cases(table)
    assert cases.index.tolist() == ["a", "b"]
    assert cases.astype(str).fillna("?").to_numpy().tolist() == [["007", "True", "closed"], ["007", "?", ""]]
    table.write_text("case,mol\na,35\na,1\n")
    with pytest.raises(InputError, match=r"(?s)row 3: 'a' has a row.*row 2: mol is '35'"):
        read_cases(table)


def test_a_row_serves_its_channel_and_the_stacks_of_its_series(tmp_path):
    (tmp_path / "cases.csv").write_text("case,subject\na_0000,1\nb,2\nb_left,3\n")
    cases = read_cases(tmp_path / "cases.csv")
    assert [row_of(cases, case)["patient"] for case in ("a", "b_0000", "b_2", "b_left")] == ["1", "2", "2", "3"]
    for case, series in (("a_0001", True), ("b_2", False)):
        with pytest.raises(InputError, match="no row"):
            row_of(cases, case, series=series)


def test_folds_are_refused_where_names_show_a_shared_patient():
    require_strangers(["p1_left", "p2_left", "p3_right_open"])
    with pytest.raises(InputError, match="one patient's"):
        require_strangers(["p1_L_closed", "p2_L_closed", "p1-R-open"])


@pytest.mark.parametrize(("name", "start", "damage"), [("a.png", 8, b"\0\0\0\5"), ("a.tif", 12, b"\2\0")])
def test_a_damaged_picture_is_refused(tmp_path, name, start, damage):
    Image.new("L", (8, 8)).save(tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[:start] + damage + whole[start + len(damage) :])
    with pytest.raises(InputError, match="not a readable picture"):
        read_painted(tmp_path / name)


def test_a_scan_that_is_there_twice_has_one_patient(tmp_path):
    for name in "abc":
        add(tmp_path, name, marks())
    (tmp_path / "images" / "c.nii.gz").write_bytes((tmp_path / "images" / "a.nii.gz").read_bytes())
    assert [scan.patient for scan in read_dataset(tmp_path).scans] == ["a", "b", "a"]


@given(st.lists(st.tuples(st.integers(0, 15), st.booleans()), min_size=3), st.integers(2, 5), st.integers(0, 99))
def test_folds_keep_patients_whole_and_are_even(entries, count, seed):
    patients, strata = [f"p{n}" for n, _ in entries], [stratum for _, stratum in entries]
    if len(set(patients)) < count:
        with pytest.raises(InputError):
            patient_folds(patients, strata, count, seed)
        return
    placed = set(zip(patients, patient_folds(patients, strata, count, seed), strict=True))
    sizes = np.bincount([fold for _, fold in placed], minlength=count)
    assert len(placed) == len(set(patients))
    assert np.ptp(sizes) <= 1


@pytest.mark.parametrize(("name", "opacity"), [("a.jpg", 255), ("a.jpg", 128), ("a.png", 255)])
def test_a_disc_painted_red_is_recovered(tmp_path, name, opacity):
    grey, disc = Image.fromarray((60 + 100 * noise(0, (128, 128))).astype(np.uint8)), Image.new("L", (128, 128))
    ImageDraw.Draw(disc).ellipse((31, 50, 90, 66), fill=opacity)
    for kind, picture in {
        "images": grey,
        "labels": Image.composite(Image.new("RGB", disc.size, "red"), grey.convert("RGB"), disc),
    }.items():
        (tmp_path / kind).mkdir()
        picture.convert("RGB").save(tmp_path / kind / name)
    found, true = read_dataset(tmp_path).scans[0].labels[0] > 0, np.asarray(disc) > 0
    assert (found & true).sum() / (found | true).sum() > 0.95
    assert not read_painted(tmp_path / "images" / name).voxels.any()
    (tmp_path / "images" / name).write_bytes((tmp_path / "labels" / name).read_bytes())
    with pytest.raises(InputError, match="red paint"):
        read_dataset(tmp_path)


def test_histogram_matching_undoes_another_scanners_grey_curve():
    site_a = Volume(noise(0, (8, 32, 32)), np.zeros(3), STEPS_MM)
    site_b, settings = site_a.with_voxels(900 * site_a.voxels**2.5), SegmentationSettings()

    def difference(reference):
        preparation = plan([site_a], reference, settings)
        return (prepare(site_a, preparation, settings) - prepare(site_b, preparation, settings)).abs().mean()

    assert difference([]) > 0.2
    assert difference([site_a]) < 0.002
    half_black = np.repeat([0.0, 0, 1, 2], 100)
    assert matched(half_black, QUANTILES)[0] == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("colour", [(255, 255, 255), (255, 0, 0)])
def test_black_is_the_background_wherever_a_palette_puts_it(tmp_path, colour):
    disc = np.zeros((16, 16), bool)
    disc[4:8, 2:9] = True
    picture = Image.fromarray((~disc).astype(np.uint8))
    picture.putpalette([*colour, 0, 0, 0])
    picture.save(tmp_path / "mask.png")
    assert (read_painted(tmp_path / "mask.png").voxels[0] == disc).all()
