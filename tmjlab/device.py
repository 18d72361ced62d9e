"""Where torch code runs."""

from typing import Literal

import torch

from tmjlab.errors import InputError


def choose_device(wanted: Literal["auto", "cpu", "cuda"] = "auto") -> torch.device:
    if wanted == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if wanted == "cuda" and not torch.cuda.is_available():
        raise InputError('The device is set to "cuda", but PyTorch finds no NVIDIA GPU. Set it to "auto" or "cpu".')
    return torch.device(wanted)
