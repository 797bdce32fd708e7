"""A folder per class, with or without folders for the splits above or inside them."""

from collections import defaultdict
from pathlib import Path

from ...support.errors import FlowersError
from ..photo_set import Photo, Split, clean_label
from .listing import Listing, Parts
from .names import are_parts, is_generic, is_only_a_split, is_placeholder, quoted, split_named
from .reading import Reading, spelling_key

Places = dict[Path, Parts]
"""The folders above each photo that are still to be interpreted."""
Tree = dict[str, set[str]]
"""The top folders, each with the names of its subfolders."""
PARENT_PATTERN = "--label-pattern '([^/]+)/[^/]+$'"


def read_class_folders(listing: Listing) -> Reading:
    """Labels the photos by their folders. The reading is empty when the folders name no classes."""
    places = _unwrap({path: listing.parts(path)[:-1] for path in listing.photos_to_label()})
    tree = _tree(places)
    sentences = []
    if _has_splits_on_top(listing, places, tree):
        places, splits = _below_splits(places, tree)
        sentences.append(f"Splits: from the folders {quoted(filter(split_named, tree))}.")
    elif inner := _splits_inside_classes(listing, places, tree):
        splits = {path: split_named(folders[1]) if folders[1:] else None for path, folders in places.items()}
        places = {path: folders[:1] for path, folders in places.items()}
        sentences.append(f"Splits: from the folders {quoted(inner)} inside the classes.")
    else:
        splits = {}
        if are_parts(tree) or all(is_generic(top) or is_only_a_split(top) for top in tree):
            return Reading([], [])
        if named := [top for top in tree if is_only_a_split(top)]:
            sentences.append(f"The folder {quoted(named)} is read as a class, like those beside it, not as a split.")
    labels = {top: (clean_label(top),) for top in _tree(places)}
    photos = [Photo(path, labels[folders[0]], splits.get(path)) for path, folders in places.items() if folders]
    if not photos:
        return Reading([], [])
    sentences.insert(
        0, f'Labels: the names of the class folders, such as that of "{listing.relative(photos[0].path)}".'
    )
    if deeper := sorted({folders[-1] for folders in places.values() if len(folders) > 1}):
        sentences.append(
            f"Subfolders count to the class above them: {quoted(deeper, 3)}. To make them the classes, give "
            f"{PARENT_PATTERN}."
        )
    return Reading(photos, sentences)


def _tree(places: Places) -> Tree:
    tree: Tree = defaultdict(set)
    for folders in dict.fromkeys(places.values()):
        if folders:
            tree[folders[0]].update(folders[1:2])
    return dict(tree)


def _inside(places: Places, top: str) -> Places:
    return {path: folders[1:] for path, folders in places.items() if folders[:1] == (top,)}


def _unwrap(places: Places) -> Places:
    """Goes down to the folder that holds the set. Photos beside it get no label."""
    tree = _tree(places)
    nested = [top for top, inner in tree.items() if inner]
    if len(nested) == 1 and not is_only_a_split(top := nested[0]):
        is_nearly_all = len(_inside(places, top)) >= 0.9 * len(places)
        holds_set = (is_generic(top) and is_nearly_all) or len(set(map(split_named, tree[top])) - {None}) > 1
        if len(tree) == 1 or (holds_set and len(tree[top]) > 1):
            return _unwrap(_inside(places, top))
    # A flat "test" beside the classes holds the photos to predict.
    flat_tests = {top for top in tree if is_only_a_split(top) and split_named(top) == "test" and not tree[top]}
    others = [top for top in tree if top not in flat_tests]
    if flat_tests and (len(others) > 1 or nested):
        return _unwrap({path: folders for path, folders in places.items() if flat_tests.isdisjoint(folders[:1])})
    # "part_1" and "part_2" are one set, packed in two pieces.
    is_in_pieces = are_parts(tree) or all(map(is_generic, tree))
    if len(nested) == len(tree) > 1 and is_in_pieces and set.intersection(*tree.values()):
        return _unwrap({path: folders[1:] for path, folders in places.items()})
    return places


