"""Progress on standard error: a bar on a terminal, plain lines anywhere else."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from .wording import visible

if TYPE_CHECKING:
    from rich.progress import Progress

_LINE_EVERY_SECONDS = 10


def say(text: str = "") -> None:
    """Prints a line of progress."""
    print(visible(text), file=sys.stderr, flush=True)


def percent(share: float | None) -> str:
    """Such as "94.0%", or a dash for None."""
    return "-" if share is None else f"{share:.1%}"


def duration(seconds: float) -> str:
    """Such as "40 s", "5 min" or "1.8 h"."""
    if seconds < 100:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class Tracker:
    """Follows phases of known expected length, and corrects the time left by how the work has gone."""

    def __init__(self, expected: Mapping[str, float], bar: Progress | None = None) -> None:
        self._expected, self._bar = expected, bar
        self._done = dict.fromkeys(expected, 0.0)
        self._began = self._last_line = time.monotonic()
        self._task = bar.add_task("", total=1, left="") if bar else None

    def expect(self, phase: str, seconds: float) -> None:
        """Adds a phase that was not known at the start."""
        self._expected = {**self._expected, phase: seconds}

    def skip(self, *phases: str) -> None:
        self._expected = {phase: seconds for phase, seconds in self._expected.items() if phase not in phases}

    def update(self, phase: str, share: float, text: str) -> None:
        if phase not in self._expected:
            return
        self._done[phase] = share * self._expected[phase]
        now, done, total = time.monotonic(), sum(self._done.values()), sum(self._expected.values())
        # The measured pace takes over from the estimate as the work goes on.
        left = f"about {duration((total - done) * (now - self._began + total / 5) / (done + total / 5))} left"
        if self._bar and self._task is not None:
            self._bar.update(self._task, completed=done / total, description=text, left=left)
        elif now - self._last_line >= _LINE_EVERY_SECONDS:
            self._last_line = now
            say(f"{text}; {left}")


@contextmanager
def tracking(expected: Mapping[str, float]) -> Iterator[Tracker]:
    """Shows progress through phases, given the seconds that each should take."""
    if not sys.stderr.isatty():
        yield Tracker(expected)
        return
    # Imported here, since they would slow the first answer of `flowers predict`.
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), "{task.fields[left]}"
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2) as bar:
        yield Tracker(expected, bar)
