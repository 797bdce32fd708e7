"""The steps that a plan is made of."""

from dataclasses import dataclass, replace

from ..settings.fields import Settings
from ..support.wording import counted
from ..training.outputs import KNOWN_PHOTOS
from ..training.recipes import Recipe


@dataclass(frozen=True)
class Stage:
    """One fit, which leaves a model in the run."""

    name: str
    settings: Settings
    """Its model and its loaders."""
    recipe: Recipe | None = None
    """None for a head that is solved directly on frozen features."""
    start: str | None = None
    """The stage whose weights it starts from. None is the backbone that the run starts from."""
    fresh_head: bool = False
    repeats: str | None = None
    """The stage that it trains again, on the validation photos too. It keeps that stage's calibration."""
    prepares: str | int | None = None
    """Where a later stage unfreezes, so that the frozen layers' output there is kept on the way."""
    known_photos: int = KNOWN_PHOTOS
    """How many training photos the check for unknown ones compares with."""
    tries_mirror: bool = False
    rivals: tuple[Settings, ...] = ()
    """Other models, among which cross-validation chooses."""
    cheaper: Stage | None = None
    """What to do in its place, if time is short."""
    by_tokens: bool = False
    """Its photos pass by way of the stored tokens that enter the last block. A recipe then trains that block alone."""
    only_with: Recipe | None = None
    """The tuning on its tokens that has to follow, for its pass over the photos to be of any use."""
    fewest_epochs: int | None = None
    """With time for fewer, it is skipped. By default, half of its recipe's."""
    teacher: Stage | None = None
    unlabelled: int = 0
    """How many photos without labels it learns from, with its teacher's answers."""
    only_teaches: bool = False
    """It is too large to ship, so it has to leave time for a student."""
    summary: str = ""
    """What to tell the user, in place of the recipe."""
    skip: str | None = None
    """Why it is not to be run."""

    def __str__(self) -> str:
        unlabelled = f", with {counted(self.unlabelled, 'unlabelled photo')}" if self.unlabelled else ""
        return (self.summary or str(self.recipe)) + unlabelled

    def lasting(self, epochs: int) -> Stage:
        """With that many epochs, and no more augmented views than pay off in them."""
        assert self.recipe
        return replace(
            self, recipe=replace(self.recipe, epochs=epochs, views=min(self.recipe.views, max(1, epochs // 3)))
        )


@dataclass(frozen=True)
class Search:
    """Trials that each start as `trial` does, with a recipe that Optuna suggests."""

    name: str
    trials: int
    trial: Stage
    skip: str | None = None

    def __str__(self) -> str:
        return f"{counted(self.trials, 'trial')} of {counted(self.trial.settings.trial_epochs, 'epoch')}"


Step = Stage | Search
