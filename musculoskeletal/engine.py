"""The edge with OpenSim, which works in metres and radians: the model, and what it computes along a motion."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import opensim

from anatomy.model import SIDES, Floats
from musculoskeletal.kinematics import COORDINATES, Kinematics
from musculoskeletal.model import JawModel, MuscleLine
from musculoskeletal.settings import HillSettings

# Otherwise OpenSim prints, and writes opensim.log to the working directory.
opensim.Logger.removeFileSink()
opensim.Logger.setLevel(opensim.Logger.Level_Off)

M_PER_MM = 1e-3
TO_SI = np.array([np.pi / 180] * 3 + [M_PER_MM] * 3)
BODY, JOINT = "mandible", "tmj"
UNREACHED_STRAIN = 10.0


@dataclass(frozen=True, eq=False)
class Mechanics:
    """OpenSim's account of each frame. A line's force is `activation × active_n + passive_n`.

    A wrench is a moment (N·mm) about the moving mid-condyle point, then a force (N), both in the skull's axes.
    """

    lengths_mm: Floats  # (frames, lines)
    active_n: Floats  # (frames, lines), at full activation
    passive_n: Floats  # (frames, lines)
    line_wrenches: Floats  # (frames, 6, lines), of 1 N of tension
    needed_wrench: Floats  # (frames, 6), by inverse dynamics: it moves the jaw and carries its weight


def in_metres(point_mm: Floats) -> opensim.Vec3:
    return opensim.Vec3(*(point_mm * M_PER_MM).tolist())


def opensim_model(model: JawModel, *, with_muscles: bool = True) -> opensim.Model:
    """The skull is the ground, in the jaw frame. All six coordinates are free."""
    built = opensim.Model()
    built.setName("jaw")
    built.setGravity(opensim.Vec3(0, 0, -model.settings.gravity_m_s2))
    tensor = model.inertia.tensor_kg_mm2 * M_PER_MM**2
    inertia = opensim.Inertia(*tensor[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]].tolist())
    body = opensim.Body(BODY, model.inertia.mass_kg, in_metres(model.inertia.centre_mm), inertia)
    built.addBody(body)

    transform = opensim.SpatialTransform()
    for index, (name, direction) in enumerate(zip(COORDINATES, np.eye(3)[[2, 0, 1, 0, 1, 2]], strict=True)):
        axis = transform.updTransformAxis(index)
        axis.append_coordinates(name)
        axis.setAxis(opensim.Vec3(*direction.tolist()))
        axis.set_function(opensim.LinearFunction(1, 0))
    built.addJoint(opensim.CustomJoint(JOINT, built.getGround(), body, transform))

    for side in SIDES:
        built.addMarker(opensim.Marker(f"condyle_{side}", body, in_metres(model.landmarks.condyle_centre(side))))
        built.addMarker(opensim.Marker(f"molar_{side}", body, in_metres(model.landmarks.at("molar", side))))
    built.addMarker(opensim.Marker("incisor", body, in_metres(model.landmarks.at("incisor"))))
    for line in model.lines if with_muscles else ():
        muscle = _hill_muscle(line, model.settings.hill)
        muscle.addNewPathPoint("origin", built.getGround(), in_metres(line.origin_mm))
        muscle.addNewPathPoint("insertion", body, in_metres(line.insertion_mm))
        built.updForceSet().adoptAndAppend(muscle)  # addForce would finalise the whole model for each
    built.finalizeConnections()
    return built


def _hill_muscle(line: MuscleLine, hill: HillSettings) -> opensim.Millard2012EquilibriumMuscle:
    length_m = line.rest_length_mm * M_PER_MM
    tendon_m = length_m * line.tendon_share
    muscle = opensim.Millard2012EquilibriumMuscle(line.name, line.max_force_n, length_m - tendon_m, tendon_m, 0.0)
    muscle.set_ignore_tendon_compliance(True)
    muscle.set_fiber_damping(0.0)
    muscle.set_minimum_activation(0.0)
    muscle.set_min_control(0.0)
    muscle.set_max_contraction_velocity(hill.max_speed_lengths_per_s)
    # The end slopes are those of Thelen's exponential. The muscle has no switch for passive force.
    slope = hill.passive_shape / hill.passive_strain / np.expm1(hill.passive_shape)
    onset = 0.0 if hill.passive_force else UNREACHED_STRAIN
    muscle.setFiberForceLengthCurve(
        opensim.FiberForceLengthCurve(
            onset, onset + hill.passive_strain, slope, slope * np.exp(hill.passive_shape), hill.passive_curviness
        )
    )
    return muscle


class _Engine:
    """A model ready to be posed, and the same without muscles, which inverse dynamics must not count."""

    def __init__(self, model: JawModel) -> None:
        self.whole, self.skeleton = opensim_model(model), opensim_model(model, with_muscles=False)
        self.state, self.skeleton_state = self.whole.initSystem(), self.skeleton.initSystem()
        self.solver = opensim.InverseDynamicsSolver(self.skeleton)
        self.muscles = [self.whole.getMuscles().get(line.name) for line in model.lines]
        self.unit_speeds = [opensim.Vector(row) for row in np.eye(6).tolist()]

    def muscle_terms(self, values: Floats, speeds: Floats) -> list[list[float]]:
        """Rows: length, active force, passive multiplier, and lengthening at unit speed of each coordinate."""
        state = self.state
        state.setQ(opensim.Vector(values.tolist()))
        state.setU(opensim.Vector(speeds.tolist()))
        self.whole.realizeVelocity(state)
        rows = [
            [muscle.getLength(state) for muscle in self.muscles],
            [muscle.calcInextensibleTendonActiveFiberForce(state, 1.0) for muscle in self.muscles],
            [muscle.getPassiveForceMultiplier(state) for muscle in self.muscles],
        ]
        # A moment arm is −∂length/∂coordinate. This gives computeMomentArm's values without its solve for each.
        for unit in self.unit_speeds:
            state.setU(unit)
            self.whole.realizeVelocity(state)
            rows.append([muscle.getLengtheningSpeed(state) for muscle in self.muscles])
        return rows

    def inverse_dynamics(self, values: Floats, speeds: Floats, accelerations: Floats) -> Floats:
        self.skeleton_state.setQ(opensim.Vector(values.tolist()))
        self.skeleton_state.setU(opensim.Vector(speeds.tolist()))
        return self.solver.solve(self.skeleton_state, opensim.Vector(accelerations.tolist())).to_numpy()


_engine = lru_cache(maxsize=2)(_Engine)


def compute_mechanics(model: JawModel, motion: Kinematics) -> Mechanics:
    engine = _engine(model)
    frames = np.stack([motion.values, motion.speeds, motion.accelerations], axis=1) * TO_SI
    distinct, frame_of = np.unique(frames, axis=0, return_inverse=True)
    terms = np.array([engine.muscle_terms(values, speeds) for values, speeds, _ in distinct])[frame_of]
    needed = np.array([engine.inverse_dynamics(*frame) for frame in distinct])[frame_of]

    # The generalised force of a rotation is the moment along its axis.
    to_wrench = np.tile(np.eye(6), (len(frames), 1, 1))
    to_wrench[:, :3, :3] = np.linalg.inv(motion.turning_axes()) / M_PER_MM
    return Mechanics(
        lengths_mm=terms[:, 0] / M_PER_MM,
        active_n=terms[:, 1],
        passive_n=terms[:, 2] * [line.max_force_n for line in model.lines],
        line_wrenches=to_wrench @ -terms[:, 3:],
        needed_wrench=np.matvec(to_wrench, needed),
    )
