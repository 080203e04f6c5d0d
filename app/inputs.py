"""Opens the commands' DATA and PIPELINE."""

import errno
import os
import re
from pathlib import Path, PurePath
from typing import Any

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.chains import stages
from pixelmill.dataset import storage
from pixelmill.dataset.sources.listing import IMAGE_EXTENSIONS
from pixelmill.dataset.sources.paths import absolute
from pixelmill.dataset.sources.tar import TAR_ENDINGS
from pixelmill.dataset.sources.text import read_bytes
from pixelmill.dataset.stages.batch import Batching
from pixelmill.dataset.stages.map import Map
from pixelmill.hub_layouts import PARQUET_ENDINGS, Contents, hugging_face_at, is_hugging_face
from pixelmill.layouts import (
    coco_at,
    has_labelme_files,
    is_labelme_file,
    lists_records,
    voc_at,
    voc_listed_in,
    yolo_at,
)
from pixelmill.transforms.core.config import parameters_of
from pixelmill.transforms.core.errors import brief, warn
from pixelmill.walking import files_in, folders_in

PathLike = str | os.PathLike[str]

_TABLES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")
# What each value of --annotations tells a source.
_ANNOTATIONS: dict[str, dict[str, Any]] = {
    "boxes": {"masks": False},
    "masks": {"masks": True},
    "polygons": {"masks": "polygons"},
    "rotated": {"rotated": True},
}


def open_data(data: ds.Dataset | PathLike) -> ds.Dataset:
    """Return a dataset, or the one at a path, less a `batch` stage at its end."""
    opened = data if isinstance(data, ds.Dataset) else _data_at(data)
    return opened.data if isinstance(opened, Batching) else opened


def open_annotated(data: PathLike, form: str) -> ds.Dataset:
    """Return the dataset at a path, with its objects in the form that --annotations names."""
    source = _data_at(data, annotated=True)
    readers = (ds.Yolo, ds.Labelme) if form == "rotated" else (ds.Coco, ds.Yolo, ds.Labelme)
    if not isinstance(source, readers):
        raise T.ParameterError(
            f"--annotations {form} is for {' or '.join(one.__name__ for one in readers)} data, "
            f"but {_typed(data)} is read as {source.name}"
        )
    return type(source)(**parameters_of(source) | _ANNOTATIONS[form])


def _data_at(data: PathLike, annotated: bool = False) -> ds.Dataset:
    storage.refresh()
    path = storage.locate(data)
    path = path if storage.is_url(path) else str(Path(path))
    name = PurePath(path.lower())
    ending = name.suffix
    is_tar = ending in (".tar", ".tgz") or name.stem.endswith(".tar")
    # These may be patterns, about which no server is asked.
    is_shard = storage.is_url(path) and (is_tar or ending in PARQUET_ENDINGS)
    if not is_shard and storage.is_folder(path):
        return _data_in(path, annotated)
    if is_tar:
        return ds.Tar(os.fspath(data))
    if ending in PARQUET_ENDINGS:
        return ds.Parquet(os.fspath(data))
    if not storage.can_list(path) and not ending:
        return ds.ImageFolder(path)  # which says that a web server has no folders to list
    if not storage.exists(path):
        return _matching(data)
    if ending in IMAGE_EXTENSIONS:
        image = Path(path) if storage.is_local(path) else read_bytes(path)
        return ds.Arrays(image=[image], path=[storage.shown(path)])
    if ending in (".yaml", ".yml", ".data"):
        return yolo_at(path)
    if ending == ".txt" and (listed := voc_listed_in(path)) is not None:
        return listed
    if ending in _TABLES:
        return ds.Table(data)
    if ending != ".json":
        raise T.ParameterError(
            f"{_typed(data)} cannot be DATA, which is a folder, a zip, an image, a table "
            f"({', '.join(_TABLES)}), .tar shards, .parquet, YOLO's .yaml, or a COCO file or "
            "saved dataset (.json). Unpack other archives first."
        )
    if (coco := coco_at(path)) is not None:
        return coco
    if is_labelme_file(path):
        return ds.Labelme(path)
    if lists_records(path):
        return ds.Table(data)
    if not storage.is_local(path):
        raise T.ParameterError(
            f"{_typed(data)} is no COCO file that lists 'images', and no table. A saved dataset is "
            "not read from a zip or a URL, as it may name any file here: copy it to a folder."
        )
    try:
        loaded = serialization.load(path)
    except serialization.FormatError as error:
        raise serialization.FormatError(
            f"{str(error).rstrip('.')}. As DATA, a .json file is a COCO file that lists 'images', "
            "or a saved dataset, as from serialization.save(ds.Coco(images, file), 'data.json')."
        ) from None
    if not isinstance(loaded, ds.Dataset):
        raise T.ParameterError(f"{data} holds a pipeline, where DATA is needed")
    return loaded


def _matching(pattern: PathLike) -> ds.Dataset:
    """Return the shards that a pattern matches, where it does not end as they do."""
    text = os.fspath(pattern)
    found = [name for name in storage.find(text) if name != storage.locate(text)]
    if not found:
        raise FileNotFoundError(errno.ENOENT, "no such folder or file", _typed(pattern))
    for source, endings in ((ds.Tar, TAR_ENDINGS), (ds.Parquet, PARQUET_ENDINGS)):
        if all(name.lower().endswith(endings) for name in found):
            return source(text)
    raise T.ParameterError(
        f"{_typed(pattern)} matches {brief([os.path.basename(name) for name in found])}. As DATA, "
        "a pattern must match only tar shards or only Parquet files. For images, give their folder."
    )


