from dataclasses import replace

import pandas as pd
import pytest

from studies.api import load_study
from studies.cohort import read_cohort
from studies.demo import write_generated_cohort
from studies.study import run_study


@pytest.fixture(scope="session")
def awkward_names():
    return ["007", "<script>", "=1+1", "../x", "NA", "Müller 1"]


@pytest.fixture(scope="session")
def study(tmp_path_factory, awkward_names):
    """Six jaws through the bite and a broken one, with default settings. Only 007's joints are solved."""
    folder = tmp_path_factory.mktemp("report")
    table = pd.read_csv(write_generated_cohort(folder, people=6)).assign(participant=awkward_names, site="01")
    (folder / "broken.stl").write_text("solid nothing\n")
    table.loc[6] = {**table.loc[1], "participant": '</script><img src=x onerror="f()">', "mandible": "broken.stl"}
    table.to_csv(folder / "cohort.csv", index=False)
    cohort = read_cohort(folder / "cohort.csv")
    skipped = dict.fromkeys(("contact", "nutrients"), "To be quick.")
    first, *others = cohort.participants
    cohort = replace(cohort, participants=[first, *(replace(each, skipped_stages=skipped) for each in others)])
    run_study(cohort, folder / "out", stages=["nutrients"], workers=1)
    return load_study(folder / "out")
