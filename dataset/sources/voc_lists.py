"""The lists in a VOC dataset's folder ImageSets."""

import os
import re

from pixelmill.dataset import storage
from pixelmill.dataset.sources.listing import Finder, Lister, folded, is_image
from pixelmill.dataset.sources.splits import SPLITS, split_names
from pixelmill.dataset.sources.text import read_lines, to_path
from pixelmill.transforms.core.errors import DataError, ParameterError, brief

# A class's list says of each image whether the class is in it.
_FLAGGED = re.compile(r"(.*\S)\s+(?:-?1|0)")


def lists_folder(root: str) -> str:
    """Return the folder ImageSets in `root`, or in the folders of Pascal's archives, or ""."""
    for bases in ([root], _years(root), _years(os.path.join(root, "VOCdevkit"))):
        paths = [os.path.join(base or ".", Finder(base).respell("ImageSets")) for base in bases]
        if len(found := list(filter(storage.is_folder, paths))) > 1:
            raise ParameterError(f"Voc: root must hold one folder ImageSets; {root!r} has {found}")
        if found:
            return found[0]
    return ""


def _years(folder: str) -> list[str]:
    names = sorted(name for name in Finder(folder).names("") if name.startswith("VOC"))
    return [os.path.join(folder, name) for name in names]


def read_split(folder: str, split: str, segmentation: bool) -> list[tuple[str, int, str]]:
    """Return the file, the number and the text of each line of a split."""
    finder = Finder(folder)
    tasks = ("Segmentation", "Main", "") if segmentation else ("Main", "Segmentation", "")
    # CVAT calls the one split of a task "default".
    for names in (split_names(split), ["default"] * (split == "train")):
        for stem in (os.path.join(task, name) for task in tasks for name in names):
            if found := finder.find(stem, [".txt"]):
                path = os.path.join(folder, found)
                if not (listed := read_lines(path)):
                    raise DataError("it names no XML file and no mask", path=path)
                return [(path, *line) for line in listed]
    files = {path: os.path.basename(path)[:-4] for path in Lister("Voc", [".txt"]).walk(folder)}
    if lines := _class_lists(files, split):
        return lines
    raise ParameterError(
        f"Voc: {folder!r} has no split {split!r} in Main or Segmentation. "
        f"It has {brief(sorted(set(files.values()), key=len))}"
    )


def _class_lists(files: dict[str, str], split: str) -> list[tuple[str, int, str]]:
    """VoTT writes only a list for each class: cat_train.txt or, with no splits, cat.txt."""
    splits = {path: name.lower().rpartition("_")[2] for path, name in files.items()}
    chosen = [path for path in files if splits[path] in split_names(split.lower())]
    if split == "train" and set(splits.values()).isdisjoint((*SPLITS, "trainval")):
        chosen = list(files)
    found: dict[str, tuple[str, int, str]] = {}
    for path in chosen:
        for number, line in read_lines(path):
            if not (flagged := _FLAGGED.fullmatch(line)):
                return []
            found.setdefault(flagged[1], (path, number, flagged[1]))
    return list(found.values())


def to_stem(text: str) -> str:
    """Return a listed name without an image's ending."""
    return os.path.splitext(to_path(text))[0] if is_image(text) else to_path(text)


def in_no_list(folder: str, files: list[str]) -> list[str]:
    """Return the files whose names none of the lists has."""
    left = {folded(os.path.splitext(os.path.basename(file))[0]): file for file in files}
    # The lists of whole splits have the shortest names, and most often settle it.
    for path in sorted(Lister("Voc", [".txt"]).walk(folder), key=len):
        if not left:
            break
        try:
            lines = read_lines(path)
        except DataError:  # another split's list, which may name any of them
            return []
        for _, line in lines:
            flagged = _FLAGGED.fullmatch(line)
            for name in {line, line.split()[0], flagged[1] if flagged else line}:
                left.pop(folded(os.path.basename(to_stem(name))), None)
    return list(left.values())
