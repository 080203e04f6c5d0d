"""What `tests/freeze_pickles.py` pickles. It keeps to the public API, as the release runs it too.

A case is a function that makes an object, and one that gives its results as plain values.
"""

import base64
import json
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

from . import read_entries, results
from .inputs import INPUTS, pixels, png

PACKAGES = (T, ds, serialization)


class Case(NamedTuple):
    make: Callable[[], Any]
    use: Callable[[Any], Any]
    needs: str | None = None
    # If not, the results go through libm, and only their shapes are recorded.
    is_exact: bool = True


CASES = {}


def pack(data):
    return base64.b64encode(zlib.compress(data, 9)).decode()


def unpack(text):
    return zlib.decompress(base64.b64decode(text))


def checksum(case, found):
    return results.summary(found, None if case.is_exact else 0)["checksum"]


def calling(input="image"):
    return lambda op: [op(INPUTS[input](), seed=seed) for seed in range(3)]


def epochs(data):
    with ds.Loader(data, workers=0, seed=3) as loader:
        return [list(loader), list(loader)]


def used(make, use):
    """Return a maker of the object as it is once it has run."""

    def make_and_use():
        made = make()
        use(made)
        return made

    return make_and_use


def add(name, make, use, *more, after_use=False):
    CASES[name] = Case(make, use, *more)
    if after_use:
        CASES[f"{name}, used"] = Case(used(make, use), use, *more)


for name, entry in read_entries("ops").items():
    rest = calling(entry["input"]), entry["needs"], entry["tolerance"] is None
    add(f"op: {name}", lambda entry=entry: results.load(entry), *rest)
for name, entry in read_entries("datasets").items():
    rest = epochs, entry.get("needs")
    add(f"dataset: {name}", lambda entry=entry: results.load(entry), *rest, after_use=True)

FLIP, CROP = T.RandomHorizontalFlip(), T.RandomCrop(20)
FINISH = [T.Normalize([120, 110, 100], [50, 60, 70]), T.HWC2CHW()]
ROLES = {"roles": {"labels": "instance"}, "mask_fill": 255, "flip_pairs": [(0, 1)]}


def training():
    return T.Pipeline([T.Decode(), T.RandomResizedCrop(8), FLIP, *FINISH])


def with_roles():
    return T.Pipeline([T.Pad(3), T.Pipeline([FLIP, CROP], mask_fill=7)], **ROLES, max_pixels=9999)


def nested():
    choice = T.RandomChoice([CROP, T.Pipeline([T.Resize(25), T.RandomApply([FLIP, T.Invert()])])])
    return T.Pipeline([T.Views({"a": choice, "b": T.RandomOrder([CROP, FLIP])}), T.ToTensor()])


def mixing():
    return T.Pipeline([FLIP, T.MixUp(num_classes=3, labels_getter="kind")])


for make, input in ((training, "png"), (with_roles, "scene"), (nested, "image"), (mixing, "batch")):
    use, name = calling(input), make.__name__
    add(f"op: {name}", make, use, after_use=True)
    add(f"built: {name}", lambda make=make: make().build(), use, after_use=True)
    add(f"built: {name}, unfused", lambda make=make: make().build(optimize=False), use)
add("op: Lambda", lambda: T.Lambda(np.flipud), calling())
add("built: one op", CROP.build, calling(), after_use=True)
add("built: one container", T.RandomApply([CROP, FLIP]).build, calling())
add("built: no op", T.Pipeline([]).build, calling())


def drawn():
    rng = T.Rng(7)
    rng.random(3)
    return rng


def misfit():
    try:
        T.RandomCrop(50)(pixels(9, 9))
    except T.DataError as error:
        return error


def error_facts(error):
    kinds = (T.DataError, T.SpecError, T.ParameterError)
    named = [getattr(error, key, None) for key in ("cause", "index", "path")]
    return repr([str(error), *named, *(isinstance(error, kind) for kind in kinds)])


def moves():
    warp = T.Warp(np.eye(3), 4, 5, "bilinear", (1, 2, 3))
    return [T.Window(1, 2, 3, 4), T.Scale(5, 6), T.Flip(True), warp, T.Displace(np.ones((1, 1, 2)))]


def specs():
    return [T.Spec((None, 4, 3), np.uint8, "HWC", (0, 255)), T.Spec(None, "encoded")]


def public_names():
    """The classes and functions themselves, which a pickle of a user's code may name."""
    return {name: getattr(module, name) for module in PACKAGES for name in module.__all__}


def strangers(found):
    return [name for name in found if found[name] is not public_names()[name]]


add("public names", public_names, strangers)
add("Spec", specs, lambda found: [[str(one), int(one.dtype == np.uint8)] for one in found])
add("Rng", drawn, lambda rng: rng.bits(4))
add("moves", moves, lambda found: [repr(move) for move in found])
add("error: DataError", lambda: T.DataError("cut short", 3, "a.jpg"), error_facts)
add("error: ParameterError", lambda: T.ParameterError("too small"), error_facts)
add("error: misfit", misfit, error_facts)


