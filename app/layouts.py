"""Recognises the layouts of annotated data, and finds what its source must be told."""

import os
import re
from collections.abc import Iterable
from itertools import islice, takewhile
from pathlib import PurePath
from typing import Any

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.dataset import storage
from pixelmill.dataset.sources.coco_images import ImageLocator
from pixelmill.dataset.sources.json_stream import JsonStream
from pixelmill.dataset.sources.listing import is_image
from pixelmill.dataset.sources.paths import absolute, top_of
from pixelmill.dataset.sources.splits import SPLITS, split_names, split_words
from pixelmill.dataset.sources.text import MalformedError, open_text, read_start
from pixelmill.dataset.sources.yolo_config import YoloConfig
from pixelmill.transforms.core.errors import brief, warn
from pixelmill.walking import files_below, files_in, folders_in

_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "data", "jpegimages")
_FILES_TRIED = 200
_FOLDERS_TRIED = 16
# Pascal's own lists, and the one list of CVAT. The first that there is is read.
_VOC_SPLITS = ("train", "trainval", "default", *SPLITS[1:])


def coco_at(file: str) -> ds.Dataset | None:
    """Return the dataset of a JSON file, if that is a COCO file."""
    images = _some_images(file)
    try:
        return ds.Coco(_coco_root(file, images), file) if images else None
    except MalformedError as error:
        raise T.DataError(f"images: {error}", path=file) from None


def _some_images(file: str) -> list[dict[str, Any]]:
    """Return the records of some images, from all over the file's list."""
    records, step = list[dict[str, Any]](), 1
    with open_text(file) as text:
        if not text.read(1024).lstrip().startswith("{"):
            return []
        text.seek(0)
        for key, number, record, _ in JsonStream(text):
            if str(key).strip().lower() != "images" or number is None:
                if records:
                    break
            elif isinstance(record, dict) and not number % step:
                records.append(record)
                if len(records) > _FILES_TRIED:
                    records, step = records[::2], step * 2
    return records


def _coco_root(file: str, images: list[dict[str, Any]]) -> str:
    """Return the one folder near a COCO file that holds its images."""
    home, above = _above(file, 0), _above(file, 1)
    above = above if not os.path.islink(home) else os.path.dirname(os.path.realpath(home))
    own = _split_folders(file)
    bases = [base for top in (home, above) for base in (top, *folders_in(top, _IMAGE_FOLDERS))]
    splits = [folder for base in bases for folder in folders_in(base, own)]
    named = [root for split in splits for root in (split, *folders_in(split, _IMAGE_FOLDERS))]
    # One step up from any other folder lie other datasets.
    is_apart = re.match("ann|label|json", os.path.basename(absolute(home)), re.IGNORECASE)
    near = bases if is_apart else [home, *folders_in(home, _IMAGE_FOLDERS)]
    others = [folder for base in near for folder in folders_in(base) if not _is_other(folder, own)]
    if not storage.can_list(home):
        bases = [_probed(top, file, images) for top in (home, above)]
    for moved in (False, True):
        for roots in ([*named, *bases], others):
            found = _holders(roots, file, images, moved)
            found = [root for root in found if root in named] or found
            if len(found) > 1:
                doubt = f"its images could be in any of {brief(found)}"
                raise T.ParameterError(f"{file}: {doubt}. {_coco_cure(file)}")
            if found and roots is others:
                warn(f"the images of {file} are taken from {found[0]}, which has their names")
            if found:
                return found[0]
    first = ImageLocator(home, file).locate(images[0]).listed
    raise T.ParameterError(
        f"{file}: found none of its images, such as {first!r}, in the folders beside it or "
        f"above it. {_coco_cure(file)}"
    )


def _probed(top: str, file: str, images: list[dict[str, Any]]) -> str:
    """On a web server, return the usual folder under `top` that has the images, or else `top`."""
    places = (one for one in map(ImageLocator(top, file).locate, images) if one.found)
    folder = next((one.found.removesuffix(one.listed) for one in places), "")
    return storage.normal(os.path.join(top, folder))


def _above(file: str, steps: int) -> str:
    """Return a file's folder, or the one `steps` above it, but none outside its archive."""
    folder = storage.normal(os.path.join(os.path.dirname(file), *[".."] * steps))
    top = top_of(file)
    return folder if top_of(folder) == top else top


def _coco_cure(file: str) -> str:
    return (
        f"Name the folder in a saved dataset, with serialization.save(ds.Coco(FOLDER, "
        f"{file!r}), 'data.json'), and give data.json as DATA."
    )


def _is_other(folder: str, own: set[str]) -> bool:
    """Say whether a folder is another split's, whose images may well have the same names."""
    return bool(own & {*SPLITS} and split_words(os.path.basename(folder)) - own)


def _split_folders(file: str) -> set[str]:
    """Return what the folder of a file's split may be called: instances_val2017 gives val2017."""
    stem = PurePath(file).stem
    parts = re.split(r"([-_. ])", stem.lower())
    runs = {"".join(parts[a : b + 1]) for b in range(0, len(parts), 2) for a in range(0, b + 1, 2)}
    runs |= {PurePath(absolute(file)).parent.name.lower()} & {*SPLITS}
    runs |= split_words(stem)
    splits = {name for run in runs - {"", *_IMAGE_FOLDERS} for name in split_names(run)}
    return splits | {f"{split}_images" for split in splits}


