"""From the names of EMG channels to muscles, and from the recorded muscles to all of the model's lines."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from anatomy.model import SIDES, Floats, Side
from musculoskeletal.model import MuscleLine
from musculoskeletal.settings import MUSCLES
from tmjlab.errors import InputError
from tmjlab.text import column_key

PARTS = ("anterior", "middle", "posterior", "superficial", "deep", "superior", "inferior")
GROUP_OF = {muscle: "_".join(word for word in muscle.split("_") if word not in PARTS) for muscle in MUSCLES}
TARGETS = {f"{name}_{side}" for name in (*MUSCLES, *GROUP_OF.values()) for side in SIDES}
# Whose EMG an unrecorded group takes, in order. One with none to follow starts at rest.
FOLLOWS = {
    "medial_pterygoid": ("masseter", "temporalis"),
    "masseter": ("temporalis",),
    "temporalis": ("masseter",),
    "geniohyoid": ("digastric",),
    "mylohyoid": ("digastric",),
}
SPELLINGS = {
    "left": "l lt",
    "right": "r rt",
    "masseter": "mass mas",
    "temporalis": "temporal temp ta",
    "digastric": "digastricus dig da",
    "pterygoid": "pterygoideus pter",
    "anterior": "ant",
    "middle": "mid",
    "posterior": "post",
    "superficial": "superficialis",
    "medial": "med medialis",
    "lateral": "lat lateralis",
    "inferior": "inf",
}
WORD_FOR = {short: word for word, shorts in SPELLINGS.items() for short in shorts.split()}


def interpret(channel: str) -> str | None:
    """The muscle that a name such as "L Masseter", "rightTemporalis.EMG2" or "LTA" plainly means, if any."""
    channel = re.sub(r"(?<![A-Za-z])MM(?![A-Za-z])", "masseter", channel)  # but mm is a unit
    key = column_key(re.sub(r"(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z])(?=[A-Z][a-z]|[0-9])", " ", channel))
    key = re.sub(r"(?<![a-z])([lr])mm(?![a-z])", r"\1_masseter", key)
    key = re.sub(r"(?<![a-z])([lr])(ta|da|mass?|masseter|temp|temporalis)(?![a-z])", r"\1_\2", key)
    words = {WORD_FOR.get(word, word) for word in key.split("_")}
    if "ta" in key.split("_"):
        words.add("anterior")
    if "sup" in words:
        words |= {"superficial", "superior"}
    matches = [target for target in TARGETS if set(target.split("_")) <= words]
    fullest = [one for one in matches if not any(set(one.split("_")) < set(other.split("_")) for other in matches)]
    return fullest[0] if len(fullest) == 1 else None


def check_targets(names: Collection[str]) -> None:
    if unknown := sorted(set(names) - TARGETS):
        raise InputError(
            f"EMG is given for {unknown[0]!r}, which is no muscle. Use names such as masseter_left, temporalis_right "
            "or temporalis_anterior_left."
        )


def sources(muscle: str, side: Side, recorded: Collection[str]) -> list[str]:
    """The recordings whose mean stands for a muscle: its own, its group's, the other side's, then those it follows."""
    other = SIDES[side == "left"]
    group = GROUP_OF[muscle]
    tiers = [[muscle], [group], _members(group)]
    searches = [(tier, each) for each in (side, other) for tier in tiers]
    for leader in FOLLOWS.get(group, ()):
        searches += [([leader, *_members(leader)], each) for each in (side, other)]
    found = ([f"{name}_{each}" for name in tier if f"{name}_{each}" in recorded] for tier, each in searches)
    return next(filter(None, found), [])


def _members(group: str) -> list[str]:
    return [muscle for muscle in MUSCLES if GROUP_OF[muscle] == group]


def spread_over_lines(emg: Mapping[str, ArrayLike], lines: Sequence[MuscleLine]) -> Floats:
    """A first estimate of the activations, (frames, lines)."""
    if not emg:
        raise InputError("The EMG names no muscle. Give at least one, such as masseter_left, or no EMG.")
    check_targets(emg)
    levels = {name: np.atleast_1d(np.asarray(values, dtype=float)) for name, values in emg.items()}
    for name, values in levels.items():
        if not ((values >= 0) & (values <= 1)).all():
            raise InputError(f"The EMG of {name} must lie between 0 and 1. Give it as a share of the MVC.")
    rest = np.zeros_like(next(iter(levels.values())))
    drivers = ([levels[name] for name in sources(line.muscle, line.side, levels)] or [rest] for line in lines)
    return np.column_stack([np.mean(each, axis=0) for each in drivers])
