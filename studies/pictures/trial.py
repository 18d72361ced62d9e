"""A recorded trial over time."""

from pathlib import Path

import numpy as np

from anatomy.model import SIDES
from musculoskeletal.balance import ForceHistory
from musculoskeletal.model import JawModel
from studies.pictures.canvas import INK, figure


def draw_trial(model: JawModel, history: ForceHistory, target: Path) -> None:
    # The lines of temporalis, masseter and each pterygoid are added up, and so are the openers.
    names = [line.muscle.split("_") for line in model.lines]
    kinds = {
        "temporalis": "temporalis",
        "masseter": "masseter",
        "medial": "medial pterygoid",
        "lateral": "lateral pterygoid",
    }
    groups = np.array([kinds.get(name[0], "openers") for name in names])
    sides = np.array([line.side for line in model.lines])
    with figure(target, 10, 2.9) as canvas:
        joints, *muscles = canvas.subplots(1, 3, sharex=True)
        joints.plot(history.time_s, history.bite_force_n, color=INK, lw=1, label="bite")
        muscles[1].sharey(muscles[0])
        for side, axes in zip(SIDES, muscles, strict=True):
            joints.plot(history.time_s, np.linalg.norm(history.joint_forces_n[side], axis=1), label=f"{side} joint")
            for group in dict.fromkeys(groups):
                forces_n = history.muscle_forces_n[:, (groups == group) & (sides == side)].sum(axis=1)
                axes.plot(history.time_s, forces_n, lw=1.2, label=group)
            axes.set(xlabel="Time (s)", title=f"{side.capitalize()} muscles")
        joints.set(xlabel="Time (s)", ylabel="Force (N)", title=f"Recorded trial, {history.attachments} attachments")
        joints.legend(fontsize=8)
        canvas.legend(*muscles[0].get_legend_handles_labels(), loc="outside right center", fontsize=8)