def _data_in(folder: str, annotated: bool) -> ds.Dataset:
    files = {os.path.basename(file): file for file in files_in(folder)}
    if (voc := voc_at(folder)) is not None:
        return voc
    if coco := files.get("_annotations.coco.json"):  # as Roboflow has in each split
        return _data_at(coco)
    if config := files.get("obj.data"):
        return yolo_at(config)
    # Class folders may have a data.yaml too.
    if (config := files.get("data.yaml")) and any(
        storage.exists(os.path.join(one, "labels")) for one in (folder, *folders_in(folder))
    ):
        return yolo_at(config)
    if is_hugging_face(folder):
        return hugging_face_at(folder)
    is_labelme = has_labelme_files(folder)
    if is_labelme and annotated:
        return ds.Labelme(folder)
    contents = Contents(folder)
    if (sharded := contents.sharded()) is not None:
        return sharded
    if is_labelme and not contents.images:  # its files hold them
        return ds.Labelme(folder)
    if is_labelme:
        warn(
            f"{folder} has images and Labelme's files. Only the images are read; for their shapes, "
            "add --annotations polygons, or in Python pass ds.Labelme(folder)"
        )
    contents.warn_of_unread()
    return ds.ImageFolder(folder)


def root_of(source: ds.Dataset) -> str:
    """Return the folder that a source's paths start from."""
    given = {name: value for name, value in vars(source).items() if isinstance(value, str)}
    root = given.get("root") or given.get("images") or given.get("name_or_folder")
    listing = given.get("file") or given.get("config") or given.get("files", "")
    home = storage.locate(root or listing)
    if isinstance(source, ds.Parquet) and (wildcard := re.search(r"[*?[{]", home)):
        return storage.shown(absolute(os.path.dirname(home[: wildcard.start()])))
    home = absolute(home)
    if isinstance(source, ds.Labelme):
        return _above_images(source, storage.shown(home))
    return storage.shown(home if root or storage.is_folder(home) else os.path.dirname(home))


def _above_images(source: ds.Labelme, home: str) -> str:
    """Return the folder that holds both Labelme's files and their images, as in ../images."""
    home = os.path.dirname(home) if home.lower().endswith(".json") else home
    paths = (absolute(source.columns_at_hand(row)["path"]) for row in range(len(source)))
    folders = set(map(os.path.dirname, paths))
    # A lost image may be listed under another machine's path.
    for folder in (one for one in folders if storage.is_url(one) or storage.is_folder(one)):
        while not PurePath(folder).is_relative_to(home) and home != os.path.dirname(home):
            home = os.path.dirname(home)
    return home


def _typed(path: PathLike) -> str:
    return str(storage.without_secrets(os.fspath(path)))


def load(path: PathLike) -> T.Operation | ds.Dataset:
    """Return what a PIPELINE file holds."""
    if storage.is_url(os.fspath(path)):
        raise T.ParameterError(
            f"{_typed(path)} is a URL, and PIPELINE is a file on this machine. It goes before DATA."
        )
    if Path(path).is_dir():
        raise T.ParameterError(
            f"{path} is a folder, where a pipeline file is needed. PIPELINE goes before DATA; "
            "`pixelmill convert` makes one of a model's folder."
        )
    ending = Path(path).suffix.lower()
    if ending in (*IMAGE_EXTENSIONS, ".csv", ".tsv", ".tar", ".zip", *PARQUET_ENDINGS):
        raise T.ParameterError(f"{path} is data, and no pipeline file. PIPELINE goes before DATA.")
    if ending == ".py":
        raise T.ParameterError(
            f"{path} is Python code. Make a pipeline file with "
            "serialization.save(pipeline, 'pipeline.json')."
        )
    loaded: T.Operation | ds.Dataset = serialization.load(path)
    return loaded


def open_pipeline(pipeline: T.Operation | PathLike) -> T.Pipeline:
    """Return an op, or the one saved at a path, as a pipeline. A dataset gives its image ops."""
    op = pipeline if isinstance(pipeline, T.Operation) else load(pipeline)
    if isinstance(op, T.Operation):
        return op if isinstance(op, T.Pipeline) else T.Pipeline([op])
    ops, others = [], []
    for stage in stages(op):
        plain = isinstance(stage, Map) and stage.output_names in ((), stage.input_names)
        if isinstance(stage, Map) and plain and stage.input_names in ((), ("image",)):
            ops.append(stage.op)
        elif isinstance(stage, Map) and "image" in stage.input_names:
            raise T.ParameterError(
                f"{pipeline} holds a dataset that no pipeline can stand for, as it maps the "
                f"columns {list(stage.input_names)}. Give it as DATA."
            )
        else:
            others.append(
                f"map of {list(stage.input_names)}" if isinstance(stage, Map) else stage.name
            )
    if not ops:
        raise T.ParameterError(
            f"{pipeline} holds a dataset with no ops. PIPELINE goes before DATA."
        )
    warn(f"{pipeline} holds a dataset. Its image ops are used, and not: {', '.join(others)}")
    return T.Pipeline([op for op in ops if isinstance(op, T.Operation)])
