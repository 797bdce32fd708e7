"""`flowers audit`."""

import json
import shlex
from dataclasses import asdict

from ..datasets.audit import KINDS, Finding, find_problems
from ..datasets.description import describe
from ..datasets.photo_set import Photo, PhotoSet
from ..datasets.readers.choosing import NoLabelsError
from ..datasets.readers.file_names import suggest_pattern
from ..datasets.scan import scan
from ..datasets.sources import find_photos
from ..photos.finding import PHOTO
from ..photos.pixel_store import PixelStore
from ..settings.fields import Settings
from ..support.terminal import say
from ..support.wording import visible

_SHOWN = 20


def print_audit(data: str, settings: Settings, labels: bool, form: str) -> None:
    """How the data was read, and its faults. With `labels`, a backbone looks for wrong ones too."""
    scanned = scan(_labelled_or_not(data, settings), PixelStore(settings.cache_gb))
    photos, findings = scanned.readable, find_problems(scanned)
    reading = describe(photos) if photos.classes else photos.reading
    if form != "json":
        classes = f"in {len(photos.classes):,} classes" if photos.classes else "without labels"
        print(visible(f"{photos.name}: {len(photos.photos):,} readable photos {classes}"))
        print(*map(visible, (*reading, *photos.notes)), sep="\n", flush=True)
    if labels and len(photos.classes) > 1:
        from ..workflow.label_check import wrong_labels

        say(f"Searching {len(photos.photos):,} photos for wrong labels; --no-labels skips this.")
        findings += wrong_labels(photos, settings)
    by_kind = {kind: [finding for finding in findings if finding.kind == kind] for kind in KINDS}
    if form == "json":
        listed = {kind: [asdict(finding) for finding in found] for kind, found in by_kind.items()}
        summary = {
            "photos": len(photos.photos), "classes": len(photos.classes), "reading": reading,
            "notes": photos.notes, "passed_over": photos.passed_over,
            "unlabelled": len(photos.unlabelled if photos.classes else photos.photos),
        }  # fmt: skip
        print(json.dumps(summary | listed))
        return
    for kind, found in by_kind.items():
        if found:
            print(f"\n{KINDS[kind].capitalize()}: {len(found):,}")
            for finding in found[:_SHOWN]:
                print(visible(_line(finding)))
            if len(found) > _SHOWN:
                print(f"  and {len(found) - _SHOWN:,} more, which --format json lists")
    if not findings and (photos.passed_over or photos.unlabelled or photos.notes):
        print("No fault shows in the photos that were read. Check above what was passed over.")
    elif not findings:
        print("Nothing wrong was found.")
    command = visible(f"`flowers label {shlex.quote(data)}`")
    if not photos.classes:
        print(f"\nNext: {command} labels the photos.")
    elif any(by_kind[kind] for kind in ("wrong_label", "duplicate", "near_duplicate")):
        print(f"\nNext: {command} shows these photos, and writes a corrected table.")


def _labelled_or_not(data: str, settings: Settings) -> PhotoSet:
    try:
        return find_photos(data, settings)
    except NoLabelsError as error:
        listing = error.listing
    reading = f"Labels: none were found, so only the files are checked.{suggest_pattern(listing)}"
    photos = [Photo(path, ()) for path in listing.of_kind(PHOTO)]
    return PhotoSet(listing.name, photos, [], reading=[reading], passed_over=listing.passed_over())


def _line(finding: Finding) -> str:
    chance = "" if finding.score is None else f"{min(finding.score, 0.99):.0%}  "
    return f"  {chance}{finding.detail}  {'  '.join(finding.paths)}".rstrip()
