"""The classes of a disc's position, after Ahmad et al. 2009 and the Diagnostic Criteria for TMD."""

from enum import StrEnum


class DiscPosition(StrEnum):
    NORMAL = "normal"
    DISPLACED = "displaced"
    INDETERMINATE = "indeterminate"


class JointClass(StrEnum):
    NORMAL = "normal"
    WITH_REDUCTION = "with_reduction"
    WITHOUT_REDUCTION_LIMITED = "without_reduction_limited_opening"
    WITHOUT_REDUCTION_NOT_LIMITED = "without_reduction_no_limited_opening"
    # What can be said when the evidence for one of those four is lacking.
    WITHOUT_REDUCTION = "without_reduction_opening_unknown"
    DISPLACED = "displaced_reduction_unknown"
    INDETERMINATE = "indeterminate"


def classify_joint(closed: DiscPosition, opened: DiscPosition | None, mol: bool | None) -> JointClass:
    """`mol` is whether the mouth opens less than 40 mm."""
    if closed == DiscPosition.NORMAL and opened != DiscPosition.DISPLACED:
        return JointClass.NORMAL
    if closed != DiscPosition.DISPLACED:
        return JointClass.INDETERMINATE
    if opened == DiscPosition.NORMAL:
        return JointClass.WITH_REDUCTION
    if opened != DiscPosition.DISPLACED:
        return JointClass.DISPLACED
    if mol is None:
        return JointClass.WITHOUT_REDUCTION
    return JointClass.WITHOUT_REDUCTION_LIMITED if mol else JointClass.WITHOUT_REDUCTION_NOT_LIMITED
