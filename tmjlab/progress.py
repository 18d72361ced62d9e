"""Progress on standard error: a live bar in a terminal or notebook, and a line for each fifth in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

# Users' names pass through here, so nothing is read as markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress_bar(description: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each of `total` steps."""
    live = console.is_terminal or console.is_jupyter
    columns = TextColumn(description), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, disable=not live) as bar:
        bar.add_task(description, total=total)
        task = bar.tasks[0]

        def advance() -> None:
            bar.advance(task.id)
            done = int(task.completed)
            if not live and 5 * done // total > 5 * (done - 1) // total:
                console.print(f"{description}: {done}/{total}")

        yield advance
