"""Whether a study's tables depend on how it was run: python benchmarks/study_resume.py SCRATCH [PEOPLE [STAGES]]

One worker is the reference for two workers, a run killed at three random moments, and a separate scheduler with two
workers of which one is killed. Then one landmark is moved. The joints are meshed coarsely, and the network is tiny.
"""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from study_runs import start, timed

from studies.cohort import read_cohort
from studies.demo import write_generated_cohort
from studies.settings import load_settings
from studies.study import run_study

QUICK = """
protocol = { bite_forces_n = [30], constant_loads_n = [] }
contact = { mesh_size_mm = 1.2 }
classifier = { voxel_mm = 5, steps = 20, folds = 2, views = 2, min_people_per_group = 5 }
"""


def compare(title: str, out: Path, reference: Path) -> None:
    names = sorted(path.name for path in reference.glob("*.csv"))
    assert names == sorted(path.name for path in out.glob("*.csv"))
    assert not any(out.glob("earlier-*"))
    largest = 0.0
    for name in names:
        ours, theirs = (pd.read_csv(each / name).drop(columns="seconds", errors="ignore") for each in (out, reference))
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-6, atol=0)
        differences = (ours.select_dtypes("number") - theirs.select_dtypes("number")).abs().fillna(0)
        largest = max(largest, differences.to_numpy().max(initial=0))
    print(f"{title}: {len(names)} tables agree; the largest difference is {largest:g}", flush=True)


def entries(out: Path) -> int:
    return sum(1 for _ in out.glob(".store/[!p]*/entry.json"))


def wait_for_entries(count: int, out: Path, run: subprocess.Popen) -> None:
    while entries(out) < count:
        assert run.poll() is None, "the run ended too soon"
        time.sleep(0.05)


def kill_and_resume(command: tuple, out: Path, total: int) -> None:
    """Moments are drawn in the run's own progress, so that a busy machine does not put them all at the start."""
    rng = np.random.default_rng()
    for count in np.sort(rng.choice(np.arange(1, total), 3, replace=False)):
        with start(*command, "-o", out, "--workers", 2) as run:
            wait_for_entries(count, out, run)
            with suppress(subprocess.TimeoutExpired):
                run.wait(rng.uniform(0, 1))
            run.kill()
        print(f"Killed with {entries(out)} of {total} results kept (status {run.returncode})", flush=True)
    timed(*command, "-o", out, "--workers", 2)


def lose_a_worker(command: tuple, out: Path) -> None:
    address = out.with_suffix(".json")
    local = "--scheduler-file", address, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with ExitStack() as stack:

        def dask(*arguments: str) -> subprocess.Popen:
            started = subprocess.Popen([sys.executable, "-m", "dask", *arguments, *local], stderr=subprocess.DEVNULL)
            stack.enter_context(started)
            stack.callback(started.kill)
            return started

        dask("scheduler", "--port", "0")
        workers = [dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        while not address.exists():
            time.sleep(1)
        with start(*command, "-o", out, "--scheduler", json.loads(address.read_text())["address"]) as run:
            wait_for_entries(5, out, run)
            next(each for each in workers if psutil.Process(each.pid).children()).kill()


def move_a_landmark(table: Path, out: Path, stages: str, settings: Path) -> None:
    path = out / "participants" / "generated-02" / "landmarks.mrk.json"
    marks = json.loads(path.read_text())
    next(each for each in marks["markups"][0]["controlPoints"] if each["label"] == "gonion_left")["position"][2] += 2
    path.write_text(json.dumps(marks))
    study = run_study(read_cohort(table), out, stages=stages.split(","), settings=load_settings(settings))
    print("Computed after a gonion of generated-02 was moved:")
    for name, rows in pd.DataFrame(study.computed, columns=["name", "step"]).groupby("name"):
        print(f"  {name or 'the cohort'}: {', '.join(rows['step'])}")


if __name__ == "__main__":
    scratch, people = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 10
    stages = sys.argv[3] if len(sys.argv) > 3 else "nutrients,classify"
    scratch.mkdir(parents=True)
    (settings := scratch / "quick.toml").write_text(QUICK)
    table, reference = write_generated_cohort(scratch / "jaws", people), scratch / "one"
    command = "run", table, "--stages", stages, "--settings", settings
    print(f"One worker: {timed(*command, '-o', reference, '--workers', 1)}")
    print(pd.crosstab(*pd.read_csv(reference / "status.csv")[["stage", "status"]].to_numpy().T), flush=True)
    timed(*command, "-o", scratch / "two", "--workers", 2)
    compare("Two workers", scratch / "two", reference)
    kill_and_resume(command, scratch / "killed", entries(reference))
    compare("Killed three times", scratch / "killed", reference)
    lose_a_worker(command, scratch / "cluster")
    compare("A scheduler that lost one of two workers", scratch / "cluster", reference)
    move_a_landmark(table, reference, stages, settings)
