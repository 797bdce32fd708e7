"""What one tab of the labelling page remembers. Its answers are not among that: they are on disk."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..support.errors import FlowersError
from ..workflow.label_check import Suspect
from ..workflow.labeller import Labeller, Question


@dataclass
class Pages:
    """The photos of each view. They stay in place while they are answered; None is a page still to be chosen."""

    questions: list[Question] | None = None
    suspects: list[Suspect] | None = None
    duplicates: list[list[Path]] | None = None


@dataclass
class Session:
    labeller: Labeller
    pages: Pages = field(default_factory=Pages)
    at_random: bool = False
    """The next page of questions is to measure the guesses."""
    ignores_given_labels: bool = False
    problem: str = ""
    """Why the last change failed."""
    _earlier_pages: list[Pages] = field(default_factory=list)
    _edition: int = 0

    def key(self, *parts: object) -> str:
        """For a widget that shows the table. It changes, which resets the widget, when the page does."""
        return "-".join(map(str, (self._edition, *parts)))

    def do(self, change: Callable[..., None], *arguments: Any) -> bool:
        """Changes the table through the labeller, and notes the page for `undo`. False if that failed."""
        try:
            change(*arguments)
        except (FlowersError, OSError) as error:
            self.problem = f"Not saved: {error}"
            self.refresh()
            return False
        self._earlier_pages += [self.pages] * (self.labeller.undoable - len(self._earlier_pages))
        return True

    def do_and_turn(self, change: Callable[..., None], *arguments: Any) -> None:
        """As `do`, and goes on to new photos."""
        if self.do(change, *arguments):
            self.turn()

    def turn(self, at_random: bool = False) -> None:
        """Has every view choose its photos anew."""
        self.pages, self.at_random = Pages(), at_random
        self.refresh()

    def undo(self) -> None:
        """Takes back the last change, and returns to the photos on which it was made."""
        if self._earlier_pages and self.do(self.labeller.undo):
            self.pages = self._earlier_pages.pop()
            self.refresh()

    def refresh(self) -> None:
        """Has the widgets show what the table holds."""
        self._edition += 1