def columns():
    images = np.stack([pixels(6, 7, salt=n) for n in range(4)])
    return {"image": images, "label": np.arange(4), "caption": list("abcd")}


def files():
    return [png(pixels(9, 10, salt=n)) if n != 2 else b"no image" for n in range(8)]


def tensors():
    import torch

    return ds.Arrays(image=torch.from_numpy(columns()["image"]).permute(0, 3, 1, 2)).map(FLIP)


def is_even(sample):
    return sample["index"] % 2 == 0


def digits():
    return ds.Mnist("mnist", "test")


for name, make in {
    "Arrays": lambda: ds.Arrays(**columns()),
    "Arrays in a chain": lambda: ds.Arrays(**columns()).shuffle().map([FLIP, *FINISH]).batch(3),
    "Arrays of files": lambda: ds.Arrays(image=files()[3:]).map(training()),
    "Wrap": lambda: ds.Wrap([(pixels(4, 5), 1), (pixels(5, 4), 0)], columns=["image", "kind"]),
    "filter": lambda: digits().filter(is_even),
    "map of a function": lambda: digits().map(np.flipud, "image"),
    "cache in memory": lambda: ds.ImageFolder(Path("photos")).map(T.Decode()).cache(),
}.items():
    add(f"dataset: {name}", make, epochs, after_use=True)
add("dataset: Arrays of tensors", tensors, epochs, "torch")


def in_mid_epoch(data, **options):
    loader = ds.Loader(data, workers=2, seed=5, **options)
    list(loader)
    next(iter(loader))
    loader.close()
    return loader


def going_on(loader):
    state, errors = loader.state_dict(), [error_facts(error) for error in loader.errors]
    counts = [loader.stats()[key] for key in ("workers", "batches", "samples", "errors")]
    following = list(loader)
    loader.load_state_dict(state)
    state = {key: state[key] for key in ("epoch", "position", "seed", "data")}  # as first released
    return [json.dumps(state), errors, counts, following, list(loader), len(loader.errors)]


def photos():
    return ds.ImageFolder("photos").shuffle().map(training()).batch(4)


def with_bad_files():
    return in_mid_epoch(ds.Arrays(image=files()).map(training()).batch(3), on_error="replace")


add("loader: new", lambda: ds.Loader(photos(), 0, index_bytes=10**6), going_on)
add("loader: in mid-epoch", lambda: in_mid_epoch(photos()), going_on)
add("loader: with bad files", with_bad_files, going_on)
add("statistics", lambda: ds.statistics(digits(), workers=0, progress=False), list, None, False)


def passes(dataset):
    return [[dataset[row] for row in range(len(dataset))] for _ in range(2)]


add("to_torch: fixed", lambda: ds.to_torch(digits()), passes, "torch")
add("to_torch: random", lambda: ds.to_torch(photos(), 5), passes, "torch", after_use=True)


def own_classes(prefix):
    """Return a user's op on each public base. Pickles name them, so they must stay as they are."""

    @T.register(f"{prefix}.Strip")
    class Strip(T.GeometricOp):
        rows: int = 8

        def moves(self, height, width, rng):
            return [T.Window(rng.integers(height - self.rows), 0, self.rows, width)]

    @T.register(f"{prefix}.Threshold")
    class Threshold(T.ValueOp):
        levels: Mapping[str, int] | None = None

        def apply(self, image, rng):
            return (image >= self.levels["low"]).astype(np.float32)

    @T.register(f"{prefix}.Twice")
    class Twice(T.Operation):
        op: T.Operation = FLIP

        def apply(self, image, rng):
            return self.op(self.op(image, seed=rng.bits()), seed=rng.bits())

    @T.register(f"{prefix}.Reverse")
    class Reverse(T.BatchOp):
        def apply(self, batch, rng):
            return {name: column[::-1] for name, column in batch.items()}

    @T.register(f"{prefix}.UpsideDown")
    class UpsideDown(T.RandomResizedCrop):
        def moves(self, height, width, rng):
            return [*super().moves(height, width, rng), T.Flip(vertical=True)]

    class Unregistered(T.Normalize):
        pass

    class Photos(ds.ImageFolder):
        pass

    return {
        Strip: ((), calling()),
        Threshold: (({"low": 99},), calling()),
        Twice: ((), calling()),
        Reverse: ((), calling("batch")),
        UpsideDown: ((9,), calling()),
        Unregistered: (([100], [50]), calling()),
        Photos: (("photos",), lambda data: epochs(data.map(T.Decode()))),
    }


for cls, (arguments, use) in own_classes("pickled").items():
    cls.__qualname__ = cls.__name__
    globals()[cls.__name__] = cls
    add(f"own: {cls.__name__}", lambda cls=cls, arguments=arguments: cls(*arguments), use)
# As cloudpickle sends a notebook's classes. Their code suits only the Python that froze them.
for cls, (arguments, use) in own_classes("copied").items():
    rest = use, "ray.cloudpickle"
    add(f"by value: {cls.__name__}", lambda cls=cls, arguments=arguments: cls(*arguments), *rest)
