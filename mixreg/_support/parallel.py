"""Threads within one fit, joblib across fits, progress bars and interruption."""

import numbers
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_QUIET_SECONDS = 2.0


_WITH_TIME_LEFT = "{l_bar}{bar}| {unit}/{total} [{elapsed} gone, about {remaining} left]"


class WorkerPool:
    """The threads that one call may use, and its links to the user: progress and Ctrl-C."""

    def __init__(
        self, executor: ThreadPoolExecutor | None = None, threads: int = 1, bar: Any = None
    ) -> None:
        self.executor = executor
        self.threads = threads
        self.bar = bar
        self.stopped = threading.Event()

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerPool, ()  # another process works alone, and its backend stops it

    def map(self, function: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
        """Outcomes in the order of the items."""

        def unless_stopped(item: Item) -> Outcome:
            if self.stopped.is_set():
                raise CancelledError
            return function(item)

        self.advance(0)
        if self.executor is None or len(items) < 2:
            return map(unless_stopped, items)
        return self.executor.map(unless_stopped, items)

    def advance(self, done: int = 1, work: float | None = None) -> None:
        """Move the progress bar by so many items. Their `work`, in average items, sets the time."""
        if self.bar is not None:
            self.bar.unit = str(int(self.bar.unit) + done)
            done = done if work is None else work  # type: ignore[assignment]
            self.bar.update(min(done, self.bar.total - self.bar.n) if self.bar.total else done)

    @contextmanager
    def unreported(self) -> Iterator[None]:
        """Meanwhile the bar stands still, for work that repeats what it has counted."""
        bar = self.bar
        self.bar = None
        try:
            yield
        finally:
            self.bar = bar

    def silent(self) -> "WorkerPool":
        """The same threads without the bar, for work that the bar does not count."""
        pool = WorkerPool(self.executor, self.threads)
        pool.stopped = self.stopped
        return pool

    def alone(self) -> "WorkerPool":
        """The same links without the threads, for one of many tasks that run side by side."""
        pool = WorkerPool(bar=self.bar)
        pool.stopped = self.stopped
        return pool


def thread_count(n_jobs: int | None) -> int:
    """Threads for `n_jobs`, read as joblib does."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, numbers.Integral) or isinstance(n_jobs, bool) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a positive integer, or -1 for all cores; got {n_jobs!r}.")
    from joblib import cpu_count  # unlike os.cpu_count, it knows of affinities and quotas

    cores = cpu_count()
    return min(int(n_jobs), 4 * cores) if n_jobs > 0 else max(cores + 1 + int(n_jobs), 1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


class _OneBlasThread:
    """Holds BLAS to one thread while any call runs: no oversubscription, and equal rounding."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _blas().limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()


def _someone_watches() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Workers(NamedTuple):
    """The user's arguments to `working`."""

    n_jobs: int | None
    progress: bool | None


@contextmanager
def working(
    n_jobs: int | None, progress: bool | None, title: str, total: int | None = None
) -> Iterator[WorkerPool]:
    """The workers for the length of one call."""
    threads = thread_count(n_jobs)
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread)
        bar = None
        if progress or (progress is None and _someone_watches()):
            from tqdm import tqdm

            layout = _WITH_TIME_LEFT if total else "{desc}: {n} stages done [{elapsed}]"
            delay = 0 if progress else _QUIET_SECONDS
            options = {"leave": bool(progress), "unit": "0", "miniters": 0, "smoothing": 0}
            bar = tqdm(desc=title, total=total, delay=delay, bar_format=layout, **options)
            stack.enter_context(bar)
        executor = stack.enter_context(ThreadPoolExecutor(threads)) if threads > 1 else None
        pool = WorkerPool(executor, threads, bar)
        stack.callback(pool.stopped.set)
        yield pool


def _run_task(
    function: Callable[[Item, WorkerPool], Outcome], item: Item, pool: WorkerPool
) -> Outcome:
    with one_blas_thread:
        return function(item, pool)


def _backend_chosen() -> bool:
    """Whether the call runs inside joblib.parallel_config(backend=...)."""
    if "joblib" not in sys.modules:
        return False
    from joblib.parallel import ThreadingBackend, get_active_backend

    backend, jobs = get_active_backend(prefer="threads")
    return not isinstance(backend, ThreadingBackend) or jobs not in (None, 1)


def run_tasks(
    function: Callable[[Item, WorkerPool], Outcome],
    items: Sequence[Item],
    pool: WorkerPool,
    n_jobs: int | None,
) -> list[Outcome]:
    """function(item, pool) for independent items, in order, on joblib's active backend.

    With fewer items than threads, the items take turns and each uses all the threads.
    """
    if not _backend_chosen() and (pool.threads == 1 or len(items) < pool.threads):
        return [function(item, pool) for item in items]

    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    streams = get_active_backend(prefer="threads")[0].supports_return_generator
    parallel = Parallel(n_jobs, prefer="threads", return_as="generator" if streams else "list")
    outcomes = []
    for outcome in parallel(delayed(_run_task)(function, item, pool.alone()) for item in items):
        outcomes.append(outcome)
        if pool.bar is not None:  # workers in other processes cannot reach the bar
            due = pool.bar.total * len(outcomes) // len(items)
            pool.advance(max(due - int(pool.bar.unit), 0), max(due - pool.bar.n, 0))
    return outcomes
