"""The bite's Python calls, and a moving trial against OpenSim's own tools. CPU time, on one thread.

bite_speed.py [FRAMES]
"""

import shutil
import sys
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from timing import table, time_call

from anatomy.generated import JawShape, generate_jaw
from anatomy.mandible import mandible_from_surface
from anatomy.model import Floats, Mandible
from musculoskeletal.bite import solve_bite
from musculoskeletal.export import save_analysis, save_model
from musculoskeletal.generated import EMG_HZ, PATTERN, generate_emg
from musculoskeletal.model import build_model
from musculoskeletal.peer import joint_reaction, joint_resultant, static_optimization
from musculoskeletal.settings import BiteSettings
from musculoskeletal.trial import Trial, read_trial, solve_trial

FOLDER = Path("bite_speed")
TOLERANCES = {1e-8: "at 1e-8, as we export them", 1e-4: "at their default of 1e-4"}
MAX_DIFFERENCE = 1e-3


def worst(theirs: Floats, ours: Floats) -> float:
    return float((np.linalg.norm(theirs - ours, axis=1) / np.linalg.norm(ours, axis=1)).max())


def write_recording(name: str, seconds: float, level: float) -> Path:
    time_s = np.arange(round(seconds * EMG_HZ)) / EMG_HZ
    effort = level * (1 + 0.1 * np.sin(time_s))
    emg = generate_emg(np.outer(effort, list(PATTERN.values())), np.random.default_rng(len(time_s)))
    columns = {"time_s": time_s, "bite_force_n": 400 * effort} | dict(zip(PATTERN, emg.T, strict=True))
    pd.DataFrame(columns).to_csv(path := FOLDER / name, index=False, float_format="%.6f")
    return path


def calls(mandible: Mandible, seconds: float) -> None:
    def three_bites() -> None:
        model = build_model(mandible)
        for force_n in (11, 30, 60):
            solve_bite(model, force_n)
        save_model(model, FOLDER / "saved.osim")

    held = f"A model of {len(mandible.surface.triangles):,} triangles, three bites and the saved `.osim`"
    rows, mvc = [(held, f"{time_call(three_bites)[1].core_s:.2f} s")], write_recording("mvc.csv", 4, 1)
    for length_s in (seconds, 10 * seconds):
        path = write_recording("trial.csv", length_s, 0.1)
        trial, reading = time_call(lambda path=path: read_trial(emg=path, mvc=mvc, bite_force=path))
        solving = time_call(lambda trial=trial: solve_trial(build_model(mandible), trial))[1]
        job = f"`read_trial`; `solve_trial`: {length_s:g} s of bite force and four EMG channels, as CSV at 2 kHz"
        rows.append((job, f"{reading.core_s:.2f} s; {solving.core_s:.2f} s"))
    table(("Python call", "CPU time"), rows)


def against_opensim(mandible: Mandible, frames: int) -> None:
    # Every frame has its own pose and speed, in all six coordinates, so that none can be reused.
    time_s = np.arange(frames) / 100
    poses = np.outer(1.2 + np.sin(2 * time_s) * np.sin(np.pi * time_s / time_s[-1]) ** 2, [0.3, 0.2, 2, 0.5, 0.2, -0.2])
    trial, settings = Trial(time_s, np.linspace(10, 70, frames), {}, poses), BiteSettings(hill={"passive_force": False})
    model = build_model(mandible, settings=settings)
    ours = solve_trial(model, trial, at="left-molar")
    force_n, moment = joint_resultant(model, ours)

    def our_time_s() -> float:
        return time_call(lambda: solve_trial(build_model(mandible, None, settings), trial, at="left-molar"))[1].core_s

    save_analysis(model, ours, FOLDER)
    given = max(map(worst, joint_reaction(FOLDER), (force_n, moment)))
    ours_s, theirs = [our_time_s()], {}
    for tolerance in TOLERANCES:  # between ours, so that all meet the same load on the machine
        save_analysis(model, ours, FOLDER, tolerance=tolerance)
        muscles_n, optimising = time_call(lambda: static_optimization(model, FOLDER))
        shutil.copy(FOLDER / "results" / "jaw_StaticOptimization_force.sto", FOLDER / "muscle_forces.sto")
        (reaction_n, _), reacting = time_call(lambda: joint_reaction(FOLDER))
        differences = worst(muscles_n, ours.muscle_forces_n), worst(reaction_n, force_n)
        theirs[tolerance] = optimising.core_s + reacting.core_s, differences
        ours_s += [our_time_s(), our_time_s()]

    rows = [(f"tmjlab, median of {len(ours_s)}", f"{median(ours_s):.2f} s", "1", "")]
    for tolerance, (time_taken_s, differences) in theirs.items():
        times = f"{time_taken_s:.1f} s", f"{time_taken_s / median(ours_s):.0f}"
        solver = f"StaticOptimization and JointReaction {TOLERANCES[tolerance]}"
        rows.append((solver, *times, ", ".join(f"{100 * each:.2g}%" for each in differences)))
    agreement = "Worst frame against tmjlab: muscle forces as one vector, joint force"
    table((f"{frames:,} frames", "CPU time", "Ratio", agreement), rows)
    print(f"JointReaction, given our muscle forces, matches our resultant force and moment within {100 * given:.4f}%.")
    if max(given, *theirs[min(TOLERANCES)][1]) > MAX_DIFFERENCE:
        raise SystemExit(f"OpenSim's converged answer differs by more than {MAX_DIFFERENCE:.1%}.")


def main(frames: int = 1000) -> None:
    FOLDER.mkdir(exist_ok=True)
    mandible = mandible_from_surface(generate_jaw(JawShape(asymmetry_mm=4)).surface)
    with threadpool_limits(1):  # the idle threads of OpenSim's own BLAS spin, which would count against it
        calls(mandible, frames / 100)
        against_opensim(mandible, frames)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
