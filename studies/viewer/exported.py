"""A person in a study of format 1, which kept only the files that it exported for other programs."""

from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import pyvista as pv

from anatomy.model import Side
from studies.viewer.meshes import load_index, time_index
from tmjlab.errors import InputError


@dataclass(frozen=True, eq=False)
class ExportedMeshes:
    """The methods of PersonMeshes, as far as those files go."""

    name: str
    folder: Path
    caution: str
    bite_point: str
    bite_forces_n: tuple[float, ...]  # those whose fields were exported
    saliency_doubt: str = ""

    def jaw(self) -> pv.PolyData:
        return pv.read(self._file("opensim/jaw_bone.stl"))

    def saliency(self) -> pv.PolyData:
        """In the scan's own axes."""
        return pv.read(self._file("saliency.vtp"))

    def landmarks(self) -> NoReturn:
        self._lacks("landmarks in the jaw frame")

    def muscles(self, bite_n: float | None = None) -> NoReturn:
        self._lacks("muscle lines")

    def forces(self, bite_n: float | None = None) -> NoReturn:
        self._lacks("force arrows")

    def joint(self, side: Side) -> dict[str, pv.PolyData]:
        return {}

    def contact(self, side: Side, bite_n: float | None = None) -> pv.UnstructuredGrid:
        return pv.read(self._field("contact", side, bite_n, "vtu"))

    def times_s(self, side: Side, bite_n: float | None = None) -> list[float]:
        return list(pv.PVDReader(self._field("nutrients", side, bite_n, "pvd")).time_values)

    def nutrients(self, side: Side, bite_n: float | None = None, time_s: float | None = None) -> pv.UnstructuredGrid:
        series = pv.PVDReader(self._field("nutrients", side, bite_n, "pvd"))
        series.set_active_time_point(time_index(series.time_values, time_s))
        grid = series.read()[0]
        grid.field_data["time_s"] = [series.active_time_value]
        return grid

    def _field(self, stage: str, side: Side, bite_n: float | None, suffix: str) -> Path:
        force_n = self.bite_forces_n[load_index(self.bite_forces_n, bite_n)]
        return self._file(f"fields/{stage}_{side}_bite_{force_n:g}N.{suffix}")

    def _file(self, name: str) -> Path:
        if not (self.folder / name).is_file():
            self._lacks(name)
        return self.folder / name

    def _lacks(self, what: str) -> NoReturn:
        raise InputError(f"{self.name}: this study is of format 1, and has no {what}. Run the study's command again.")
