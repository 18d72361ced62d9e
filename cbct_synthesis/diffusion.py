"""The latent diffusion model: a frozen autoencoder, and a U-Net that attends to its class."""

from pathlib import Path

import torch
from diffusers import AutoencoderKL, DDIMScheduler, DPMSolverMultistepScheduler, ModelMixin, UNet2DConditionModel
from torch import Tensor, nn

from cbct_synthesis.network import Network
from cbct_synthesis.settings import SynthesisSettings
from tmjlab.errors import InputError
from tmjlab.pretrained import bare_folder

CPU_PIXELS_AT_ONCE, GPU_PIXELS_AT_ONCE = 16 * 64**2, 16 * 256**2
LEAST_FIRST_TIME = 700  # of 1,000


def load_vae(source: str | Path) -> AutoencoderKL:
    return _load(AutoencoderKL, source)


def load_unet(folder: Path) -> UNet2DConditionModel:
    return _load(UNet2DConditionModel, folder)


def _load(kind: type[ModelMixin], source: str | Path) -> ModelMixin:
    try:
        with bare_folder(source, "diffusion_pytorch_model.safetensors") as folder:
            network, loading = kind.from_pretrained(folder, low_cpu_mem_usage=False, output_loading_info=True)
        if loading["missing_keys"]:  # diffusers would leave them random
            raise ValueError(f"it lacks {min(loading['missing_keys'])}")
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{source}: damaged, or not a diffusers {kind.__name__}. Copy or download it again."
        ) from error
    network.register_to_config(_name_or_path="")  # it would be saved, and a path may hold a name
    return network


class LatentDiffusion(Network):
    """The class is one token: a one-hot vector, which the U-Net embeds. All zeros is no class."""

    def __init__(
        self, conditions: int, settings: SynthesisSettings, vae: AutoencoderKL, unet: UNet2DConditionModel | None = None
    ) -> None:
        super().__init__(conditions, settings)
        self.vae = vae.requires_grad_(False)
        nn.Module.to(vae, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.unet = unet or _new_unet(conditions, settings, vae)
        # The noise schedule of Rombach et al. 2022.
        self.scheduler = DDIMScheduler(
            beta_start=0.00085,
            beta_end=0.012,
            beta_schedule="scaled_linear",
            prediction_type=settings.prediction,
            clip_sample=False,
            steps_offset=1,
        )

    @property
    def learnt(self) -> nn.Module:
        return self.unet

    def encode(self, images: Tensor) -> Tensor:
        """The posterior's mean: its spread is too small to matter, and a mean can be cached."""
        colour = (
            batch.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last) for batch in self._split(images)
        )
        means = torch.cat([self.vae.encode(batch).latent_dist.mean for batch in colour])
        return means.float().contiguous() * self.vae.config.scaling_factor

    def decode(self, codes: Tensor) -> Tensor:
        batches = self._split(codes / self.vae.config.scaling_factor)
        return torch.cat([self.vae.decode(batch).sample.float().mean(dim=1, keepdim=True) for batch in batches])

    def _split(self, batch: Tensor) -> tuple[Tensor, ...]:
        at_once = GPU_PIXELS_AT_ONCE if batch.is_cuda else CPU_PIXELS_AT_ONCE
        return batch.split(max(1, at_once // self.settings.image_px**2))

    def loss(self, codes: Tensor, labels: Tensor) -> Tensor:
        noise = torch.randn_like(codes)
        times = torch.randint(len(self.scheduler), labels.shape, device=self.device)
        told = torch.rand(len(labels), 1, device=self.device) >= self.settings.unconditional_chance
        tokens = (self.one_hot(labels) * told)[:, None]
        predicted = self.unet(self.scheduler.add_noise(codes, noise, times), times, tokens).sample
        target = noise if self.settings.prediction == "epsilon" else self.scheduler.get_velocity(codes, noise, times)
        return nn.functional.mse_loss(predicted.float(), target)

    def draw_codes(self, labels: Tensor, generator: torch.Generator) -> Tensor:
        settings, size = self.settings, self.unet.config.sample_size
        if settings.sampler == "ddim":
            scheduler = DDIMScheduler.from_config(self.scheduler.config)
        else:
            scheduler = DPMSolverMultistepScheduler.from_config(self.scheduler.config, timestep_spacing="trailing")
        scheduler.set_timesteps(settings.sampling_steps, device=self.device)
        # DDIM strides by a whole number of times, so some counts would take pure noise for a half-made image.
        if not LEAST_FIRST_TIME < scheduler.timesteps[0] < len(scheduler):
            raise InputError(f"DDIM cannot span the noise in {settings.sampling_steps} steps. Take 50, 100 or 250.")
        tokens = self.one_hot(labels)[:, None]
        if settings.guidance > 1:
            tokens = torch.cat([tokens, torch.zeros_like(tokens)])
        passes = len(tokens) // len(labels)
        codes = self.noise(generator, len(labels), self.unet.config.in_channels, size, size)
        for time in scheduler.timesteps:
            predicted = self.unet(codes.repeat(passes, 1, 1, 1), time, tokens).sample.float().chunk(passes)
            codes = scheduler.step(predicted[-1].lerp(predicted[0], settings.guidance), time, codes).prev_sample
        return codes


def _new_unet(conditions: int, settings: SynthesisSettings, vae: AutoencoderKL) -> UNet2DConditionModel:
    kinds = ["CrossAttn" if level in settings.attention_levels else "" for level in range(len(settings.channels))]
    return UNet2DConditionModel(
        sample_size=settings.image_px // 2 ** (len(vae.config.block_out_channels) - 1),
        in_channels=vae.config.latent_channels,
        out_channels=vae.config.latent_channels,
        block_out_channels=settings.channels,
        layers_per_block=settings.layers_per_block,
        down_block_types=tuple(f"{kind}DownBlock2D" for kind in kinds),
        up_block_types=tuple(f"{kind}UpBlock2D" for kind in reversed(kinds)),
        norm_num_groups=8 if any(width % 128 for width in settings.channels) else 32,
        encoder_hid_dim=conditions,
        encoder_hid_dim_type="text_proj",
        cross_attention_dim=settings.channels[-1],
        attention_head_dim=8 if min(settings.channels) >= 128 else 2,  # diffusers reads this as the number of heads
    )
