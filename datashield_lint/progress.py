"""Progress and notes on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from datashield_lint.escaping import log_text

_SECONDS_BETWEEN_LOG_LINES = 15


def note(message: str) -> None:
    """A message may quote file names, so each of its lines is escaped."""
    print(*map(log_text, message.split("\n")), sep="\n", file=sys.stderr, flush=True)


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar on a terminal, or logs an occasional line elsewhere."""
    if not sys.stderr.isatty():
        yield _log_lines(description, total)
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda steps: bar.advance(task, steps)


def _log_lines(description: str, total: int | None) -> Callable[[int], None]:
    started = logged = time.monotonic()
    done = 0

    def advance(steps: int) -> None:
        nonlocal done, logged
        done += steps
        now = time.monotonic()
        if done in (0, total) or now - logged < _SECONDS_BETWEEN_LOG_LINES:
            return
        logged = now
        if total is None:
            note(f"{description}: {done:,}")
        else:
            left = timedelta(seconds=round((now - started) * (total - done) / done))
            note(f"{description}: {done:,}/{total:,}, about {left} left")

    return advance