def _holders(roots: list[str], file: str, images: list[dict[str, Any]], moved: bool) -> list[str]:
    """Return the roots that hold about as many of the images as any. Of links, the first counts.

    With `moved`, an image need not be where the file says: that may be another machine's path.
    """
    holders: dict[frozenset[str], str] = {}
    for root in dict.fromkeys(roots):
        places = map(ImageLocator(root, file).locate, images)
        names = [place.found for place in places if place.found and (moved or not place.moved)]
        if files := frozenset(storage.real(os.path.join(root, name)) for name in names):
            holders.setdefault(files, root)
    most = max(map(len, holders), default=0)
    return [root for files, root in holders.items() if 2 * len(files) >= most]


def lists_records(file: str) -> bool:
    """Say whether a JSON file is an array of objects, and no pipeline of MindSpore."""
    with open_text(file) as text:
        start = text.read(1024)
    return bool(re.match(r"\s*\[\s*\{", start)) and '"tensor_op_name"' not in start


def has_labelme_files(folder: str) -> bool:
    """Say whether Labelme's files lie in a folder, or in the first few below it."""
    folders = [folder]
    for one in islice(folders, _FOLDERS_TRIED):
        files = (file for file in files_in(one) if file.lower().endswith(".json"))
        if any(map(is_labelme_file, islice(files, 4))):
            return True
        folders += folders_in(one)
    return False


def is_labelme_file(file: str) -> bool:
    """Say whether a JSON file starts as Labelme's do, in any order of their keys."""
    keys = rb'"shapes"\s*:\s*\[\s*(\]|\{[^{}]*"(label|points)")|"imageData"\s*:'
    start = read_start(file, 8192)
    return bool(re.match(rb"\W*\{", start[:64].split(b"[")[0]) and re.search(keys, start))


def yolo_at(config: str) -> ds.Dataset:
    """Return the training split of a YOLO dataset, and say that there are others."""
    if others := [one for one in YoloConfig(config).splits if one != "train"]:
        warn(
            f"{config}: the split train is read, and not {', '.join(others)}. For another, give as "
            f"DATA what serialization.save(ds.Yolo(config, {others[0]!r}), 'data.json') writes"
        )
    return ds.Yolo(config, "train")


def voc_at(folder: str) -> ds.Dataset | None:
    """Return the dataset in a folder, if that is laid out as `Voc` reads it."""
    below = [
        one for base in (folder, *folders_in(folder, ["vocdevkit"])) for one in folders_in(base)
    ]
    homes = [folder, *(one for one in below if os.path.basename(one).startswith("VOC"))]
    if lists := [one for home in homes for one in folders_in(home, ["imagesets"])]:
        stems = {PurePath(file).stem for file in files_below(lists[0]) if file.endswith(".txt")}
        # VoTT has only a list for each class, such as cat_train.txt or cat.txt.
        is_vott = storage.exists(os.path.join(folder, "pascal_label_map.pbtxt"))
        if len(stems) == 1 and not is_vott:
            return ds.Voc(folder, *stems)
        return _voc_split(folder, (stem.rpartition("_")[2] for stem in stems))
    if _has_voc_files(folder):
        inner = [
            one for xml in folders_in(folder, ["annotations"]) for one in folders_in(xml, SPLITS)
        ]
        return _voc_split(folder, map(os.path.basename, inner))
    splits = list(filter(_has_voc_files, folders_in(folder, SPLITS)))
    return _voc_split(folder, map(os.path.basename, splits)) if splits else None


def _has_voc_files(folder: str) -> bool:
    """Say whether there are VOC files beside a folder's images, or in its Annotations."""
    found: list[Iterable[str]] = [files_below(one) for one in folders_in(folder, ["annotations"])]
    if any(map(is_image, beside := files_in(folder))):
        found.append(beside)
    xml = ((file for file in files if file.lower().endswith(".xml")) for files in found)
    return any(_is_voc_file(file) for files in xml for file in islice(files, _FILES_TRIED))


def _is_voc_file(file: str) -> bool:
    # CVAT's own format starts with <annotations>.
    return bool(re.search(rb"<annotation[\s>]", read_start(file, 1024), re.IGNORECASE))


def _voc_split(folder: str, names: Iterable[str]) -> ds.Dataset:
    there = sorted(set(names))
    usual = [name for split in _VOC_SPLITS for name in there if name.lower() == split]
    split, *others = usual or ["train"]
    if others:
        warn(
            f"{folder}: the split {split} is read, and not {', '.join(others)}. For another, give "
            "its folder, or its list in ImageSets, as DATA"
        )
    return ds.Voc(folder, split)


def voc_listed_in(file: str) -> ds.Dataset | None:
    """Return the split that a text file lists, if that lies in a VOC folder's ImageSets."""
    folders = PurePath(absolute(file)).parents[:2]
    depth = len(list(takewhile(lambda folder: folder.name.lower() != "imagesets", folders)))
    root = _above(file, depth + 1)
    if depth == len(folders) or not folders_in(root, ["annotations", "segmentationclass"]):
        return None
    return ds.Voc(
        root, PurePath(file).stem, masks=folders[0].name.lower() == "segmentation" or None
    )
