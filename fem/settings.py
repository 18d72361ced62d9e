"""The constants of the contact stage."""

from typing import Literal

from anatomy.joint_settings import GenericJointSettings, RepairSettings
from tmjlab.settings import Settings, constant


class SolverSettings(Settings):
    """What the solver needs beyond a meshed problem."""

    material_law: Literal["linear", "neo_hookean"] = constant(
        "linear", "published", "Linear elastic parts, as in Sun et al. 2024, or finite-strain neo-Hookean ones"
    )
    condyle_freedom: Literal["along_load", "free"] = constant(
        "along_load", "assumed", "The condyle moves along the load only, or translates freely. It never turns"
    )
    penalty_n_per_mm3: float = constant(200.0, "numerical", "Contact pressure for each mm of penetration", gt=0)
    gap_at: Literal["nodes", "points"] = constant(
        "nodes", "numerical", "The penalty acts on the mean gap around each node, or on that of each point"
    )
    sliding_length_mm: float = constant(
        0.7, "numerical", "Contact points and normals follow the displacement, smoothed over this length", ge=0, le=10
    )
    quadrature_divisions: int = constant(
        1, "numerical", "A contact triangle has three points for each square of this number", ge=1, le=8
    )
    tolerance: float = constant(1e-3, "numerical", "Relative error of a solve, in the energy norm", gt=0, le=1e-2)
    max_steps: int = constant(2000, "numerical", "Steps for one load, after which the solve has failed", ge=1)


class ContactSettings(SolverSettings):
    """Tissues, attachments, mesh and range of the joint model."""

    disc_young_mpa: float = constant(
        5.4, "derived", "6 (c1 + c2) of the Mooney–Rivlin disc in Aftabi's OsteoOpt jaw model", gt=0
    )
    disc_poisson: float = constant(0.4, "assumed", "Usual in linear models of the disc", ge=0, le=0.45)
    cartilage_young_mpa: float = constant(2.7, "published", "Cartilage of Aftabi's OsteoOpt jaw model", gt=0)
    cartilage_poisson: float = constant(0.4, "assumed", "Linear tetrahedra lock nearer 0.5", ge=0, le=0.45)
    cartilage_thickness_mm: float = constant(
        0.4, "published", "On the condyle and the eminence (Hansson et al. 1977)", ge=0.1, le=1.5
    )
    bone: Literal["rigid", "elastic"] = constant("rigid", "assumed", "Bone is 2,500 times as stiff as the disc")
    bone_young_mpa: float = constant(13_700.0, "assumed", "Usual for cortical bone in jaw models", gt=0)
    bone_poisson: float = constant(0.3, "assumed", "Usual for cortical bone in jaw models", ge=0, le=0.45)

    pole_attachment_n_per_mm: float = constant(
        20.0, "assumed", "Holds each end of the disc to its condylar pole, against sliding", gt=0
    )
    capsule_attachment_n_per_mm: float = constant(
        0.5, "assumed", "Holds the disc's front, and its back, to the skull. The ligaments are slack in a bite", gt=0
    )

    mesh_size_mm: float = constant(0.6, "numerical", "Edge length along the surfaces", ge=0.2, le=2)
    constant_load_tilt_deg: float = constant(
        20.0, "assumed", "Forward lean from vertical of a constant joint force, toward the eminence", ge=-10, le=45
    )
    max_strain: float = constant(
        0.6, "assumed", "Valid range: the compressive strain that 1% of the disc's volume may exceed", gt=0, le=1
    )
    generic: GenericJointSettings = GenericJointSettings()
    repair: RepairSettings = RepairSettings()
