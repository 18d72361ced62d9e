"""One person's page. It holds nothing of the others: the browser fetches that from the study's cohort.js."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from anatomy.model import REGIONS, SIDES, Mandible
from studies.pictures.forces import LONGEST_ARROW_MM, reactions
from studies.pictures.sketch import merged, sketch
from studies.pictures.style import BONE, LENGTH_LINES, REGION_COLOURS, saliency_colours
from studies.report.findings import MEASURES_OF_REGION
from studies.report.heading import Heading
from studies.report.templating import read_scripts, write_page
from studies.settings import StudySettings

if TYPE_CHECKING:
    from studies.results import PersonResults

STEPS_PER_MM = 100  # positions travel as 16-bit integers


def write_person_page(
    results: "PersonResults",
    person: Mapping[str, Any],
    rows: Mapping[str, list[dict[str, Any]]],
    heading: Heading,
    settings: StudySettings,
    out: Path,
) -> None:
    """Write `out`/report.html, which expects the person's pictures beside it. `rows` are their own, by table."""
    mandible = results.mandible()
    write_page(
        "person.html",
        out / "report.html",
        script=read_scripts("turntable.js", "standing.js"),
        title=results.name,
        generated=heading.generated_jaws,
        mri_from_generated=any(row["model_trained_on_generated"] for row in rows.get("mri", ())),
        heading=heading,
        settings=settings,
        person=person,
        rows=rows,
        files=sorted(results.files),
        scene=_scene(results, mandible) if mandible else None,
        corrected=sorted(mandible.landmarks.given) if mandible else [],
        region_colours=REGION_COLOURS,
        measures_of_region=MEASURES_OF_REGION,
    )


def _scene(results: "PersonResults", mandible: Mandible) -> dict[str, Any]:
    """What turntable.js draws."""
    light, marks = sketch(mandible.surface), mandible.landmarks
    regions = np.empty(len(light.normals), int)
    regions[light.point_of] = mandible.regions
    colours = {"Regions": np.array([list(bytes.fromhex(REGION_COLOURS[name][1:])) for name in REGIONS])[regions]}
    if (saliency := results.saliency()) is not None:
        colours["Saliency"] = 255 * saliency_colours(merged(saliency, light.point_of))
    scene = {
        "steps_per_mm": STEPS_PER_MM,
        "points": _packed(light.surface.points_mm * STEPS_PER_MM, "<i2"),
        "normals": _packed(127 * light.normals, "i1"),
        "triangles": _packed(light.surface.triangles, "<u2"),
        "bone": (255 * BONE).tolist(),
        "colours": {name: _packed(values, "u1") for name, values in colours.items()},
        "landmarks": [
            {"name": name, "at": at.round(1).tolist(), "given": name in marks.given}
            for name, at in marks.points_mm.items()
        ],
        "lengths": [
            [name if name in marks.points_mm else f"{name}_{side}" for name in ends]
            for side in SIDES
            for ends in LENGTH_LINES
        ],
    }
    if solved := results.of("bite"):  # read once: reading is most of a page's cost
        model, bite = solved["model"], solved["bites"][-1]
        arrows = reactions(marks, bite)
        mm_per_n = LONGEST_ARROW_MM / max(np.linalg.norm(each.force_n) for each in arrows)
        scene["muscles"] = [
            {"ends": np.round([line.insertion_mm, line.origin_mm], 1).tolist(), "share": round(float(share), 2)}
            for line, share in zip(model.lines, bite.muscle_forces_n / bite.muscle_forces_n.max(), strict=True)
        ]
        scene["arrows"] = [
            {
                "ends": np.round([each.point_mm - mm_per_n * each.force_n, each.point_mm], 1).tolist(),
                "label": f"{each.name} {np.linalg.norm(each.force_n):.0f} N",
            }
            for each in arrows
        ]
    return scene


def _packed(values: ArrayLike, dtype: str) -> str:
    return base64.b64encode(np.rint(values).astype(dtype).tobytes()).decode()
