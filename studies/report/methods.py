"""Methods text to paste into a paper, from the settings and the anatomy that the study really used."""

import re
from collections.abc import Sequence

import pandas as pd

from studies.report.findings import Tables
from studies.report.heading import Heading
from studies.report.templating import environment
from studies.settings import StudySettings
from tmjlab.settings import Constant, list_constants

SETTINGS_OF_STAGE = {"measure": "anatomy", "classify": "classifier", "stats": "statistics"}
# Each is listed if the text cites it.
REFERENCES = {
    "Baratta et al. 2023": "DOLFINx: the next generation FEniCS problem solving environment. "
    "doi:10.5281/zenodo.10447666",
    "Hannam et al. 2008": "A dynamic model of jaw and hyoid biomechanics during chewing. J Biomech 41:1069–1076",
    "Selvaraju et al. 2017": "Grad-CAM: visual explanations from deep networks via gradient-based localization. "
    "ICCV, 618–626. doi:10.1109/ICCV.2017.74",
    "Seth et al. 2018": "OpenSim: simulating musculoskeletal dynamics and neuromuscular control to study human and "
    "animal movement. PLoS Comput Biol 14:e1006223. doi:10.1371/journal.pcbi.1006223",
    "Sun et al. 2024": "Explainable deep learning and biomechanical modeling for TMJ disorder morphological risk "
    "factors. JCI Insight. doi:10.1172/jci.insight.178578",
    "Wu et al. 2019": "J Dent Res. doi:10.1177/0022034519851044",
}


def constants_used(tables: Tables, stages: Sequence[str], settings: StudySettings) -> list[Constant]:
    sections = {"statistics", *(SETTINGS_OF_STAGE.get(stage, stage) for stage in stages)}
    sections |= {section for section, table in (("protocol", "joint_forces"), ("mri", "mri")) if table in tables}
    return [each for each in list_constants(settings) if each.key.split(".")[0] in sections]


def methods_text(tables: Tables, people: pd.DataFrame, heading: Heading, settings: StudySettings) -> str:
    """Paragraphs, and then the references, with a blank line between them."""
    text = (
        environment()
        .get_template("methods.txt")
        .render(
            tables=tables,
            headcount=len(people),
            groups=people["group"].value_counts(sort=False) if "group" in people else {},
            heading=heading,
            settings=settings,
            changed=[each for each in constants_used(tables, heading.stages, settings) if each.basis == "changed"],
        )
    )
    paragraphs = [" ".join(each.split()) for each in re.split(r"\n\s*\n", text) if each.strip()]
    cited = [f"{key}. {work}" for key, work in REFERENCES.items() if any(key in each for each in paragraphs)]
    return "\n\n".join([*paragraphs, "References\n" + "\n".join(cited)]) + "\n"
