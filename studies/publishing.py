"""The end of a run: the tables, the pages that have changed, and the record of what went into them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched
from pathlib import Path

import pandas as pd

from studies.folder import InputFile, StudyFolder, StudyRecord, participant_folder
from studies.individuals import Individual
from studies.report.heading import Heading
from studies.results import PersonResults
from studies.settings import StudySettings
from studies.store import Kept, Output, Rows, Store, key_of
from studies.tables import joined
from studies.versions import code_version, library_versions, require_code
from studies.workers import Crash, Pool, run_jobs
from tmjlab.errors import SolverError
from tmjlab.files import sha256
from tmjlab.progress import console, progress_bar
from tmjlab.settings import list_constants
from tmjlab.tables import write_table

# Imported only by whoever writes a page, since drawing takes a second to load.
COHORT_PAGE, PERSON_PAGE = "studies.report.page", "studies.report.person"
PAGES_PER_JOB = 20  # which cost as much as the imports of one more process
CLASSIFIER_ROWS = ("predictions", "saliency_regions", "saliency_people")
PAGE_ROWS = ("status", "checks", "morphometrics", "joint_forces", "muscle_forces", "contact", "nutrients", "mri")


@dataclass(frozen=True, eq=False)
class Study:
    folder: Path
    tables: Mapping[str, pd.DataFrame]  # under their file names, without .csv
    computed: Sequence[tuple[str, str]] = ()  # what was not kept from an earlier run: (participant or "", step)

    @property
    def failures(self) -> pd.DataFrame:
        status = self.tables.get("status", pd.DataFrame(columns=["participant", "status"]))
        return status[status["status"] == "failed"]


@dataclass(frozen=True, eq=False)
class Contents:
    tables: Mapping[str, pd.DataFrame]
    people: pd.DataFrame
    heading: Heading
    settings: StudySettings
    everybody: Sequence[Individual] = ()
    results: Mapping[str, Kept] = field(default_factory=dict)  # of the whole cohort
    sources: Sequence[InputFile] = ()  # inputs that belong to no one person
    spared: Sequence[Path] = ()  # folders of the store that are not results, and are still of use


@dataclass(frozen=True, eq=False)
class _Page:
    owner: tuple[str, str]  # the participant or "", and the step
    key: str
    module: str
    code: str  # the module's version, as the run began
    write: Callable[[Path], None]  # into a folder that stands for the study's


def publish(folder: StudyFolder, store: Store, contents: Contents, workers: Pool = 1) -> Study:
    tables = contents.tables
    if contents.heading.generated_jaws:
        tables = {name: table.assign(source="generated") for name, table in tables.items()}
    for name, table in tables.items():
        write_table(table, folder.draft / f"{name}.csv")
    kept = {(each.name, step): done for each in contents.everybody for step, done in each.done.items()}
    kept |= {("", name): result for name, result in contents.results.items()}
    try:
        kept |= _kept_pages([_cohort_page(contents, tables, folder.draft), *_person_pages(contents)], store, workers)
    except Exception:  # a fault in the report must not cost the tables
        _put_in_place(folder, contents, list(kept.values()))
        raise
    _put_in_place(folder, contents, list(kept.values()))
    store.retain({*(each.folder for each in kept.values()), *contents.spared})
    return Study(folder.root, tables, [name for name, each in kept.items() if each.fresh])


def _kept_pages(pages: Sequence[_Page], store: Store, workers: Pool) -> dict[tuple[str, str], Kept]:
    kept = {page.owner: found for page in pages if (found := store.find(page.key))}
    if waiting := [page for page in pages if page.owner not in kept]:
        with progress_bar("Pages", len(waiting)) as advance:
            for batch, crash in run_jobs(partial(_keep_pages, store), list(batched(waiting, PAGES_PER_JOB)), workers):
                for page in batch:
                    if not (found := store.find(page.key)):
                        whose = page.owner[0] or "the cohort"
                        raise SolverError(f"The page of {whose} was not written. {(crash or Crash()).cause}")
                    kept[page.owner] = found
                    advance()
    return kept


def _keep_pages(store: Store, pages: Sequence[_Page]) -> None:
    for page in pages:
        with store.adding(page.key) as draft:
            page.write(draft.files)
            require_code(page.code, page.module)


def _cohort_page(contents: Contents, tables: Mapping[str, pd.DataFrame], written: Path) -> _Page:
    context = contents.people, contents.heading, contents.settings

    def write(out: Path) -> None:
        from studies.report.page import write_report

        write_report(tables, *context, out)

    digests = {path.name: sha256(path) for path in sorted(written.iterdir())}  # quicker to hash than the tables
    code = code_version(COHORT_PAGE)
    return _Page(("", "report"), key_of(code, digests, context), COHORT_PAGE, code, write)


def _person_pages(contents: Contents) -> Iterator[_Page]:
    """A page holds nothing of other people, so one person's change does not rebuild the rest."""
    scored: dict[str, Rows] = {}
    for name in sorted(contents.tables.keys() & CLASSIFIER_ROWS):
        for row in contents.tables[name].to_dict("records"):
            scored.setdefault(row["participant"], {}).setdefault(name, []).append(row)
    maps: dict[Path, dict[str, Output]] = {}
    for result in contents.results.values():
        for name, output in result.files.items():
            maps.setdefault(Path(*Path(name).parts[:2]), {})[name] = output
    code, heading = code_version(PERSON_PAGE), contents.heading
    common = key_of(code, replace(heading, notices=()), contents.settings.protocol, contents.settings.classifier)
    people = {person["participant"]: person for person in contents.people.to_dict("records")}
    for each in contents.everybody:
        person = people[each.name]
        status = [{name: value for name, value in row.items() if name != "seconds"} for row in each.status()]
        rows, outputs = {"status": status} | scored.get(each.name, {}), maps.get(participant_folder(each.name), {})
        steps = [kept.folder.name for kept in each.done.values()]
        key = key_of(common, person, rows, steps, each.flags, [file.sha256 for file in outputs.values()])
        write = partial(_write_person_page, each, person, rows, outputs, heading)
        yield _Page((each.name, "page"), key, PERSON_PAGE, code, write)


