"""CIFAR and MNIST, from the files that their authors publish."""

import gzip
import io
import math
import os
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from pixelmill.dataset import storage
from pixelmill.dataset.core.base import Dataset, step
from pixelmill.dataset.core.digest import digest
from pixelmill.dataset.core.request import Request
from pixelmill.dataset.sources.source import NUMBER
from pixelmill.dataset.sources.splits import Split
from pixelmill.dataset.sources.text import read_bytes, read_lines
from pixelmill.dataset.sources.unpickle import load_arrays, load_names
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import DataError, ParameterError, warn
from pixelmill.transforms.core.params import PathText
from pixelmill.transforms.core.roles import USUAL_ROLES
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine.batch import Batch, Sink, origin_in
from pixelmill.transforms.engine.collate import ARRAY_CHUNK
from pixelmill.transforms.program.images import Images


@dataclass(frozen=True, eq=False, repr=False)
class _Published(Dataset):
    """Small images of one shape, held in memory from the first use on, and run stacked."""

    root: PathText
    split: Literal["train", "test", "all"] = Split()  # type: ignore[assignment]

    _shape: ClassVar[tuple[int, int, int]]
    # The number of classes of each label column.
    _labels: ClassVar[dict[str, int]]
    # Where under the root the files may lie, and each split's files without their endings.
    _folders: ClassVar[Sequence[str]]
    _files: ClassVar[dict[str, Sequence[str]]]
    _endings: ClassVar[Sequence[str]]

    def __len__(self) -> int:
        return len(self._all["image"])

    @property
    def sample_schema(self) -> Schema:
        image = Spec(self._shape, "uint8", "HWC", (0, 255))
        return Schema({"image": image, **dict.fromkeys(self._labels, NUMBER), "index": NUMBER})

    @property
    def rows_per_fetch(self) -> int:
        return ARRAY_CHUNK

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        images = Images.of(self._all["image"][request.rows], "HWC", owned=False, stacked=True)
        labels = {name: self._all[name][request.rows].tolist() for name in self._labels}
        columns = {"image": images, **labels, "index": request.rows.tolist()}
        origin = origin_in(columns, request.slots)
        sink(Batch(columns, USUAL_ROLES, request.slots, origin, request.epoch.context))

    def sample_fingerprint(self) -> str:
        return digest([self.name, self._all["label"]])

    def _read(self, path: str) -> Sequence[Array]:
        """Return one file's images, as (N, H, W, C), and then each label column."""
        raise NotImplementedError

    @cached_property
    def _all(self) -> dict[str, Array]:
        storage.refresh()
        splits = ("train", "test") if self.split == "all" else (self.split,)
        names = [name for split in splits for name in self._files[split]]
        paths = {name: path for name in names if (path := self._find(name))}
        if not paths:
            raise self._absent(names[0])
        if missing := [name for name in names if name not in paths]:
            warn(f"{self.name}: {self.root!r} lacks {', '.join(missing)}: the split is incomplete")
        parts = zip(*map(self._checked, paths.values()), strict=True)
        images, *labels = (np.ascontiguousarray(np.concatenate(part)) for part in parts)
        columns = {n: c.astype(np.int64) for n, c in zip(self._labels, labels, strict=True)}
        return {"image": images, **columns}

    def _checked(self, path: str) -> Sequence[Array]:
        images, *labels = parts = self._read(path)
        for column, count in zip(labels, self._labels.values(), strict=True):
            if column.shape != images.shape[:1] or column.dtype.kind not in "iu":
                raise DataError(f"its {len(images)} images do not have one label each", path=path)
            for record in np.flatnonzero((column < 0) | (column >= count))[:1]:
                cause = f"record {record + 1} has the label {column[record]}"
                raise DataError(f"{cause}, but {self.name} has {count} classes", path=path)
        return parts

    def _find(self, name: str) -> str | None:
        # Some copies of MNIST have a dot before "idx".
        spellings = dict.fromkeys([name, name.replace("-idx", ".idx")])
        names = [spelling + end for spelling in spellings for end in self._endings]
        paths = (
            os.path.join(storage.locate(self.root), f, n)
            for f in ("", *self._folders)
            for n in names
        )
        return next(filter(storage.is_file, paths), None)

    def _absent(self, name: str) -> ParameterError:
        return ParameterError(
            f"{self.name}: found no {' or '.join(name + end for end in self._endings)} in "
            f"{self.root!r} or its folders {', '.join(self._folders)}. Put the published files "
            "there, taken out of any tar archive. They are not downloaded for you."
        )


