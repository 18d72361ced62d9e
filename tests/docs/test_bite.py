from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from anatomy.generated import generate_jaw
from anatomy.surfaces import write_surface
from musculoskeletal.generated import EMG_HZ, generate_emg
from studies.settings import load_settings
from tests.docs.manual import run_page


def write_recordings(folder):
    """As a laboratory would: the jaw rests on a gauge in kgf, and then bites ever harder."""
    time_s, random = np.arange(5 * EMG_HZ) / EMG_HZ, np.random.default_rng(0)
    force_n, channels = np.interp(time_s, [0.5, 5], [0, 70]), ["LMM (mV)", "RMM (mV)"]
    levels = {"emg": 0.005 + force_n / 400, "mvc": np.interp(time_s, [0.3, 0.5, 4.5, 4.7], [0.01, 1, 1, 0.01])}
    tables = {
        name: pd.DataFrame(generate_emg(np.outer(level, [1, 1]), random), time_s, channels)
        for name, level in levels.items()
    }
    tables["force"] = pd.DataFrame({"Force (kgf)": force_n / 9.80665}, time_s)[::20]
    tables["motion"] = pd.DataFrame({"Opening (deg)": 4.0}, time_s)[::20]
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index_label="Time (s)")


def test_the_page_runs(tmp_path, monkeypatch):
    write_surface(generate_jaw().surface, tmp_path / "jaw.stl")
    write_recordings(tmp_path)
    names = run_page("docs/bite.md", tmp_path)
    monkeypatch.chdir(tmp_path)

    assert load_settings(Path("muscles.toml")).bite.muscles.masseter_superficial.max_force_n == 273
    assert names["bite"].activations == pytest.approx(names["bite"].emg_activations, abs=0.01)
    reaction = pd.read_csv("opensim/results/jaw_JointReaction_ReactionLoads.sto", sep="\t", skiprows=11)
    held = names["solve_bite"](names["model"], 60, at="left-molar")
    assert -reaction.iloc[0, 1:4].to_numpy() == pytest.approx(sum(e.force_n for e in held.joint_loads.values()), 1e-4)

    forces = pd.read_csv("out/joint_forces.csv")
    assert set(forces["activation"]) == {"from EMG"}
    assert (forces["joint_force_n"] / forces["bite_force_n"]).between(0.5, 1.3).all()
    trial = pd.read_csv("out/participants/jaw/trial.csv")
    assert trial["bite_force_n"].max() == pytest.approx(70, abs=0.5)
    assert trial["digastric_anterior_left_n"][10] > 0
    assert pd.read_csv("out/checks.csv")["message"].str.contains("digastric and hyoid").any()
    assert pd.read_csv("out/muscle_forces.csv")["muscle"].nunique() == 26
