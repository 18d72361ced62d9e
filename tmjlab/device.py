"""Where torch code runs."""

import os
from typing import Literal

import torch
import torch.utils.deterministic

from tmjlab.errors import InputError


def choose_device(wanted: Literal["auto", "cpu", "cuda"] = "auto") -> torch.device:
    """On a GPU this also sets torch to repeat its results, and to keep float32's precision, for the whole process."""
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise InputError('The device is set to "cuda", but PyTorch finds no NVIDIA GPU. Set it to "auto" or "cpu".')
    # Sums in a varying order would make a rerun with the same seed another fit.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda")
