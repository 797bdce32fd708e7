"""What a run does, as a list of steps. The list follows from the settings and from the results so far."""

from dataclasses import dataclass, replace
from typing import Any

from ..backbones.network import Network
from ..runs.records import BEST_OPTUNA, FEATURE_EXTRACT, FINETUNED, REFIT, SEARCH, Metrics
from ..settings.fields import Experiment
from ..support.wording import counted
from ..training import recipes
from ..training.recipes import Recipe

# Stands in for the search's result until there is one.
_TYPICAL_TRIAL: dict[str, Any] = {"lr_fc": 1e-3, "lr_backbone": 1e-4, "dropout": 0.4, "unfreeze_from": "layer3"}


@dataclass(frozen=True)
class Stage:
    """One fit, which leaves a model in the run."""

    name: str
    recipe: Recipe
    start: str | None = None
    """The stage whose weights it starts from. None is the backbone that the run starts from."""
    fresh_head: bool = False
    repeats: str | None = None
    """The stage that it trains again, on the validation photos too. It keeps that stage's calibration."""
    prepares: str | int | None = None
    """Where a later stage unfreezes, so that the frozen layers' output there is kept on the way."""
    summary: str = ""
    """What to tell the user, while the recipe is only a guess."""
    skip: str | None = None
    """Why it is not to be run."""

    def __str__(self) -> str:
        return self.summary or str(self.recipe)


@dataclass(frozen=True)
class Search:
    """Trials that each start as `trial` does, with a recipe that Optuna suggests."""

    name: str
    trials: int
    trial: Stage
    skip: str | None = None

    def __str__(self) -> str:
        return f"{counted(self.trials, 'trial')} of {counted(self.trial.recipe.epochs, 'epoch')}"


Step = Stage | Search


def plan(settings: Experiment, network: Network, results: Metrics) -> list[Step]:
    """Every step, done or not. `network` is the backbone, whose kind decides the rates."""
    head = Stage(FEATURE_EXTRACT, recipes.feature_extraction(settings, network))
    later: list[Step] = []
    if settings.finetune_epochs:
        later.append(tuning := Stage(FINETUNED, recipes.fine_tuning(settings, network), start=head.name))
        head = replace(head, prepares=tuning.recipe.unfreeze_from if tuning.recipe.views else None)
    if settings.trials:
        later += _search_and_retrain(settings, head.name, results)
    if (enough := settings.good_enough) and any(results.score_of(stage) >= enough for stage in results.stages):
        later = [replace(step, skip=f"validation has reached {enough:.1%}") for step in later]
    steps = [head, *later]
    return [*steps, _refit(steps, results)] if settings.refit else steps


def _search_and_retrain(settings: Experiment, start: str, results: Metrics) -> list[Step]:
    trial = Stage("trial", recipes.from_trial(settings, _TYPICAL_TRIAL), start, settings.search_head == "fresh")
    found = results.search
    recipe = recipes.from_trial(settings, found.best_params if found else _TYPICAL_TRIAL, retrain=True)
    retrain = replace(trial, name=BEST_OPTUNA, recipe=recipe)
    if not found:
        skip = "the search has no result" if SEARCH in results.skipped else None
        retrain = replace(retrain, summary=f"{counted(recipe.epochs, 'epoch')} with the best trial's values", skip=skip)
    return [Search(SEARCH, settings.trials, trial), retrain]


def _refit(steps: list[Step], results: Metrics) -> Stage:
    """Until the other steps are done, the last is taken to win."""
    stages = {step.name: step for step in steps if isinstance(step, Stage)}
    is_settled = all(results.has_done(step.name) for step in steps)
    winner = stages[results.best_stage() if is_settled else list(stages)[-1]]
    summary = "the winning stage again, on the validation photos too"
    return replace(winner, name=REFIT, repeats=winner.name, prepares=None, summary=summary, skip=None)
