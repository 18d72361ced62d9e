import json
import shutil

import numpy as np
from PIL import Image

from tests.docs.manual import run_page
from tests.report.conftest import awkward_names, study  # noqa: F401


def test_the_page_draws_and_loads_a_study(study, tmp_path):  # noqa: F811
    """The study has no classifier, so a map that marks the chin is planted in it."""
    out = shutil.copytree(study.folder, tmp_path / "out")
    bone = study.person("007").jaw()
    bone["grad_cam"] = (bone["region"] == list(bone.field_data["region_names"]).index("chin")).astype(float)
    bone.save(out / "participants/007/saliency.vtp")
    record = json.loads((out / "study.json").read_text("utf-8"))
    record["files"]["participants/007/saliency.vtp"] = ""
    (out / "study.json").write_text(json.dumps(record))

    names = run_page("docs/report.md", tmp_path, smaller={"P01": "007"})

    assert {"lengths.pdf", "joint_forces.pdf", "methods.txt"} <= {path.name for path in tmp_path.glob("paper/*")}
    saliency, *others = (
        np.asarray(Image.open(tmp_path / f"{name}.png")) for name in ("saliency", "glucose", "muscles")
    )
    deep_red = (saliency[..., 0] > 60) & (saliency[..., 1] < 20)
    assert 0.005 < deep_red[:, 700:].mean() < 0.2  # the chin points to the right
    assert all(picture.std() > 10 for picture in others)
    assert abs(names["disc"].field_data["time_s"][0] - 600) < 300
