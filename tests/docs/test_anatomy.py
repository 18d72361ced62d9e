import json

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk  # noqa: N813

from anatomy.generated import JawShape, generate_jaw
from anatomy.label_maps import write_label_map
from anatomy.surfaces import write_surface
from tests.docs.manual import run_page


def test_the_page(tmp_path):
    jaw = generate_jaw(JawShape(asymmetry_mm=4))
    write_surface(jaw.surface, tmp_path / "p01.stl")
    write_label_map(jaw.surface, labels := tmp_path / "p02.seg.nrrd", (1, 1, 1))
    image = sitk.ReadImage(labels)
    image.SetMetaData("Segment0_Name", "Mandible")
    sitk.WriteImage(image, labels)
    condylion, gonion = jaw.landmarks.at("condylion_left"), jaw.landmarks.at("gonion_left")
    raised = gonion + np.array([0, 0, 3])
    point = {"label": "gonion_left", "position": (raised * (-1, -1, 1)).tolist()}
    markup = {"coordinateSystem": "RAS", "controlPoints": [point]}
    (tmp_path / "corrected.mrk.json").write_text(json.dumps({"markups": [markup]}))

    names = run_page("docs/anatomy.md", tmp_path)

    def left_heights(folder):
        return pd.read_csv(tmp_path / folder / "morphometrics.csv").query("side == 'left'").ramus_height_mm.tolist()

    assert left_heights("out") == pytest.approx([np.linalg.norm(condylion - gonion)] * 2, abs=1)
    assert left_heights("corrected") == pytest.approx([np.linalg.norm(condylion - raised)], abs=0.3)
    assert "gonion_left" in (tmp_path / "corrected/checks.csv").read_text()
    assert (tmp_path / "out/participants/p01/landmarks.mrk.json").exists()
    assert names["mandible"].voxel_mm == (1, 1, 1)
