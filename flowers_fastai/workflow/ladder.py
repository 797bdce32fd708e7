"""The plan of the preset auto: each step costs more, and is taken only while validation leaves something to gain."""

import math
from dataclasses import replace
from typing import Any

from ..backbones.network import Network
from ..runs.folder import RunFolder
from ..runs.records import (
    DEEPER,
    FEATURE_EXTRACT,
    FINETUNED,
    LARGE_HEAD,
    LAST_BLOCK,
    SMALL_HEAD,
    SMALL_LAST_BLOCK,
    WHOLE_HEAD,
    Metrics,
)
from ..settings.fields import Settings
from ..settings.presets import FULL_SIZE, SMALL_SIZE
from ..training import recipes
from .saved_models import chosen_stage, run_to_inherit
from .steps import Stage

_EPOCHS, _DEEPER_EPOCHS = 6, 12
_TUNED_KNOWN_PHOTOS = 512  # Each costs a pass through the tuned model.
_FEWEST_MISTAKES = 6  # Mending fewer, and making no new one, could still be luck.
_CLEAR_GAIN = 1.5  # Standard errors.
_FEW_OBLONG = 0.25
_SMALL_SET = 600  # Up to so many training photos, four blocks beat two, and take about 1.5 times as long.


def ladder(settings: Settings, network: Network, results: Metrics) -> list[Stage]:
    """Every step, done or not. `Budget` then fits each to the time that is left."""
    if earlier := run_to_inherit(settings):
        return _from_earlier(settings, network, results, earlier)
    settings = _changed(settings, backbone="dinov2", image_size=SMALL_SIZE, resize="auto")
    return [_cross_validation(settings, results)] if results.data.folds else _climb(settings, network, results)


def _climb(settings: Settings, network: Network, results: Metrics) -> list[Stage]:
    small = replace(head_stage(SMALL_HEAD, settings), tries_mirror=True, by_tokens=True)
    square = "the photos are about square" if _are_square(results) else None
    whole = head_stage(WHOLE_HEAD, _changed(settings, resize="whole"), square or nothing_to_gain(results, enough=0.97))
    framed = whole if _gained(results, WHOLE_HEAD, over=[SMALL_HEAD]) else small

    full = head_stage(FEATURE_EXTRACT, _changed(framed.settings, image_size=FULL_SIZE), _is_at(results, 0.995))
    full = replace(full, by_tokens=True)
    first_tuning = _last_block(SMALL_LAST_BLOCK, small, network, results)
    last_block = _last_block(LAST_BLOCK, full, network, results)
    if _first_tuning_helped(results) and not last_block.skip:
        full = replace(full, only_with=last_block.recipe)

    start = framed if FEATURE_EXTRACT in results.skipped else full
    # More minutes may bring the head at full size after the fine-tuning has been done without it.
    done = results.stages.get(FINETUNED)
    tuned_from = framed if done and done.model and done.model.image_size == SMALL_SIZE else start
    tuned = _tuning(FINETUNED, tuned_from, network, results)
    deeper = _tuning(DEEPER, start, network, results)
    larger = head_stage(LARGE_HEAD, _changed(full.settings, backbone="dinov2-base"))

    skips = _skips_of_costly_steps(results)
    costly = [replace(stage, skip=skips.get(stage.name)) for stage in (tuned, deeper, larger)]
    return [small, first_tuning, whole, full, last_block, *costly]


def _skips_of_costly_steps(results: Metrics) -> dict[str, str | None]:
    """The cheap steps have shown whether these photos gain by tuning, by finer features, or by neither."""
    if reason := nothing_to_gain(results, enough=0.99):
        return dict.fromkeys((FINETUNED, DEEPER, LARGE_HEAD), reason)
    if _first_tuning_helped(results) or _gained(results, LAST_BLOCK, over=[FEATURE_EXTRACT]):
        helped = _gained(results, FINETUNED, over=[SMALL_HEAD, WHOLE_HEAD, FEATURE_EXTRACT])
        return {
            DEEPER: None if helped else results.skipped.get(FINETUNED, "fine-tuning showed no gain beyond chance"),
            LARGE_HEAD: "fine-tuning gains more on these photos than frozen features do",
        }
    no_gain = results.skipped.get(SMALL_LAST_BLOCK, "tuning the last block showed no gain beyond chance")
    is_finer = _gained(results, FEATURE_EXTRACT, over=[SMALL_HEAD, WHOLE_HEAD])
    coarse = results.skipped.get(FEATURE_EXTRACT, "finer features showed no gain beyond chance")
    return {FINETUNED: no_gain, DEEPER: no_gain, LARGE_HEAD: None if is_finer else coarse}


