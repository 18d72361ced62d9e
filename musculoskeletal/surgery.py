"""A jaw's muscles after an operation: origins and strengths stay, and each insertion goes with its bone."""

from dataclasses import replace

from anatomy.cloud import FORWARD
from anatomy.model import Mandible
from anatomy.surgery import lowering_mm
from anatomy.surgery_settings import Operation
from musculoskeletal.model import JawModel, MuscleLine, solid_inertia
from musculoskeletal.settings import OPENERS

# These insert below a cut across the ramus. Temporalis and lateral pterygoid stay above it, with the condyle.
ON_THE_ANGLE = ("masseter_superficial", "masseter_deep", "medial_pterygoid")


def after_operation(model: JawModel, operated: Mandible, operation: Operation) -> JawModel:
    """`model` is that of the jaw before, and `operated` is from `anatomy.surgery.operate`.

    `build_model(operated)` would be wrong: it would size a new skull to fit the altered jaw.
    """

    def moved(line: MuscleLine) -> MuscleLine:
        insertion_mm = line.insertion_mm
        if line.muscle in (*ON_THE_ANGLE, *OPENERS):
            insertion_mm = insertion_mm + lowering_mm(insertion_mm, model.landmarks, operation)
        if line.muscle in OPENERS:
            insertion_mm = insertion_mm + operation.advance_mm * FORWARD
        kept_mm = None if operation.muscles_adapt else line.rest_length_mm
        return replace(line, insertion_mm=insertion_mm, kept_length_mm=kept_mm)

    return replace(
        model,
        bone=operated.surface,
        landmarks=operated.landmarks,
        inertia=solid_inertia(operated.surface, model.settings.bone_density_g_cm3),
        lines=tuple(map(moved, model.lines)),
    )
