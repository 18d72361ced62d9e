"""What a simulated operation does to a jaw."""

from typing import Literal

from tmjlab.settings import Settings, constant


class Operation(Settings):
    """The defaults do nothing. The limits are those of the model, and say nothing of what a surgeon can do."""

    advance_mm: float = constant(
        0.0, "assumed", "The tooth-bearing segment slides forward; negative sets it back", ge=-10, le=15
    )
    lengthen_ramus_mm: float = constant(
        0.0, "assumed", "The bone below the notch moves down; negative shortens the ramus", ge=-5, le=15
    )
    flatten_condyle_mm: float = constant(0.0, "assumed", "Height that the condyle's head loses", ge=0, le=4)
    displace_disc_mm: float = constant(
        0.0, "assumed", "The generic disc slides forward; negative returns a displaced one", ge=-4, le=4
    )
    operated_side: Literal["both", "left", "right"] = constant("both", "assumed", "Of the ramus, condyle and disc")
    muscles_adapt: bool = constant(
        True, "assumed", "Muscles have healed to rest at their new lengths; otherwise they are stretched or slack"
    )

    def amounts_mm(self) -> dict[str, float]:
        """Those that are not zero."""
        return {name: amount for name, amount in self if name.endswith("_mm") and amount}

    def on(self, side: str) -> "Operation":
        """The part of the operation that reaches one side."""
        return self if self.operated_side in ("both", side) else Operation(advance_mm=self.advance_mm)
