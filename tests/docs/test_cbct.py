import json

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from anatomy.grid import Volume
from anatomy.volumes import write_volume
from tests.cbct_synthesis.conftest import tiny  # noqa: F401
from tests.docs.manual import run_page

# What two raters would save, who give every real image 9 and every sample 2.
GRADE = '{ g = $2 == "real" ? 9 : 2; print NR == 1 ? "rater,image,condyle,joint" : r OFS $1 OFS g OFS g }'
RATE = f"for r in first second; do awk -F, -v OFS=, -v r=$r '{GRADE}' page.key.csv > $r.csv; done\n"


def write_scan(path, seed, centre_mm):
    """A ball of bone in a texture of its own."""
    radii = np.linalg.norm(np.mgrid[-22:22, -22:22, -22:22], axis=0)
    texture = gaussian_filter(np.random.default_rng(seed).normal(0, 2000, radii.shape), 1.5)
    write_volume(
        Volume((1000 * (radii < 6) + texture).astype(np.int16), np.subtract(centre_mm, 22.0), np.eye(3)[::-1]), path
    )


def test_the_page_runs(tiny, tmp_path):  # noqa: F811
    """One person is generated, and cheaper scans stand in for the others."""
    for seed, name in enumerate(("before", "after", *range(9))):
        write_scan(tmp_path / "clinic" / f"{name}.nrrd", seed, (50, -3, 11))
    others = {"volume": [f"clinic/{name}.nrrd" for name in range(9)], "range": "16-28,19-25,19-25"}
    pd.DataFrame(others | {"degeneration": "absent"}).to_csv(tmp_path / "others.csv", index=False)
    quick = tiny.model_dump(exclude_unset=True) | {"slice_px": 32, "min_patients": 5, "calibration_slices": 50}
    smaller = {
        "generate -o": "generate -n 1 -o",
        "slices scans/scans.csv": "slices scans/scans.csv others.csv",
        '"scans/scans.csv"': '"others.csv"',
        "240": "24",
        "SynthesisSettings()": f"SynthesisSettings(**{quick})",
        "tmjlab cbct rating-results": f"{RATE}tmjlab cbct rating-results",
    }
    toml = "[synthesis]\n" + "".join(f"{name} = {json.dumps(value)}\n" for name, value in quick.items())
    names = run_page("docs/cbct.md", tmp_path, quick=toml, smaller=smaller)

    assert set(pd.read_csv(tmp_path / "slices" / "slices.csv")["side"]) == {"left", "right", "unknown"}
    assert set(pd.read_csv(tmp_path / "scores" / "scores.csv")["data"]) == {"generated"}
    notice = json.loads((tmp_path / "diffusion-samples" / "about.json").read_text())["notice"]
    assert "Generated jaws went into it" in notice
    assert pd.read_csv(tmp_path / "by-table.key.csv")["patient"].tolist() == ["P0001", "P0001"]
    assert len(list((tmp_path / "by-point").glob("*.png"))) == 12
    assert set(pd.read_csv(tmp_path / "turing" / "turing_test.csv")["difference"]) == {-7}
    assert names["image"].size == (32, 32)
    assert (names["withheld"], set(names["scores"]["data"])) == (0, {"scans"})
