import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from anatomy.mandible import load_mandible
from musculoskeletal.generated import generate_recordings
from musculoskeletal.model import build_model
from studies import individuals, publishing
from studies.cli import main
from studies.demo import write_generated_cohort
from tests.studies.test_rerun import in_this_process

ROOT = Path(__file__).resolve().parents[2]
HOSTILE = ["<script>alert(1)</script>", "=1+1"]


def tmjlab(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main([str(each) for each in arguments])
    return stopped.value.code


def table(out, name):
    return pd.read_csv(out / f"{name}.csv", dtype={"participant": str}, keep_default_na=False, na_values=[""])


@pytest.fixture(autouse=True)
def without_workers(monkeypatch):
    """The commands that are started as processes still have theirs."""
    for module in (individuals, publishing):
        monkeypatch.setattr(module, "run_jobs", in_this_process)


@pytest.fixture(scope="module")
def jaws(tmp_path_factory):
    return write_generated_cohort(tmp_path_factory.mktemp("jaws"), people=2).parent


@pytest.fixture(scope="module")
def study(jaws, tmp_path_factory):
    """Two good jaws and a broken one through the whole chain, started as a script from another folder."""
    folder = tmp_path_factory.mktemp("study")
    (folder / "broken.stl").write_text("solid nothing\n")
    files = [jaws / "generated-01.ply", jaws / "generated-02.ply", "broken.stl"]
    cohort = {"participant": [*HOSTILE, "../x"], "mandible": files, "group": ["control", "case", "case"], "site": "a"}
    cohort |= {"Bite force (N)": [220, 180, 200], "disc_right": ["", "mistyped.stl", ""]}
    pd.DataFrame(cohort).to_csv(folder / "cohort.csv", sep=";", index=False)
    (folder / "quick.toml").write_text("[contact]\nmesh_size_mm = 1.2\n")
    command = [sys.executable, ROOT / "studies" / "run_cohort.py", "cohort.csv", "-o", "out", "--workers", "2"]
    done = subprocess.run([*command, "--settings", "quick.toml"], cwd=folder, capture_output=True, text=True)
    return folder / "out", done


def test_one_bad_file_fails_alone_and_nothing_is_written_elsewhere(study):
    out, done = study
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    status = table(out, "status").set_index(["participant", "stage"])
    assert status["status"]["../x"].tolist() == ["failed"] + ["skipped"] * 4
    assert "broken.stl" in status["message"]["../x", "measure"]
    assert status["status"]["'=1+1"].tolist() == ["ok", "ok", "failed", "ok", "skipped"]
    assert "One joint only" in status["message"]["'=1+1", "nutrients"]
    assert status["status"][HOSTILE[0]].tolist() == ["ok"] * 4 + ["skipped"]
    assert "Needs 15 people in each group" in status["message"]["'=1+1", "classify"]
    assert {path.name for path in out.parent.iterdir()} == {"broken.stl", "cohort.csv", "quick.toml", "out"}
    assert len(list(out.glob("participants/*/opensim/jaw.osim"))) == 2


def test_each_stage_hands_its_forces_to_the_next(study):
    forces, contact, nutrients = (table(study[0], name) for name in ("joint_forces", "contact", "nutrients"))
    assert (len(forces), len(contact), len(nutrients)) == (12, 15, 9)
    assert (forces["joint_force_n"] / forces["bite_force_n"]).between(0.5, 1.3).all()
    bites, constant = (contact[contact["load_case"] == case] for case in ("bite", "constant"))
    paired = bites.merge(forces.rename(columns={"bite_force_n": "load_n"}), on=["participant", "side", "load_n"])
    np.testing.assert_allclose(paired["joint_force_n_x"], paired["joint_force_n_y"])
    np.testing.assert_allclose(constant["joint_force_n"], constant["load_n"])
    for bone in ("condyle", "fossa"):
        carried_n = contact[f"{bone}_contact_force_n"] + contact[f"{bone}_attachment_force_n"]
        np.testing.assert_allclose(carried_n, contact["joint_force_n"], rtol=0.005)
    assert (contact.groupby(["participant", "side", "load_case"])["contact_area_mm2"].diff().dropna() > 0).all()
    assert (nutrients.groupby(["participant", "side"])["glucose_change_pct"].diff().dropna() < 0).all()
    assert (nutrients[["min_oxygen_mmol_l", "min_glucose_mmol_l"]] >= 0).all(axis=None)
    normaliser = nutrients["glucose_change_pct"] / nutrients["glucose_change_normalised_pct"]
    np.testing.assert_allclose(normaliser, nutrients["glucose_loaded_mass_share"].max())
    assert set(nutrients["joint_geometry"]) == {"generic"}
    assert (set(bites["attachments"]), constant["attachments"].count()) == ({"estimated"}, 0)
    assert set(nutrients["site"]) == {"a"}
    assert table(study[0], "group_differences")["measure"][0] == "length_3d_mm"


def test_a_landmark_moved_where_it_was_written_changes_the_forces_and_is_kept(jaws, tmp_path):
    assert tmjlab("bite", jaws / "generated-01.ply", "-o", tmp_path, "--forces", "30") == 0
    before = table(tmp_path, "joint_forces")
    path = tmp_path / "participants" / "generated-01" / "landmarks.mrk.json"
    marks = json.loads(path.read_text())
    points = {point["label"]: point for point in marks["markups"][0]["controlPoints"]}
    forward = np.subtract(
        points["incisor"]["position"],
        np.mean([points[f"molar_{side}"]["position"] for side in ("left", "right")], axis=0),
    )
    points["incisor"]["position"] = list(points["incisor"]["position"] + 4 * forward / np.linalg.norm(forward))
    path.write_text(edited := json.dumps(marks))
    for _ in range(2):
        assert tmjlab("bite", jaws / "generated-01.ply", "-o", tmp_path, "--forces", "30") == 0
        after = table(tmp_path, "joint_forces")
        # A longer lever for the bite, and the same for the muscles, loads the joints more.
        assert (after["joint_force_n"] > 1.02 * before["joint_force_n"]).all()
        assert (set(after["bite_point_source"]), path.read_text()) == ({"given"}, edited)


def test_one_recording_drives_every_jaw_and_gives_forces_over_time(jaws, tmp_path):
    made = generate_recordings(build_model(load_mandible(jaws / "generated-01.ply")), tmp_path)
    options = [each for name, path in made.files.items() for each in (f"--{name.replace('_', '-')}", path)]
    assert tmjlab("bite", jaws, "-o", tmp_path / "out", "--forces", "30,60", "--workers", "1", *options) == 0
    assert table(tmp_path / "out", "joint_forces")["activation"].tolist() == ["from EMG"] * 8
    trial = table(tmp_path / "out" / "participants" / "generated-01", "trial")
    found = made.hold_means(trial["time_s"].to_numpy(), trial.filter(like="_activation").to_numpy())
    assert np.linalg.norm(found - made.activations) < 0.05 * np.linalg.norm(made.activations)


def test_a_bite_beyond_the_muscles_never_reaches_the_disc(jaws, tmp_path):
    assert tmjlab("run", jaws / "generated-01.ply", "-o", tmp_path, "--forces", "30,5000", "--stages", "contact") == 1
    assert table(tmp_path, "status")["status"].tolist() == ["ok", "failed", "skipped"]
    assert not (tmp_path / "contact.csv").exists()


def test_with_pip_alone_the_other_stages_run_and_the_two_say_what_to_install(tmp_path, monkeypatch, capsys):
    hidden = ("dolfinx", "ufl", "basix", "ffcx", "petsc4py", "mpi4py", "sksparse", "gmsh")
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({hidden}))")
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
    code = "from studies import cli, demo; demo.PEOPLE = 1; cli.main()"
    demo = [sys.executable, "-c", code, "demo", "-o", out := tmp_path / "demo"]
    done = subprocess.run(demo, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert table(out, "status")["status"].tolist() == ["ok", "ok", "skipped", "skipped", "skipped"]
    for text in (done.stderr, (out / "report.html").read_text("utf-8"), table(out, "status")["message"][3]):
        assert "micromamba install" in text
        assert "solves contact" not in text

    monkeypatch.setitem(sys.modules, "gmsh", None)
    assert tmjlab("run", out / "generated_jaws", "-o", tmp_path / "plain") == 0
    assert tmjlab("run", out / "generated_jaws", "-o", tmp_path / "asked", "--stages", "nutrients") == 2
    assert capsys.readouterr().err.count("Contact and nutrients need gmsh") == 2


def test_stats_compares_the_groups_of_any_table(tmp_path, capsys):
    rows = [f"p{n};{'Healthy' if n < 6 else 'TMD'};{120 - 5 * (n >= 6) + n % 6},5;{n * n % 7}" for n in range(12)]
    (tmp_path / "table.csv").write_text(
        "\n".join(["Title", "Participant;Group;Length;Width;Exclude", *rows, "q;TMD;900;1;moved"])
    )
    assert tmjlab("stats", tmp_path / "table.csv", "-o", tmp_path / "out", "--reference", "healthy") == 0
    first = table(tmp_path / "out", "group_differences").iloc[0]
    assert first[["measure", "contrast", "estimate"]].tolist() == ["length", "TMD - healthy", pytest.approx(-5)]
    assert len(table(tmp_path / "out", "pca_scores")) == 12
    assert "q (moved)" in capsys.readouterr().err
    assert "q (moved)" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "excluded beforehand" in (tmp_path / "out" / "methods.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "settings", "cause"),
    [
        (["--stages", "measure,bight"], "", "no stage 'bight'"),
        (["--forces", "11,thirty"], "", "bite_forces_n"),
        (["--covariates", "age"], "", "need a cohort table"),
        ([], "[contact]\nmesh_sise_mm = 1\n", "did you mean contact.mesh_size_mm"),
        ([], "[contact\n", "not valid TOML"),
        ([], "format_version = 2\n", "format_version"),
    ],
)
def test_what_cannot_start_gets_one_message_and_writes_nothing(jaws, tmp_path, capsys, options, settings, cause):
    (tmp_path / "settings.toml").write_text(settings)
    assert tmjlab("run", jaws, "-o", tmp_path / "out", "--settings", tmp_path / "settings.toml", *options) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message
    assert not (tmp_path / "out").exists()


def test_help_imports_nothing_heavy_and_torch_code_no_engine():
    def loaded(module):
        code = f"import sys, {module}; print(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split())

    assert not loaded("studies.cli") & {"numpy", "pandas", "pydantic"}
    assert not loaded("studies.study") & {"matplotlib", "statsmodels", "dask", "vtkmodules", "torch"}  # a rerun's
    assert not loaded("mandible_ml.cross_validation") & {"vtkmodules", "dolfinx", "opensim"}
