"""Files as people save them."""

import re

import numpy as np
import pytest
import pyvista as pv
import SimpleITK as sitk  # noqa: N813
from hypothesis import given
from hypothesis import strategies as st

from anatomy import Surface, meshes
from anatomy.label_maps import write_label_map
from anatomy.mandible import USUAL_NAME, load_mandible
from anatomy.surfaces import read_scan, read_surface, write_surface
from tmjlab.errors import AnatomyError, InputError

EGG = meshes.from_polydata(pv.Icosphere(nsub=3).scale((9, 12, 15)).translate((30, -20, 10)))
MESH_FORMS = ["stl", "STL", "obj", "ply", "vtk", "vtp", "text.stl", "text.ply", "text.vtk", "text.vtp"]
LABEL_FORMS = ["nrrd", "nii", "nii.gz", "mha"]


def save(folder, form):
    path = folder / f"egg.{form}"
    if form in LABEL_FORMS:
        write_label_map(EGG, path, (0.5, 0.5, 0.5))
    elif form.startswith("text"):
        meshes.to_polydata(EGG).save(path, binary=False)
    else:
        write_surface(EGG, path)
    return path


def assert_is_egg(surface, mm=1e-3):
    np.testing.assert_allclose(surface.points_mm.min(axis=0), (21, -32, -5), atol=mm)
    assert meshes.enclosed_volume(surface) == pytest.approx(meshes.enclosed_volume(EGG), rel=mm / 20)
    assert meshes.to_polydata(surface).n_open_edges == 0


@pytest.mark.parametrize("form", MESH_FORMS)
def test_mesh_formats(tmp_path, form):
    assert_is_egg(read_surface(save(tmp_path, form)))


@pytest.mark.parametrize(
    ("form", "change"),
    [
        ("stl", lambda data: b"solid made by a scanner\n".ljust(80) + data[80:]),
        ("stl", lambda data: data + b"\0\0"),
        ("text.stl", lambda data: b"\t  " + data.replace(b"\n", b"\r\n\t  ")),
        ("text.stl", bytes.upper),
        ("text.stl", lambda data: b"\xef\xbb\xbf" + data),
        ("obj", lambda data: data.replace(b"\n", b"\r\n").rstrip()),
        ("obj", lambda data: b"mtllib missing.mtl\no jaw\nusemtl bone\n" + data),
        ("text.ply", lambda data: data.replace(b"\n", b"\r\n").replace(b"vertex_indices", b"vertex_index")),
    ],
    ids=["binary solid", "padded", "indented", "capitals", "BOM", "CRLF", "materials", "old PLY"],
)
def test_mesh_dialects(tmp_path, form, change):
    path = save(tmp_path, form)
    path.write_bytes(change(path.read_bytes()))
    assert_is_egg(read_surface(path))


@pytest.mark.parametrize("form", ["ply", "text.ply", "obj", "vtk"])
def test_faces_of_mixed_sizes(tmp_path, form):
    """A prism has two triangles and three rectangles."""
    points = [(x, y, z) for z in (0.0, 4.0) for x, y in ((0, 0), (2, 0), (0, 3))]
    prism = pv.PolyData.from_irregular_faces(points, [(0, 2, 1), (0, 1, 4, 3), (1, 2, 5, 4), (3, 4, 5), (2, 0, 3, 5)])
    prism.save(path := tmp_path / f"prism.{form}", binary="text" not in form)
    assert meshes.enclosed_volume(read_surface(path)) == pytest.approx(12)


def test_a_big_endian_ply_of_doubles_with_colours(tmp_path):
    points, faces = np.zeros(len(EGG.points_mm), "3>f8, u1"), np.zeros(len(EGG.triangles), "u1, 3>u4, >i2")
    points["f0"], faces["f0"], faces["f1"] = EGG.points_mm, 3, EGG.triangles
    header = (
        f"ply\nformat binary_big_endian 1.0\nelement vertex {len(points)}\nproperty double x\nproperty double y\n"
        f"property double z\nproperty uchar red\nelement face {len(faces)}\n"
        "property list uint8 uint32 vertex_indices\nproperty short flags\nend_header\n"
    )
    (tmp_path / "egg.ply").write_bytes(header.encode() + points.tobytes() + faces.tobytes())
    assert_is_egg(read_surface(tmp_path / "egg.ply"))


@pytest.mark.parametrize(
    ("form", "mark"),
    [
        ("stl", lambda data: b"3D Slicer output. SPACE=RAS".ljust(80) + data[80:]),
        ("obj", lambda data: b"# 3D Slicer output. SPACE=RAS\n" + data),
        ("ply", lambda data: data.replace(b"comment", b"comment SPACE=RAS\ncomment", 1)),
        ("vtk", lambda data: data.replace(b"vtk output", b"3D Slicer output. SPACE=RAS")),
        ("vtp", None),
    ],
)
def test_a_model_that_slicer_saved_in_ras_comes_back_in_lps(tmp_path, form, mark):
    mesh = meshes.to_polydata(Surface(EGG.points_mm * (-1, -1, 1), EGG.triangles))
    if not mark:
        mesh.field_data["SPACE"] = ["RAS"]
    mesh.save(path := tmp_path / f"egg.{form}")
    if mark:
        path.write_bytes(mark(path.read_bytes()))
    assert_is_egg(read_surface(path))


