"""What is wrong with a data set, as far as it shows without a model."""

from collections import Counter
from dataclasses import dataclass

from .groups import Pair, connect, equal_pairs
from .holding_out import MIN_TO_SPLIT
from .photo_set import Photo, PhotoSet, printable
from .scan import Scan

KINDS = {
    "unreadable": "unreadable files, left out",
    "leak": "leaks: one photo or group in two splits",
    "conflict": "photos under two labels",
    "duplicate": "sets of exact copies",
    "near_duplicate": "sets of near-duplicates",
    "tiny_class": f"classes with fewer than {MIN_TO_SPLIT} photos",
    "wrong_label": "likely wrong labels, each with the chance that it is",
}
_SENTENCES = {
    "leak": ("1 shot or group lies in more than one split.", "{} shots or groups lie in more than one split."),
    "conflict": (
        "1 photo appears again with a different label.",
        "{} photos appear again with different labels.",
    ),
    "duplicate": ("1 photo has an exact copy.", "{} photos have exact copies."),
    "near_duplicate": ("There is 1 set of near-duplicates.", "There are {} sets of near-duplicates."),
    "tiny_class": (
        f"1 class has fewer than {MIN_TO_SPLIT} photos.",
        f"{{}} classes have fewer than {MIN_TO_SPLIT} photos.",
    ),
}


@dataclass(frozen=True)
class Finding:
    """One fault, of one of the `KINDS`, and the files that show it."""

    kind: str
    paths: list[str]
    detail: str
    score: float | None = None


def find_problems(scanned: Scan) -> list[Finding]:
    """Every fault of the scanned photos but wrong labels, in the order of `KINDS`."""
    data = scanned.readable
    findings = [Finding("unreadable", [path], cause) for path, cause in data.unreadable.items()]
    for members in _sets(data, scanned.copies + scanned.similar):
        paths = [printable(str(photo.path)) for photo in members]
        labels = sorted({"; ".join(sorted(photo.labels)) or "no label" for photo in members})
        exact = len({photo.sha256 for photo in members}) == 1
        findings.append(Finding("duplicate" if exact else "near_duplicate", paths, ", ".join(labels)))
        findings += _leak(members, "the same shot")
        if len(labels) > 1:
            findings.append(Finding("conflict", paths, " and ".join(labels)))
    for members in _sets(data, equal_pairs(photo.group for photo in data.photos)):
        findings += _leak(members, f'group "{members[0].group}"')
    counts = Counter(label for photo in data.photos for label in photo.labels)
    findings += [Finding("tiny_class", [], f"{name}: {n}") for name, n in counts.items() if n < MIN_TO_SPLIT]
    return sorted(findings, key=lambda finding: list(KINDS).index(finding.kind))


def _sets(data: PhotoSet, pairs: list[Pair]) -> list[list[Photo]]:
    return [[data.photos[i] for i in group] for group in connect(len(data.photos), pairs) if len(group) > 1]


def _leak(members: list[Photo], what: str) -> list[Finding]:
    splits = sorted({photo.split for photo in members if photo.split})
    paths = [printable(str(photo.path)) for photo in members]
    return [Finding("leak", paths, f"{what} in {' and '.join(splits)}")] if len(splits) > 1 else []


def summarise(findings: list[Finding]) -> list[str]:
    """A note with a sentence for each kind of finding, or no note. Unreadable files are not counted."""
    counts = Counter(finding.kind for finding in findings)
    sentences = [
        one if counts[kind] == 1 else several.format(f"{counts[kind]:,}")
        for kind, (one, several) in _SENTENCES.items()
        if counts[kind]
    ]
    return [" ".join([*sentences, "`flowers audit` lists them."])] if sentences else []
