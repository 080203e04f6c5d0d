"""Finds the files of a VOC dataset: by Pascal's lists, or in the folders that other tools write."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from pixelmill.dataset import storage
from pixelmill.dataset.sources.flaws import UNREAD_EXTENSIONS
from pixelmill.dataset.sources.listing import IMAGE_EXTENSIONS, Finder, Lister, folded
from pixelmill.dataset.sources.many_files import LabelFiles
from pixelmill.dataset.sources.paths import Fence
from pixelmill.dataset.sources.splits import SPLITS, split_names
from pixelmill.dataset.sources.text import is_comment, to_path
from pixelmill.dataset.sources.voc_lists import in_no_list, lists_folder, read_split, to_stem
from pixelmill.dataset.sources.voc_xml import NotVocError, parse, text_of
from pixelmill.transforms.core.errors import DataError, ParameterError

_ANY_IMAGE = IMAGE_EXTENSIONS + UNREAD_EXTENSIONS
# What follows the images' folder, less an XML file's path; or an absolute path's last part.
_PATH = re.compile(
    r"(?:\S.*?/|/)??(?:JPEG)?images/(.+?)(?:\s+\S+\.xml)?|(?:[a-z]:)?/(?:.*/)?([^/]+)",
    re.IGNORECASE,
)


class Entry(NamedTuple):
    """A sample's name less the ending, where it is listed, and those of its files that exist."""

    stem: str
    place: str
    image: str
    xml: str
    mask: str


