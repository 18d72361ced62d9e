"""Constants of slicing, the generative models, the copy check and the evaluation."""

from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from tmjlab.settings import Settings, constant

View = Literal["sagittal", "coronal"]
VIEWS: tuple[View, View] = ("sagittal", "coronal")

# Table 2 of Zhang et al. 2026. It gives no depth, levels of attention or widths of the baselines: those are assumed.
PAPER_RECIPE = {
    "image_px": 256,
    "channels": (128, 256, 512, 512),
    "layers_per_block": 2,
    "attention_levels": (1, 2),
    "prediction": "epsilon",
    "baseline_channels": 64,
    "steps": 0,
    "batch_size": 64,
    "learning_rate": 1e-4,
    "flip_chance": 0.5,
    "cached_variants": 0,
    "sampler": "ddim",
    "sampling_steps": 50,
    "guidance": 5.0,
}


class SynthesisSettings(Settings):
    """The defaults are the small preset."""

    preset: Literal["auto", "small", "paper"] = constant(
        "auto", "assumed", "paper is table 2 of Zhang et al. 2026; auto is paper on a GPU and small on a CPU"
    )
    device: Literal["auto", "cpu", "cuda"] = constant("auto", "numerical", "Where the networks run")
    mixed_precision: bool = constant(True, "published", "bfloat16 where the hardware has it (Zhang et al. 2026)")
    seed: int = constant(0, "numerical", "Of the split, training, sampling and the bootstrap", ge=0, lt=2**32)

    slice_px: int = constant(256, "published", "Side of a slice (Zhang et al. 2026)", ge=32, le=1024)
    field_mm: float = constant(40.0, "assumed", "Side of a slice: condyle, fossa and eminence", ge=20, le=80)
    sagittal_slices: int = constant(7, "assumed", "For each joint; Zhang et al. have about 55", ge=1, le=200)
    coronal_slices: int = constant(5, "assumed", "For each joint; Zhang et al. have about 25", ge=1, le=200)
    sagittal_span_mm: float = constant(12.0, "assumed", "From the first sagittal slice to the last", gt=0, le=40)
    coronal_span_mm: float = constant(5.0, "assumed", "From the first coronal slice to the last", gt=0, le=40)
    soft_percentile: float = constant(30.0, "assumed", "Of a joint's grey values: soft tissue", ge=0, le=50)
    soft_grey: float = constant(0.25, "assumed", "How bright soft tissue is shown: CBCT has no fixed scale", ge=0, lt=1)
    white_percentile: float = constant(99.8, "assumed", "Of a joint's grey values: shown as white", ge=90, le=100)
    min_bone_contrast: float = constant(
        0.08, "assumed", "Least brightness of the condyle over its surroundings, as a share of the scan's range", ge=0
    )
    test_share: float = constant(0.2, "assumed", "Of patients; Zhang et al. hold out 39 in 387", ge=0, lt=1)

    model: Literal["diffusion", "cvae", "cdcgan"] = constant("diffusion", "published", "Or one of the two baselines")
    vae: str = constant("stabilityai/sd-vae-ft-mse", "assumed", "The frozen autoencoder: a hub name or a folder")
    image_px: Literal[32, 64, 128, 256, 512] = constant(64, "assumed", "Side of the images that a model makes")
    channels: tuple[PositiveInt, ...] = constant((64, 64), "assumed", "Of the U-Net's levels", min_length=1)
    layers_per_block: int = constant(1, "assumed", "Residual blocks in each level", ge=1)
    attention_levels: tuple[int, ...] = constant((), "assumed", "Levels with attention, from 0; the middle has it too")
    prediction: Literal["epsilon", "v_prediction"] = constant(
        "v_prediction", "assumed", "What the U-Net predicts: the noise, or the velocity (Salimans and Ho 2022)"
    )
    unconditional_chance: float = constant(
        0.1, "published", "Share of training without the class (Ho and Salimans 2022)", ge=0, lt=1
    )
    baseline_channels: int = constant(16, "assumed", "Of the baselines' finest level; doubled at each coarser", ge=1)
    baseline_latent: int = constant(100, "published", "Size of the baselines' code (Radford et al. 2016)", ge=1)

    steps: int = constant(3000, "assumed", "Optimiser steps; 0 takes them from epochs", ge=0)
    epochs: int = constant(200, "published", "Used where steps is 0 (Zhang et al. 2026)", ge=1)
    batch_size: int = constant(32, "assumed", "Slices in a step", ge=2)
    learning_rate: float = constant(1e-3, "assumed", "AdamW's peak rate, between warm-up and cosine decay", gt=0)
    warmup_share: float = constant(0.03, "assumed", "Of the steps, in which the rate rises linearly", ge=0, lt=1)
    max_gradient_norm: float = constant(1.0, "published", "Gradient clipping (Zhang et al. 2026)", gt=0)
    flip_chance: float = constant(0.0, "assumed", "Of a horizontal flip in training", ge=0, le=1)
    rotation_deg: float = constant(5.0, "published", "Largest turn in training (Zhang et al. 2026)", ge=0, le=15)
    shift_share: float = constant(0.05, "published", "Largest shift in training (Zhang et al. 2026)", ge=0, le=0.1)
    jitter: float = constant(0.05, "assumed", "Largest change of brightness and contrast in training", ge=0, le=0.5)
    cached_variants: int = constant(
        2, "assumed", "Versions of each slice that are encoded once, the first unchanged; 0 augments every batch", ge=0
    )
    checkpoints: int = constant(4, "numerical", "Checkpoints and sample sheets in a run, at least", ge=1)
    checkpoint_minutes: float = constant(15.0, "numerical", "Longest time between checkpoints", gt=0)

    sampler: Literal["dpm", "ddim"] = constant("dpm", "assumed", "DPM-Solver++ 2M (Lu et al. 2022), or DDIM")
    sampling_steps: int = constant(16, "assumed", "Denoising steps", ge=1, le=1000)
    guidance: float = constant(1.5, "assumed", "Scale of classifier-free guidance; 1 is none", ge=1, le=20)

    min_patients: int = constant(10, "assumed", "With fewer in training, no sample is released", ge=5)
    min_patients_per_class: int = constant(3, "assumed", "A rarer class would portray its patients", ge=1)
    copy_quantile: float = constant(
        0.01, "assumed", "Share of real slices that lie nearer to another patient than the threshold", gt=0, le=0.5
    )
    copy_floor_share: float = constant(
        0.5, "assumed", "Least threshold over the median distance, in case one person has two study IDs", gt=0, le=1
    )
    min_patient_distance: float = constant(
        0.05, "assumed", "With a lower median distance between patients, a copy cannot be told from a stranger", gt=0
    )
    calibration_slices: int = constant(300, "numerical", "Most slices of a view that set its threshold", ge=50)

    encoder: str = constant(
        "facebook/dinov2-small", "assumed", "Features for the scores: a DINOv2 model, or RadImageNet's InceptionV3"
    )
    neighbours: int = constant(3, "published", "For precision and recall (Kynkäänniemi et al. 2019)", ge=1, le=9)

    rated_images: int = constant(50, "published", "Real, and synthetic, of each view (Zhang et al. 2026)", ge=5)
    bootstrap_draws: int = constant(5000, "published", "For the ratings' intervals (Zhang et al. 2026)", ge=100)
    margin_grades: float = constant(1.0, "published", "Of non-inferiority (Zhang et al. 2026)", gt=0)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(width % 8 for width in self.channels):
            raise ValueError("channels must be multiples of 8")
        return self

    def with_preset(self, on_gpu: bool) -> Self:
        """The preset's recipe, under whatever was set by name."""
        preset = ("paper" if on_gpu else "small") if self.preset == "auto" else self.preset
        recipe = PAPER_RECIPE if preset == "paper" else {}
        return self.model_validate(recipe | self.model_dump(exclude_unset=True) | {"preset": preset})
