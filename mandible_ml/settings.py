"""Constants of the classifier."""

from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt, model_validator

from tmjlab.settings import Settings, constant

# Sun et al. 2024 give no channel widths, strides or rate of erasing; those here are assumed.
PLAIN_NETWORK = {"smooth_voxels": False, "strides": (2, 2, 1), "on_bone_only": False, "zones": False}
PAPER_RECIPE = PLAIN_NETWORK | {
    "binary_voxels": True,
    "field_mm": (112.5, 150.0, 112.5),
    "channels": (16, 32, 64),
    "normalisation": False,
    "pooling_powers": (1,),
    "steps": 2000,
    "batch_size": 80,
    "learning_rate": 1e-3,
    "one_cycle": False,
    "erase_chance": 0.5,
    "warp": 0.0,
    "shift": False,
    "views": 1,
    "relative_to_controls": False,
}


class ClassifierSettings(Settings):
    preset: Literal["default", "paper"] = constant("default", "assumed", "paper takes the recipe of Sun et al. 2024")

    voxel_mm: float = constant(2.5, "published", "Voxel size (Sun et al. 2024)", ge=1, le=5)
    binary_voxels: bool = constant(False, "assumed", "Round each voxel's share of bone to 0 or 1")
    smooth_voxels: bool = constant(True, "assumed", "Share each point of bone among the nearest voxels")
    field_mm: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = constant(
        (160.0, 160.0, 160.0), "numerical", "The box whose volume pooling divides by; a larger jaw is not cropped"
    )

    channels: tuple[PositiveInt, PositiveInt, PositiveInt] = constant(
        (8, 16, 16), "assumed", "Widths of the three convolutions"
    )
    strides: tuple[Literal[1, 2], Literal[1, 2], Literal[1, 2]] = constant((2, 1, 1), "assumed", "Of the convolutions")
    on_bone_only: bool = constant(True, "assumed", "Features exist only in cells that hold bone (Graham et al. 2018)")
    normalisation: bool = constant(True, "assumed", "Batch normalisation after each convolution and the pooling")
    pooling_powers: tuple[Literal[1, 2, 4, 8], ...] = constant(
        (1, 4), "assumed", "Each map is averaged at these powers: 1 sees size, and 4 a small defect", min_length=1
    )
    zones: bool = constant(True, "assumed", "Pool within five parts of the jaw, not over all of it")
    dense_width: int = constant(128, "published", "Width of the hidden dense layers (Sun et al. 2024)", gt=0)
    dropout: float = constant(0.3, "published", "Between the dense layers (Sun et al. 2024)", ge=0, lt=1)

    steps: int = constant(1000, "assumed", "Adam steps for each fit; fixed, so that test people steer nothing", ge=10)
    batch_size: int = constant(16, "assumed", "Jaws in a step, half from each group", ge=2, multiple_of=2)
    learning_rate: float = constant(5e-3, "assumed", "Adam's rate, or its peak under one_cycle", gt=0)
    one_cycle: bool = constant(True, "assumed", "Raise and then lower the learning rate")
    warp: float = constant(0.06, "assumed", "Standard deviation of random, volume-preserving warps", ge=0, le=0.2)
    shift: bool = constant(True, "assumed", "Place each jaw at random against the voxel lattice")
    erase_chance: float = constant(0.0, "assumed", "Chance that a cube is erased, which mimics a defect", ge=0, le=1)
    erase_mm: float = constant(10.0, "assumed", "Side of the erased cube", gt=0)
    views: int = constant(16, "numerical", "Random flips and warps averaged in a score or a saliency map", ge=1)

    folds: int = constant(10, "published", "Cross-validation folds, split by person (Sun et al. 2024)", ge=2)
    fixed_split: bool = constant(False, "assumed", "Hold out 24 in 104 people once, as Sun et al. 2024 do, not folds")
    min_people_per_group: int = constant(15, "assumed", "With fewer, the classifier is skipped", ge=5)
    shuffled_control: bool = constant(True, "assumed", "Repeat the cross-validation with shuffled labels")
    final_fit: bool = constant(True, "assumed", "Also fit one model on everybody, and save it")
    relative_to_controls: bool = constant(True, "assumed", "Saliency is what exceeds the training controls' mean map")
    salient_ratio: float = constant(2.0, "assumed", "A region is salient at this many times an even share", gt=1)
    seed: int = constant(0, "numerical", "Seeds the folds, the weights and the warps", ge=0, lt=2**32)
    device: Literal["auto", "cpu", "cuda"] = constant("auto", "numerical", "auto takes a GPU where there is one")

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, given: Any) -> Any:
        return PAPER_RECIPE | given if isinstance(given, dict) and given.get("preset") == "paper" else given
