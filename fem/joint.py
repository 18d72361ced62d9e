"""From a joint's surfaces to a meshed, seated contact problem."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from pydantic import ValidationError

from anatomy.generic_joint import GenericJoint
from anatomy.joint_settings import GenericJointSettings
from anatomy.meshes import keep_triangles
from anatomy.model import Floats, Indices, JointGeometry, JointLoad, Side, Surface
from fem.cartilage import Cartilage, condylar_cartilage, fossa_cartilage
from fem.layers import Columns, stack, volumes_mm3
from fem.measured import measured_disc, measured_fossa, seat_measured
from fem.problem import ContactPair, ContactProblem, Material, Springs
from fem.results import DiscMesh, Repair
from fem.seating import CondyleFrame, GenericPose, gap_mm, settle
from fem.settings import ContactSettings
from fem.triangles import neighbours
from tmjlab.errors import AnatomyError, InputError, OutOfRangeError

type GeometryKind = Literal["generic", "measured_disc", "measured"]

# Layers are this many mm ÷ the mesh size, so that halving the size halves every edge.
DISC_LAYERS_MM, CARTILAGE_LAYERS_MM, BONE_LAYERS_MM = 2.4, 0.6, 1.8
POLE_ZONE = (0.75, 0.95)  # of the disc's half width: where its rim passes from the capsule to the pole's ligament
POLE_PUSH_SHARE = 0.02  # a ligament cannot push, so it has almost no stiffness along the closing direction


@dataclass(frozen=True, eq=False)
class Joint:
    """A meshed joint in the jaw frame, with its parts just touching. The disc comes first in the problem's arrays."""

    side: Side
    joint_geometry: GeometryKind
    problem: ContactProblem
    disc: DiscMesh
    condylar_cartilage: Surface  # the articular surfaces
    fossa_cartilage: Surface
    closing_direction: Floats  # (3,) the line along which the joint was seated
    condyle_shift_mm: Floats  # (3,) how far seating moved the condyle from its place in the scan
    generic_scale: float  # of the generic parts
    repairs: tuple[Repair, ...]


def constant_load(side: Side, load_n: float, settings: ContactSettings) -> JointLoad:
    """A joint force of a given size in the sagittal plane, leaning forward by the same angle for every jaw."""
    tilt = np.radians(settings.constant_load_tilt_deg)
    return JointLoad(side, load_n * np.array([np.sin(tilt), 0, np.cos(tilt)]))


def build_joint(
    geometry: JointGeometry, settings: ContactSettings, *, new_condyle: Surface | None = None, disc_slip_mm: float = 0.0
) -> Joint:
    """Cover the bones with cartilage, fill in or repair the disc and fossa, seat them, and mesh them.

    `new_condyle` and `disc_slip_mm` (forward) alter the joint once it is seated. The fossa keeps its place and the
    disc its size, and the condyle then moves along the closing line until it touches.
    """
    if disc_slip_mm and geometry.disc is not None:
        raise InputError(
            f"The {geometry.side} disc is measured, and only the generic disc can be displaced. Leave the disc out."
        )
    if geometry.disc is None and geometry.fossa is not None:
        raise InputError(
            f"The {geometry.side} joint has a fossa and no disc, and the generic disc fits only the generic fossa. "
            "Give the disc too, or leave out the fossa."
        )
    try:
        return _build(geometry, settings, new_condyle, disc_slip_mm)
    except AnatomyError as error:
        raise AnatomyError(f"{geometry.side.capitalize()} joint: {error}") from error


