"""`flowers audit`."""

import json
from dataclasses import asdict

from ..datasets.audit import KINDS, find_problems
from ..datasets.description import describe
from ..datasets.scan import scan
from ..datasets.sources import find_photos
from ..photos.pixel_store import PixelStore
from ..settings.fields import Settings
from ..support.terminal import say
from ..support.wording import visible

_SHOWN = 20


def print_audit(data: str, settings: Settings, labels: bool, form: str) -> None:
    """How the data was read, and its faults. With `labels`, a backbone looks for wrong ones too."""
    scanned = scan(find_photos(data, settings), PixelStore(settings.cache_gb))
    photos, findings = scanned.readable, find_problems(scanned)
    if form != "json":
        print(visible(f"{photos.name}: {len(photos.photos):,} readable photos in {len(photos.classes):,} classes"))
        print(*map(visible, (*describe(photos), *photos.notes)), sep="\n", flush=True)
    if labels and len(photos.classes) > 1:
        from ..workflow.label_check import wrong_labels

        say(f"Comparing {len(photos.photos):,} photos with {settings.backbone}; --no-labels skips this.")
        findings += wrong_labels(photos, settings)
    by_kind = {kind: [finding for finding in findings if finding.kind == kind] for kind in KINDS}
    if form == "json":
        listed = {kind: [asdict(finding) for finding in found] for kind, found in by_kind.items()}
        summary = {
            "photos": len(photos.photos), "classes": len(photos.classes), "reading": describe(photos),
            "notes": photos.notes, "passed_over": photos.passed_over, "unlabelled": len(photos.unlabelled),
        }  # fmt: skip
        print(json.dumps(summary | listed))
        return
    for kind, found in by_kind.items():
        if found:
            print(f"\n{KINDS[kind].capitalize()}: {len(found):,}")
            for finding in found[:_SHOWN]:
                print(visible(f"  {finding.detail}  {'  '.join(finding.paths)}".rstrip()))
            if len(found) > _SHOWN:
                print(f"  and {len(found) - _SHOWN:,} more, which --format json lists")
    if not findings and (photos.passed_over or photos.unlabelled or photos.notes):
        print("No fault shows in the photos that were read. Check above what was passed over.")
    elif not findings:
        print("Nothing wrong was found.")
