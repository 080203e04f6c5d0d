"""A Hugging Face processor's settings, and the steps that most processors make of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pixelmill import transforms as T
from pixelmill.serialization.importers import assembly
from pixelmill.serialization.importers.assembly import Ops
from pixelmill.serialization.importers.entry import Entry
from pixelmill.transforms.core.errors import FormatError, brief

_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


@dataclass(frozen=True)
class Settings:
    """`given` has every setting of the processor `family`: the file's value, or the default."""

    entry: Entry
    family: str
    given: Mapping[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.given[key]

    @property
    def filter(self) -> dict[str, Any]:
        """The arguments with which an op resizes as the processor does."""
        interpolation = self.entry.choose("resample", _FILTERS, self["resample"])
        return {"interpolation": interpolation, "pass_order": assembly.pillow_pass_order()}

    def whole(self, key: str, default: int | None = None) -> int:
        """Return a setting that must be a whole number above 0. `default` stands for null."""
        value = default if self[key] is None else self[key]
        if not isinstance(value, int | float) or value < 1 or value % 1 or value is True:
            raise self.entry.error(f"{key} must be a whole number above 0; got {brief(value)}")
        return int(value)

    def sides(self, key: str = "size") -> dict[str, Any]:
        """Return a size in any of its forms as a dict, which leaves out the sides not set."""
        size = self[key]
        if key == "size" and isinstance(size, int) and not self["default_to_square"]:
            size = {"shortest_edge": size, "longest_edge": self.given.get("max_size")}
        if isinstance(size, Mapping):
            return {name: side for name, side in size.items() if side is not None}
        height, width = size if isinstance(size, list | tuple) else (size, size)
        return {"height": height, "width": width}

    def exact(self, key: str = "size") -> tuple[int, int]:
        """Return a size that must be a height and a width."""
        sides = self.sides(key)
        if sides.keys() != {"height", "width"} or None in sides.values():
            raise self.entry.error(f"{key} must have a height and a width; got {brief(self[key])}")
        return sides["height"], sides["width"]

    def longest(self, key: str = "size") -> int:
        """Return a size that must be the length of the long side."""
        if not (side := self.sides(key).get("longest_edge")):
            raise self.no_such_size(key)
        return int(side)

    def no_such_size(self, key: str = "size") -> FormatError:
        """Return the error for a size of the wrong form."""
        return self.entry.error(f"{key}={brief(self[key])} is no size that this processor takes")

    def decode(self, exif: bool) -> T.Operation:
        """Return the first step."""
        if self["do_convert_rgb"]:
            return assembly.decode(3, exif=exif, background=255)
        # Such a processor refuses alpha and palettes, so its users call Pillow's convert first.
        listed = self["do_normalize"] and isinstance(self["image_mean"], list | tuple)
        return assembly.decode(len(self["image_mean"]) if listed else 3, exif=exif)

    def resize(self) -> list[T.Resize | T.ResizeToFit]:
        """Return the usual resize to `size`, if there is one."""
        if not self["do_resize"]:
            return []
        match self.sides():
            case {"shortest_edge": short, "longest_edge": long, **rest} if not rest:
                # A limit at or below the short side always binds, and then the size has no effect.
                size = short if short < long else None
                return [T.Resize(size, max_size=long, rounding="round-short", **self.filter)]
            case {"shortest_edge": side, **rest} if not rest:
                return [T.Resize(side, **self.filter)]
            case {"max_height": height, "max_width": width, **rest} if not rest:
                return [T.ResizeToFit((height, width), rounding="floor", **self.filter)]
            case {"height": height, "width": width, **rest} if not rest:
                return [T.Resize((height, width), **self.filter)]
        raise self.no_such_size()

    def crop(self) -> list[T.CenterCrop]:
        """Return the crop to `crop_size`, if there is one."""
        return [center_crop(self.exact("crop_size"))] if self["do_center_crop"] else []

    def pad(self) -> Ops:
        """Return the padding to `pad_size`, if that is given."""
        if not self["pad_size"]:
            return []
        return [T.PadToSize(self.exact("pad_size"), position="top_left")]

    def rescale(self) -> Ops:
        """Return the steps that put the channels first, and rescale if the processor does."""
        if not self["do_rescale"]:
            return [T.ToImage()]
        factor = self["rescale_factor"]
        return [T.ToTensor()] if factor == 1 / 255 else [T.ToImage(), T.Rescale(factor)]

    def normalize(self) -> Ops:
        """Return the step that normalizes, if there is one."""
        if not self["do_normalize"]:
            return []
        return [assembly.normalize(self["image_mean"], self["image_std"])]

    def values(self) -> Ops:
        """Return the steps from HWC bytes to the model's values."""
        return [*self.rescale(), *self.normalize()]


def center_crop(size: int | tuple[int, int]) -> T.CenterCrop:
    """Return the crop of the Pillow back end."""
    return T.CenterCrop(size, rounding="floor", odd_padding="start")