def _from_earlier(settings: Settings, network: Network, results: Metrics, earlier: RunFolder) -> list[Stage]:
    """The earlier run has climbed already, so its winning step is all there is to repeat."""
    winner, head = chosen_stage(earlier), head_stage(FEATURE_EXTRACT, settings)
    if winner in (SMALL_LAST_BLOCK, LAST_BLOCK):
        return [head := replace(head, by_tokens=True), _last_block(LAST_BLOCK, head, network, results)]
    was_tuned = earlier.metrics.stages[winner].epochs > 0
    skip = nothing_to_gain(results, enough=0.99) if was_tuned else "a head was enough for the earlier run"
    return [head, replace(_tuning(FINETUNED, head, network, results), skip=skip)]


def _last_block(name: str, head: Stage, network: Network, results: Metrics) -> Stage:
    """On the tokens that the head's pass over the photos has left."""
    settings = head.settings
    return Stage(
        name, settings, recipes.last_block(settings, network), head.name, by_tokens=True,
        summary=f"the last block of {settings.backbone} at {settings.image_size} px",
        skip=results.skipped.get(head.name) or nothing_to_gain(results, enough=0.99),
    )  # fmt: skip


def _cross_validation(settings: Settings, results: Metrics) -> Stage:
    full = _changed(settings, image_size=FULL_SIZE)
    cropped = replace(head_stage(FEATURE_EXTRACT, full), cheaper=head_stage(FEATURE_EXTRACT, settings))
    if _are_square(results):
        return cropped
    summary = f"a head on {full.backbone} at {FULL_SIZE} px, on the centre or on the whole photo"
    return replace(cropped, rivals=(_changed(full, resize="whole"),), cheaper=cropped, summary=summary)


def head_stage(name: str, settings: Settings, skip: str | None = None) -> Stage:
    """A head that is solved on frozen features."""
    framing = "the whole photo" if settings.resize == "whole" else "the centre"
    size = f" at {settings.image_size} px" if settings.image_size else ""
    return Stage(name, settings, summary=f"a head on {settings.backbone}{size}, on {framing}", skip=skip)


def _tuning(name: str, start: Stage, network: Network, results: Metrics) -> Stage:
    settings = _changed(start.settings, finetune_epochs=_EPOCHS)
    if name == DEEPER:
        settings = _changed(settings, finetune_epochs=_DEEPER_EPOCHS, unfreeze_from="layer3")
    elif results.data.photos["train"] <= _SMALL_SET:
        settings = _changed(settings, unfreeze_from="layer3")
    settings, remarks = as_the_data_asks(settings, results)
    summary = f"{settings.backbone} from {settings.unfreeze_from} at {settings.image_size or 'its own'} px{remarks}"
    recipe = recipes.fine_tuning(settings, network)
    return Stage(name, settings, recipe, start.name, known_photos=_TUNED_KNOWN_PHOTOS, summary=summary)


def as_the_data_asks(settings: Settings, results: Metrics) -> tuple[Settings, str]:
    """With less augmentation where the usual would harm, and words on that to follow a stage's summary."""
    first, remarks = results.stages.get(SMALL_HEAD), ""
    if first and first.mirrored is not None and is_clear(results, results.score_of(SMALL_HEAD), first.mirrored):
        settings, remarks = _changed(settings, flip="none"), ", unmirrored since mirroring costs accuracy"
    if (results.data.short_side or math.inf) < (settings.image_size or 0):
        settings, remarks = _changed(settings, zoom=1.4), f"{remarks}, zoomed little since the photos are small"
    return settings, remarks


def _changed(settings: Settings, **changes: Any) -> Settings:
    return settings.model_copy(update=changes)


def _are_square(results: Metrics) -> bool:
    """The centre is then nearly the whole photo, and not worth a second pass."""
    return results.data.oblong_share < _FEW_OBLONG


def _best(results: Metrics) -> float:
    return max(map(results.score_of, results.stages))


def _is_at(results: Metrics, enough: float) -> str | None:
    return f"validation has reached {_best(results):.1%}" if results.stages and _best(results) >= enough else None


def nothing_to_gain(results: Metrics, enough: float) -> str | None:
    """Why a further stage could show no gain; None if it could."""
    if not results.stages:
        return None
    best = results.stages[max(results.stages, key=results.score_of)]
    mistakes = round((1 - best.valid_accuracy) * results.data.photos["valid"])
    too_few = "validation has too few mistakes left to tell a gain from chance" if mistakes < _FEWEST_MISTAKES else None
    return _is_at(results, enough) or too_few


def _first_tuning_helped(results: Metrics) -> bool:
    return _gained(results, SMALL_LAST_BLOCK, over=[SMALL_HEAD])


def _gained(results: Metrics, stage: str, over: list[str]) -> bool:
    before = [results.score_of(name) for name in over if name in results.stages]
    return stage in results.stages and bool(before) and is_clear(results, results.score_of(stage), max(before))


def is_clear(results: Metrics, better: float, worse: float) -> bool:
    """Two models that share most mistakes differ by chance on about as many photos as the worse one gets wrong."""
    return better - worse > _CLEAR_GAIN * math.sqrt((1 - worse) / results.data.photos["valid"])