def _has_splits_on_top(listing: Listing, places: Places, tree: Tree) -> bool:
    """Tells splits from classes with names such as "train" or "test_tube", by the folders beside them."""
    named = [top for top in tree if split_named(top)]
    others = [top for top in tree if top not in named]
    kinds = set(map(split_named, named))
    classes = {name for top in named for name in tree[top]}
    if not others:
        return len(kinds) > 1 or any(map(is_only_a_split, named)) or bool(classes and len(named) == 1)
    if not classes:
        return len(kinds) > 1 and (all(map(is_only_a_split, named)) or all(map(is_generic, others)))
    if not any(map(is_only_a_split, named)):
        return len(kinds) > 1 and len(others) <= len(named)
    if kinds != {"train"}:
        return True
    if len(others) > 1 and any(len(tree[top]) >= len(classes) for top in others):
        return False
    if len(others) == 1 and len(classes) > 1 and classes.isdisjoint(tree[others[0]]):
        return True
    raise _two_readings(listing, places, named[0], others, classes)


def _below_splits(places: Places, tree: Tree) -> tuple[Places, dict[Path, Split | None]]:
    """Each photo's folders from its class down, and its split."""
    contents = {top: _inside(places, top) for top in tree if split_named(top)}
    # One folder that every split has around its classes is a wrapper, whatever its name.
    shared = {name for top in contents for name in tree[top]}
    contents = {top: _unwrap_split(inside, len(shared) == 1) for top, inside in contents.items()}
    sides = {top: split_named(top) for top in contents}
    if "train" not in sides.values():
        # The training photos are then those beside the splits that have the same classes.
        classes = {spelling_key(name) for inside in contents.values() for name in _tree(inside)}
        others = [top for top in tree if top not in contents]
        parents = [top for top in others if not classes.isdisjoint(map(spelling_key, tree[top]))]
        for top in parents:
            contents[top] = _inside(places, top)
        if not parents and not classes.isdisjoint(map(spelling_key, others)):
            contents[""] = {path: folders for path, folders in places.items() if folders and folders[0] in others}
    training = [inside for top, inside in contents.items() if sides.get(top, "train") == "train"]
    trained = {spelling_key(name) for inside in training for name in _tree(inside)}
    below: Places = {}
    splits: dict[Path, Split | None] = {}
    for top, inside in contents.items():
        names, side = list(_tree(inside)), sides.get(top, "train")
        is_dummy = len(names) == 1 and is_placeholder(names[0])
        if is_dummy and (spelling_key(names[0]) not in trained or len(trained) == 1):
            continue
        below.update(inside)
        splits.update(dict.fromkeys(inside, side))
    return {path: below[path] for path in places if path in below}, splits


def _unwrap_split(inside: Places, is_shared: bool) -> Places:
    tree = _tree(inside)
    if len(tree) == 1:
        [(top, inner)] = tree.items()
        if inner and (is_generic(top) or split_named(top) or (is_shared and len(inner) > 1)):
            return _unwrap_split(_inside(inside, top), False)
    return inside


def _splits_inside_classes(listing: Listing, places: Places, tree: Tree) -> list[str]:
    """The names of the split folders, if most classes are divided into such."""
    divided = [top for top, inner in tree.items() if inner and all(map(split_named, inner))]
    names = sorted({name for top in divided for name in tree[top]})
    if 2 * len(divided) <= len(tree) or len(set(map(split_named, names))) < 2:
        return []
    deeper = {folders[2] for folders in places.values() if len(folders) > 2 and not is_placeholder(folders[2])}
    if len(deeper) > 1:
        raise _two_readings(listing, places, divided[0], divided[1:], deeper)
    return names


def _two_readings(listing: Listing, places: Places, top: str, others: list[str], inner: set[str]) -> FlowersError:
    path = next(path for path, folders in places.items() if folders[:1] == (top,))
    above = listing.parts(path)[: -len(places[path]) - 1]
    return FlowersError(
        f'The classes of "{listing.name}" could be {quoted([top, *others])}, or {quoted(sorted(inner))}. For the '
        f"first, give --label-pattern '^{'[^/]+/' * len(above)}([^/]+)/'. For the second, give {PARENT_PATTERN}, or "
        f'the folder "{"/".join([*above, top])}" alone.'
    )
