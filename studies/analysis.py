"""The statistics alone, on anybody's table."""

from pathlib import Path

from anatomy.model import LENGTHS
from studies.folder import InputFile, open_study_folder
from studies.inference.groups import group_tables
from studies.inference.pca import component_tables
from studies.measurements import read_measurements
from studies.publishing import Contents, Study, publish
from studies.report.heading import Heading
from studies.settings import StudySettings
from studies.store import Store
from tmjlab.progress import console


def analyse_table(path: Path | str, out: Path | str, settings: StudySettings | None = None) -> Study:
    """Group differences in every numeric column, and the PCA: of the four lengths, or without them of all columns."""
    path, settings = Path(path), settings or StudySettings()
    read = read_measurements(path, settings.statistics)
    for notice in read.left_out:
        console.print(notice)
    sources = [InputFile.of(path)]
    with open_study_folder(Path(out), ["stats"]) as folder:
        tables = group_tables([(read.table, read.measures)], settings.statistics)
        tables |= component_tables(read.table, LENGTHS if set(LENGTHS) <= set(read.measures) else read.measures)
        if not read.excluded.empty:
            tables["exclusions"] = read.excluded
        heading = Heading(("stats",), read.generated, False, read.left_out)
        contents = Contents(tables, read.table.drop_duplicates("participant"), heading, settings, sources=sources)
        return publish(folder, Store(folder.root), contents)