class _Cifar(_Published):
    _shape = (32, 32, 3)
    _endings = (".bin", "")
    # The Python edition's key for each label column.
    _keys: ClassVar[Sequence[str]]
    # The binary edition's file of class names; the Python edition's, and their key there.
    _names: ClassVar[tuple[str, str, str]]
    # The names where that file is absent.
    _usual_names: ClassVar[Sequence[str]]

    @property
    def classes(self) -> list[str]:
        """The class names in label order, from the file that comes with the data."""
        listed, pickled, key = self._names
        if path := self._find(listed):
            return [line for _, line in read_lines(path)]
        if path := self._find(pickled):
            return load_names(path, key)
        return list(self._usual_names)

    def _read(self, path: str) -> Sequence[Array]:
        if path.endswith(".bin"):
            data, count = read_bytes(path), len(self._keys)
            if not data or len(data) % (size := count + 3072):
                cause = f"it has {len(data):,} bytes, and each record of {self.name} has {size:,}"
                raise DataError(f"the file is truncated or of another dataset: {cause}", path=path)
            records = np.frombuffer(data, np.uint8).reshape(-1, size)
            pixels, labels = records[:, count:], list(records[:, :count].T[::-1])
        else:
            pixels, *labels = load_arrays(path, ["data", *self._keys])
            if pixels.dtype != np.uint8 or pixels.shape[1:] != (3072,):
                raise DataError("its 'data' is not rows of 3,072 bytes", path=path)
        return [pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), *labels]


@step("Cifar10")
class Cifar10(_Cifar):
    """CIFAR-10, in its binary or Python edition, unpacked under `root`.

    Samples have `image` (uint8, 32 x 32 x 3), `label` and `index`.

    Args:
        root: The folder that holds the files. Nothing is downloaded.
        split: "train", "test", or "all" for both.
    """

    _labels: ClassVar[dict[str, int]] = {"label": 10}
    _folders = ("cifar-10-batches-bin", "cifar-10-batches-py")
    _files: ClassVar[dict[str, Sequence[str]]] = {
        "train": [f"data_batch_{number}" for number in range(1, 6)],
        "test": ["test_batch"],
    }
    _keys = ("labels",)
    _names = ("batches.meta.txt", "batches.meta", "label_names")
    _usual_names = (
        *("airplane", "automobile", "bird", "cat", "deer"),
        *("dog", "frog", "horse", "ship", "truck"),
    )


@step("Cifar100")
class Cifar100(_Cifar):
    """CIFAR-100, in its binary or Python edition, unpacked under `root`.

    Samples have `image` (uint8, 32 x 32 x 3), `label` (of 100), `coarse_label` (of 20) and `index`.

    Args:
        root: The folder that holds the files. Nothing is downloaded.
        split: "train", "test", or "all" for both.
    """

    _labels: ClassVar[dict[str, int]] = {"label": 100, "coarse_label": 20}
    _folders = ("cifar-100-binary", "cifar-100-python")
    _files: ClassVar[dict[str, Sequence[str]]] = {"train": ["train"], "test": ["test"]}
    _keys = ("fine_labels", "coarse_labels")
    _names = ("fine_label_names.txt", "meta", "fine_label_names")
    _usual_names = tuple(map(str, range(100)))


@step("Mnist")
class Mnist(_Published):
    """MNIST or Fashion-MNIST, from the IDX files under `root`, gzipped or not.

    Samples have `image` (uint8, 28 x 28 x 1), `label` and `index`.

    Args:
        root: The folder that holds the files. Nothing is downloaded.
        split: "train", "test", or "all" for both.
    """

    _shape = (28, 28, 1)
    _labels: ClassVar[dict[str, int]] = {"label": 10}
    _folders = ("raw", "MNIST/raw", "FashionMNIST/raw")
    _files: ClassVar[dict[str, Sequence[str]]] = {
        "train": ["train-images-idx3-ubyte"],
        "test": ["t10k-images-idx3-ubyte"],
    }
    _endings = ("", ".gz")

    @property
    def classes(self) -> list[str]:
        """The digits, as text."""
        return list("0123456789")

    def _read(self, path: str) -> Sequence[Array]:
        name = f"{os.path.basename(path).partition('-')[0]}-labels-idx1-ubyte"
        if not (labels := self._find(name)):
            raise self._absent(name)
        return [_read_idx(path, (28, 28))[..., None], _read_idx(labels, ())]


def _read_idx(path: str, shape: tuple[int, ...]) -> Array:
    """Return the records of an IDX file of bytes, each of which must have `shape`."""
    data, fields = read_bytes(path), 2 + len(shape)
    raw = io.BytesIO(data)
    # Browsers unpack a download and keep its name, so the content decides.
    file = gzip.GzipFile(fileobj=raw) if data.startswith(b"\x1f\x8b") else raw
    try:
        magic, count, *sizes = struct.unpack(f">{fields}I", file.read(4 * fields))
        if (magic, *sizes) != (0x801 + len(shape), *shape):
            raise ValueError(f"its header is not that of bytes of shape {('N', *shape)}")
        # The published files unpack to five times their size.
        if (size := count * math.prod(shape)) > 2**26 + 50 * len(data):
            raise ValueError(f"it declares {count:,} records in {len(data):,} bytes")
        return np.frombuffer(file.read(size + 1), np.uint8).reshape(count, *shape)
    except (OSError, EOFError, ValueError, zlib.error, struct.error) as error:
        raise DataError(f"the file is truncated or not MNIST: {error}", path=path) from error