def _write_person_page(
    each: Individual, person: Mapping[str, object], rows: Rows, maps: Mapping[str, Output], heading: Heading, out: Path
) -> None:
    """`rows` and `maps` are those that the person's own steps do not give."""
    from studies.report.person import write_person_page

    own, settings = participant_folder(each.name), each.chain.settings
    outputs = {name: output for kept in each.done.values() for name, output in kept.files.items()} | dict(maps)
    files = {Path(name).relative_to(own).as_posix(): output.path for name, output in outputs.items()}
    results = PersonResults(each.name, {step: kept.folder for step, kept in each.succeeded.items()}, files, settings)
    rows = joined([{name: [] for name in PAGE_ROWS + CLASSIFIER_ROWS}, each.rows(), rows])
    write_person_page(results, person, rows, heading, settings, out / own)


def _put_in_place(folder: StudyFolder, contents: Contents, kept: Sequence[Kept]) -> None:
    chains = [each.chain for each in contents.everybody]
    constants = list_constants(contents.settings)
    record = StudyRecord(
        stages=list(folder.stages),
        settings=contents.settings.model_dump(mode="json"),
        versions=library_versions(),
        code={module: version for chain in chains for module, version in chain.code.items()},
        seeds={each.key: each.value for each in constants if each.key.endswith("seed") and isinstance(each.value, int)},
        sources=list(contents.sources),
        inputs={
            chain.participant.name: {
                column: InputFile(path=str(chain.participant.files[column]), sha256=digest)
                for column, digest in chain.digests.items()
            }
            for chain in chains
        },
        results={
            each.name: {step: done.folder.name for step, done in each.succeeded.items()} for each in contents.everybody
        },
    )
    inputs = [path for chain in chains for path in chain.participant.files.values()]
    inputs += [Path(source.path) for source in contents.sources]
    if archive := folder.publish(record, inputs, {name: file for each in kept for name, file in each.files.items()}):
        console.print(f"The earlier study had results or edits that this run does not renew. It is now in {archive}")
