"""Run jobs on Dask, on this computer or on a cluster. Each job has a process to itself, so that it fails alone."""

import logging
import pickle
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import cloudpickle
from threadpoolctl import threadpool_limits

from studies.isolation import Crash, dismiss, run_isolated
from tmjlab.errors import InputError, SolverError
from tmjlab.progress import console

if TYPE_CHECKING:
    from distributed import Client, Future

__all__ = ["Crash", "Pool", "default_workers", "run_jobs"]

type Pool = int | str  # a number of local processes, or the address of a Dask scheduler

MAX_DEFAULT_WORKERS = 8
CONNECT_LIMIT_S = 10


def default_workers() -> int:
    from dask.system import CPU_COUNT  # heeds affinity and a container's quota

    return min(CPU_COUNT, MAX_DEFAULT_WORKERS)


def run_jobs[Job, Result](
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    workers: Pool,
    prepare: Callable[[], None] | None = None,
    time_limit_s: float | None = None,
) -> Iterator[tuple[Job, Result | Crash]]:
    """Yield results as they finish. `prepare` runs once before any job, to fill caches that workers would race on.

    A job whose process dies is tried once more. A single local job without a time limit runs in this process.
    """
    if not jobs:
        return
    if len(jobs) == 1 and isinstance(workers, int) and time_limit_s is None:
        with threadpool_limits(1):
            result = work(jobs[0])
        yield jobs[0], result
        return
    from distributed import as_completed

    batch = uuid.uuid4().hex
    with _client(workers, batch) as client:

        def submit(number: int, call: Callable[[], object], limit_s: float | None) -> "Future":
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")  # a fold of the classifier holds every jaw
                arguments = batch, cloudpickle.dumps(call), limit_s
                return client.submit(run_isolated, *arguments, key=f"tmjlab-{batch}-{number}", priority=-number)

        if prepare and isinstance(crash := _result(submit(-1, prepare, None)), Crash):
            raise SolverError(f"The solvers could not be prepared. {crash.cause}")
        waiting, finished = enumerate(jobs), as_completed(loop=client.loop)
        running: dict[Future, Job] = {}
        while True:
            # Only a few jobs wait at the scheduler, whose workers may come and go.
            room = 2 * max(1, sum(client.nthreads().values())) - len(running)
            for number, job in islice(waiting, max(0, room)):
                finished.add(future := submit(number, partial(work, job), time_limit_s))
                running[future] = job
            if not running:
                return
            yield running.pop(future := next(finished)), _result(future)


def _result(future: "Future") -> Any:
    from distributed import KilledWorker

    try:
        answer = future.result()
    except KilledWorker:
        return Crash("Several Dask workers died while they held this job. Give them more memory or time.")
    except ImportError as error:
        raise InputError(f"A Dask worker lacks tmjlab ({error}). Start it with ./run dask worker.") from error
    if isinstance(answer, Crash):
        return answer
    result, raised = pickle.loads(answer)
    if raised:
        raise raised
    return result


@contextmanager
def _client(workers: Pool, batch: str) -> Iterator["Client"]:
    from distributed import Client
    from distributed.comm import CommClosedError

    with ExitStack() as stack:
        if isinstance(workers, int):
            client = stack.enter_context(Client(stack.enter_context(_local_cluster(workers)), set_as_default=False))
        else:
            try:
                client = stack.enter_context(Client(workers, timeout=CONNECT_LIMIT_S, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(
                    f"{workers}: no Dask scheduler answers there. Give the address that `dask scheduler` printed."
                ) from error
            if not client.nthreads():
                console.print(f"Waiting for a worker to join {workers}")
        try:
            yield client
        except Exception as error:
            if client.status == "running" and not isinstance(error, CommClosedError | CancelledError):
                raise
            raise SolverError("The Dask scheduler was lost. Start it again, and repeat the command.") from error
        finally:
            with suppress(OSError):  # a worker that cannot be reached ends its idle children by itself
                if client.status == "running":
                    client.run(dismiss, batch, on_error="ignore")


@contextmanager
def _local_cluster(processes: int) -> Iterator[object]:
    """The scheduler and a worker live in this process, and take no job through any port.

    Dask always opens two HTTP ports for its diagnostics. They are bound to loopback, and serve nothing.
    """
    import dask
    from distributed import Scheduler, SpecCluster, Worker
    from distributed.comm.inproc import global_manager

    global_manager._ip = "127.0.0.1"  # only a label, for which Dask would look up a route to the internet
    private = {"protocol": "inproc", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    quiet: dict[str, object] = {
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
        "distributed.scheduler.worker-ttl": None,  # a laptop may sleep
        "distributed.worker.profile.enabled": False,
        "distributed.admin.tick.interval": "1s",
        "distributed.admin.system-monitor.interval": "10s",
    }
    with (
        dask.config.set(quiet),
        SpecCluster(
            scheduler={"cls": Scheduler, "options": private},
            workers={"local": {"cls": Worker, "options": private | {"nthreads": processes, "memory_limit": 0}}},
            silence_logs=logging.ERROR,
        ) as cluster,
    ):
        yield cluster
