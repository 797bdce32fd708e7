"""`flowers audit`."""

import json
from dataclasses import asdict

from ..datasets.audit import KINDS, find_problems
from ..datasets.scan import scan
from ..datasets.sources import find_photos
from ..photos.pixel_store import PixelStore
from ..settings.fields import Settings
from ..support.terminal import say
from .printing import visible

_SHOWN = 20


def print_audit(data: str, settings: Settings, labels: bool, form: str) -> None:
    scanned = scan(find_photos(data, settings), PixelStore(settings.cache_gb))
    photos, findings = scanned.readable, find_problems(scanned)
    if labels and len(photos.classes) > 1:
        from ..workflow.label_check import wrong_labels

        say(f"Comparing {len(photos.photos):,} photos with {settings.backbone}; --no-labels skips this.")
        findings += wrong_labels(photos, settings)
    by_kind = {kind: [finding for finding in findings if finding.kind == kind] for kind in KINDS}
    if form == "json":
        listed = {kind: [asdict(finding) for finding in found] for kind, found in by_kind.items()}
        print(
            json.dumps({"photos": len(photos.photos), "classes": len(photos.classes), "notes": photos.notes, **listed})
        )
        return
    print(visible(f"{photos.name}: {len(photos.photos):,} readable photos in {len(photos.classes):,} classes"))
    for note in photos.notes:
        print(visible(note))
    for kind, found in by_kind.items():
        if found:
            print(f"\n{KINDS[kind].capitalize()}: {len(found):,}")
            for finding in found[:_SHOWN]:
                print(visible(f"  {finding.detail}  {'  '.join(finding.paths)}".rstrip()))
            if len(found) > _SHOWN:
                print(f"  and {len(found) - _SHOWN:,} more, which --format json lists")
    if not findings:
        print("Nothing wrong was found.")
