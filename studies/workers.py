"""Run one job a person in separate processes, so that a crash in a native solver fails that person alone."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass

import loky
from threadpoolctl import threadpool_limits

# The people are the parallel work. Threads inside each worker would only fight over the same cores.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "LP_NUM_THREADS"), "1"
)
MAX_DEFAULT_WORKERS = 8
MAX_WORKER_GROWTH_BYTES = 2 * 10**9


@dataclass(frozen=True)
class Crash:
    """The worker died before it could answer."""


def default_workers() -> int:
    return min(int(loky.cpu_count()), MAX_DEFAULT_WORKERS)


def _allow_growth() -> None:
    """loky replaces a worker that grows by 300 MB, which one joint's factorisation can do without any leak."""
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = MAX_WORKER_GROWTH_BYTES


def run_jobs[Job, Result](
    work: Callable[[Job], Result], jobs: Sequence[Job], workers: int, prepare: Callable[[], None] | None = None
) -> Iterator[tuple[Job, Result | Crash]]:
    """Yield results as they finish. `prepare` runs once before any job, to fill caches that workers would race on."""
    if len(jobs) == 1:
        with threadpool_limits(1):
            result = work(jobs[0])
        yield jobs[0], result
        return

    def new_worker() -> loky.ProcessPoolExecutor:
        # A pool of one: in a shared pool, one death would break everybody's running job.
        return loky.ProcessPoolExecutor(max_workers=1, env=ONE_THREAD, initializer=_allow_growth)

    waiting = deque(jobs)
    idle = [new_worker() for _ in range(min(workers, len(jobs)))]
    busy: dict[Future[Result], tuple[Job, loky.ProcessPoolExecutor]] = {}
    try:
        if prepare:
            idle[0].submit(prepare).result()
        while waiting or busy:
            while waiting and idle:
                job, worker = waiting.popleft(), idle.pop()
                busy[worker.submit(work, job)] = job, worker
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                job, worker = busy.pop(future)
                crashed = isinstance(future.exception(), loky.BrokenProcessPool)
                idle.append(new_worker() if crashed else worker)
                yield job, Crash() if crashed else future.result()
    finally:
        for _, worker in busy.values():
            worker.shutdown(kill_workers=True)
        for worker in idle:
            worker.shutdown()
