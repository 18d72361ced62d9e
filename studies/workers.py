"""Run jobs on this computer or on a Dask cluster. Each job has a process to itself, so that it fails alone."""

import os
import pickle
import signal
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import cloudpickle
from threadpoolctl import threadpool_limits

from studies.isolation import Answer, Call, Crash, dismiss, run_isolated
from tmjlab.errors import SolverError

if TYPE_CHECKING:
    from studies.cluster import Cluster

__all__ = ["Crash", "Pool", "default_workers", "open_workers", "run_jobs"]

# A number of local processes, None for the default number, a Dask scheduler's address, or workers that are open.
type Pool = int | str | Processes | Cluster | None

MAX_DEFAULT_WORKERS = 8
BYTES_PER_WORKER = 2e9  # at the peak of a joint's solve


def default_workers() -> int:
    from dask.system import CPU_COUNT  # heeds affinity and a container's quota

    memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(1, min(CPU_COUNT, MAX_DEFAULT_WORKERS, int(memory_bytes / BYTES_PER_WORKER)))


class Processes:
    """Children of this process. They outlast a list of jobs, so that the next list need not wait for their imports."""

    def __init__(self, count: int | None) -> None:
        self.count = count
        self.batch = ""  # empty while there are none

    def answers(self, calls: Sequence[Call], time_limit_s: float | None) -> Generator[tuple[int, Answer]]:
        """Each call's number and its answer, as they finish."""
        batch = self.batch = self.batch or uuid.uuid4().hex

        def answer(call: Call) -> Answer:
            return run_isolated(batch, cloudpickle.dumps(call), time_limit_s)

        count = 1 if len(calls) == 1 else self.count or default_workers()
        # PETSc makes SIGPIPE fatal, and writing to a child that has just died would then end this process.
        with ThreadPoolExecutor(
            count, initializer=signal.pthread_sigmask, initargs=(signal.SIG_BLOCK, {signal.SIGPIPE})
        ) as threads:
            try:
                running = {threads.submit(answer, call): number for number, call in enumerate(calls)}
                for future in as_completed(running):
                    yield running.pop(future), future.result()
            except BaseException:
                threads.shutdown(wait=False, cancel_futures=True)
                self.stop()
                raise

    def stop(self) -> None:
        """Free their memory. Later jobs get new ones."""
        dismiss(self.batch)
        self.batch = ""


@contextmanager
def open_workers(workers: Pool) -> Iterator["Processes | Cluster"]:
    """Workers for several calls of `run_jobs`. Nothing starts before the first job."""
    opened: Processes | Cluster
    if isinstance(workers, str):
        from studies import cluster  # Dask takes half a second to load

        opened = cluster.Cluster(workers)
    elif isinstance(workers, int | None):
        opened = Processes(workers)
    else:
        yield workers
        return
    try:
        yield opened
    finally:
        opened.stop()


def run_jobs[Job, Result](
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    workers: Pool,
    prepare: Callable[[], None] | None = None,
    time_limit_s: float | None = None,
) -> Iterator[tuple[Job, Result | Crash]]:
    """Yield results as they finish. `prepare` runs once before any job, to fill caches that workers would race on.

    A job whose process dies is tried once more. A single local job without a time limit starts no process.
    """
    if not jobs:
        return
    with open_workers(workers) as opened:
        if len(jobs) == 1 and isinstance(opened, Processes) and not opened.batch and time_limit_s is None:
            with threadpool_limits(1):
                result = work(jobs[0])
            yield jobs[0], result
            return
        if prepare:
            ((_, prepared),) = opened.answers([prepare], None)
            if isinstance(crash := _result(prepared), Crash):
                raise SolverError(f"The solvers could not be prepared. {crash.cause}")
        with closing(opened.answers([partial(work, job) for job in jobs], time_limit_s)) as answers:
            for number, answer in answers:
                yield jobs[number], _result(answer)


def _result(answer: Answer) -> Any:
    if isinstance(answer, Crash):
        return answer
    result, raised = pickle.loads(answer)
    if raised:
        raise raised
    return result
