"""Constants of the networks that segment the disc, and of their training."""

from typing import Any, Literal, Self

from pydantic import PositiveFloat, model_validator

from tmjlab.settings import Settings, constant

ClassName = Literal["disc", "condyle", "temporal_bone"]
CLASSES: tuple[ClassName, ...] = ("disc", "condyle", "temporal_bone")  # labels 1, 2 and 3 in a prediction
PLAIN = {"anchoring": False, "refinement": False}
BASELINES = ("unetr", "two-hospital")
# What a backbone changes in the defaults. Nozawa et al. 2022 give their U-Net's epochs and its initial rate.
RECIPES: dict[str, dict[str, Any]] = {
    "swinunetr": {"learning_rate": 1e-3},
    "unetr": PLAIN | {"learning_rate": 5e-4},
    "two-hospital": PLAIN
    | {"epochs": 300, "learning_rate": 1e-3, "cosine_decay": False, "weight_decay": 0.0, "augment": False},
}


class DisplacementSettings(Settings):
    steps: int = constant(300, "assumed", "AdamW steps for each fit; fixed, so that test joints steer nothing", ge=1)
    batch_size: int = constant(16, "assumed", "Joints in a step", ge=2)
    learning_rate: float = constant(1e-3, "assumed", "AdamW's peak rate", gt=0)
    size_px: int = constant(224, "assumed", "Each slice is resized to this", ge=32, le=1024)
    pretrained: bool = constant(True, "assumed", "Start from ImageNet's weights, which are downloaded")
    folds: int = constant(5, "published", "Cross-validation folds, split by patient (TISC)", ge=2)


class SegmentationSettings(Settings):
    backbone: Literal["unet", "dynunet", "swinunetr", "unetr", "two-hospital"] = constant(
        "unet", "published", "TISC's three backbones (dynunet is nnU-Net's network), or one of two baselines"
    )
    width: int = constant(16, "assumed", "Channels at full resolution; they double at each level", ge=2, le=128)
    stride_px: Literal[0, 4, 8, 16, 32] = constant(
        0, "assumed", "Pixels to a token, and to a cell of a U-Net's bottleneck. 0: 16, or 8 for slices up to 128 wide"
    )

    anchoring: bool = constant(True, "published", "Prototypical semantic anchoring, PSA (TISC)")
    neighbours: bool = constant(True, "published", "Anchor on three slices' features, weighted 1:2:1 (TISC)")
    refinement: bool = constant(True, "published", "Clinical-metadata point refinement, C-MPR (TISC)")
    use_mol: bool = constant(True, "published", "Condition both on mouth-opening limitation, MOL (TISC)")
    encoder: str = constant(
        "facebook/dinov2-small", "assumed", "Frozen encoder: a hub name, a folder or a file. TISC uses MedDINOv3"
    )
    temperatures: tuple[PositiveFloat, PositiveFloat] = constant(
        (0.05, 0.1), "published", "Of the localisation map, for MOL 0 and 1 (TISC). Unknown MOL takes their mean"
    )
    hidden_mol_share: float = constant(
        0.1, "assumed", "Share of training slices whose MOL is hidden, so that unknown MOL is learnt", gt=0, lt=1
    )
    anchor_epochs: int = constant(20, "published", "The query is trained first, and then frozen (TISC)", ge=1)
    anchor_learning_rate: float = constant(0.02, "assumed", "Adam's rate for the query", gt=0)
    anchor_blur_tokens: float = constant(1.0, "assumed", "Sigma of the Gaussian that smooths the query's target", gt=0)
    point_share: float = constant(0.125, "assumed", "Share of a slice's pixels that is refined", gt=0, le=1)
    most_points: int = constant(4096, "assumed", "Most pixels refined in a slice", ge=4)
    salient_share: float = constant(0.25, "published", "Share of the points chosen by similarity (TISC)", ge=0, lt=1)
    point_width: int = constant(32, "assumed", "Width of the point head's two FiLM layers", ge=2)
    point_weight: float = constant(20.0, "published", "Weight of the point loss (TISC)", ge=0)
    coarse_weight: float = constant(0.8, "published", "Weight of the coarse map's auxiliary loss (TISC)", ge=0)
    warm_up_epochs: int = constant(
        10, "published", "Epochs before point refinement starts (TISC); at most a third of them all", ge=0
    )

    epochs: int = constant(30, "assumed", "Fixed, so that no test image steers the training", ge=1)
    least_steps_per_epoch: int = constant(50, "assumed", "An epoch of a small data set repeats its slices", ge=1)
    batch_size: int = constant(16, "assumed", "Slices in a step", ge=2)
    learning_rate: float = constant(3e-3, "assumed", "AdamW's rate, or its peak under cosine_decay", gt=0)
    cosine_decay: bool = constant(True, "assumed", "Raise the rate over the first 3% of the steps, then lower it to 0")
    weight_decay: float = constant(0.05, "assumed", "AdamW's weight decay", ge=0)
    augment: bool = constant(True, "assumed", "Shift, turn and zoom each training slice, and vary its grey values")
    shift_share: float = constant(0.08, "assumed", "Largest shift, as a share of the slice", ge=0, le=0.5)
    turn_deg: float = constant(12.0, "assumed", "Largest rotation", ge=0, le=180)
    zoom_share: float = constant(0.12, "assumed", "Largest change of scale", ge=0, le=0.5)
    grey_jitter: float = constant(0.15, "assumed", "Random gain and offset, in standard deviations", ge=0, le=1)

    clip_percentile: float = constant(0.5, "assumed", "Clipped at each end before a scan is z-scored", ge=0, le=10)
    match_histograms: str = constant(
        "", "assumed", "The site whose grey values every scan is matched to, or all for the mean of all the scans"
    )
    labelled_slices: Literal["auto", "all", "marked"] = constant(
        "auto", "assumed", "Slices to learn from: all, or those with a label. auto decides for each scan and class"
    )
    least_whole_width_mm: float = constant(
        14.0, "assumed", "Under auto, a structure traced over less than this, or with gaps, is partly labelled", gt=0
    )

    seed: int = constant(0, "numerical", "Of the weights, the batches and the folds", ge=0, lt=2**32)
    device: Literal["auto", "cpu", "cuda"] = constant("auto", "numerical", "auto takes a GPU where there is one")
    mixed_precision: bool = constant(True, "numerical", "Compute in bfloat16 where the hardware has it")
    displacement: DisplacementSettings = DisplacementSettings()

    @property
    def heeds_mol(self) -> bool:
        return self.use_mol and (self.anchoring or self.refinement)

    @model_validator(mode="before")
    @classmethod
    def _with_recipe(cls, given: Any) -> Any:
        return RECIPES.get(str(given.get("backbone")), {}) | given if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.backbone in BASELINES and (self.anchoring or self.refinement):
            raise ValueError(f"{self.backbone} is a baseline, which takes neither anchoring nor refinement")
        return self
