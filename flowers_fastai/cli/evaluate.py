"""`flowers evaluate`."""

import json

from ..datasets.sources import find_photos
from ..inference.classifier import Classifier
from ..inference.evaluate import evaluate_photos
from ..settings.fields import Settings
from ..support.terminal import percent, say
from .printing import print_table, visible


def print_evaluation(classifier: Classifier, data: str, settings: Settings, form: str) -> int:
    """Returns the exit status."""
    found = find_photos(data, settings)
    photos = found.split("test") or found.split("valid") or found.photos
    for note in found.notes:
        say(note)
    say(f"Scoring {len(photos):,} {photos[0].split or 'labelled'} photos of {found.name}")
    scores, unreadable = evaluate_photos(classifier, photos)
    if form == "json":
        print(json.dumps({**scores.model_dump(), "unreadable": unreadable}))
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
    for path, cause in unreadable.items():
        print(visible(f"{path}  error: {cause}"))
    print(f"\n{scores}")
    return int(bool(unreadable))
