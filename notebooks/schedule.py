"""How long the course trains. Every notebook reads SCHEDULE, so choose it here, in the last line."""

from typing import NamedTuple


class Schedule(NamedTuple):
    """The defaults are the course's own values."""

    run: str
    data: str = "flowers102"
    size: int = 224
    views: int = 0
    """Augmented copies of each photo that the epochs take turns with. With 0, each epoch has fresh ones."""
    head_epochs: int = 20
    tune_epochs: int = 30
    trials: int = 20
    wider_trials: int = 20
    trial_epochs: int = 5
    retrain_epochs: int = 30
    retrain_views: int = 0


FULL = Schedule("../exports/course-full")  # Hours on two cores.
LAPTOP = Schedule(
    "../exports/course-laptop",
    views=2,
    tune_epochs=3,
    trials=3,
    wider_trials=8,
    trial_epochs=2,
    retrain_epochs=14,
    retrain_views=4,
)
# Synthetic flowers, only to see it run.
DEMO = Schedule(
    "../exports/course-demo",
    data="demo",
    size=64,
    views=2,
    head_epochs=4,
    tune_epochs=1,
    trials=2,
    wider_trials=2,
    trial_epochs=1,
    retrain_epochs=1,
)

SCHEDULE = LAPTOP