def _build(geometry: JointGeometry, settings: ContactSettings, new_condyle: Surface | None, slip_mm: float) -> Joint:
    frame = CondyleFrame.of(geometry)
    scale = frame.width_mm / settings.generic.condyle_width_mm
    generic = GenericJoint(settings.generic, scale)
    size_mm, thickness_mm, closing = settings.mesh_size_mm * scale, settings.cartilage_thickness_mm, generic.closing
    cover = partial(
        condylar_cartilage,
        width_mm=frame.width_mm,
        closing=closing,
        size_mm=size_mm,
        thickness_mm=thickness_mm,
        surfaces=geometry.surfaces,
    )
    condyle = cover(frame.from_jaw(geometry.condyle))
    if geometry.fossa is None:
        pose = settle(condyle.surface, generic, scale)
        disc, fossa = _generic_parts(generic, pose, settings)

    kind: GeometryKind = "generic"
    repairs: list[Repair] = []
    shift_mm: Floats = np.zeros(3)
    if geometry.disc is None:
        closing = closing @ pose.rotation
        # The generic parts come to the condyle, which stays where the scan has it.
        lowering_mm = -closing * gap_mm(disc.lower_surface, -closing, condyle.surface)
        if slip_mm:
            disc, fossa = _generic_parts(GenericJoint(_slipped(settings.generic, slip_mm), scale), pose, settings)
        disc, fossa = disc.moved(lowering_mm), fossa.moved(lowering_mm)
    else:
        disc, repairs = measured_disc(frame.from_jaw(geometry.disc), closing, size_mm, settings.repair)
        if geometry.fossa is None:
            kind = "measured_disc"
        else:
            kind = "measured"
            roof, specks = measured_fossa(frame.from_jaw(geometry.fossa), disc, closing, size_mm)
            repairs += specks
            fossa = fossa_cartilage(roof, -closing, thickness_mm, geometry.surfaces)
        disc, fossa, shift_mm, seating = seat_measured(
            disc, condyle, fossa, closing, settings.repair, kind == "measured"
        )
        repairs += seating
    if new_condyle is not None:
        condyle = cover(frame.from_jaw(new_condyle))
    if new_condyle is not None or slip_mm:
        shift_mm = closing * gap_mm(disc.lower_surface, -closing, condyle.surface)

    problem, disc_mesh = _mesh(disc, condyle.moved(shift_mm), fossa, closing, frame, settings)
    return Joint(
        side=geometry.side,
        joint_geometry=kind,
        problem=problem,
        disc=disc_mesh,
        condylar_cartilage=without_unused_points(Surface(problem.points_mm, problem.pairs[0].target)),
        fossa_cartilage=without_unused_points(Surface(problem.points_mm, problem.pairs[1].target)),
        closing_direction=closing @ frame.axes,
        condyle_shift_mm=shift_mm @ frame.axes,
        generic_scale=scale,
        repairs=tuple(repairs),
    )


def _generic_parts(generic: GenericJoint, pose: GenericPose, settings: ContactSettings) -> tuple[Columns, Cartilage]:
    lower, upper, triangles = generic.disc(settings.mesh_size_mm)
    roof, outward = generic.fossa(settings.mesh_size_mm)
    roof = replace(roof, points_mm=pose.place(roof.points_mm))
    fossa = fossa_cartilage(roof, outward @ pose.rotation, settings.cartilage_thickness_mm, "articular")
    return Columns(pose.place(lower), pose.place(upper), triangles), fossa


def _slipped(generic: GenericJointSettings, slip_mm: float) -> GenericJointSettings:
    total_mm = generic.disc_displacement_mm + slip_mm
    try:
        return GenericJointSettings.model_validate(generic.model_dump() | {"disc_displacement_mm": total_mm})
    except ValidationError as error:
        raise OutOfRangeError(f"A disc displaced by {total_mm:g} mm in all: {error.errors()[0]['msg']}.") from error


def without_unused_points(surface: Surface) -> Surface:
    return keep_triangles(surface, np.ones(len(surface.triangles), dtype=bool))


