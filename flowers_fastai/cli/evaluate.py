"""`flowers evaluate`."""

import json
from pathlib import Path

from ..datasets.description import describe
from ..datasets.photo_set import Photo
from ..datasets.sources import find_photos
from ..inference.evaluate import evaluate_photos
from ..inference.loading import load
from ..photos.pixel_store import PixelStore
from ..runs.folder import RunFolder
from ..runs.records import REFIT
from ..settings.fields import Settings
from ..support.errors import FlowersError
from ..support.terminal import percent, say
from ..support.wording import counted, visible
from .printing import print_table


def print_evaluation(model: str, data: str, settings: Settings, form: str) -> int:
    """Returns the exit status."""
    classifier, found = load(model), find_photos(data, settings)
    photos = found.split("test") or found.split("valid") or found.photos
    for line in (*describe(found), *found.notes):
        say(line)
    fresh, remarks = _not_trained_on(Path(model).expanduser(), photos, PixelStore(settings.cache_gb))
    say(f"Scoring {len(fresh):,} {fresh[0].split or 'labelled'} photos of {found.name}")
    scores, unreadable = evaluate_photos(classifier, fresh)
    if form == "json":
        for remark in remarks:
            say(remark)
        print(json.dumps({**scores.model_dump(), "trained_on": len(photos) - len(fresh), "unreadable": unreadable}))
        return int(bool(unreadable))
    rows = [
        (c.name, c.images, percent(c.precision), percent(c.recall), percent(c.f1)) for c in scores.per_class if c.images
    ]
    print_table(("class", "photos", "precision", "recall", "F1"), rows)
    if scores.confused_pairs:
        print()
        print_table(
            ("a photo of", "was taken for", "times"), ((p.true, p.predicted, p.count) for p in scores.confused_pairs)
        )
    if scores.accuracy < 1:
        print()
        cuts = [(f"{cut.threshold:g}", percent(cut.kept / scores.images), percent(cut.accuracy)) for cut in scores.cuts]
        print_table(("--min-confidence", "kept", "right"), cuts)
    for path, cause in unreadable.items():
        print(visible(f"{path}  error: {cause}"))
    print("", scores, *remarks, sep="\n")
    return int(bool(unreadable))


def _not_trained_on(model: Path, photos: list[Photo], store: PixelStore) -> tuple[list[Photo], list[str]]:
    """The photos that can give a true figure, and what to say beside it."""
    if not model.exists():
        return photos, []
    if not (folder := RunFolder.holding(model)):
        return photos, ["This file is not in its run, so photos that it trained on cannot be told and left out."]
    is_refit = model.stem == REFIT if model.suffix == ".pkl" else folder.metrics.refitted
    trained = {"train", "valid"} if is_refit else {"train"}
    if is_refit and (refit := folder.metrics.refit) and refit.saw_test:
        trained.add("test")
    sides = folder.seen_photos(store).splits_of(photos, store)
    fresh = [photo for photo, side in zip(photos, sides, strict=True) if side not in trained]
    if not fresh:
        raise FlowersError(f"The run trained on all {len(photos):,} of these photos, so they can give no true figure.")
    remarks = []
    if left_out := len(photos) - len(fresh):
        remarks.append(f"Left out: {counted(left_out, 'photo')} that the run trained on, or near-duplicates of them.")
    if not is_refit and (validated := sides.count("valid")):
        remarks.append(f"Validation chose the model on {validated:,} of the scored photos, which may flatter a little.")
    return fresh, remarks
