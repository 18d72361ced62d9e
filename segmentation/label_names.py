"""Which numbers in a data set's label maps mean which structure, from nnU-Net's `dataset.json` or from a list."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from segmentation.labelled import IGNORED
from segmentation.settings import CLASSES, ClassName
from tmjlab.errors import InputError
from tmjlab.files import write_text
from tmjlab.text import column_key, read_text

PATTERNS: dict[ClassName, str] = {
    "disc": r"(^|_)(tmj)?dis[ck](s|us)?(_|$)",
    "condyle": "condyl",
    "temporal_bone": "temporal(?!is)|fossa|eminence",
}
MOST_LABELS = 16


class Description(BaseModel):
    """What is read of `dataset.json`. nnU-Net 2 maps names to numbers; nnU-Net 1 and the Decathlon, the other way."""

    labels: dict[str, int] | dict[int, str] = {}
    generated: bool = False


def meaning_of(name: str) -> ClassName | None:
    return next((kind for kind, pattern in PATTERNS.items() if re.search(pattern, column_key(name))), None)


@dataclass(frozen=True)
class LabelNames:
    names: Mapping[int, str]  # empty if nobody named the labels
    generated: bool = False

    @property
    def meanings(self) -> dict[int, ClassName]:
        return {number: kind for number, name in self.names.items() if number and (kind := meaning_of(name))}

    @property
    def classes(self) -> tuple[ClassName, ...]:
        return tuple(kind for kind in CLASSES if kind in self.meanings.values()) or ("disc",)

    @property
    def ignored(self) -> list[int]:
        return [number for number, name in self.names.items() if column_key(name) == "ignore"]

    def number_of(self, name: str) -> int:
        """That of the same structure, or else of the same name, or else the background's."""
        alike = (n for n, own in self.names.items() if (meaning_of(own) or own) == (meaning_of(name) or name))
        return next(alike, 0)

    def marked(self, values: NDArray[Any]) -> set[int]:
        """The labels that occur, which are checked."""
        present = np.unique(np.append(values[values != 0], 0))
        numbers = np.rint(present.astype(float))
        if np.abs(present - numbers).max() > 1e-3 or numbers.min() < 0 or len(present) > len(self.names) + MOST_LABELS:
            raise InputError(
                f"its labels have {len(present)} values from {present[0]:g} to {present[-1]:g}, and are no label map. "
                "Export whole numbers, and resample them by nearest neighbour"
            )
        marked = set(map(int, numbers)) - {0, *self.ignored}
        if self.meanings and (unnamed := marked - set(self.names)):
            raise InputError(f"its label {min(unnamed)} has no name. Name it in dataset.json or in --classes")
        return marked

    def renumber(self, values: NDArray[Any], classes: Sequence[ClassName] = ()) -> NDArray[np.uint8]:
        """Each class's place in `classes`, by default its own, from 1. Where no name is a joint's, all are the disc."""
        marked = self.marked(values)
        place = {number: (classes or self.classes).index(kind) + 1 for number, kind in self.meanings.items()}
        place = (place or dict.fromkeys(marked, 1)) | dict.fromkeys(self.ignored, IGNORED)
        numbers, places = np.rint(values) if values.dtype.kind == "f" else values, np.zeros(values.shape, np.uint8)
        for number in place.keys() & {*marked, *self.ignored}:
            places[numbers == number] = place[number]
        return places


NUMBERED = LabelNames(dict(enumerate(CLASSES, start=1)))  # as predictions are


def write_label_names(folder: Path, classes: Sequence[ClassName], generated: bool) -> None:
    """A model numbers its masks in its own way, which need not be that of its training labels."""
    labels = {"background": 0} | {name: CLASSES.index(name) + 1 for name in classes}
    write_text(folder / "dataset.json", Description(labels=labels, generated=generated).model_dump_json(indent=1))


def read_label_names(folder: Path, classes: Sequence[str] = ()) -> LabelNames:
    """`classes` name the labels 1, 2 and so on, in place of the names in the folder's `dataset.json`."""
    path = folder / "dataset.json"
    try:
        described = Description.model_validate_json(read_text(path)) if path.exists() else Description()
    except ValidationError as error:
        raise InputError(
            f"{path}: {error.errors()[0]['msg']}. "
            'Write it as {"labels": {"background": 0, "disc": 1, "condyle": 2}}, with one number for each name.'
        ) from error
    given: dict[Any, Any] = described.labels
    names = dict((key, value) if isinstance(key, int) else (value, key) for key, value in given.items())
    found = LabelNames(dict(enumerate(classes, start=1)) or names, described.generated)
    if (classes or found.meanings) and "disc" not in found.meanings.values():
        raise InputError(
            f"{'--classes' if classes else path}: none of the labels {', '.join(found.names.values())} is the disc. "
            f"Name them {', '.join(CLASSES)}."
        )
    return found


def label_names_near(path: Path, levels: int = 2) -> LabelNames:
    """From a dataset.json in the masks' folder, or in the one above."""
    folders = (path.resolve() / "_" if path.is_dir() else path.resolve()).parents[:levels]
    return next((read_label_names(each) for each in folders if (each / "dataset.json").exists()), LabelNames({}))
