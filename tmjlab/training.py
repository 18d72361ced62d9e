"""What the training loops share: mixed precision, and a checkpoint from which a run resumes exactly."""

from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from tmjlab.errors import InputError
from tmjlab.files import atomic_path

CHECKPOINT_VERSION = "1"


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device, enabled: bool = True) -> torch.autocast:
    """bfloat16 where the hardware has it, else float32. It has float32's range, so the loss needs no scaling."""
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and has_bfloat16(device))


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A run's weights, optimiser, step and torch's random state, in one safetensors file.

    A run resumes exactly if it draws from torch's global generators, and sets its learning rate from the step.
    """

    path: Path
    network: torch.nn.Module  # several go in a ModuleDict
    optimiser: torch.optim.Optimizer
    identity: str  # of the data and settings: a checkpoint with another is refused

    def save(self, step: int) -> None:
        tensors = {f"network/{name}": values for name, values in self.network.state_dict().items()}
        for parameter, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{parameter}/{name}": values for name, values in state.items()}
        tensors["random/cpu"] = torch.get_rng_state()
        if torch.cuda.is_initialized():
            tensors["random/cuda"] = torch.cuda.get_rng_state()
        # Copies, since safetensors refuses tensors that share memory or are not contiguous.
        copies = {name: values.cpu().clone(memory_format=torch.contiguous_format) for name, values in tensors.items()}
        metadata = {"checkpoint_version": CHECKPOINT_VERSION, "identity": self.identity, "step": str(step)}
        with atomic_path(self.path) as partial:
            partial.write_bytes(safetensors.torch.save(copies, metadata))

    def resume(self) -> int:
        """Restore the run and return the number of steps done, which is 0 if there is no checkpoint."""
        if not self.path.exists():
            return 0
        remedy = "Delete it to start again, or choose another folder."
        try:
            with safetensors.safe_open(self.path, "pt") as file:
                metadata = file.metadata() or {}
            tensors = safetensors.torch.load_file(self.path)
        except safetensors.SafetensorError as error:
            raise InputError(f"{self.path}: a damaged checkpoint. {remedy}") from error
        if (metadata.get("checkpoint_version"), metadata.get("identity")) != (CHECKPOINT_VERSION, self.identity):
            raise InputError(f"{self.path}: the checkpoint of a run with other data or settings. {remedy}")

        def under(prefix: str) -> dict[str, torch.Tensor]:
            return {name.removeprefix(prefix): values for name, values in tensors.items() if name.startswith(prefix)}

        self.network.load_state_dict(under("network/"))
        saved = self.optimiser.state_dict()
        parameters = [parameter for group in self.optimiser.param_groups for parameter in group["params"]]
        # Fused optimisers need each moment laid out in memory like its parameter.
        saved["state"] = {
            number: {
                name: torch.empty_like(parameter).copy_(values) if values.shape == parameter.shape else values
                for name, values in state.items()
            }
            for number, parameter in enumerate(parameters)
            if (state := under(f"optimiser/{number}/"))
        }
        self.optimiser.load_state_dict(saved)
        torch.set_rng_state(tensors["random/cpu"])
        if "random/cuda" in tensors and torch.cuda.is_initialized():
            torch.cuda.set_rng_state(tensors["random/cuda"])
        return int(metadata["step"])
