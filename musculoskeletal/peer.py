"""OpenSim's own analyses on a folder from `save_analysis`: the peer for our answers and our speed."""

from pathlib import Path

import numpy as np
import opensim

from anatomy.model import SIDES, Floats
from musculoskeletal.balance import ForceHistory
from musculoskeletal.engine import M_PER_MM
from musculoskeletal.model import JawModel


def _run(folder: Path, setup: str, result: str) -> Floats:
    opensim.AnalyzeTool(str(folder / setup)).run()
    table = opensim.TimeSeriesTable(str(folder / "results" / result))  # named, so that it outlives its matrix
    return table.getMatrix().to_numpy()


def static_optimization(model: JawModel, folder: Path) -> Floats:
    """Muscle forces, (frames, lines)."""
    return _run(folder, "static_optimization.xml", "jaw_StaticOptimization_force.sto")[:, : len(model.lines)]


def joint_reaction(folder: Path) -> tuple[Floats, Floats]:
    """The force (N) and moment (N·mm) of the mandible on the skull, about the mid-condyle point."""
    on_mandible = _run(folder, "joint_reaction.xml", "jaw_JointReaction_ReactionLoads.sto")
    return -on_mandible[:, :3], -on_mandible[:, 3:6] / M_PER_MM


def joint_resultant(model: JawModel, history: ForceHistory) -> tuple[Floats, Floats]:
    """The same, of our two joint forces."""
    turns, forces_n = history.motion.rotations(), history.joint_forces_n
    moments = [np.cross(turns @ model.landmarks.condyle_centre(side), forces_n[side]) for side in SIDES]
    return forces_n["left"] + forces_n["right"], moments[0] + moments[1]
