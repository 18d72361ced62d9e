"""What a second run computes, and that no interruption changes the tables."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from studies import individuals, publishing
from studies.cohort import read_cohort
from studies.demo import write_generated_cohort
from studies.folder import participant_folder, read_record
from studies.results import load_results
from studies.settings import load_settings
from studies.stages import bite, contact, mri
from studies.study import run_study
from studies.workers import Crash
from tmjlab.errors import AnatomyError, InputError
from tmjlab.tables import read_table

ROOT = Path(__file__).resolve().parents[2]
PEOPLE = {"007": "control", "NA": "case", "Müller 1": ""}


def in_this_process(work, jobs, *_):
    """Spares each run the imports of its workers. SystemExit stands for a crash."""
    for job in jobs:
        try:
            yield job, work(job)
        except SystemExit:
            yield job, Crash()


def run(folder, stage="bite", **sections):
    with pytest.MonkeyPatch.context() as patch:
        for module in (individuals, publishing):
            patch.setattr(module, "run_jobs", in_this_process)
        settings = load_settings(overrides=sections)
        return run_study(read_cohort(folder / "cohort.csv"), folder / "out", stages=[stage], settings=settings)


def tables(out):
    texts = {path.name: read_table(path, []).cells for path in out.glob("*.csv")}
    return {name: table.drop(columns="seconds", errors="ignore").to_dict("list") for name, table in texts.items()}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    table = pd.read_csv(write_generated_cohort(folder, people=3))
    table = table.assign(participant=list(PEOPLE), group=list(PEOPLE.values()), exclude="")
    table.loc[3] = ["=1+1", "", "case", "generated", "Metal artefact"]
    table.to_csv(folder / "cohort.csv", index=False)
    run(folder)
    return folder


@pytest.fixture
def copy(first, tmp_path):
    return Path(shutil.copytree(first, tmp_path / "copy", copy_function=shutil.copy))


def test_a_copied_study_reruns_without_computing_and_gives_its_results(first, copy):
    assert run(copy).computed == []
    assert tables(copy / "out") == tables(first / "out")
    assert tables(copy / "out")["morphometrics.csv"]["participant"][::2] == list(PEOPLE)
    stored = load_results(copy / "out", "NA")
    forces = pd.read_csv(copy / "out" / "joint_forces.csv", keep_default_na=False).set_index(["participant", "side"])
    np.testing.assert_allclose(
        [each.joint_force_n("left") for each in stored.bites()], forces.sort_index()["joint_force_n"]["NA", "left"]
    )
    assert len(stored.jaw_model().bone.points_mm) == len(stored.mandible().regions)
    assert (stored.joint("left"), stored.files["jaw.png"].is_file()) == (None, True)


def test_exclusions_and_provenance_are_recorded(first):
    written = tables(first / "out")
    assert (written["exclusions.csv"]["participant"], written["exclusions.csv"]["reason"]) == (
        ["=1+1"],
        ["Metal artefact"],
    )
    assert written["status.csv"]["message"][-2:] == ["Excluded: Metal artefact"] * 2
    record = read_record(first / "out")
    assert (
        record.inputs["007"]["mandible"].sha256 == hashlib.sha256((first / "generated-01.ply").read_bytes()).hexdigest()
    )
    assert (record.versions["numpy"], record.seeds["classifier.seed"]) == (np.__version__, 0)


def test_a_moved_landmark_recomputes_that_person_and_what_depends_on_them(copy):
    path = copy / "out" / participant_folder("Müller 1") / "landmarks.mrk.json"
    marks = json.loads(path.read_text())
    next(each for each in marks["markups"][0]["controlPoints"] if each["label"] == "gonion_left")["position"][2] += 2
    path.write_text(json.dumps(marks))
    own = {("Müller 1", step) for step in ("measure", "bite", "page")}
    # This person has no group, so the group differences stand.
    assert set(run(copy).computed) == own | {("", "pca"), ("", "regressions"), ("", "report")}
    assert run(copy).computed == []
    assert (json.loads(path.read_text()), list(copy.glob("out/earlier-*"))) == (marks, [])


def fail(error):
    if error:
        raise error


def test_a_setting_recomputes_only_the_steps_that_read_it_and_a_passing_fault_is_not_kept(copy, monkeypatch):
    with monkeypatch.context() as patch:
        solve = bite.run
        faults = {"NA": SystemExit(), "007": InputError("The disk is away.")}
        patch.setattr(bite, "run", lambda job, rows: fail(faults.get(job.participant.name)) or solve(job, rows))
        study = run(copy, protocol={"bite_forces_n": [20]})
    assert study.failures[["participant", "stage"]].to_numpy().tolist() == [["007", "bite"], ["NA", "bite"]]
    assert {step for name, step in study.computed if name} == {"bite", "page"}
    # The crash dropped NA's model, so the earlier study was set aside, with the files that the new one shares.
    assert len(list(copy.glob("out/earlier-1/participants/*/jaw.png"))) == 3
    study = run(copy, protocol={"bite_forces_n": [20]})
    assert {each for each in study.computed if each[0]} == {
        (name, step) for name in faults for step in ("bite", "page")
    }
    assert set(study.tables["joint_forces"]["bite_force_n"]) == {20}
    assert len(list(copy.glob("out/.store/*"))) == 3 * 3 + 4


def test_a_disc_from_mri_reaches_contact_and_the_generic_one_never_stands_in(copy, monkeypatch):
    def measure_discs(mandible, mol, **_):
        if mol:
            raise InputError("Not sagittal.")
        return mri.MriResult({"right": mandible.condyles["right"]}, [], {"left": "No disc found."}, (), ())

    def build_joint(geometry, _):
        raise AnatomyError(f"{geometry.side} is {'measured' if geometry.disc else 'generic'}.")

    monkeypatch.setattr(mri, "measure_discs", measure_discs)
    monkeypatch.setattr(contact, "build_joint", build_joint)
    table = pd.read_csv(copy / "cohort.csv", dtype=str, keep_default_na=False)
    table.assign(mri=["a", "b", "", ""], mol=["no", "yes", "", ""], mri_model="m").to_csv(
        copy / "cohort.csv", index=False
    )
    status = run(copy, "contact").tables["status"].set_index("participant")
    assert status.query("stage == 'mri'")["status"].to_dict() == {"007": "ok", "NA": "failed"}
    assert status.query("stage == 'contact'")["message"].tolist()[:3] == [
        "No disc found. right is measured.",
        "Needs mri, which failed.",
        "left is generic. right is generic.",
    ]


def test_a_study_of_format_1_opens_and_is_renewed_in_place(first, copy):
    record = json.loads((copy / "out" / "study.json").read_text(encoding="utf-8"))
    old = {key: record[key] for key in ("format", "tmjlab_version", "stages", "settings", "files")}
    (copy / "out" / "study.json").write_text(json.dumps(old | {"format_version": 1}))
    shutil.rmtree(copy / "out" / ".store")
    with pytest.raises(InputError, match="earlier tmjlab"):
        load_results(copy / "out", "NA")
    run(copy)
    assert tables(copy / "out") == tables(first / "out")
    assert (read_record(copy / "out").format_version, list(copy.glob("out/earlier-*"))) == (2, [])


def wait_for(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_killed_run_resumes_on_a_cluster_that_loses_a_worker(first, tmp_path):
    def start(*arguments):
        environment = os.environ | {"PYTHONPATH": str(ROOT), "DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
        started = stack.enter_context(subprocess.Popen([sys.executable, *map(str, arguments)], env=environment))
        stack.callback(started.kill)
        return started

    out, address = tmp_path / "out", tmp_path / "scheduler.json"
    command = ROOT / "studies" / "run_cohort.py", first / "cohort.csv", "-o", out, "--stages", "bite"
    local = "--scheduler-file", address, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with ExitStack() as stack:
        start("-m", "dask", "scheduler", "--port", 0, *local)
        workers = [start("-m", "dask", "worker", "--nthreads", 1, "--no-nanny", *local) for _ in range(2)]
        killed = start(*command, "--workers", 1)
        wait_for(lambda: any(out.glob(".store/[!p]*/entry.json")))
        killed.kill()
        killed.wait()
        done = {path: path.read_bytes() for path in out.glob(".store/[!p]*/entry.json")}
        wait_for(address.exists)
        resumed = start(*command, "--scheduler", json.loads(address.read_text())["address"])
        wait_for(lambda: psutil.Process(workers[0].pid).children() or resumed.poll() is not None)
        workers[0].kill()
        assert resumed.wait() == 0
    assert tables(out) == tables(first / "out")
    assert {path: path.read_bytes() for path in done} == done
