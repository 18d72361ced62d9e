import pandas as pd

from anatomy.generated import JawShape, generate_jaw
from anatomy.surfaces import write_surface
from studies.demo import write_generated_cohort
from tests.docs.manual import run_page

QUICK = """
[classifier]
voxel_mm = 5
steps = 10
folds = 2
views = 2
min_people_per_group = 5
shuffled_control = false
"""


def test_the_page_trains_a_model_whose_score_is_the_same_by_every_way(tmp_path):
    write_generated_cohort(tmp_path, people=10)
    write_surface(generate_jaw(JawShape()).surface, tmp_path / "new.stl")
    names = run_page("docs/classifier.md", tmp_path, quick=QUICK)
    for out in ("scored", "explained"):
        pd.testing.assert_series_equal(
            pd.read_csv(tmp_path / out / "predictions.csv")["score"], names["scores"]["score"]
        )
    assert (tmp_path / "explained" / "participants" / "new" / "saliency.png").exists()
