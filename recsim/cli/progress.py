"""Progress on standard error: bars on a terminal, plain lines in a cron log."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from recsim.cli.output import say
from recsim.runtime.progress import Progress, compiler_log, log, watching


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def narrating(*, stages: bool = True) -> Iterator[None]:
    """Show the library's log: its warnings, and with `stages` each stage as it goes."""
    handler = _Lines()
    log.addHandler(handler)
    log.setLevel(logging.INFO if stages else logging.WARNING)
    compiler_log.setLevel(logging.INFO)
    try:
        with _bars() if stages and sys.stderr.isatty() else nullcontext():
            yield
    finally:
        log.removeHandler(handler)


@contextmanager
def _bars() -> Iterator[None]:
    from rich import progress as rich
    from rich.console import Console

    bars = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    tasks: dict[str, Any] = {}

    def draw(progress: Progress) -> None:
        if progress.stage not in tasks:
            tasks[progress.stage] = bars.add_task(progress.stage, total=None)
        if progress.seconds is not None:
            bars.remove_task(tasks.pop(progress.stage))
        elif progress.share_done:
            bars.update(tasks[progress.stage], total=1, completed=progress.share_done)

    with bars, watching(draw):
        yield
