"""A finished study as DataFrames, meshes and 3D views, for notebooks and scripts. docs/report.md describes it."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from anatomy.model import SIDES, Side
from studies.folder import StudyRecord, participant_folder, read_record
from studies.report.findings import saliency_doubt
from tmjlab.errors import InputError
from tmjlab.tables import read_table
from tmjlab.text import read_text

if TYPE_CHECKING:
    from studies.viewer.window import Person, View

__all__ = ["SavedStudy", "load_study", "view"]

ALWAYS_TEXT = ("participant", "group", "sex", "message", "reason", "measure", "contrast")
NUMBER = r"-?(inf|(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?)"  # as tmjlab writes one, so that a code such as 007 stays text
JAW_VIEWS = ("bone", "landmarks", "regions", "saliency", "muscles")


@dataclass(frozen=True, eq=False)
class SavedStudy:
    """Nothing here writes to the folder."""

    folder: Path
    record: StudyRecord  # study.json, with the settings as they were used

    @property
    def table_names(self) -> list[str]:
        return [name.removesuffix(".csv") for name in self.record.files if name.endswith(".csv") and "/" not in name]

    def table(self, name: str) -> pd.DataFrame:
        """One of `table_names`, such as "morphometrics". Names are text, as they were in the cohort's table."""
        if name not in self.table_names:
            raise InputError(f"{self.folder}: has no table {name!r}. Choose from {', '.join(self.table_names)}.")
        return _read_result(self.folder / f"{name}.csv")

    @cached_property
    def participants(self) -> list[str]:
        return self.table("status")["participant"].unique().tolist()

    @cached_property
    def _caution(self) -> str:
        """What was generated, which every view must say."""

        def holds(table: str, column: str, value: object) -> bool:
            return table in self.table_names and value in list(self.table(table).get(column, ()))

        return (
            "Generated jaw. " * holds("status", "source", "generated")
            + "Classifier trained on generated jaws. " * holds("predictions", "model_trained_on", "generated jaws")
            + "MRI model trained on generated images. " * holds("mri", "model_trained_on_generated", True)
        )

    def person(self, name: str) -> "Person":
        """One participant's meshes."""
        from studies.results import load_results
        from studies.settings import validate_settings
        from studies.viewer.exported import ExportedMeshes
        from studies.viewer.meshes import PersonMeshes

        if name not in self.participants:
            some = ", ".join(self.participants[:8]) + " …" * (len(self.participants) > 8)
            raise InputError(f"{self.folder}: has no participant {name!r}. It has {some}")
        if self.record.format_version > 1:
            scores = {each: self.table(each) for each in self.table_names if each == "classifier_performance"}
            return PersonMeshes(load_results(self.folder, name), self._caution, saliency_doubt(scores))
        protocol = validate_settings({"protocol": self.record.settings.get("protocol")}, str(self.folder)).protocol
        exported_n = protocol.bite_forces_n if protocol.fields == "all" else protocol.bite_forces_n[-1:]
        return ExportedMeshes(
            name, self.folder / participant_folder(name), self._caution, protocol.bite_point, exported_n
        )


def load_study(folder: Path | str) -> SavedStudy:
    """Open the folder that `-o` named, of any format so far."""
    record = read_record(folder)
    if not record.files:
        raise InputError(f"{folder}: its study has not finished. Run its command again, which resumes it.")
    return SavedStudy(Path(folder).resolve(), record)


def view(
    person: "Person",
    show: str = "landmarks",
    *,
    side: Side = "right",
    bite_n: float | None = None,
    time_s: float | None = None,
    off_screen: bool = False,
) -> "View":
    """Call `.show()` on the result, or `.save("view.png")` if it is `off_screen`. Its `.plotter` is PyVista's."""
    from studies.viewer.jaw import JawView
    from studies.viewer.joint import CONTACT_FIELDS, SOLUTE_FIELDS, JointView

    choices = (*JAW_VIEWS, *CONTACT_FIELDS, *SOLUTE_FIELDS)
    if show not in choices:
        raise InputError(f"There is no view {show!r}. Choose from {', '.join(choices)}.")
    if side not in SIDES:
        raise InputError(f"There is no side {side!r}. Choose left or right.")
    if time_s is not None and show not in SOLUTE_FIELDS:
        raise InputError(f"The {show} view does not change with time. Only {', '.join(SOLUTE_FIELDS)} do.")
    if show in JAW_VIEWS:
        return JawView(person, show, side, bite_n, off_screen=off_screen)
    return JointView(person, show, side, bite_n, time_s, off_screen=off_screen)


def _read_result(path: Path) -> pd.DataFrame:
    def typed(cells: pd.Series) -> pd.Series:
        cells = cells.mask(cells == "")
        filled = cells.dropna()
        if cells.name in ALWAYS_TEXT:
            return cells
        if filled.str.fullmatch(NUMBER).all():
            return pd.to_numeric(cells)
        return cells.map({"True": True, "False": False}) if filled.isin(["True", "False"]).all() else cells

    first_column = re.findall(r"\w+", read_text(path)[:100])[:1]  # tells the separator from a message's semicolons
    cells = read_table(path, first_column).cells.reset_index(drop=True)
    return pd.DataFrame({name: typed(column) for name, column in cells.items()})
