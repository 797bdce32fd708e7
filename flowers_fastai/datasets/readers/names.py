"""What the name of a folder, a table or a column says about its content."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from ..photo_set import SPLIT_NAMES, Split

PATH_NAMES = ("path", "filepath", "imagepath", "photopath", "file", "filename", "fname", "image", "photo", "img")
LABEL_NAMES = ("label", "labels", "class", "classname", "category", "species", "target")
_SPLIT_WORDS: dict[str, Split] = {
    **SPLIT_NAMES,
    "validate": "valid",
    "dev": "valid",
    "eval": "valid",
    "evaluation": "valid",
    "holdout": "test",
    "tests": "test",
}
_FILLER = "images?|imgs?|photos?|pictures?|pics|jpe?g|png|files?|data|dataset|sets?|split|folder|part|batch|raw|all"
_GLUED_FILLER = re.compile(f"(?<=...)({_FILLER})$")
_UNLABELLED = re.compile(
    r"(un|no|not|non|to|without)(label+(ed|s)?|sort(ed)?|classif(y|ied)|annotated?)|(seg|to|single)?pred(ict(ions?)?)?"
    r"|inference"
)
_PLACEHOLDERS = frozenset({"unknown", "dummy", "none", "misc", "mixed", "new", "class", "classes"})


def column_key(name: str) -> str:
    """A column's name without case and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def words(name: str) -> list[str]:
    """The words of a name, in lower case and without digits: "PublicTest_2" gives public and test."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W\d_]+", spaced.casefold())


@lru_cache(maxsize=4096)
def split_named(name: str) -> Split | None:
    """The one split that a name mentions, as "seg_train", "testset" and "val2017" do."""
    named = {_SPLIT_WORDS.get(_GLUED_FILLER.sub("", word)) for word in words(name)} - {None}
    return named.pop() if len(named) == 1 else None


def is_only_a_split(name: str) -> bool:
    """True of "test_images", and false of "test_tube"."""
    return bool(split_named(name)) and len(_telling_words(name)) == 1


@lru_cache(maxsize=4096)
def is_generic(name: str) -> bool:
    """Whether a folder's name only says that it holds photos, as "images" and "images_part_2" do."""
    return bool(words(name)) and not _telling_words(name)


@lru_cache(maxsize=4096)
def means_unlabelled(name: str) -> bool:
    """True of "unlabelled", "no_label", "unsorted_photos" and the like."""
    return bool(_UNLABELLED.fullmatch("".join(_telling_words(name))))


def are_parts(names: Iterable[str]) -> bool:
    """Whether folders are numbered pieces of one set, as "skin_images_1" and "skin_images_2" are."""
    stems = [tuple(words(name)) for name in names]
    return len(stems) > 1 and len(set(stems)) == 1 and bool({"images", "imgs", "batch", "shard"} & set(stems[0]))


def is_named_for_labels(name: str) -> bool:
    """Whether a file's name says that it gives labels, as "train" and "image_labels" do."""
    return bool(split_named(name) or {"label", "labels"}.intersection(words(name)))


def is_placeholder(name: str) -> bool:
    """Whether this could be the one folder that a loader needs around unlabelled test photos."""
    return name == "0" or is_generic(name) or bool(split_named(name) or _PLACEHOLDERS.intersection(words(name)))


def quoted(names: Iterable[str], most: int = 6) -> str:
    """Names for a message: "a", "b" and 3 more."""
    shown = [f'"{name}"' for name in dict.fromkeys(names)]
    if len(shown) > most:
        return f"{', '.join(shown[:most])} and {len(shown) - most:,} more"
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def _telling_words(name: str) -> list[str]:
    return [word for word in words(name) if not re.fullmatch(f"({_FILLER})+", word)]
