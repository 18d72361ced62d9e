"""Labelled scans in memory, which of their slices were traced, and folds that keep each patient together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from anatomy.grid import Volume
from anatomy.model import Floats
from segmentation.settings import ClassName, SegmentationSettings
from tmjlab.errors import InputError

IGNORED = 255  # the label of a pixel that nobody looked at


@dataclass(frozen=True, eq=False)
class LabelledScan:
    case: str
    image: Volume  # upright
    labels: NDArray[np.uint8]  # on the image's grid: 0, each class's place in the data set's classes from 1, or IGNORED
    traced: NDArray[np.bool_]  # [slice, class]: whether the class was looked for in the slice
    patient: str
    mol: bool | None = None
    site: str = ""
    file_steps_mm: Floats | None = None  # the axes as the file has them

    @property
    def as_stored(self) -> Volume:
        return self.image if self.file_steps_mm is None else self.image.turned_to(self.file_steps_mm)


@dataclass(frozen=True, eq=False)
class Dataset:
    scans: tuple[LabelledScan, ...]
    classes: tuple[ClassName, ...] = ("disc",)
    generated: bool = False
    notes: tuple[str, ...] = ()  # what was assumed in reading it

    def of_site(self, site: str) -> list[LabelledScan]:
        """None for an empty name, and every scan for `all`."""
        found = [scan for scan in self.scans if site and site.casefold() in ("all", scan.site.casefold())]
        if site and not found:
            sites = ", ".join(sorted({scan.site for scan in self.scans} - {""})) or "none, as the table names none"
            raise InputError(f"No scan is from the site {site!r}. Choose all, or one of the sites: {sites}.")
        return found


def traced_slices(marked: NDArray[np.bool_], thickness_mm: float, settings: SegmentationSettings) -> NDArray[np.bool_]:
    """Where a structure was looked for, given the slices in which it is marked.

    An unmarked slice is background only if the tracing is whole. Otherwise it would teach the network to miss discs.
    """
    runs = np.count_nonzero(np.diff(marked.astype(int), prepend=0) == 1)
    whole = runs > 0 and marked.sum() / runs * thickness_mm >= settings.least_whole_width_mm
    if settings.labelled_slices == "all" or (settings.labelled_slices == "auto" and whole):
        return np.ones_like(marked)
    return marked


def patient_folds(patients: Sequence[str], strata: Sequence[object], folds: int, seed: int) -> NDArray[np.int64]:
    """A fold for each entry. Patients are dealt out in turn, stratum by stratum, each by their first entry's."""
    stratum = dict(zip(patients[::-1], map(str, strata[::-1]), strict=True))
    if not 2 <= folds <= len(stratum):
        raise InputError(
            f"{folds} folds were asked of {len(stratum)} patients. Ask for 2 or more, and one a patient at most."
        )
    dealt = sorted(np.random.default_rng(seed).permutation(sorted(stratum)).tolist(), key=stratum.__getitem__)
    fold = {patient: turn % folds for turn, patient in enumerate(dealt)}
    return np.array([fold[patient] for patient in patients])
