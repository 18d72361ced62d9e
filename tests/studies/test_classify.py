import numpy as np
import pandas as pd
import pytest
import pyvista
import SimpleITK
from scipy.spatial.transform import Rotation

from anatomy.generated import JawShape, generate_jaw
from anatomy.model import JawFrame, Surface
from anatomy.surfaces import write_surface
from mandible_ml.cross_validation import Fold
from mandible_ml.regions import SaliencyMap
from mandible_ml.saliency import Explanation
from mandible_ml.settings import ClassifierSettings
from studies.cohort import read_cohort
from studies.demo import write_generated_cohort
from studies.folds import run_folds
from studies.prediction import predict_with
from studies.saliency_files import saliency_tables
from studies.settings import load_settings
from studies.stages.job import ClassifierInput
from studies.study import run_study

TINY = {"voxel_mm": 5, "steps": 20, "folds": 2, "views": 2, "min_people_per_group": 5}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classify")
    cohort = read_cohort(write_generated_cohort(folder / "jaws", people=10))
    settings = load_settings(overrides={"classifier": TINY})
    return run_study(cohort, folder / "out", stages=["classify"], settings=settings, workers=2)


def test_everybody_is_scored_once_beside_the_controls_and_marked_as_generated(study):
    predictions = pd.read_csv(study.folder / "predictions.csv")
    assert predictions["participant"].tolist() == [f"generated-{number:02d}" for number in range(1, 11)]
    assert set(predictions["source"]) == {"generated"}
    assert (pd.crosstab(predictions["fold"], predictions["group"]) >= 2).all(axis=None)
    models = study.tables["classifier_performance"]["model"].tolist()
    assert models == ["network", "size alone", "six measures", "shuffled labels"]
    assert len(study.tables["saliency_regions"]) == 10 * 10
    assert study.tables["group_differences"].set_index("measure")["estimate"]["length_3d_mm"] < 0
    assert "Generated jaws" in (study.folder / "report.html").read_text(encoding="utf-8")


def test_a_jaw_under_two_names_stays_in_one_fold(study):
    jaws = study.folder.parent / "jaws"
    table = pd.read_csv(jaws / "cohort.csv").head(6)
    pd.concat([table, table.assign(participant=table["participant"] + "b")]).to_csv(jaws / "twice.csv", index=False)
    settings = load_settings(overrides={"classifier": TINY | {"shuffled_control": False, "final_fit": False}})
    twice = run_study(read_cohort(jaws / "twice.csv"), jaws / "out", stages=["classify"], settings=settings, workers=1)
    first, second = twice.tables["predictions"]["fold"].to_numpy().reshape(2, -1)
    assert first.tolist() == second.tolist()


def test_a_saved_model_refuses_its_training_jaws_and_maps_a_new_one_in_its_own_coordinates(study, tmp_path):
    surface = generate_jaw(JawShape()).surface
    posed_mm = Rotation.from_euler("xyz", [40, -70, 160], degrees=True).apply(surface.points_mm) + np.array(
        [30, -200, 400]
    )
    write_surface(Surface(posed_mm, surface.triangles), tmp_path / "new.stl")
    cohort = read_cohort([tmp_path / "new.stl", study.folder.parent / "jaws" / "generated-01.ply"])
    result = predict_with(study.folder, cohort, tmp_path / "out", workers=1, with_saliency=True)
    assert result.tables["predictions"][["participant", "model_trained_on"]].to_numpy().tolist() == [
        ["new", "generated jaws"]
    ]
    assert "trained on this jaw" in result.tables["status"]["message"].iloc[-1]

    mesh = pyvista.read(tmp_path / "out" / "participants" / "new" / "saliency.vtp")
    np.testing.assert_allclose(mesh.points.min(axis=0), posed_mm.min(axis=0), atol=1)


def test_saliency_files_overlay_the_scan(tmp_path):
    surface = generate_jaw(JawShape()).surface
    frame = JawFrame(Rotation.from_euler("xyz", [40, -70, 160], degrees=True).as_matrix(), np.array([30.0, -200, 400]))
    leftward = SaliencyMap(np.indices((40, 40, 40), dtype="f4")[1] * 5, np.array([-50.0, -100, -150]), np.full(3, 5.0))
    jaw = ClassifierInput(surface.points_mm, surface, np.zeros(len(surface.points_mm), int), frame)
    saliency_tables({"a": Explanation(leftward, leftward, 1, 0)}, {"a": jaw}, ClassifierSettings(), tmp_path)
    mesh = pyvista.read(tmp_path / "participants" / "a" / "saliency.vtp")
    volume = SimpleITK.ReadImage(tmp_path / "participants" / "a" / "saliency.nii.gz")
    expected = frame.to_jaw(mesh.points[::500])[:, 1] + 100
    np.testing.assert_allclose(mesh["grad_cam"][::500], expected, atol=0.01)
    np.testing.assert_allclose(
        [volume.EvaluateAtPhysicalPoint(each.tolist()) for each in mesh.points[::500]], expected, atol=0.01
    )


def test_a_finished_fit_is_not_repeated_after_an_interruption(tmp_path, monkeypatch):
    bones = [np.random.default_rng(seed).uniform(0, 30, (500, 3)).astype("f4") for seed in range(6)]
    fold = Fold(bones, np.arange(6) % 2 == 0, np.arange(6) < 2, ClassifierSettings(**TINY), (0,), explain=False)
    (first,) = run_folds([fold], checkpoints=tmp_path, workers=1, title="first")
    monkeypatch.delattr(Fold, "train")
    (second,) = run_folds([fold], checkpoints=tmp_path, workers=1, title="second")
    assert second.scores == first.scores