class VocLayout:
    """The `entries` of one split, and the XML files of all splits. Names are relative to `root`.

    `lister` says which endings images have, and is left with what it passed over among them.
    """

    def __init__(self, root: str, split: str, segmentation: bool, lister: Lister) -> None:
        if storage.is_file(root) and not storage.is_folder(root):
            _refuse_other_xml([root])
            raise ParameterError(f"Voc: root must be the dataset's folder; {root!r} is a file")
        if storage.is_url(root):  # one listing answers all that follows, or says why none can
            Lister("Voc").entries(root)
        lists = lists_folder(root)
        self.root = os.path.dirname(lists) if lists else root
        self.fence = Fence(self.root)
        self._finder, self._lister = Finder(self.root, self.fence), lister
        self.missing: set[str] = set()  # the images of `entries` that are not there
        self.unread: dict[str, str] = {}  # and, for some, the file with another ending
        self.unannotated: list[str] = []  # the images that are left out for having no XML file
        self.unlisted: list[str] = []  # the XML files that are in no split
        if lists:
            self._use_folders("")
            self.all_xml = self._walk(self._xml, Lister("Voc", [".xml"]))
            self._listed(lists, read_split(lists, split, segmentation))
        else:
            self.all_xml, self.origin = self._walk("", Lister("Voc", [".xml"])), root
            self._unlisted(split)
        labelmap = self._masks and self._finder.find("labelmap", [".txt"])
        self.labelmap = labelmap and os.path.join(self.root, labelmap)

    def path(self, name: str) -> str:
        """Return the location of a name, such as one of an entry's."""
        return self.fence.join(self.root, name) or name

    def _use_folders(self, base: str) -> None:
        self._images = self._folder(base, "JPEGImages", "images") or base
        self._xml = self._folder(base, "Annotations") or base
        self._masks = self._folder(base, "SegmentationClass")

    def _folder(self, base: str, *names: str) -> str:
        found = (self._finder.respell(os.path.join(base, name)) for name in names)
        return next(filter(self._finder.is_folder, found), "")

    def _walk(self, folder: str, lister: Lister) -> list[str]:
        paths = lister.walk(os.path.join(self.root, folder))
        return [path.removeprefix(os.path.join(self.root, "")) for path in paths]

    def _listed(self, lists: str, lines: list[tuple[str, int, str]]) -> None:
        self.origin, self.entries = lines[0][0], []
        for file, number, text in lines:
            entry = self._entry(to_stem(storage.shown(text)), f"{file}, line {number}")
            if not (entry.xml or entry.mask) and (path := _PATH.fullmatch(to_path(text))):
                entry = self._entry(to_stem(path[1] or path[2]), entry.place)
            if entry.xml or entry.mask or not is_comment(text):
                self.entries.append(entry)
        images = self._walk(self._images, self._lister) if self._images else []
        self._find_lost_images(images, self.all_xml)
        used = {name for entry in self.entries for name in (entry.image, entry.xml)}
        self.unlisted = in_no_list(lists, [name for name in self.all_xml if name not in used])
        annotated = set(map(_key, self.all_xml))
        bare = [name for name in images if name not in used and _key(name) not in annotated]
        self.unannotated = in_no_list(lists, bare) if annotated else []

    def _unlisted(self, split: str) -> None:
        """A split is a folder, above or below Annotations. If none has one, all is "train"."""
        if not self.all_xml:
            raise ParameterError(f"Voc: found no folder ImageSets and no XML file in {self.root!r}")
        _refuse_other_xml(os.path.join(self.root, name) for name in self.all_xml)
        self._use_folders(base := self._folder("", *split_names(split)))
        inner = self._folder(self._xml, *split_names(split))
        others = (self._folder(above, *SPLITS) for above in ("", self._xml))
        if not (base or inner) and (split != "train" or any(others)):
            raise ParameterError(f"Voc: {self.root!r} has no ImageSets, and no folder {split!r}")
        start = len(os.path.join(self._xml, ""))
        self.entries = [
            self._entry(name[start:].rpartition(".")[0], os.path.join(self.root, name))
            for name in self._walk(inner or self._xml, Lister("Voc", [".xml"]))
        ]
        own = self._folder(self._images, inner[start:])
        images = self._walk(own or self._images, self._lister)
        rivals = [name for name in self.all_xml if name.startswith(os.path.join(base, ""))]
        self._find_lost_images(images, rivals)
        used = {name for entry in self.entries for name in (entry.image, entry.mask)}
        # Where the splits share one folder of images, most of them are another's.
        elsewhere = set() if own or not inner else set(map(_key, rivals))
        self.unannotated = [n for n in images if n not in used and _key(n) not in elsewhere]

    def _entry(self, stem: str, place: str) -> Entry:
        find, wanted = self._finder.find, os.path.join(self._images, stem)
        if not (image := find(wanted, self._lister.extensions)):
            self.missing.add(image := f"{wanted}.jpg")
        xml = find(os.path.join(self._xml, stem), [".xml"], image)
        mask = self._masks and find(os.path.join(self._masks, stem), IMAGE_EXTENSIONS, image)
        return Entry(stem, place, image, xml, mask)

    def _find_lost_images(self, images: list[str], rivals: list[str]) -> None:
        """Seek each missing image in other folders: by its XML file's name, then by <filename>.

        An image that another XML file may mean is not taken: renamed files keep stale names.
        """
        if not self.missing:
            return
        named: dict[str, list[str]] = {}
        for name in images:
            if not (self._masks and name.startswith(os.path.join(self._masks, ""))):
                named.setdefault(_key(name), []).append(name)
        passed = (p for p in self._lister.ignored if p.lower().endswith(_ANY_IMAGE))
        unread = {_key(path): path for path in passed}
        lost = [entry for entry in self.entries if entry.image in self.missing and entry.xml]
        keys = {entry.xml: _key(entry.xml) for entry in lost}
        unknown = [xml for xml, key in keys.items() if key not in named and key not in unread]
        paths = list(map(self.path, unknown))
        for xml, path, content in zip(unknown, paths, LabelFiles(paths).read(paths), strict=True):
            keys[xml] = _key(_filename(path, content)) or keys[xml]
        claims = Counter(keys.get(xml) or _key(xml) for xml in rivals)
        for row, entry in enumerate(self.entries):
            key = keys.get(entry.xml, "")
            if len(named.get(key, ())) == 1 and claims[key] == 1:
                self.entries[row] = entry._replace(image=named[key][0])
            elif key in unread and key not in named:
                self.unread[entry.image] = unread[key]
        self.missing -= self.unread.keys()


def _filename(path: str, content: bytes | DataError) -> str:
    try:
        root = parse(path, content)
    except DataError:  # it is reported with its sample
        return ""
    name = os.path.basename(to_path(text_of(root, "filename") or text_of(root, "path")))
    return name if not name or name.lower().endswith(_ANY_IMAGE) else f"{name}.jpg"


def _key(name: str) -> str:
    """Return what an image's name and its XML file's have in common."""
    return folded(os.path.splitext(os.path.basename(name))[0])


def _refuse_other_xml(paths: Iterable[str]) -> None:
    """Raise the first file's error if all are XML of another kind, for which no image is due."""
    errors = []
    for path in paths:
        try:
            parse(path)
        except NotVocError as error:
            errors.append(error)
            continue
        except DataError:  # it is reported with its sample
            pass
        return
    raise DataError(errors[0].cause, path=errors[0].path)
