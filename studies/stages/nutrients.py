"""From one loaded disc to its oxygen, glucose, lactate and ATP."""

from dataclasses import replace

import numpy as np

from anatomy.model import Side
from diffusion_metabolism.export import write_series
from diffusion_metabolism.nutrients import solve_nutrients
from diffusion_metabolism.results import NutrientResult, Snapshot
from studies.stages.job import Job, Outcome, scalars


def run(job: Job, outcome: Outcome, side: Side) -> NutrientResult:
    loaded = job.earlier.of(f"contact_{side}")
    joint, protocol = loaded.joint, job.settings.protocol
    states = [bite.disc for bite in loaded.bites]
    result = solve_nutrients(joint.disc, states, job.settings.nutrients, keep_frames=protocol.fields == "all")
    for force_n, response in zip(protocol.bite_forces_n, result.loads, strict=True):
        key = {"side": joint.side, "bite_force_n": force_n}
        outcome.add(
            "nutrients",
            **key,
            **{f"{species}_change_pct": change for species, change in response.change_pct.items()},
            **scalars(response.final),
            joint_geometry=joint.joint_geometry,
            **{f"{species}_loaded_mass_share": share for species, share in response.loaded_mass_share.items()},
            **scalars(response),
        )
        course = response.course
        for step, time_s in enumerate(course.time_s):
            means = {f"mean_{name}_mmol_l{'_h' * (name == 'atp')}": each[step] for name, each in course.mean.items()}
            outcome.add(
                "nutrient_courses",
                **key,
                time_s=time_s,
                **means,
                min_oxygen_mmol_l=course.min_oxygen_mmol_l[step],
                min_glucose_mmol_l=course.min_glucose_mmol_l[step],
                joint_geometry=joint.joint_geometry,
            )
        if protocol.fields == "all" or (protocol.fields == "strongest" and response is result.loads[-1]):
            target = job.folder / "fields" / f"nutrients_{joint.side}_bite_{force_n:g}N.pvd"
            write_series(result.mesh, response.frames or (result.unloaded, response.final), target)
    loads = tuple(replace(response, final=_smaller(response.final), frames=()) for response in result.loads)
    return replace(result, unloaded=_smaller(result.unloaded), loads=loads)


def _smaller(snapshot: Snapshot) -> Snapshot:
    """Stored fields are only ever drawn."""
    return replace(snapshot, fields={name: field.astype(np.float32) for name, field in snapshot.fields.items()})
