"""Reads what describes a YOLO dataset as the keys of a `data.yaml`, whichever tool wrote it."""

import json
import os
import re
from typing import Any

from pixelmill.dataset import storage
from pixelmill.dataset.sources.listing import Finder, Lister
from pixelmill.dataset.sources.paths import absolute
from pixelmill.dataset.sources.splits import SPLITS
from pixelmill.dataset.sources.text import MalformedError, is_comment, open_text, read_lines
from pixelmill.transforms.core.errors import brief, warn

_NAMES = ("classes.txt", "_darknet.labels", "obj.names", "classes.names", "labels.txt")


def read_keys(path: str) -> tuple[str, dict[str, Any]]:
    """Return the file that names the classes, and the keys, whose paths start from its folder."""
    if storage.is_folder(path):
        if not (config := _config_in(path)):
            names = _names_in(path)
            return names, _keys_of_folder(path, names)
        path = config
    name = os.path.basename(path).lower()
    if name in _NAMES or name.endswith(".names"):
        # LabelImg saves it among the label files.
        folder = os.path.dirname(absolute(path))
        above = os.path.basename(folder).lower() == "labels"
        return path, _keys_of_folder(os.path.dirname(folder) if above else folder, path)
    return path, _darknet(path) if _is_darknet(path) else _yaml(path)


def _config_in(folder: str) -> str:
    names = Lister("Yolo", [".yaml", ".yml", ".data"]).entries(folder)[0]
    usual = [name for name in names if name.lower() in ("data.yaml", "dataset.yaml", "obj.data")]
    if len(found := usual or names) > 1:
        raise MalformedError(f"it holds {found}; pass the one that describes it", path=folder)
    return os.path.join(folder, found[0]) if found else ""


def _names_in(folder: str) -> str:
    finder = Finder(folder)
    inner = (place.format(split) for split in SPLITS for place in ("{}", "labels/{}", "{}/labels"))
    for below in ("", "labels", "images", *inner):
        for name in _NAMES:
            if storage.is_file(
                path := os.path.join(folder, finder.respell(os.path.join(below, name)))
            ):
                return path
    raise MalformedError(
        "it holds no data.yaml, obj.data or classes.txt. Add a classes.txt, a name to a line.",
        path=folder,
    )


def _keys_of_folder(folder: str, names: str) -> dict[str, Any]:
    """A split is a list or a folder of its name. If none has one, all is "train"."""
    folder, finder = absolute(folder), Finder(folder)

    def first(*places: str) -> str:
        paths = (os.path.join(folder, finder.respell(place)) for place in places)
        return next(filter(storage.exists, paths), "")

    places = ("{}/images", "images/{}", "{}", "obj_{}_data", "{}.txt")
    keys: dict[str, Any] = {split: first(*(p.format(split) for p in places)) for split in SPLITS}
    if not any(keys.values()):
        keys["train"] = first("images") or folder
    notes = os.path.join(os.path.dirname(names), "notes.json")
    numbered = storage.is_file(notes) and _label_studio_names(notes, names)
    keys["names"] = numbered or absolute(names)
    return keys


def _label_studio_names(notes: str, names: str) -> dict[str, str]:
    """Label Studio's classes.txt has no numbers, and a project may have set its own."""
    with open_text(notes) as file:
        text = file.read()
        try:
            found = {str(one["id"]): str(one["name"]) for one in json.loads(text)["categories"]}
        except (ValueError, LookupError, TypeError) as error:
            raise MalformedError(f"it is not Label Studio's: {error!r}", path=notes) from None
    listed = [line for _, line in read_lines(names)]
    if {name.strip() for name in found.values()} != set(listed):
        warn(
            f"Yolo: {notes!r} numbers the classes {brief(found)}, and {names!r} lists them as "
            f"{brief(listed)}. The first is used; remove it to use the second."
        )
    return found


def _is_darknet(path: str) -> bool:
    lines = (line for _, line in read_lines(path) if not is_comment(line))
    return bool(re.match(r"\w+\s*=", next(lines, "")))


def _darknet(path: str) -> dict[str, Any]:
    keys = {}
    for number, line in read_lines(path):
        key, equals, value = line.partition(" #")[0].partition("=")
        if is_comment(line) or line.startswith(";"):
            continue
        if not equals:
            raise MalformedError(
                f"line {number} must be such as `train = train.txt`: {brief(line)}"
            )
        keys[key.strip().lower()] = value.strip()
    return {"nc" if key == "classes" else key: value for key, value in keys.items()}


def _yaml(path: str) -> dict[str, Any]:
    import yaml

    # It makes only text, lists and dicts, and an alias shares its value rather than copying it.
    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            mapping = super().construct_mapping(node, deep)
            if len(mapping) < len(node.value):
                raise MalformedError(f"a key is given twice, from line {node.start_mark.line + 1}")
            return mapping

    with open_text(path) as file:
        try:
            found = yaml.load(file, Loader)
        except (yaml.YAMLError, OverflowError) as error:
            raise MalformedError(f"it is not valid YAML: {error}") from None
    if not isinstance(found, dict):
        raise MalformedError("it must have keys such as `train: images/train` and `names:`")
    return {key.strip().lower(): value for key, value in found.items()}
