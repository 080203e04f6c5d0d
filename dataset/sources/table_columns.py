"""Finds the columns of images and labels in a table's header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pixelmill.transforms.core.errors import DataError, brief, suggest, warn

# The usual names of each column, in letters and digits alone. An earlier group wins.
_USUAL = {
    "image": (
        (
            "image",
            "img",
            "file",
            "filename",
            "path",
            "filepath",
            "imagepath",
            "imagefile",
            "imgpath",
        ),
        ("images", "imagename", "imagefilename", "imgname", "fname", "photo", "picture", "imageid"),
        ("name", "id"),
        ("imageurl", "url", "imageindex", "imgid", "fileid", "idcode", "filepaths", "imagepaths"),
    ),
    "label": (
        ("label", "labels"),
        ("class", "classname", "category", "target"),
        ("classid", "labelid", "categoryid", "labelname", "classes"),
    ),
}
_TAGS = ("tags", "tag", "attributeids", "findinglabels", "genres")
_BOX_COLUMNS = ({"xmin", "ymin", "xmax", "ymax"}, {"x1", "y1", "x2", "y2"}, {"bbox"})


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


@dataclass(frozen=True)
class Wanted:
    """The columns of `file` that were asked for. None stands for the usual ones."""

    file: str
    image: str | None
    labels: Sequence[str] | None
    tags: bool
    # Whether a column of 0 and 1 for each class may stand in for a label column.
    flags: bool
    # The further columns, which are passed on as they are.
    extras: Sequence[str] = ()

    def find(self, header: list[str], role: str, name: str | None = None) -> list[int]:
        """Return the places of the columns that best match `name`, or else the role's names."""
        name = name or (self.image if role == "image" else next(iter(self.labels or ()), None))
        if exact := [at for at, cell in enumerate(header) if cell.strip() == name]:
            return exact
        plain = list(map(_plain, header))
        groups: list[Sequence[str]] = [(_plain(name),)] if name else list(_USUAL[role])
        if role == "label" and not name:
            groups += [_TAGS] * self.tags
            groups += [("choice", "choices")] * ("annotationid" in plain)  # Label Studio's
        for group in groups:
            if found := [at for at, cell in enumerate(plain) if cell in group]:
                return found
        return []

    def flag_columns(self, header: list[str], rows: Sequence[list[str]]) -> list[int]:
        """Return the other columns than the image's, if each is a class and `rows` hold 0 or 1."""
        taken = self.find(header, "image")
        taken += [at for name in self.extras for at in self.find(header, "columns", name)]
        others = [at for at in range(len(header)) if at not in taken]
        roboflow = self.file.endswith("_classes.csv")
        plausible = roboflow or (self.tags and len(others) > 1 and not self.find(header, "label"))
        if self.labels is not None or not self.flags or not plausible:
            return []
        cells = {row[at].strip() for row in rows if len(row) >= len(header) for at in others}
        return others if cells and cells <= {"0", "1", "0.0", "1.0"} else []

    def columns(self, header: list[str], flags: Sequence[int] = ()) -> list[int]:
        """Return the place of the image column, then of each label column, then of the extras."""
        labels: Sequence[str | None] = self.labels or ()
        if self.labels is None and not flags:
            labels = self._usual_label(header)
        return [
            self._place(header, "image", self.image),
            *(self._place(header, "label", name) for name in labels),
            *flags,
            *(self._place(header, "columns", name) for name in self.extras),
        ]

    def _place(self, header: list[str], role: str, name: str | None) -> int:
        found = self.find(header, role, name)
        if len(found) > 1:
            what = f"column {name!r}" if role == "columns" else role
            cause = f"any of {[header[at] for at in found]} could be the {what}"
            raise DataError(f"{cause}; choose with {role}=", path=self.file)
        if not found:
            raise DataError(
                f"it has no column {name or role!r} among {header}; set {role}=."
                f"{suggest(name or role, header)}",
                path=self.file,
            )
        return found[0]

    def _usual_label(self, header: list[str]) -> list[None]:
        if not (self.tags or self.find(header, "label")):
            if len(header) > 1 and not self.extras:
                warn(
                    f"Table: {self.file!r} has no usual label column among {brief(header)}. "
                    "Name one with label=, or say that there is none with label=[]. If each is "
                    "a class, with 0 or 1, pass tag_separator=','."
                )
            return []
        if any(names <= set(map(_plain, header)) for names in _BOX_COLUMNS):
            warn(
                f"Table: the rows of {self.file!r} seem to be boxes. A table gives no boxes: each "
                "row is a sample, with the whole image. If you want that, name the column with "
                "label=. For detection, export as COCO, Pascal VOC or YOLO."
            )
        return [None]
