"""Data sets as Hugging Face's `datasets` and pyarrow write them, and as `datasets` reads them."""

import os
from functools import cache
from pathlib import Path

from support import encode, noise, picture

CLASSES = ["bird", "cat", "dog"]


def datasets():
    """Import `datasets`, which is kept off the network."""
    import datasets

    datasets.config.HF_HUB_OFFLINE = True
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    datasets.disable_progress_bars()
    return datasets


@cache
def photo(number, large=False):
    """A JPEG of about 1.5 KB or, if `large`, of 40 to 100 KB."""
    if large:
        return encode(noise(200 + number % 7 * 30, 260, 3, seed=number), quality=90)
    return encode(picture(40 + number % 9, 50 - number % 7, seed=number))


def photo_set(count, large=False, first=0, **others):
    """A `Dataset` with an `Image` and a `ClassLabel`."""
    hf, numbers = datasets(), range(first, first + count)
    images = [{"bytes": photo(n, large), "path": f"{n:03}.jpg"} for n in numbers]
    data = hf.Dataset.from_dict({"image": images, "label": [n % 3 for n in numbers], **others})
    return data.cast_column("image", hf.Image()).cast_column("label", hf.ClassLabel(names=CLASSES))


def write_new(data, path, rows=None):
    """Write Parquet as `datasets` does today: images as they are, with a page index."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    data.to_parquet(path, batch_size=rows)
    return path


def write_old(data, path, rows=100):
    """Write Parquet as `datasets` did up to 4.0: pyarrow's Snappy and dictionary pages."""
    return write_table(data.data.table, path, row_group_size=rows)


def write_table(table, path, **options):
    import pyarrow as pa
    import pyarrow.parquet as pq

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table) if isinstance(table, dict) else table, path, **options)
    return path


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def loaded(root, split="train", config=None):
    """Return what `load_dataset` finds in a folder, and the names of its labels."""
    cache_dir = os.fspath(root.parent / "datasets-cache")
    data = datasets().load_dataset(os.fspath(root), config, split=split, cache_dir=cache_dir)
    return rows_of(data), getattr(data.features.get("label"), "names", [])


def rows_of(data):
    """Return a `Dataset`'s rows, with each image as its file's bytes."""
    return [_with_bytes(row) for row in data.with_format("arrow")[:].to_pylist()]


def _with_bytes(value):
    if isinstance(value, dict) and value.keys() == {"bytes", "path"}:
        if value["bytes"] is not None:
            return value["bytes"]
        with datasets().utils.file_utils.xopen(value["path"], "rb") as file:
            return file.read()
    if isinstance(value, dict):
        return {key: _with_bytes(one) for key, one in value.items()}
    return list(map(_with_bytes, value)) if isinstance(value, list) else value


def samples_of(data):
    """Return a source's samples, less the two columns that it adds."""
    return [{k: v for k, v in sample.items() if k not in ("index", "path")} for sample in data]
