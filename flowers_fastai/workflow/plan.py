"""What a run does, as a list of steps. The list follows from the settings and from the results so far."""

from dataclasses import replace
from typing import Any

from ..backbones.network import Network
from ..runs.records import BEST_OPTUNA, FEATURE_EXTRACT, FINETUNED, REFIT, SEARCH, STUDENT_STAGES, Metrics
from ..settings.fields import Settings
from ..support.wording import counted
from ..training import recipes
from .ladder import ladder
from .size_limit import within_limit
from .steps import Search, Stage, Step

# Stands in for the search's result until there is one.
_TYPICAL_TRIAL: dict[str, Any] = {"lr_fc": 1e-3, "lr_backbone": 1e-4, "dropout": 0.4, "unfreeze_from": "layer3"}


def plan(settings: Settings, network: Network, results: Metrics) -> list[Step]:
    """Every step, done or not. `network` is the backbone, whose kind decides the rates."""
    steps: list[Step] = [*(_auto if settings.preset == "auto" else _three_stages)(settings, network, results)]
    return [*steps, _refit(steps, results, settings.refit_all)] if settings.refits and not results.data.folds else steps


def _auto(settings: Settings, network: Network, results: Metrics) -> list[Stage]:
    if not results.max_mb:
        return ladder(settings, network, results)
    # The ladder climbs by its own results, whatever a small network has reached.
    own = {name: stage for name, stage in results.stages.items() if name not in STUDENT_STAGES}
    return within_limit(ladder(settings, network, results.model_copy(update={"stages": own})), settings, results)


def _three_stages(settings: Settings, network: Network, results: Metrics) -> list[Step]:
    head = Stage(FEATURE_EXTRACT, settings, recipes.feature_extraction(settings, network))
    later: list[Step] = []
    if settings.finetune_epochs:
        later.append(Stage(FINETUNED, settings, tuning := recipes.fine_tuning(settings, network), start=head.name))
        head = replace(head, prepares=tuning.unfreeze_from if tuning.views else None)
    if settings.trials:
        later += _search_and_retrain(settings, head.name, results)
    if (enough := settings.good_enough) and any(results.score_of(stage) >= enough for stage in results.stages):
        later = [replace(step, skip=f"validation has reached {enough:.1%}") for step in later]
    return [head, *later]


def _search_and_retrain(settings: Settings, start: str, results: Metrics) -> list[Step]:
    trial = Stage(
        "trial", settings, recipes.from_trial(settings, _TYPICAL_TRIAL), start, settings.search_head == "fresh"
    )
    found = results.search
    recipe = recipes.from_trial(settings, found.best_params if found else _TYPICAL_TRIAL, retrain=True)
    retrain = replace(trial, name=BEST_OPTUNA, recipe=recipe)
    if not found:
        skip = "the search has no result" if SEARCH in results.skipped else None
        retrain = replace(retrain, summary=f"{counted(recipe.epochs, 'epoch')} with the best trial's values", skip=skip)
    return [Search(SEARCH, settings.trials, trial), retrain]


def _refit(steps: list[Step], results: Metrics, with_test: bool) -> Stage:
    """Until the other steps are done, the last is taken to win."""
    stages = {step.name: step for step in steps if isinstance(step, Stage)}
    is_settled = all(results.has_done(step.name) for step in steps)
    winner = stages[results.best_stage() if is_settled else list(stages)[-1]]
    if winner.recipe and winner.name in results.epochs_allowed:
        winner = winner.lasting(results.epochs_allowed[winner.name])
    summary = f"the winning stage again, on the validation {'and test ' if with_test else ''}photos too"
    return replace(
        winner, name=REFIT, repeats=winner.name, prepares=None, summary=summary, skip=None,
        unlabelled=results.unlabelled_allowed.get(winner.name, 0),
    )  # fmt: skip