@pytest.mark.parametrize(
    ("form", "old", "new"),
    [
        ("ply", rb"list uchar", b"lisr uchar"),
        ("ply", rb"float y", b"fl\xc3at y"),
        ("ply", rb"(?s)....\Z", b"\0\0\x80\x7f"),
        ("ply", rb"face \d+", b"face 99999999999999999999"),
        ("text.ply", rb"vertex \d+", b"vertex 0"),
        ("text.ply", rb"\n3 ", b"\n1e308 "),
        ("vtk", rb"Version 5.1", b"Version 4"),
        ("text.vtk", rb"POLYGONS \d+", b"POLYGONS 2000000000"),
        ("vtp", rb'NumberOfVerts="0"', b'NumberOfVerts="2147483647"'),
        ("mha", rb"ElementSpacing = \S+", b"ElementSpacing = 1e308"),
        ("mha", rb"NDims = 3", b"NDims = -1"),
        ("mha", rb"NDims = 3", b"NDims = 3\nNDims: 4294967295"),
    ],
)
def test_damage_that_would_crash_a_trusting_reader(tmp_path, form, old, new):
    path = save(tmp_path, form)
    path.write_bytes(re.sub(old, new, path.read_bytes(), count=1))
    with pytest.raises(InputError, match=f"egg.{form}: .*damaged"):
        read_surface(path)


@pytest.mark.parametrize("form", [*MESH_FORMS, *LABEL_FORMS])
@pytest.mark.parametrize("kept", [0, 0.3, 0.95])
def test_empty_and_truncated_files_are_refused(tmp_path, form, kept):
    path = save(tmp_path, form)
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * kept)])
    with pytest.raises(InputError, match=rf"egg.{form}: .*{'truncated' if kept else 'empty'}"):
        read_surface(path)


@given(st.binary(max_size=300), st.sampled_from(["stl", "obj", "ply", "nrrd", "nii.gz", "mha"]))
def test_noise_gets_a_message(tmp_path_factory, data, suffix):
    path = tmp_path_factory.mktemp("noise") / f"noise.{suffix}"
    path.write_bytes(data)
    with pytest.raises(InputError, match="noise"):
        read_surface(path)


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 0 1 nan\nf 1 2 3\n", "not numbers|damaged"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 9\n", "damaged"),
        ("a.obj", "v 0 0 0\nv 0 0 0\nv 0 0 0\nf 1 2 3\n", "no triangles"),
        ("a.dcm", "x", "not a mesh or a label map"),
        ("a.nrrd", "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2000 2000 2000\nencoding: raw\n\n", "past the limit"),
    ],
)
def test_unusable_files(tmp_path, name, text, reason):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=reason):
        read_surface(tmp_path / name)


@pytest.fixture(scope="module")
def scan(jaw, tmp_path_factory):
    path = tmp_path_factory.mktemp("scan") / "jaw.nrrd"
    write_label_map(jaw.surface, path, (0.4, 0.9, 1.2))
    return sitk.ReadImage(path)


def test_axis_directions_change_nothing(scan, jaw, table, assert_same_jaw, tmp_path):
    tables = []
    for axes, suffix in (("LPS", "nrrd"), ("RAS", "nii.gz"), ("LAS", "nii"), ("IRA", "mha")):
        sitk.WriteImage(sitk.DICOMOrient(scan, axes), path := tmp_path / f"{axes}.{suffix}")
        found = load_mandible(path)
        tables.append(table(found))
        on_scan = found.frame.to_scan(found.landmarks.at("gonion_left"))
        np.testing.assert_allclose(on_scan, jaw.landmarks.at("gonion_left"), atol=1.5)
    assert_same_jaw(found, mm=0.8, share=0.08)
    np.testing.assert_allclose(tables, [tables[0]] * 4, atol=0.05, rtol=0.002)


