"""What is wrong with a data set, as far as it shows without a model."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from .duplicates import connect, equal_pairs
from .photo_set import Photo, PhotoSet, printable
from .scan import Scan
from .splits import MIN_TO_SPLIT

KINDS = {
    "unreadable": "unreadable files, left out",
    "leak": "leaks: one photo or group in two splits",
    "conflict": "photos under two labels",
    "duplicate": "sets of exact copies",
    "near_duplicate": "sets of near-duplicates",
    "tiny_class": f"classes with fewer than {MIN_TO_SPLIT} photos",
    "wrong_label": "likely wrong labels, the likeliest first",
}


@dataclass(frozen=True)
class Finding:
    kind: str
    paths: list[str]
    detail: str
    score: float | None = None


def find_problems(scanned: Scan) -> list[Finding]:
    data = scanned.readable
    findings = [Finding("unreadable", [path], cause) for path, cause in data.unreadable.items()]
    for members in _sets(data, scanned.copies + scanned.similar):
        paths = [printable(str(photo.path)) for photo in members]
        labels = sorted({photo.label for photo in members})
        exact = len({photo.sha256 for photo in members}) == 1
        findings.append(Finding("duplicate" if exact else "near_duplicate", paths, ", ".join(labels)))
        findings += _leak(members, "the same shot")
        if len(labels) > 1:
            findings.append(Finding("conflict", paths, " and ".join(labels)))
    for members in _sets(data, equal_pairs(photo.group for photo in data.photos)):
        findings += _leak(members, f'group "{members[0].group}"')
    counts = Counter(photo.label for photo in data.photos)
    findings += [Finding("tiny_class", [], f"{name}: {n}") for name, n in counts.items() if n < MIN_TO_SPLIT]
    return sorted(findings, key=lambda finding: list(KINDS).index(finding.kind))


def _sets(data: PhotoSet, pairs: Iterable[tuple[int, int]]) -> list[list[Photo]]:
    return [[data.photos[i] for i in group] for group in connect(len(data.photos), pairs) if len(group) > 1]


def _leak(members: list[Photo], what: str) -> list[Finding]:
    splits = sorted({photo.split for photo in members if photo.split})
    paths = [printable(str(photo.path)) for photo in members]
    return [Finding("leak", paths, f"{what} in {' and '.join(splits)}")] if len(splits) > 1 else []


def summarise(findings: list[Finding]) -> list[str]:
    """One sentence, or none."""
    counts = Counter(finding.kind for finding in findings if finding.kind != "unreadable")
    listed = "; ".join(f"{KINDS[kind].split(':')[0]}: {count}" for kind, count in counts.items())
    return [f"In the data, {listed}. `flowers audit` lists them."] if counts else []