def _mesh(
    disc: Columns, condyle: Cartilage, fossa: Cartilage, closing: Floats, frame: CondyleFrame, settings: ContactSettings
) -> tuple[ContactProblem, DiscMesh]:
    """Stack every part in the jaw frame."""

    def sheets(start_mm: Floats, end_mm: Floats, layers_mm: float) -> Floats:
        return np.linspace(start_mm, end_mm, 1 + max(1, round(layers_mm / settings.mesh_size_mm)))

    cartilage = settings.cartilage_young_mpa, settings.cartilage_poisson
    materials = [
        Material("disc", settings.disc_young_mpa, settings.disc_poisson),
        Material("fossa_cartilage", *cartilage),
        Material("condylar_cartilage", *cartilage),
    ]
    disc_sheets = sheets(disc.lower_mm, disc.upper_mm, DISC_LAYERS_MM)
    bodies = [(disc_sheets, disc.triangles, [0] * (len(disc_sheets) - 1))]
    for number, name, tissue in ((1, "temporal_bone", fossa), (2, "condylar_bone", condyle)):
        levels = sheets(tissue.bone_mm, tissue.articular_mm, CARTILAGE_LAYERS_MM)
        layer_parts = [number] * (len(levels) - 1)
        if settings.bone == "elastic":
            bone = sheets(tissue.core_mm, tissue.bone_mm, BONE_LAYERS_MM)[:-1]
            levels, layer_parts = np.concatenate([bone, levels]), [len(materials)] * len(bone) + layer_parts
            materials.append(Material(name, settings.bone_young_mpa, settings.bone_poisson))
        bodies.append((levels, tissue.triangles, layer_parts))

    points, cells, parts, first_sheets, last_faces = [], [], [], [], []
    start = 0
    for levels, triangles, layer_parts in bodies:
        triangles = triangles[:, ::-1] if frame.mirrored else triangles
        body_points, body_cells = stack(frame.to_jaw(levels), triangles)
        points.append(body_points)
        cells.append(start + body_cells)
        parts.append(np.repeat(layer_parts, 3 * len(triangles)))
        first_sheets.append(start + np.arange(levels.shape[1]))
        start += len(body_points)
        last_faces.append(start - levels.shape[1] + triangles)
    points_mm, tetrahedra, part = np.vstack(points), np.vstack(cells), np.concatenate(parts)
    if (folded := volumes_mm3(points_mm, tetrahedra) <= 0).any():
        name, place = materials[part[folded][0]].name, points_mm[tetrahedra[folded][0, 0]].round(1)
        raise AnatomyError(
            f"The mesh of the {name.replace('_', ' ')} folds at {place.tolist()} mm in the jaw frame. "
            "Smooth the surface there, or bring the joint's settings nearer to their defaults."
        )

    columns = np.arange(len(points[0])).reshape(len(disc_sheets), -1).T
    upper = last_faces[0]
    lower = upper[:, ::-1] - columns[0, -1]
    fixed = np.zeros(points_mm.shape, dtype=bool)
    fixed[first_sheets[1]] = True
    springs = _attachments(disc, columns, closing, settings)
    problem = ContactProblem(
        points_mm=points_mm,
        tetrahedra=tetrahedra,
        part=part,
        materials=tuple(materials),
        pairs=(ContactPair("condyle", lower, last_faces[2]), ContactPair("fossa", upper, last_faces[1])),
        fixed=fixed,
        condyle_nodes=first_sheets[2],
        springs=replace(springs, directions=springs.directions @ frame.axes),
    )
    return problem, DiscMesh(points[0], cells[0], lower, upper, columns)


def _attachments(disc: Columns, columns: Indices, closing: Floats, settings: ContactSettings) -> Springs:
    """Springs spread over the rim: its ends to the condyle's poles, and its front and back to the skull."""
    face, corner = np.nonzero(neighbours(disc.triangles) < 0)
    rim, following = disc.triangles[face, (corner + 1) % 3], disc.triangles[face, (corner + 2) % 3]
    length_mm = np.linalg.norm(disc.lower_mm[rim] - disc.lower_mm[following], axis=1)
    low, high = disc.lower_mm.min(axis=0), disc.lower_mm.max(axis=0)
    x, y, _ = ((2 * disc.lower_mm[rim] - low - high) / (high - low)).T
    at_pole = np.interp(np.abs(y), POLE_ZONE, (0, 1))
    forward = np.cross([0, 1, 0], closing)
    forward /= np.linalg.norm(forward)
    axes = np.array([forward, np.cross(closing, forward), closing])

    pole = settings.pole_attachment_n_per_mm * np.array([1, 1, POLE_PUSH_SHARE])
    capsule = settings.capsule_attachment_n_per_mm * np.ones(3)
    zones = [(at_pole * (y > 0), pole), (at_pole * (y < 0), pole)]
    zones += [((1 - at_pole) * (x > 0), capsule), ((1 - at_pole) * (x <= 0), capsule)]
    shares = np.array([zone * length_mm / (zone @ length_mm) for zone, _ in zones]) / columns.shape[1]
    zone, column = np.nonzero(shares)
    stiffness = shares[zone, column, None] * np.array([each for _, each in zones])[zone]
    nodes, axis, stiffness, on_condyle = (
        each.ravel()
        for each in np.broadcast_arrays(
            columns[rim[column], :, None], np.arange(3), stiffness[:, None], (zone < 2)[:, None, None]
        )
    )
    return Springs(nodes, axes[axis], stiffness, on_condyle)
