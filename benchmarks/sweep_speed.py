"""The cost of `sweep`, `whatif` and `uncertainty`, and of a sweep of 20 bite forces against 20 separate runs.

`sweep_speed.py tiny` only shows that it runs.
"""

import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import Job, output, table, time_call, time_command, time_jobs

from anatomy.generated import generate_jaw, random_shape
from anatomy.surfaces import write_surface
from anatomy.surgery_settings import Operation
from studies.settings import StudySettings, load_settings
from studies.sweeps.cases import changed
from studies.sweeps.evaluate import CONTACT
from studies.sweeps.sweep import sweep
from studies.sweeps.uncertainty import uncertainty
from studies.sweeps.whatif import what_if

TINY = sys.argv[1:] == ["tiny"]
GROWTH = 2 if TINY else 10
SETTINGS = Path("sweep_speed.toml")
KEYS = ["bite_force_n", "side"]
MAX_DIFFERENCE = 0.01


@cache
def jaws(count: int) -> Path:
    random, folder = np.random.default_rng(2718), Path(f"sweep-jaws-{count}")
    for number in range(count):
        write_surface(generate_jaw(random_shape(random)).surface, folder / f"generated-{number}.ply")
    return folder


def forces_n(count: int) -> list[float]:
    """Evenly spaced, up to 100 N."""
    return [100 * (number + 1) / count for number in range(count)]


def arguments(name: str, jaw_count: int, out: Path, bites_n: list[float] | None = None) -> list[object]:
    forces = ["--forces", ",".join(map(str, bites_n))] if bites_n else []
    return [name, jaws(jaw_count), "-o", out, "--settings", SETTINGS, *forces]


def settings_with(bites_n: list[float]) -> StudySettings:
    return changed(load_settings(SETTINGS), {"protocol.bite_forces_n": bites_n})


def swept(bites_n: list[float]) -> pd.DataFrame:
    return sweep(jaws(1), {}, settings=settings_with(bites_n))


JOBS = [
    Job(
        "sweep",
        "bite forces, to contact",
        (2, 2 * GROWTH),
        lambda size, out: arguments("sweep", 1, out, forces_n(size)),
        lambda size, _: swept(forces_n(size)),
    ),
    Job(
        "whatif",
        "bite forces, to contact",
        (1, GROWTH),
        lambda size, out: [*arguments("whatif", 1, out, forces_n(size)), "--advance", 5, "--stage", "contact"],
        lambda size, _: what_if(
            jaws(1), Operation(advance_mm=5), stage="contact", settings=settings_with(forces_n(size))
        ),
    ),
    Job(
        "uncertainty",
        "jaws, to bite",
        (1, GROWTH),
        lambda size, out: arguments("uncertainty", size, out),
        lambda size, _: uncertainty(jaws(size), settings=load_settings(SETTINGS)),
    ),
]


def against_separate_runs(bites_n: list[float]) -> None:
    """Only every seventh of the separate runs is made, and their time is scaled up."""
    some_n = bites_n[len(bites_n) // 6 :: 7]
    scale = len(bites_n) / len(some_n)

    def command_s(own_n: list[float]) -> float:
        return time_command(*arguments("sweep", 1, output("separate", round(sum(own_n))), own_n)).core_s

    together, cost = time_call(partial(swept, bites_n))
    parts, costs = zip(*(time_call(partial(swept, [each])) for each in some_n), strict=True)
    times_s = {
        "Commands": (command_s(bites_n), scale * sum(command_s([each]) for each in some_n)),
        "Python calls in a warm process": (cost.core_s, scale * sum(each.core_s for each in costs)),
    }
    table(
        ("CPU time", "One sweep", f"{len(bites_n)} separate runs, from {len(some_n)} that were timed", "Ratio"),
        [(name, f"{one:.1f} s", f"{many:.0f} s", f"{one / many:.2f}") for name, (one, many) in times_s.items()],
    )
    alone = pd.concat(parts).set_index(KEYS)[list(CONTACT)]
    gap = np.abs((together.set_index(KEYS).loc[alone.index, list(CONTACT)] / alone - 1).to_numpy()).max()
    print(f"Contact area, energy density and peak pressure differ between the two by at most {gap:.2%}.")
    if not gap <= MAX_DIFFERENCE:
        raise SystemExit(f"That is more than {MAX_DIFFERENCE:.0%}.")


if __name__ == "__main__":
    SETTINGS.write_text("[contact]\nmesh_size_mm = 1.2\n[sweep]\nsamples = 8\n" if TINY else "")
    jaws(1), jaws(GROWTH)  # not in anybody's time
    time_jobs(JOBS)
    against_separate_runs(forces_n(2 * GROWTH))
