"""Whether a study's tables depend on how it was run: study_resume.py [PEOPLE [STAGES]]

One worker is the reference for two workers that are killed at three random moments, and for a Dask scheduler with two
workers of which one is killed. Then one landmark is moved. The joints are meshed coarsely, and the network is tiny.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from timing import start, table, time_command

from studies.cohort import read_cohort
from studies.demo import write_generated_cohort
from studies.settings import load_settings
from studies.study import run_study

QUICK = """
protocol = { bite_forces_n = [30], constant_loads_n = [] }
contact = { mesh_size_mm = 1.2 }
classifier = { voxel_mm = 5, steps = 20, folds = 2, views = 2, min_people_per_group = 5 }
"""


def compare(out: Path, reference: Path) -> str:
    names = sorted(path.name for path in reference.glob("*.csv"))
    assert names == sorted(path.name for path in out.glob("*.csv"))
    assert not any(out.glob("earlier-*"))
    for name in names:
        ours, theirs = (pd.read_csv(each / name).drop(columns="seconds", errors="ignore") for each in (out, reference))
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    return f"All {len(names)} tables are identical, timings aside"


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
        print(f"Killed with {entries(out)} of {total} results kept (status {run.returncode})", file=sys.stderr)
    time_command(*command, "-o", out, "--workers", 2)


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
    assert run.returncode == 0


def move_a_landmark(cohort: Path, out: Path, stages: str, settings: Path) -> str:
    path = out / "participants" / "generated-02" / "landmarks.mrk.json"
    marks = json.loads(path.read_text())
    next(each for each in marks["markups"][0]["controlPoints"] if each["label"] == "gonion_left")["position"][2] += 2
    path.write_text(json.dumps(marks))
    study = run_study(read_cohort(cohort), out, stages=stages.split(","), settings=load_settings(settings))
    steps = pd.DataFrame(study.computed, columns=["name", "step"]).groupby("name")["step"].agg(", ".join)
    others = steps.drop(["", "generated-02"])
    assert (others == "page").all()
    return (
        f"Computed again: that person's {steps['generated-02']}; the cohort's {steps['']}; and of the others only "
        f"{len(others)} pages, whose baseline scores depend on that person"
    )


def main(people: str = "10", stages: str = "nutrients,classify") -> None:
    scratch = Path(tempfile.mkdtemp(prefix="resume-", dir=Path.cwd()))
    (settings := scratch / "quick.toml").write_text(QUICK)
    cohort, reference = write_generated_cohort(scratch / "jaws", int(people)), scratch / "one"
    command = "run", cohort, "--stages", stages, "--settings", settings
    time_command(*command, "-o", reference, "--workers", 1)
    assert (pd.read_csv(reference / "status.csv")["status"] == "ok").all()
    kill_and_resume(command, scratch / "killed", entries(reference))
    lose_a_worker(command, scratch / "cluster")
    rows = [
        ("Two workers, killed three times", compare(scratch / "killed", reference)),
        ("A Dask scheduler that loses one of two workers", compare(scratch / "cluster", reference)),
        ("One gonion moved", move_a_landmark(cohort, reference, stages, settings)),
    ]
    table((f"{people} generated jaws", "Against one worker, uninterrupted"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
