"""Signs that a condyle is missing or cut, so that no number is given."""

from collections.abc import Mapping

from anatomy.cloud import Cloud
from anatomy.model import SIDES, Floats, Side
from tmjlab.errors import AnatomyError

COVER_BOTH_JOINTS = "Export the whole mandible from a scan that covers both joints."


def require_both_condyles(
    halves: Mapping[Side, Cloud], notches: Mapping[Side, Floats | None], gnathion: Floats
) -> dict[Side, Floats]:
    found = {side: notch for side in SIDES if (notch := notches[side]) is not None}
    if len(found) < 2:
        raise AnatomyError(f"the condyles are cut off. {COVER_BOTH_JOINTS}")
    return found
