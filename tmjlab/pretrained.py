"""Pretrained networks, from the Hugging Face hub or a folder in its layout, with nothing unpickled and no code run."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tmjlab.errors import InputError

DINO_WEIGHTS = "model.safetensors"
DINO_LAYOUTS = ("dinov2", "dinov2_with_registers", "dinov3_vit")


def model_file(source: str | Path, file: str) -> Path:
    """A `Path` is a folder. Text is a folder if there is one, and otherwise a name on the hub."""
    from huggingface_hub import hf_hub_download

    try:
        if isinstance(source, Path) or Path(source).is_dir():
            return Path(source, file).resolve(strict=True)
        return Path(hf_hub_download(source, file))
    except Exception as error:  # the hub's client fails in its own, httpx's and the file system's ways
        raise InputError(
            f"{source}: neither a folder with {file}, nor a model that could be downloaded. A gated one needs its "
            "licence accepted and `hf auth login`. Without a network, copy the model's folder here and name that. "
            "No other model is put in its place."
        ) from error


@contextmanager
def bare_folder(source: str | Path, weights: str) -> Iterator[Path]:
    """The model's config and one file of weights, since `from_pretrained` would follow an index file to pickles."""
    with tempfile.TemporaryDirectory() as folder:
        for file in ("config.json", weights):
            Path(folder, file).symlink_to(model_file(source, file))
        yield Path(folder)


def load_dino(source: str | Path) -> Any:
    """A DINOv2 or DINOv3 of `transformers`, in float32."""
    import safetensors
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    try:
        with bare_folder(source, DINO_WEIGHTS) as folder:
            layout = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False).model_type
            if layout not in DINO_LAYOUTS:
                raise ValueError(f"it is a {layout}")
            # A config may name an attention kernel on the hub, which would be fetched and run.
            network, loading = transformers.AutoModel.from_pretrained(
                folder, dtype=torch.float32, attn_implementation="sdpa", output_loading_info=True
            )
        if loading["missing_keys"]:
            raise ValueError(f"it lacks {min(loading['missing_keys'])}")
    except (OSError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{source}: not the weights of a DINOv2 or DINOv3 ({str(error).splitlines()[0][:160]}). "
            "Download them again, or choose another encoder."
        ) from error
    return network
