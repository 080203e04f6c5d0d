"""Finds the file that an image of a COCO file stands for."""

import os
from typing import Any, NamedTuple

from pixelmill.dataset import storage
from pixelmill.dataset.sources.listing import Finder, is_image
from pixelmill.dataset.sources.paths import Fence, list_bucket
from pixelmill.dataset.sources.text import MalformedError, to_path
from pixelmill.transforms.core.errors import brief

_NAMES = ("file_name", "filename")
# LVIS has the first, and COCO Annotator the second.
_ADDRESSES = ("coco_url", "path")
# On a server that cannot be listed, this many images are sought to learn the folder of all.
_MOST_PROBES = 8


class Located(NamedTuple):
    """An image's name in the file, and its name under the root, which is "" if it is missing."""

    listed: str
    found: str
    moved: bool = False


class ImageLocator:
    """Looks for images where they are said to be, and then where exports put them."""

    def __init__(self, root: str, annotations: str) -> None:
        self._finder = Finder(root, Fence(annotations, root))
        self._listable = storage.can_list(root)
        list_bucket(root)
        # The images of `instances_val.json` are in `images/val` or `val`; FiftyOne's in `data`.
        subset = os.path.splitext(os.path.basename(annotations))[0].rpartition("_")[2]
        folders = (f"images/{subset}", subset, "images", "data")
        self._folders = [
            one for one in folders if one and (not self._listable or self._finder.is_folder(one))
        ]
        self._probes, self._lvis_folders = 0, dict[str, bool]()
        self._folder_of_all: str | None = None

    def locate(self, record: dict[str, Any]) -> Located:
        """Return where the image of a record is."""
        given = next(filter(None, map(record.get, _NAMES)), None)
        name = given or self._lvis_name(record.get("coco_url"))
        if not isinstance(name, str) or not name:
            raise MalformedError(f"file_name must be a name; got {brief(given)}")
        listed = to_path(name)
        if not self._listable:
            return self._unseen(listed)
        if found := self._finder.existing(listed):
            return Located(listed, found)
        return Located(listed, self._elsewhere(listed, record), moved=True)

    def _unseen(self, listed: str) -> Located:
        """Take an image to lie where the first did, since to look would take a request for each."""
        if self._folder_of_all is None and self._probes < _MOST_PROBES:
            self._probes += 1
            folders = ("", *self._folders)
            holders = (one for one in folders if self._finder.is_file(os.path.join(one, listed)))
            self._folder_of_all = next(holders, None)
        if self._folder_of_all is None:
            return Located(listed, "")
        return Located(listed, os.path.join(self._folder_of_all, listed), bool(self._folder_of_all))

    def _elsewhere(self, listed: str, record: dict[str, Any]) -> str:
        for folder in self._folders:
            if found := self._finder.existing(os.path.join(folder, listed)):
                return found
        names = [listed, *(one for one in map(record.get, _ADDRESSES) if isinstance(one, str))]
        if found := next(filter(None, map(self._finder.relocate, names)), ""):
            return found
        return "" if is_image(listed) else self._finder.find(listed)  # a name without its ending

    def _lvis_name(self, address: Any) -> str:
        """LVIS names an image by its address in COCO. The root is its folder, or the one above."""
        *_, folder, name = f"/{address if isinstance(address, str) else ''}".split("/")
        if folder and folder not in self._lvis_folders:
            finder = self._finder
            above = finder.is_folder(folder) if self._listable else not finder.is_file(name)
            self._lvis_folders[folder] = above
        return f"{folder}/{name}" if self._lvis_folders.get(folder) else name
