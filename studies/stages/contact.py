"""From one joint and its forces to contact in the disc."""

from dataclasses import replace
from typing import TYPE_CHECKING

from anatomy.joint import joint_geometry
from anatomy.model import JointGeometry, Mandible, Side
from fem.contact import solve_contact
from fem.export import write_vtu
from fem.joint import build_joint, constant_load
from musculoskeletal.kinematics import CLOSED
from studies.cohort import Participant
from studies.results import LoadedJoint
from studies.stages.job import Job, Outcome, scalars
from tmjlab.errors import AnatomyError

if TYPE_CHECKING:
    from studies.stages.mri import MriResult


def geometry_with(person: Participant, mandible: Mandible, side: Side, mri: "MriResult | None") -> JointGeometry:
    """A joint that the MRI shows and cannot measure fails. One that it does not show keeps the generic disc."""
    if mri and side in mri.refused:
        raise AnatomyError(mri.refused[side])
    disc, fossa = (person.files.get(f"{part}_{side}") for part in ("disc", "fossa"))
    geometry = joint_geometry(mandible, side, disc=disc, fossa=fossa, surfaces=person.surfaces)
    return replace(geometry, disc=mri.discs.get(side)) if mri else geometry


def run(job: Job, outcome: Outcome, side: Side) -> LoadedJoint:
    settings, protocol = job.settings.contact, job.settings.protocol
    measured, bites = job.earlier.of("measure"), job.earlier.of("bite")["bites"]
    joint = build_joint(geometry_with(job.participant, measured["mandible"], side, job.earlier.of("discs")), settings)
    loads = {("bite", bite.bite_force_n): bite.joint_loads[side] for bite in bites}
    loads |= {("constant", load_n): constant_load(side, load_n, settings) for load_n in protocol.constant_loads_n}
    results = solve_contact(joint, list(loads.values()), settings)

    head_mm2 = measured["measures"].sides[side].condyle_area_mm2
    for (load_case, load_n), result in zip(loads, results, strict=True):
        row = {"side": side, "load_case": load_case, "load_n": load_n} | scalars(result)
        outcome.add("contact", **row, condyle_contact_share=result.contact_area_mm2 / head_mm2)
        if protocol.fields == "all" or (protocol.fields == "strongest" and result is results[len(bites) - 1]):
            write_vtu(joint, result, job.folder / "fields" / f"contact_{side}_{load_case}_{load_n:g}N.vtu")
    if crushed := [result.joint_force_n for result in results if result.crushed]:
        warning = f"From {min(crushed):.0f} N, a sharp lip of the {side} condyle crushes a few elements of the disc."
        outcome.note("contact", "flag", f"{warning} Those loads have no peak values. Check its outline.")
    if any(bite.pose != CLOSED for bite in bites):
        outcome.note("contact", "assumption", f"The {side} joint takes the recorded bite's force in its scanned pose.")
    outcome.note("contact", "repair", *(f"{side.capitalize()} joint, {repair}." for repair in joint.repairs))
    return LoadedJoint(joint, results[: len(bites)])
