"""The CPU time of a sweep of 20 bite forces through contact, against 20 separate runs, and how their answers differ.

sweep_speed.py calls|commands [MANDIBLE] [EVERY]

The default jaw is generated. With EVERY, only each EVERYth separate run is made, and their time is scaled up.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from anatomy.generated import generate_jaw
from anatomy.joint import joint_geometry
from anatomy.mandible import load_mandible
from anatomy.model import SIDES
from anatomy.surfaces import write_surface
from fem.contact import solve_contact
from fem.joint import build_joint
from fem.settings import ContactSettings
from musculoskeletal.bite import solve_bite
from musculoskeletal.model import build_model
from studies.stages import measure
from studies.sweeps.evaluate import CONTACT
from studies.sweeps.sweep import sweep

FORCES_N = range(5, 105, 5)
KEYS = ["bite_force_n", "side"]


def separate_call(jaw: Path, force_n: float) -> tuple[pd.DataFrame, float]:
    """The science functions alone. Also returns the seconds that reading the jaw took."""
    start = time.process_time()
    mandible, settings = load_mandible(jaw), ContactSettings()
    reading_s = time.process_time() - start
    loads, rows = solve_bite(build_model(mandible), force_n).joint_loads, []
    for side in SIDES:
        (result,) = solve_contact(build_joint(joint_geometry(mandible, side), settings), [loads[side]], settings)
        rows.append(vars(result) | {"bite_force_n": force_n})
    return pd.DataFrame(rows), reading_s


def command(jaw: Path, forces_n: list[int]) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as out:
        arguments = ["sweep", str(jaw), "-o", out, "--forces", ",".join(map(str, forces_n))]
        program = [sys.executable, "-c", "from studies.cli import main; main()"]
        subprocess.run([*program, *arguments], check=True, capture_output=True)
        return pd.read_csv(Path(out, "sweep.csv"))


def cpu_s() -> float:
    return sum(os.times()[:4])


def compare(mode: str, jaw: Path, every: int) -> None:
    mandible = load_mandible(jaw)
    sweep(jaw, {"bite_force_n": [30]})  # imports and compiles
    forces_n, parts, separate_s, reading_s = FORCES_N[every // 2 :: every], [], 0.0, 0.0
    for number, force_n in enumerate(forces_n):
        if number == len(forces_n) // 2:  # in the midst of the separate runs, so that both meet the same load
            start = cpu_s()
            swept = sweep(jaw, {"bite_force_n": FORCES_N}) if mode == "calls" else command(jaw, list(FORCES_N))
            sweep_s = cpu_s() - start
        start = cpu_s()
        part, read_s = separate_call(jaw, force_n) if mode == "calls" else (command(jaw, [force_n]), 0.0)
        parts.append(part)
        separate_s, reading_s = separate_s + cpu_s() - start, reading_s + read_s
    scale = len(FORCES_N) / len(forces_n)
    print(f"{mode}: the sweep takes {sweep_s:.1f} s, and 20 runs {scale * separate_s:.1f} s ({len(forces_n)} made)")
    print(f"  ratio {sweep_s / (scale * separate_s):.3f}")
    if mode == "calls":
        measure.load = lambda person, settings: mandible
        start = cpu_s()
        sweep(jaw, {"bite_force_n": FORCES_N})
        sweep_s, separate_s = cpu_s() - start, scale * (separate_s - reading_s)
        print(f"  with the jaw already read: {sweep_s:.1f} s against {separate_s:.1f} s, {sweep_s / separate_s:.3f}")
    alone = pd.concat(parts).set_index(KEYS)
    for name in ("joint_force_n", *CONTACT):
        gaps = swept.set_index(KEYS)[name].loc[alone.index] / alone[name] - 1
        print(f"  {name} differs by at most {np.abs(gaps.to_numpy()).max():.3%}")


if __name__ == "__main__":
    mode, path, every = (*sys.argv[1:], *("calls", "", "1")[len(sys.argv) - 1 :])
    with tempfile.TemporaryDirectory() as folder:
        if not path:
            write_surface(generate_jaw().surface, Path(path := f"{folder}/generated.ply"))
        compare(mode, Path(path), int(every))