@pytest.mark.parametrize(
    ("space", "to_lps"), [("left-posterior-superior", (1, 1, 1)), ("RAS", (-1, -1, 1)), ("LAS", (1, -1, 1))]
)
def test_a_slicer_segmentation_with_layers_on_a_tilted_grid(tmp_path, space, to_lps):
    """The header is written out here, so that the geometry is checked against the format and not against ITK."""
    steps, origin = np.array([[0, -0.8, 0.6], [1.2, 0, 0], [0, 0.9, 1.2]]), np.array([10, -20, 30])
    layers = np.zeros((2, 14, 15, 16), np.uint8)
    layers[0, 1:9, 1:9, 1:9] = layers[1, 5:12, 4:11, 6:13] = 1
    directions = " ".join("({},{},{})".format(*step) for step in steps)
    header = (
        f"NRRD0004\ntype: unsigned char\ndimension: 4\nspace: {space}\nsizes: 2 14 15 16\n"
        f"space directions: none {directions}\nkinds: list domain domain domain\nencoding: raw\n"
        "space origin: (10,-20,30)\nSegment0_LabelValue:=1\nSegment0_Layer:=0\nSegment0_Name:=Skull\n"
        "Segment1_LabelValue:=1\nSegment1_Layer:=1\nSegment1_Name:=Mandible\n\n"
    )
    (path := tmp_path / "a.seg.nrrd").write_bytes(header.encode() + layers.tobytes("F"))
    scan = read_scan(path, None, USUAL_NAME)
    np.testing.assert_allclose(scan.surface.points_mm.mean(axis=0), (origin + (8, 7, 9) @ steps) * to_lps, atol=0.01)
    assert meshes.enclosed_volume(scan.surface) > 0
    assert "unconfirmed" not in " ".join(scan.assumptions)


@pytest.mark.parametrize(("byte", "value"), [(304, 0.15), (280, -1.0)], ids=["gantry tilt", "scale"])
def test_an_sform_that_itk_would_not_follow_is_refused(tmp_path, byte, value):
    data = bytearray((path := save(tmp_path, "nii")).read_bytes())
    data[byte : byte + 4] = np.float32(value).tobytes()
    path.write_bytes(data)
    with pytest.raises(InputError, match="sheared"):
        read_surface(path)


def test_the_edge_of_a_scan(scan, tmp_path):
    top = np.flatnonzero(sitk.GetArrayViewFromImage(scan).any(axis=(1, 2)))[-1]
    sitk.WriteImage(scan[:, :, : top - 1], path := tmp_path / "jaw.nrrd")
    with pytest.raises(AnatomyError, match=r"jaw.nrrd: .*edge of the scan"):
        load_mandible(path)
    sitk.WriteImage(scan[:, :, 7:], path)
    with pytest.raises(AnatomyError, match="chin is cut off"):
        load_mandible(path)
    tight = sitk.GetArrayViewFromImage(scan).nonzero()[::-1]
    sitk.WriteImage(scan[tuple(slice(index.min(), index.max() + 1) for index in tight)], path)
    assert load_mandible(path).flags == ()


def blocks(path, *, layered=False, names=()):
    """Label 1 is a 6 mm cube and label 5 an 8 mm cube beside it."""
    first, second = np.zeros((2, 12, 12, 20), np.uint8)
    first[2:8, 2:8, 2:8], second[2:10, 2:10, 8:16] = 1, 5
    image = sitk.GetImageFromArray(np.stack([first, second], axis=-1) if layered else first + second, isVector=layered)
    for index, (name, value) in enumerate(zip(names, (1, 5), strict=False)):
        for key, text in (("Name", name), ("LabelValue", value), ("Layer", index * layered)):
            image.SetMetaData(f"Segment{index}_{key}", str(text))
    sitk.WriteImage(image, path)
    return path


@pytest.mark.parametrize("layered", [False, True])
@pytest.mark.parametrize(("label", "length"), [("1", 6), (5, 8), ("mandible ", 8), ("Teeth+5", 14), (None, 8)])
def test_choosing_a_label(tmp_path, layered, label, length):
    path = blocks(tmp_path / "a.seg.nrrd", layered=layered, names=("Teeth", "Mandible"))
    assert np.ptp(read_scan(path, label, USUAL_NAME).surface.points_mm[:, 0]) == pytest.approx(length, abs=0.8)


def test_an_ambiguous_label_lists_the_choices(tmp_path):
    with pytest.raises(InputError, match="several labels: 1, 5"):
        load_mandible(blocks(tmp_path / "a.nii.gz"))
    named = blocks(tmp_path / "a.seg.nrrd", names=("Disc", "Mandible"))
    with pytest.raises(InputError, match=r"several labels: 1 \(Disc\), 5 \(Mandible\)"):
        read_surface(named)
    with pytest.raises(InputError, match=r"no labels match 'jaw'.*1 \(Disc\)"):
        load_mandible(named, label="jaw")


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (np.random.default_rng(0).normal(0, 300, (20, 20, 20)).astype(np.int16), "grey-value"),
        (np.random.default_rng(0).integers(0, 60, (20, 20, 20)).astype(np.uint8), "grey-value"),
        (np.indices((9, 9, 9))[0] / 8, "probability map"),
        (np.zeros((9, 9, 9), np.uint8), "is empty"),
        (np.eye(9, dtype=np.uint8), "not one 3D volume"),
    ],
)
def test_images_that_are_not_label_maps(tmp_path, values, reason):
    sitk.WriteImage(sitk.GetImageFromArray(values), tmp_path / "a.nrrd")
    with pytest.raises(InputError, match=reason):
        load_mandible(tmp_path / "a.nrrd")
