"""Everybody through their own steps, doing only what the store lacks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

from studies.cohort import Participant
from studies.folder import LANDMARKS, StudyFolder, participant_folder
from studies.inputs import input_digest
from studies.settings import StudySettings
from studies.stages import STAGES
from studies.stages.chain import Chain, compile_solvers, process
from studies.stages.steps import steps_of
from studies.store import Kept, Rows, Store
from studies.tables import joined
from studies.versions import code_version
from studies.workers import Crash, Pool, run_jobs
from tmjlab.errors import InputError, listing
from tmjlab.progress import progress_bar

REPORTED_STAGES = (*STAGES[:2], "mri", *STAGES[2:])


@dataclass(eq=False, slots=True)
class Individual:
    """One person's finished steps."""

    chain: Chain
    done: Mapping[str, Kept]
    flags: list[str] = field(default_factory=list)  # what only a comparison with the others shows
    classified: tuple[str, str] | None = None  # the status and message of the stage that is run for all together

    @property
    def name(self) -> str:
        return self.chain.participant.name

    @property
    def succeeded(self) -> dict[str, Kept]:
        return {step: kept for step, kept in self.done.items() if not kept.failure}

    def rows(self) -> Rows:
        flags = [{"participant": self.name, "stage": "measure", "kind": "flag", "message": each} for each in self.flags]
        return joined([*(kept.rows() for kept in self.done.values()), {"checks": flags} if flags else {}])

    def status(self) -> Iterator[dict[str, object]]:
        """A row for each stage, whose steps may have fared differently."""
        steps, skipped = self.chain.steps, self.chain.participant.skipped_stages
        failed = None  # the first stage that did
        for stage in REPORTED_STAGES:
            own = [step for step in steps if step.stage == stage]
            ran = {step.module for step in own if step.name in self.done}
            kept = [self.done[step.name] for step in own if step.name in self.done]
            left_out = [step for step in own if step.name not in self.done]
            if not own and stage not in self.chain.stages:
                continue
            if not own:
                status, message = "skipped", skipped[stage]
            elif failures := dict.fromkeys(each.failure for each in kept if each.failure):
                status, message, failed = "failed", " ".join(failures), failed or stage
            elif own[0].module not in ran:
                status, message = "skipped", f"Needs {failed}, which failed."
            elif left_out:
                status, message = "ok", f"One joint only, since {failed} failed for the other."
            else:
                status, message = self.classified if stage == "classify" and self.classified else ("ok", "")
            seconds = round(sum(each.seconds for each in kept), 2)
            yield {"participant": self.name, "stage": stage, "status": status, "message": message, "seconds": seconds}


def with_edited_landmarks(people: Sequence[Participant], folder: StudyFolder) -> list[Participant]:
    """Landmarks that were corrected where tmjlab wrote them count."""
    corrected, problems = [], []
    for person in people:
        if folder.edited(written := participant_folder(person.name) / LANDMARKS):
            edited, named = folder.root / written, person.files.get("landmarks")
            if named and not (named.is_file() and named.read_bytes() == edited.read_bytes()):
                problems.append(
                    f"{person.name} has two sets of corrected landmarks, {named} and {edited}. "
                    "Copy the one that you want over the other, or delete the second."
                )
            person = replace(person, files={**person.files, "landmarks": named or edited})
        corrected.append(person)
    if problems:
        raise InputError(listing(problems))
    return corrected


def process_everybody(
    people: Sequence[Participant], stages: tuple[str, ...], settings: StudySettings, store: Store, workers: Pool
) -> list[Individual]:
    digest = cache(input_digest)  # one recording or model may serve everybody
    chains = []
    for person in people:
        steps = steps_of(person, stages)
        digests = {
            name: digest(name, person.files[name]) for step in steps for name in step.files if name in person.files
        }
        code = {step.module: code_version(step.source) for step in steps}
        chains.append(Chain(person, stages, settings, store, digests, code))
    # The longest go first, so that the workers finish together.
    waiting = sorted((chain for chain in chains if chain.progress()[1]), key=lambda chain: -len(chain.steps))
    if waiting:
        _work_through(waiting, workers)
    everybody = []
    for chain in chains:
        done, pending = chain.progress()
        if pending:
            raise InputError(f"The files of {chain.participant.name} changed during the run. Repeat the command.")
        everybody.append(Individual(chain, done))
    _flag_shared_scans(everybody)
    return everybody


def _work_through(waiting: Sequence[Chain], workers: Pool) -> None:
    settings, wanted = waiting[0].settings, {step.stage for chain in waiting for step in chain.steps}
    prepare = partial(compile_solvers, settings) if "contact" in wanted else None
    stages = [stage for stage in REPORTED_STAGES if stage in wanted - {"classify"}]
    with progress_bar(f"Jaws ({', '.join(stages)})", len(waiting)) as advance:
        while waiting:
            unfinished = []
            for chain, crash in run_jobs(process, waiting, workers, prepare, settings.run.time_limit_s):
                if isinstance(crash, Crash):
                    chain.give_up(crash.cause)
                if crash and chain.progress()[1]:
                    unfinished.append(chain)
                else:
                    advance()
            waiting, prepare = unfinished, None


def _flag_shared_scans(everybody: Sequence[Individual]) -> None:
    first: dict[object, str] = {}
    for each in everybody:
        scan = each.chain.digests.get("mandible"), each.chain.participant.label
        if scan[0] and (other := first.setdefault(scan, each.name)) != each.name:
            each.flags.append(f"The mandible is the same file as that of {other}, yet they count as two people.")
