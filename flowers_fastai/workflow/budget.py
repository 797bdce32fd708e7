"""Fits each stage of the preset auto to the time that is left, with the test and the export set aside."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from fastai.callback.core import Callback, CancelFitException

from ..runs.records import NO_TIME, Metrics
from .estimate import EXPORT_SECONDS, Estimate
from .steps import Stage

DEFAULT_MINUTES = 10.0
LONG_SECONDS = 40
"""A better model goes to disk before a wait this long."""
_FEWEST_EPOCHS = 3
_CLOSING_SHARE, _GRACE_SHARE = 0.2, 0.04
_OVERTIME_SHARE = 0.25
_STEADYING_SECONDS = 30  # Epochs of a few seconds say little about the machine's pace.
_STUDENT_SHARE = 0.3  # Of the whole budget, the least that teachers leave to their student.
_TEACHING_SHARE = 0.2  # Of the time left, the most that a teacher spends on unlabelled photos.


@dataclass
class Budget:
    deadline: float
    """On the monotonic clock."""
    estimate_for: Callable[[Stage], Estimate]
    minutes: float = DEFAULT_MINUTES
    is_firm: bool = True
    """The user has set it. Otherwise a large test takes longer, and does not cost them the better model."""

    @property
    def left(self) -> float:
        return self.deadline - time.monotonic()

    def fit(self, stage: Stage, results: Metrics, closing: float) -> Stage:
        """The stage as it is, shorter, or skipped. `closing` is what ending with the best model so far would take."""
        closing = self.counted(closing)
        if stage.recipe and stage.name in results.epochs_allowed:
            stage = replace(stage, unlabelled=results.unlabelled_allowed.get(stage.name, 0))
            return stage.lasting(results.epochs_allowed[stage.name])
        if not results.shippable:  # There has to be a model.
            while stage.cheaper and self.cost(stage, closing) > self.left:
                stage = stage.cheaper
            return stage
        if stage.only_with:
            shortest = _longest_first(replace(stage, recipe=stage.only_with))[-1]
            if self.cost(shortest, closing) > self.left:
                return replace(stage, skip=NO_TIME)
        forms, left = [stage], self.left + self._overtime(stage)
        if stage.recipe and not stage.repeats:
            if stage.teacher:
                affordable = _TEACHING_SHARE * self.left / self.estimate_for(stage.teacher).photo_seconds
                stage = replace(stage, unlabelled=max(0, min(stage.unlabelled, int(affordable))))
            forms = _longest_first(stage)
        fitting = (form for form in forms if left > closing and self.cost(form, closing) <= left)
        return next(fitting, replace(stage, skip=NO_TIME))

    def seconds(self, stage: Stage) -> float:
        """Of the stage alone, with its teacher's look at the photos."""
        teaching = self.estimate_for(stage.teacher).teaching(stage.teacher, stage.unlabelled) if stage.teacher else 0.0
        return self.estimate_for(stage).seconds(stage) + teaching

    def cost(self, stage: Stage, closing: float) -> float:
        """The seconds from now to the command's end, if the stage is the last, or is followed only by its student."""
        estimate, seconds = self.estimate_for(stage), self.seconds(stage)
        if stage.only_teaches:
            return seconds + estimate.teaching(stage) + _STUDENT_SHARE * 60 * self.minutes + self.counted(closing)
        return seconds + self.counted(max(closing, estimate.test_and_export(stage)))

    def allows_export(self, best: Stage, before: Stage, is_first: bool) -> bool:
        """Under a limit of size an export is slow, and is not worth it before a shorter stage that may outdate it."""
        weighing = self.estimate_for(best).weighing()
        is_due = self.seconds(before) > max(weighing, LONG_SECONDS) or (is_first and weighing < LONG_SECONDS)
        return is_due and self.left - self.cost(before, 0.0) > weighing + EXPORT_SECONDS

    def stop(self, stage: Stage, closing: float) -> StopAt:
        """For a stage that begins now. A little grace saves a last epoch that is seconds from its end."""
        afterwards = self.cost(stage, closing) - self.seconds(stage)
        end = self.deadline + _GRACE_SHARE * 60 * self.minutes
        if not self.is_firm:
            return StopAt(end - afterwards + self._overtime(stage))
        estimate = self.estimate_for(stage)
        return StopAt(end, afterwards + estimate.calibration(stage), estimate.epochs(stage))

    def _overtime(self, stage: Stage) -> float:
        """Seconds of tuning on stored tokens repay minutes of passing the photos, even if those ran late."""
        repays = stage.by_tokens and stage.recipe and not stage.only_teaches
        return _OVERTIME_SHARE * 60 * self.minutes if repays and not self.is_firm else 0.0

    def counted(self, closing: float) -> float:
        """How much of the test's and the export's seconds the stages have to leave."""
        return closing if self.is_firm else min(closing, _CLOSING_SHARE * 60 * self.minutes)


def _longest_first(stage: Stage) -> list[Stage]:
    """The stage with each number of epochs that is still worth training."""
    assert stage.recipe
    fewest = stage.fewest_epochs or max(_FEWEST_EPOCHS, stage.recipe.epochs // 2)
    return [stage.lasting(epochs) for epochs in range(stage.recipe.epochs, fewest - 1, -1)]


class StopAt(Callback):
    """Ends a fit that runs slower than was estimated, `reserve` seconds before `end`. It keeps its best whole epoch.

    A machine that has slowed down will be slow in the test too, so the reserve grows as the epochs pass `expected`.
    """

    order, ignores_pixels = 67, True

    def __init__(self, end: float, reserve: float = 0.0, expected: Sequence[float] = ()) -> None:
        self._end, self._reserve, self._expected = end, reserve, expected

    def after_batch(self) -> None:
        taken = sum(epoch.seconds for epoch in self.history)
        slowness = (_STEADYING_SECONDS + taken) / (_STEADYING_SECONDS + sum(self._expected[: len(self.history)]))
        if self.training and time.monotonic() + self._reserve * max(1.0, slowness) > self._end:
            raise CancelFitException
