"""What the two benchmarks of registration share: each condyle fitted to its own jaw, its other side and a stranger."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from scipy.spatial.transform import RigidTransform
from timing import table

from anatomy.grid import Volume
from anatomy.model import SIDES, Mandible, Side
from segmentation.joint_settings import DISC
from segmentation.masks import label_points_mm
from segmentation.registration import Registration, file_to_jaw, register
from tmjlab.errors import AnatomyError

ROWS = ("Own jaw", "Own jaw, with the other joint", "Own jaw, wrong side", "Stranger", "Stranger, with the other joint")


def accepted(labels: Volume, mandible: Mandible, side: Side, opposite: Volume | None = None) -> Registration | None:
    try:
        return register(labels, mandible, side=side, opposite=opposite)
    except AnatomyError:
        return None


def report_fits(people: list[tuple[Mapping[Side, Volume], Mandible, RigidTransform]]) -> None:
    """Each person is their closed joints' labels, their mandible and the true transform. Their stranger is the next."""
    counts, figures = Counter[str](), []
    for (joints, mandible, true), (_, stranger, _) in zip(people, people[1:] + people[:1], strict=True):
        for side, other in (SIDES, SIDES[::-1]):
            labels = joints[side]
            # The other joint can only add a refusal.
            own = accepted(labels, mandible, side, joints[other])
            strange = accepted(labels, stranger, side)
            fits = own or accepted(labels, mandible, side), own, accepted(labels, mandible, other), strange
            counts.update(name for name, fit in zip(ROWS, fits, strict=False) if fit)
            counts[ROWS[-1]] += bool(strange and accepted(labels, stranger, side, joints[other]))
            if own:
                disc = label_points_mm(labels, DISC)
                off = np.linalg.norm(own.mri_to_jaw.apply(disc) - (file_to_jaw(mandible) * true).apply(disc), axis=1)
                figures.append((own.error_mm, own.uncertainty_mm, abs(own.span_error_mm or np.nan), off.mean()))
    table(("Fitted to", *ROWS), [("Accepted", *(f"{counts[name]} of {2 * len(people)}" for name in ROWS))])
    table(
        ("Own jaw (mm)", "Error shown", "Uncertainty shown", "Span error shown", "True error at the disc"),
        [
            (name, *(f"{value:.2f}" for value in of(figures, axis=0)))
            for name, of in (("Median", np.nanmedian), ("Greatest", np.nanmax))
        ],
    )
    if counts[ROWS[1]] < counts[ROWS[0]]:
        raise SystemExit("The other joint made a person's own jaw be refused.")
