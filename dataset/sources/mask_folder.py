"""Images in one folder, and their masks in another."""

import os
from dataclasses import KW_ONLY
from typing import Any, Literal

from pixelmill.dataset import storage
from pixelmill.dataset.core.base import step
from pixelmill.dataset.sources.classes import Classes, ClassNames, number_classes
from pixelmill.dataset.sources.flaws import (
    NO_IMAGE,
    NO_LABELS,
    count_unlisted,
    note_all,
    note_repeats,
)
from pixelmill.dataset.sources.index import Index
from pixelmill.dataset.sources.listing import IMAGE_EXTENSIONS, Finder, Lister
from pixelmill.dataset.sources.mask_files import LOSSY, check_masks
from pixelmill.dataset.sources.packed import PackedText
from pixelmill.dataset.sources.paths import absolute
from pixelmill.dataset.sources.photo import fitted_mask, look_at
from pixelmill.dataset.sources.source import Source, file_columns
from pixelmill.transforms.core.errors import warn
from pixelmill.transforms.core.params import Late, PathText, Some
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import ENCODED


class _Pairs(Index):
    def __init__(self, root: str, stored: bool) -> None:
        super().__init__(root)
        self.masks, self._stored = PackedText(), stored

    def mask_path(self, row: int) -> str:
        return self.masks[row]

    def columns(self, row: int, path: str) -> dict[str, Any]:
        file, frame = look_at(storage.file(path))
        mask = fitted_mask(self.masks[row], frame, self._stored, reported=LOSSY in self.mended)
        return {"image": file, "mask": mask}


@step("MaskFolder")
class MaskFolder(Source[_Pairs]):
    """The images under `images`, each with the mask of the same name and subfolder under `masks`.

    Samples have `image`, `mask`, `index` and `path`. Names are compared without their endings.

    Args:
        images: The folder of images.
        masks: The folder of masks.
        classes: The names of the classes that the masks' numbers stand for.
        image_suffix: An end of the images' names to leave out when comparing.
        mask_suffix: The same for the masks, such as "_mask".
        frame: "stored" if the masks were drawn on photos before their EXIF rotation. "auto" takes a
            mask to be so if its size fits only the stored image.
        extensions: The endings of the images to read, in place of the usual ones.
    """

    images: PathText
    masks: PathText
    _: KW_ONLY
    classes: ClassNames = Classes()  # type: ignore[assignment]
    image_suffix: str = ""
    mask_suffix: str = ""
    frame: Literal["auto", "stored"] = "auto"
    extensions: Late[str | Some[str] | None] = None

    @property
    def sample_schema(self) -> Schema:
        return Schema(file_columns(mask=ENCODED))

    def _scan(self) -> _Pairs:
        images, masks = storage.locate(self.images), storage.locate(self.masks)
        index = _Pairs(images, self.frame == "stored")
        if storage.is_url(masks):
            index.remote = index.remote or masks
        index.numbers = number_classes(self._given_classes)
        outer, inner = (os.path.join(absolute(folder), "") for folder in (masks, images))
        # Side by side and named alike, only the ending tells a mask from its image.
        alike = outer == inner and self.image_suffix == self.mask_suffix
        lister, endings = (
            Lister(self.name, self.extensions),
            [".png"] if alike else IMAGE_EXTENSIONS,
        )
        finder, found = Finder(), list(Lister(self.name, endings).walk(masks))
        unused = {path for path in found if os.path.splitext(path)[0].endswith(self.mask_suffix)}
        distinct = alike or self.mask_suffix or not inner.startswith(outer)
        others = set(map(absolute, unused)) if distinct else set()

        def mask_stem(image: str) -> str:
            stem = os.path.splitext(index.relative(image))[0].removesuffix(self.image_suffix)
            return os.path.join(masks, stem + self.mask_suffix)

        paired = []
        for path in lister.walk(images):
            if absolute(path) in others:
                continue
            if not os.path.splitext(path)[0].endswith(self.image_suffix):
                index.drop("images", "images left out by image_suffix=", path)
                continue
            row, mask = index.add(index.relative(path)), finder.find(mask_stem(path), endings, path)
            index.masks.append(mask)
            unused -= {mask, path}
            if mask:
                paired.append(mask)
                continue
            # Only the first is looked into, as that takes a pass over all the masks.
            cure = self._cure(mask_stem(path), [] if index.faults else found)
            index.fault(row, mask_stem(path), f"there is no such mask. {cure}")
            index.note(NO_LABELS, path)
        lister.ignored = [path for path in lister.ignored if absolute(path) not in others]
        unused -= {finder.find(mask_stem(path), endings) for path in count_unlisted(index, lister)}
        if not index.names:
            raise lister.nothing_in(images)
        note_all(index, NO_IMAGE, sorted(unused))
        note_repeats(index, "images that share a mask with another", paired)
        if unused and paired:
            warn(f"MaskFolder: {len(unused)} masks, such as {min(unused)!r}, have no image")
        check_masks(self.name, index, paired, set(index.numbers.values()))
        return index

    def _cure(self, wanted: str, masks: list[str]) -> str:
        stem = wanted.removesuffix(self.mask_suffix)
        tails = (os.path.splitext(path)[0][len(stem) :] for path in masks if path.startswith(stem))
        # A digit would make it another image's: a1 is not the mask of a.
        if suffixes := sorted({t for t in tails if t and not t[0].isdigit() and os.sep not in t}):
            return "Did you mean " + " or ".join(f"mask_suffix={s!r}" for s in suffixes[:4]) + "?"
        return "If names differ, set mask_suffix="
