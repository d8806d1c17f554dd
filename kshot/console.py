"""Progress bars and notes, on standard error."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from kshot.trainer.progress import OnProgress, Progress

_SHOWN = ("loss", "mlm_loss", "accuracy", "dev")
_SECONDS_BETWEEN_LOG_LINES = 15

# Markup is off because messages quote users' text. Under torchrun, only the first rank speaks.
console = Console(
    stderr=True,
    markup=False,
    emoji=False,
    highlight=False,
    soft_wrap=True,
    quiet="TORCHELASTIC_RUN_ID" in os.environ and os.environ["RANK"] != "0",
)


def note(message: str) -> None:
    console.print(message)


@contextmanager
def showing_progress() -> Iterator[OnProgress]:
    """A bar with the time left on a terminal, and the same as occasional lines in a log."""
    display = bars.Progress(
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        bars.TextColumn("{task.fields[figures]}"),
        console=console,
        speed_estimate_period=600,
        disable=not console.is_terminal,
    )
    last_line = time.monotonic()
    latest: dict[str, float] = {}

    def show(progress: Progress) -> None:
        nonlocal last_line
        if not display.tasks or display.tasks[0].description != progress.activity:
            latest.clear()
            for finished in display.task_ids:
                display.remove_task(finished)
            display.add_task(progress.activity, True, progress.total, progress.done, figures="")
        latest.update(progress.figures)
        figures = "  ".join(f"{name} {latest[name]:.3f}" for name in _SHOWN if name in latest)
        task = display.tasks[0]
        display.update(task.id, completed=progress.done, figures=figures)
        if display.disable and time.monotonic() - last_line > _SECONDS_BETWEEN_LOG_LINES:
            last_line = time.monotonic()
            left = f"{task.time_remaining:.0f} s left" if task.time_remaining else ""
            note(f"{progress.activity} {progress.done}/{progress.total or '?'}  {figures}  {left}")

    display.start()
    try:
        yield show
    finally:
        display.live.stop()
