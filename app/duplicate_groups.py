"""`scan --duplicates`: the groups of samples that show the same picture.

One pass keeps a digest and a small summary of each picture. Equal digests are identical pictures.
Each of the rest is read again beside the few whose summaries are nearest, if any are near.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.chains import decoded, on_cpu, one_pass, with_progress
from pixelmill.colours import black_and_white, rgb_bytes
from pixelmill.inputs import PathLike, open_data
from pixelmill.labels import class_names, labels_of
from pixelmill.likeness import SUMMARY_LENGTH, mismatch, reach, summary
from pixelmill.neighbours import nearest_earlier
from pixelmill.scanning import Mode, read_all
from pixelmill.transforms.codecs.files import ENCODED_TYPES
from pixelmill.transforms.core.spec import Array

_CANDIDATES = 4
# A picture stands for one with up to this many times its pixels, and a thumbnail for fewer.
_ENLARGED, _THUMBNAIL_ENLARGED, _THUMBNAIL = 4.1, 2.5, 160 * 160
_ROW = "pixelmill row"


class Member(NamedTuple):
    """A sample: its `split`, 0 for the data and 1 for the other, and its row and classes there."""

    split: int
    row: int
    path: str | None
    labels: tuple[str, ...]


class Group(NamedTuple):
    """Samples of one picture. All have the same pixels if `identical`.

    `conflict` says that their labels differ, and `leak` that they lie in both splits.
    """

    members: list[Member]
    identical: bool
    conflict: bool
    leak: bool


class Duplicates(NamedTuple):
    """The groups that `duplicates` found, and the errors of the samples that it could not read."""

    groups: list[Group]
    errors: list[T.DataError]


def duplicates(
    data: ds.Dataset | PathLike,
    other: ds.Dataset | PathLike | None = None,
    *,
    mode: Mode = "rgb",
    workers: int | None = None,
    progress: bool = False,
) -> Duplicates:
    """Scan one dataset or two, and group the pictures that are identical, saved again or resized.

    Groups and their members come in the order of the data. Labels are compared by their names.
    Crops, flips and changes of colour count as other pictures.

    Args:
        data: A dataset, or a path that the `pixelmill` command takes.
        other: A second dataset, such as the test set, to look for the same pictures in.
        mode: How files are decoded, as in `T.Decode(mode)`.
        workers: The number of threads. By default, one for each usable core.
        progress: Whether to show a progress bar on a terminal.
    """
    splits = [_Split(open_data(one), mode) for one in (data, other) if one is not None]
    found, errors = _Pictures(), list[T.DataError]()
    for number, split in enumerate(splits):
        for batch in read_all(split.numbered, split.describe, errors, mode, workers, progress):
            for described in batch["described"]:
                found.add(number, described)

    def matches(sample: dict[str, Any]) -> dict[str, Any]:
        return {"pairs": _matches(sample["candidates"], found, splits)}

    pairs: list[tuple[int, int]] = []
    if len(candidates := found.candidates()):
        loader = one_pass(ds.Arrays(candidates=candidates).map(matches), workers)
        for batch in with_progress(loader, "compare", progress):
            pairs += [pair for some in batch["pairs"] for pair in some.pairs]
    return Duplicates(list(found.groups(pairs)), errors)


@dataclass
class _Described:
    row: int
    path: str | None
    labels: tuple[str, ...]
    digest: bytes
    area: int
    summary: Array


class _Split:
    """A dataset whose rows stay the same, so that one can be read again."""

    def __init__(self, data: ds.Dataset, mode: Mode) -> None:
        if data.full_batch_size:
            raise T.ParameterError("duplicates: the data is in batches; leave out its batch stage")
        if not len(data):
            raise T.ParameterError("duplicates: the data has no samples")
        fixed, self._decode = data.at_epoch(0), T.Decode(mode)
        self.numbered = fixed.zip(ds.Arrays(**{_ROW: np.arange(len(fixed))}).select(_ROW))
        self._pixels, self._names = decoded(fixed, self._decode), class_names(data)
        self._specs = self._pixels.spec

    def describe(self, sample: dict[str, Any]) -> dict[str, Any]:
        pixels = np.ascontiguousarray(self._image(sample))
        digest = hashlib.sha256(f"{pixels.dtype}{pixels.shape}".encode())
        digest.update(pixels.data)
        picture, labels = _picture(pixels), labels_of(sample, len(self._names))
        names = [self._names.get(label, str(label)) for label in labels]
        described = _Described(
            int(sample[_ROW]),
            str(sample["path"]) if "path" in sample else None,
            tuple(names if "label" in sample else sorted(names)),
            digest.digest()[:16],
            picture.width * picture.height,
            summary(picture),
        )
        return {"described": described}

    def picture(self, row: int) -> Image.Image:
        return _picture(self._image(self._pixels[row]))

    def _image(self, sample: dict[str, Any]) -> Array:
        name = self._pixels.sample_schema.roles.subjects(sample)[0]
        value = self._decode(sample[name]) if isinstance(sample[name], ENCODED_TYPES) else None
        pixels = np.asarray(on_cpu(sample[name]) if value is None else value)
        if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "buif":
            raise T.ParameterError(
                f"duplicates: {name} is {pixels.dtype} {pixels.shape}, which is not one image"
            )
        planar = self._specs.get(name, T.Spec(None, None)).layout == "CHW"
        return np.atleast_3d(np.moveaxis(pixels, 0, -1) if planar else pixels)


def _picture(pixels: Array) -> Image.Image:
    return Image.fromarray(rgb_bytes(pixels, black_and_white(pixels)))


@dataclass
class _Pictures:
    """The samples that were read, and the distinct pictures among them, each with a number."""

    samples: list[tuple[Member, int]] = field(default_factory=list)
    firsts: list[Member] = field(default_factory=list)
    areas: list[int] = field(default_factory=list)
    _numbers: dict[bytes, int] = field(default_factory=dict)
    _summaries: bytearray = field(default_factory=bytearray)

    def add(self, split: int, one: _Described) -> None:
        member = Member(split, one.row, one.path, one.labels)
        number = self._numbers.setdefault(one.digest, len(self.firsts))
        self.samples.append((member, number))
        if number == len(self.firsts):
            self.firsts.append(member)
            self.areas.append(one.area)
            self._summaries += one.summary.tobytes()

    def candidates(self) -> Array:
        """Return rows of a picture and those, no smaller, that it may be a copy of, or else -1."""
        order = np.argsort(np.negative(self.areas), kind="stable")
        summaries = np.frombuffer(self._summaries, np.int16).reshape(-1, SUMMARY_LENGTH)[order]
        self._summaries = bytearray()
        rows, distances = nearest_earlier(summaries, _CANDIDATES)
        near = distances <= reach(summaries)[:, None]
        return np.column_stack([order, np.where(near, order[rows], -1)])[near.any(1)]

    def groups(self, pairs: list[tuple[int, int]]) -> Iterator[Group]:
        """Yield the groups that identical pictures and these pairs of pictures form."""
        parents = list(range(len(self.firsts)))

        def root(number: int) -> int:
            while parents[number] != number:
                parents[number] = parents[parents[number]]
                number = parents[number]
            return number

        for one, other in pairs:
            parents[root(one)] = root(other)
        by_root: dict[int, list[tuple[Member, int]]] = {}
        for sample in self.samples:
            by_root.setdefault(root(sample[1]), []).append(sample)
        for samples in (samples for samples in by_root.values() if len(samples) > 1):
            members = [member for member, _ in samples]
            yield Group(
                members,
                identical=len({number for _, number in samples}) == 1,
                conflict=len({member.labels for member in members} - {()}) > 1,
                leak=members[0].split != members[-1].split,
            )


@dataclass
class _Matches:
    pairs: list[tuple[int, int]]


def _matches(candidates: Array, found: _Pictures, splits: list[_Split]) -> _Matches:
    def picture(number: int) -> Image.Image:
        return splits[found.firsts[number].split].picture(found.firsts[number].row)

    own, *others = candidates[candidates >= 0].tolist()
    smaller = picture(own)
    scores = {other: mismatch(smaller, picture(other)) for other in others}
    matched = sorted((other for other in others if scores[other] <= 1), key=scores.__getitem__)
    # An original joins its enlarged copies. A much smaller picture may match two that differ.
    most = found.areas[own] * (_ENLARGED if found.areas[own] > _THUMBNAIL else _THUMBNAIL_ENLARGED)
    rest = [other for other in matched[1:] if found.areas[other] <= most]
    return _Matches([(own, other) for other in matched[:1] + rest])
