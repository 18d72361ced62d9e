"""The forces on a mandible that are not its muscles', as arrows to draw."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from anatomy.model import SIDES, Floats, Landmarks

if TYPE_CHECKING:
    from musculoskeletal.bite import BiteResult

LONGEST_ARROW_MM = 35.0


@dataclass(frozen=True, eq=False)
class Reaction:
    name: str
    point_mm: Floats
    force_n: Floats  # on the mandible


def reactions(landmarks: Landmarks, bite: "BiteResult") -> list[Reaction]:
    """Of the food on the teeth, and of each disc on its condyle. With the muscles and gravity they add up to zero."""
    joints = [
        Reaction(f"{side} joint", landmarks.condyle_centre(side), -bite.joint_loads[side].force_n) for side in SIDES
    ]
    return [Reaction("bite", bite.site.point_mm, -bite.bite_force_n * bite.site.direction), *joints]
