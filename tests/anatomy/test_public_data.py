"""Other people's mandibles. benchmarks/anatomy_outlines.py runs all of them."""

import numpy as np
import pytest

from anatomy.mandible import load_mandible
from tmjlab.errors import InputError


@pytest.mark.parametrize(
    ("scan", "lengths_mm"), [("0522c0017", (123.4, 123.3)), ("0522c0251", (116, 116)), ("0522c0659", (141.6, 140.5))]
)
def test_lengths_agree_with_a_separate_script(shared_data, table, scan, lengths_mm):
    found = load_mandible(shared_data / "mandibles" / "oncologist" / f"{scan}.nrrd")
    np.testing.assert_allclose(table(found)[:, 0], lengths_mm, atol=3)
    assert found.frame.axes[1, 0] > 0.95  # the jaw's left is the scanner's L


@pytest.mark.parametrize(
    ("name", "lengths_mm"),
    [
        ("artisynth-jaw/mandible.obj", (119, 82, 31, 60)),
        ("awkward/accept/thirty-open-pieces.obj", (119, 82, 31, 60)),
        ("whole-joint/mandible.stl", (128, 85, 35, 63)),
    ],
)
def test_jaw_models_with_teeth(shared_data, table, name, lengths_mm):
    found = load_mandible(shared_data / name)
    np.testing.assert_allclose(table(found)[0, :4], lengths_mm, atol=1.5)
    assert "from the teeth" in " ".join(found.assumptions)


def test_a_coarse_mesh_in_metres(shared_data):
    assert load_mandible(shared_data / "awkward/accept/metres-coarse.obj").frame.mm_per_scan_unit == 1000


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("awkward/refuse/one-condyle.nrrd", "found one condyle"),
        ("awkward/refuse/condyles-cut-off.obj", "both condyles are cut off"),
        ("awkward/refuse/hyoid.obj", "not a mandible"),
        ("head-ct/phantom_head.nii.gz", "grey-value scan"),
    ],
)
def test_refusals(shared_data, name, reason):
    with pytest.raises(InputError, match=reason):
        load_mandible(shared_data / name)
