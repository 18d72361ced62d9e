"""The classifier's folds, shared among the workers, and kept so that an interrupted run does not repeat them."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import torch

from anatomy.model import Floats
from mandible_ml.cross_validation import Fold, FoldResult, assess
from mandible_ml.storage import Classifier, ModelCard, fingerprint, load_classifier, save_classifier
from studies.workers import Crash, Pool, Processes, default_workers, run_jobs
from tmjlab.device import choose_device
from tmjlab.errors import SolverError
from tmjlab.progress import progress_bar

GPU_BYTES_PER_WORKER = 4 * 2**30


def run_folds(folds: Sequence[Fold], *, checkpoints: Path, workers: Pool, title: str) -> Iterator[FoldResult]:
    """One thread a fold, so that the results do not depend on the number of workers.

    A GPU mostly waits for its worker to warp the next jaws, so as many share it as its memory holds.
    """
    device = choose_device(folds[0].settings.device)
    local = workers.count if isinstance(workers, Processes) else workers
    if device.type == "cuda" and isinstance(local, int | None):
        room = torch.cuda.get_device_properties(device).total_memory // GPU_BYTES_PER_WORKER
        workers = max(1, min(local or default_workers(), room))
    with progress_bar(title, len(folds)) as advance:
        for _, result in run_jobs(partial(_run_fold, checkpoints=checkpoints), folds, workers):
            if isinstance(result, Crash):
                raise SolverError(f"The classifier could not be fitted. {result.cause}")
            advance()
            yield result


def _run_fold(fold: Fold, checkpoints: Path) -> FoldResult:
    return assess(fold, trained(fold, checkpoints).network)


def trained(fold: Fold, checkpoints: Path) -> Classifier:
    """A fit that an interrupted run finished is not repeated."""
    arrays: list[Floats] = [*fold.bones_mm, fold.is_case.astype(float), fold.held_out.astype(float)]
    identity = repr(([fingerprint(each) for each in arrays], fold.settings, fold.seed, fold.explain))
    path = checkpoints / f"{hashlib.sha256(identity.encode()).hexdigest()}.safetensors"
    if not path.exists():
        save_classifier(Classifier(fold.train(), ModelCard(settings=fold.settings)), path)
    return load_classifier(path, fold.settings.device)
