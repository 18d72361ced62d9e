"""A model with three bites, and a moving trial of 1,000 frames against OpenSim's own tools. CPU time, one thread."""

import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from anatomy.generated import JawShape, generate_jaw
from anatomy.mandible import mandible_from_surface
from anatomy.model import Floats
from musculoskeletal.bite import solve_bite
from musculoskeletal.export import save_analysis, save_model
from musculoskeletal.model import build_model
from musculoskeletal.peer import joint_reaction, joint_resultant, static_optimization
from musculoskeletal.settings import BiteSettings
from musculoskeletal.trial import Trial, solve_trial


def timed[T](work: Callable[[], T]) -> tuple[T, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def worst_pct(theirs: Floats, ours: Floats) -> str:
    return f"{100 * (np.linalg.norm(theirs - ours, axis=1) / np.linalg.norm(ours, axis=1)).max():.2g}%"


def main(folder: Path) -> None:
    mandible = mandible_from_surface(generate_jaw(JawShape(asymmetry_mm=4)).surface)

    def three_bites() -> None:
        model = build_model(mandible)
        for force_n in (11, 30, 60):
            solve_bite(model, force_n)
        save_model(model, folder / "saved.osim")

    print(
        f"a model of {len(mandible.surface.triangles)} triangles, three bites and saving: {timed(three_bites)[1]:.2f} s"
    )

    # Every frame has its own pose and speed, in all six coordinates, so that none can be reused.
    time_s = np.arange(1000) / 100
    poses = np.outer(1.2 + np.sin(2 * time_s) * np.sin(np.pi * time_s / time_s[-1]) ** 2, [0.3, 0.2, 2, 0.5, 0.2, -0.2])
    trial = Trial(time_s, np.linspace(10, 70, len(time_s)), {}, poses)
    model = build_model(mandible, settings=BiteSettings.model_validate({"hill": {"passive_force": False}}))
    ours, ours_s = timed(lambda: solve_trial(model, trial, at="left-molar"))
    force_n, moment = joint_resultant(model, ours)
    print(f"least push of a joint: {min(each[:, 2].min() for each in ours.joint_forces_n.values()):.1f} N")
    print(f"largest residual: {ours.residual.max():.1e}")

    save_analysis(model, ours, folder)
    given = joint_reaction(folder)
    print(f"JointReaction on our forces: force {worst_pct(given[0], force_n)}, moment {worst_pct(given[1], moment)}")
    for tolerance in (1e-4, 1e-8):  # OpenSim's default, and converged
        save_analysis(model, ours, folder, tolerance=tolerance)
        muscles_n, optimise_s = timed(lambda: static_optimization(model, folder))
        shutil.copy(folder / "results" / "jaw_StaticOptimization_force.sto", folder / "muscle_forces.sto")
        theirs, react_s = timed(lambda: joint_reaction(folder))
        print(f"tolerance {tolerance:g}: StaticOptimization {optimise_s:.1f} s, JointReaction {react_s:.1f} s")
        print(f"  tmjlab {ours_s:.2f} s: {(optimise_s + react_s) / ours_s:.0f} times faster")
        print(f"  worst frame: muscle forces {worst_pct(muscles_n, ours.muscle_forces_n)} as one vector,")
        print(f"  {np.abs(muscles_n - ours.muscle_forces_n).max():.2g} N in any one muscle,")
        print(f"  joint force {worst_pct(theirs[0], force_n)}, joint moment {worst_pct(theirs[1], moment)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
