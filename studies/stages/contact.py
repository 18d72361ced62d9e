"""From one joint and its forces to contact in the disc."""

from collections.abc import Sequence
from dataclasses import dataclass

from anatomy.joint import joint_geometry
from anatomy.model import Mandible, Side
from fem.contact import solve_contact
from fem.export import write_vtu
from fem.joint import Joint, build_joint, constant_load
from fem.results import ContactResult
from musculoskeletal.bite import BiteResult
from studies.stages.job import Job, Outcome, scalars


@dataclass(frozen=True, eq=False)
class LoadedJoint:
    joint: Joint
    bites: list[ContactResult]  # at each of the protocol's bite forces


def run(job: Job, outcome: Outcome, side: Side, mandible: Mandible, bites: Sequence[BiteResult]) -> LoadedJoint:
    person, settings, protocol = job.participant, job.settings.contact, job.settings.protocol
    disc, fossa = (person.files.get(f"{part}_{side}") for part in ("disc", "fossa"))
    joint = build_joint(joint_geometry(mandible, side, disc=disc, fossa=fossa, surfaces=person.surfaces), settings)
    loads = {("bite", bite.bite_force_n): bite.joint_loads[side] for bite in bites}
    loads |= {("constant", load_n): constant_load(side, load_n, settings) for load_n in protocol.constant_loads_n}
    results = solve_contact(joint, list(loads.values()), settings)

    head_mm2 = next(row["condyle_area_mm2"] for row in outcome.rows["morphometrics"] if row["side"] == side)
    for (load_case, load_n), result in zip(loads, results, strict=True):
        row = {"side": side, "load_case": load_case, "load_n": load_n} | scalars(result)
        outcome.add("contact", **row, condyle_contact_share=result.contact_area_mm2 / head_mm2)
        if protocol.fields == "all" or (protocol.fields == "strongest" and result is results[len(bites) - 1]):
            write_vtu(joint, result, job.folder / "fields" / f"contact_{side}_{load_case}_{load_n:g}N.vtu")
    if crushed := [result.joint_force_n for result in results if result.peak_compressive_strain >= 1]:
        warning = f"From {min(crushed):.0f} N, a sharp lip of the {side} condyle crushes a few elements of the disc."
        outcome.note("contact", "flag", f"{warning} Do not use that joint's peak values, and check its outline.")
    outcome.note("contact", "repair", *(f"{side.capitalize()} joint, {repair}." for repair in joint.repairs))
    return LoadedJoint(joint, results[: len(bites)])
