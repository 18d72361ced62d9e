import numpy as np
import pandas as pd
import pytest

from anatomy.surfaces import read_surface
from segmentation.masks import label_points_mm
from segmentation.transforms import read_transform
from tests.docs.manual import run_page

QUICK = """
[segmentation]
anchoring = false
refinement = false
width = 8
epochs = 3
least_steps_per_epoch = 80
batch_size = 6
learning_rate = 0.01
augment = false
[protocol]
bite_forces_n = [11]
constant_loads_n = []
[contact]
mesh_size_mm = 1.0
"""


def test_an_mri_reaches_contact(tmp_path):
    """So small a training can only learn the scans that it is then used on. That tests the chain, not the network."""
    smaller = {
        "generate -o data": "generate -n 1 --normal --seed 1 -o data",
        "-n 2": "-n 1",
        "-o study": "--workers 1 -o study",
    }
    names = run_page("docs/mri_joint.md", tmp_path, quick=QUICK, smaller=smaller)
    assert pd.read_csv(tmp_path / "scores" / "scores.csv")["dice"].min() > 0.8
    assert pd.read_csv(tmp_path / "positions" / "joints.csv")["joint_class"].tolist() == ["normal"] * 2

    assert pd.read_csv(tmp_path / "positions" / "positions.csv")["generated"].all()
    assert "generated images" in pd.read_csv(tmp_path / "disc" / "discs.csv")["flags"][0]

    true = read_transform(tmp_path / "trial" / "transforms" / "generated-1-001.tfm")
    disc = label_points_mm(names["labels"], 1)
    found = read_transform(tmp_path / "disc" / "transform_left.tfm")
    np.testing.assert_allclose(found.apply(disc), true.apply(disc), atol=0.5)
    written = read_surface(tmp_path / "disc" / "disc_left.stl").points_mm
    np.testing.assert_allclose(written.mean(axis=0), true.apply(disc).mean(axis=0), atol=1.0)

    contact, mri = (pd.read_csv(tmp_path / "study" / f"{name}.csv") for name in ("contact", "mri"))
    assert contact["joint_geometry"].tolist() == ["measured_disc"] * 2
    assert contact["contact_area_mm2"].between(10, 150).all()
    assert mri[["joint_class", "disc_position_open", "registration"]].eq(["normal", "normal", "condyle"]).all(axis=None)
    assert mri["registration_span_error_mm"][0] == pytest.approx(names["disc"].registration.span_error_mm, abs=0.05)
    assert mri["model_trained_on_generated"].all()
    assert "not a clinical model" in (tmp_path / "study" / "checks.csv").read_text()
