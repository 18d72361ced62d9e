import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from anatomy.generated import generate_jaw, random_shape
from anatomy.surfaces import write_surface
from studies import individuals, publishing
from tests.docs import manual
from tests.studies.test_rerun import in_this_process


def move_the_gonion():
    path = Path("out/participants/P02/landmarks.mrk.json")
    marks = json.loads(path.read_text())
    next(each for each in marks["markups"][0]["controlPoints"] if each["label"] == "gonion_left")["position"][2] += 2
    path.write_text(json.dumps(marks))


def exclude_three():
    lines = Path("cohort.csv").read_text().splitlines()
    Path("cohort.csv").write_text("\n".join(lines[:-3] + [f"{line}Metal artefact" for line in lines[-3:]]))


def test_the_week_of_the_page(tmp_path, monkeypatch, capsys):
    """The page's comments are what its reader does by hand. The first command is also stopped, after two people."""
    rng, worked_on, run_line = np.random.default_rng(0), [], manual.run_line
    for number in range(1, 9):
        write_surface(generate_jaw(random_shape(rng)).surface, tmp_path / "scans" / f"p{number:02d}.stl")

    def until_stopped(work, chains, *_):
        for chain, crash in in_this_process(work, chains):
            worked_on.append(chain.participant.name)
            if len(worked_on) == 2:
                raise KeyboardInterrupt
            yield chain, crash

    def as_the_reader(line, quick):
        if not worked_on:
            with pytest.raises(AssertionError, match="ended with 130"):
                run_line(line, quick)
            assert "run the same command to go on" in capsys.readouterr().err
        if line.startswith("#"):
            (move_the_gonion if line.startswith("# Move gonion_left") else exclude_three)()
        run_line(line, quick)

    monkeypatch.setattr(individuals, "run_jobs", until_stopped)
    monkeypatch.setattr(publishing, "run_jobs", in_this_process)
    monkeypatch.setattr(manual, "run_line", as_the_reader)
    study = manual.run_page("docs/study.md", tmp_path)["study"]

    assert worked_on == [*(f"P0{number}" for number in range(1, 9)), "P02", "p01"]
    assert study.computed == []
    assert study.tables["exclusions"]["participant"].tolist() == ["P06", "P07", "P08"]
    assert study.tables["morphometrics"]["age"].unique().tolist() == [34.5, 41, 28, 52.5, 47]
    assert set(study.tables["covariate_effects"]["degrees_of_freedom"]) == {5 - 4}
    assert pd.read_csv(tmp_path / "out/earlier-1/morphometrics.csv")["participant"].nunique() == 8
    methods = (tmp_path / "out/methods.txt").read_text("utf-8")
    assert all(words in methods for words in ("Another 3 had been", "corrections in 1 of", "adjusted for sex, age"))
    assert "differ from the earlier run's: statistics.covariates." in capsys.readouterr().err
    assert set(pd.read_csv(tmp_path / "molar/joint_forces.csv")["bite_point"]) == {"left-molar"}
