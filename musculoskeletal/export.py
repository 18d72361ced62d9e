"""Files for OpenSim itself: the model with its bone, and all that its own tools need to repeat a result."""

import re
from pathlib import Path

import numpy as np
import opensim
import stl

from anatomy.model import Floats
from musculoskeletal.balance import ForceHistory
from musculoskeletal.bite import BiteResult
from musculoskeletal.engine import BODY, JOINT, M_PER_MM, TO_SI, opensim_model
from musculoskeletal.kinematics import COORDINATES, OPENING, Kinematics
from musculoskeletal.model import JawModel
from tmjlab.files import atomic_path, write_text

HOLD_S: Floats = np.linspace(0, 0.1, 11)  # OpenSim's tools fit splines, so a held bite needs several frames


def save_model(model: JawModel, path: Path) -> None:
    """Write `path` (.osim), and its bone beside it as `<stem>_bone.stl`, in mm.

    Only opening is free, so OpenSim's tools let the joint carry the other five loads, as the condyles do.
    """
    _save(model, path, HOLD_S, np.zeros((len(HOLD_S), 6)))


def _save(model: JawModel, path: Path, time_s: Floats, poses: Floats) -> None:
    bone_path = path.with_name(f"{path.stem}_bone.stl")
    bone = stl.Mesh(np.zeros(len(model.bone.triangles), dtype=stl.Mesh.dtype))
    bone.vectors[:] = model.bone.points_mm[model.bone.triangles]
    with atomic_path(bone_path) as partial:
        bone.save(str(partial), mode=stl.Mode.BINARY)

    built = opensim_model(model)
    built.setName(re.sub(r"\W", "_", path.stem, flags=re.ASCII))
    built.set_credits(f"Made by tmjlab, with {model.attachments} attachments. x is forward, y left and z up.")
    mesh = opensim.Mesh(bone_path.name)
    mesh.set_scale_factors(opensim.Vec3(M_PER_MM))
    built.updBodySet().get(BODY).attachGeometry(mesh)
    reach = TO_SI * model.settings.motion.limits()
    table = opensim.TimeSeriesTable(time_s.tolist(), opensim.Matrix.createFromMat(poses * TO_SI), list(COORDINATES))
    splines = opensim.GCVSplineSet(table)
    for index, values in enumerate((poses * TO_SI).T):
        coordinate = built.updJointSet().get(JOINT).upd_coordinates(index)
        coordinate.setRangeMin(-reach[index])
        coordinate.setRangeMax(reach[index])
        coordinate.setDefaultValue(values[0])
        if index != OPENING and np.ptp(values) > 0:
            coordinate.setPrescribedFunction(splines.get(index))
            coordinate.setDefaultIsPrescribed(True)
        elif index != OPENING:
            coordinate.setDefaultLocked(True)
    built.finalizeConnections()
    with atomic_path(path) as partial:
        built.printToXML(str(partial))


def save_analysis(model: JawModel, result: BiteResult | ForceHistory, folder: Path, *, tolerance: float = 1e-8) -> None:
    """Write the model, motion, bite load and muscle forces, with two set-ups for OpenSim's Analyze tool.

    `joint_reaction.xml` gives the joints' resultant from our muscle forces, and `static_optimization.xml` finds
    OpenSim's own muscle forces. Both write to `results/`. `tolerance` is the optimiser's: at OpenSim's default of
    1e-4 it stops well short of the optimum of a light bite.
    """
    if isinstance(result, BiteResult):
        time_s, motion = HOLD_S, Kinematics.held(result.pose, len(HOLD_S))
    else:
        time_s, motion = result.time_s, result.motion
    _save(model, folder / "jaw.osim", time_s, motion.values)
    _write_storage(folder / "motion.sto", COORDINATES, time_s, motion.values * TO_SI)
    _write_storage(folder / "muscle_forces.sto", result.muscle_names, time_s, result.muscle_forces_n)

    force_n = np.outer(np.broadcast_to(result.bite_force_n, time_s.shape), -result.site.direction)
    point_m = np.broadcast_to(result.site.point_mm * M_PER_MM, force_n.shape)
    columns = tuple(f"bite_{kind}{axis}" for kind in ("force_", "point_") for axis in "xyz")
    _write_storage(folder / "bite.sto", columns, time_s, np.hstack([force_n, point_m]))
    bite = opensim.ExternalForce()
    bite.setName("bite")
    bite.setAppliedToBodyName(BODY)
    bite.setForceExpressedInBodyName(BODY)
    bite.setPointExpressedInBodyName(BODY)
    bite.setForceIdentifier("bite_force_")
    bite.setPointIdentifier("bite_point_")
    loads = opensim.ExternalLoads()
    loads.cloneAndAppend(bite)
    loads.setDataFileName("bite.sto")
    loads.printToXML(str(folder / "bite.xml"))

    reaction = opensim.JointReaction()
    reaction.setForcesFileName("muscle_forces.sto")
    reaction.setJointNames(opensim.ArrayStr(JOINT, 1))
    reaction.setOnBody(opensim.ArrayStr("child", 1))
    reaction.setInFrame(opensim.ArrayStr("ground", 1))
    _write_setup(folder / "joint_reaction.xml", reaction, time_s)
    optimisation = opensim.StaticOptimization()
    optimisation.setConvergenceCriterion(tolerance)
    _write_setup(folder / "static_optimization.xml", optimisation, time_s)


def _write_storage(path: Path, columns: tuple[str, ...], time_s: Floats, values: Floats) -> None:
    rows = np.column_stack([time_s, np.broadcast_to(values, (len(time_s), len(columns)))])
    header = [path.stem, "version=1", f"nRows={len(rows)}", f"nColumns={rows.shape[1]}", "inDegrees=no", "endheader"]
    lines = ["\t".join(("time", *columns)), *("\t".join(map(repr, row)) for row in rows.tolist())]
    write_text(path, "\n".join([*header, *lines, ""]))


def _write_setup(path: Path, analysis: opensim.Analysis, time_s: Floats) -> None:
    analysis.setName(analysis.getConcreteClassName())
    tool = opensim.AnalyzeTool()
    tool.setName("jaw")
    tool.setModelFilename("jaw.osim")
    tool.setCoordinatesFileName("motion.sto")
    tool.setExternalLoadsFileName("bite.xml")
    tool.setResultsDir("results")
    tool.setInitialTime(time_s[0])
    tool.setFinalTime(time_s[-1])
    tool.updAnalysisSet().cloneAndAppend(analysis)
    tool.printToXML(str(path))
