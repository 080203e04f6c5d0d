"""COCO's JSON annotations."""

from dataclasses import KW_ONLY, replace
from typing import Literal

from pixelmill.dataset import storage
from pixelmill.dataset.core.base import step
from pixelmill.dataset.sources.box_formats import BoxOrder
from pixelmill.dataset.sources.coco_index import CocoIndex, CocoOptions
from pixelmill.dataset.sources.instances import FLAGS, Masks, instance_schema
from pixelmill.dataset.sources.shapes import MAX_MASK_PIXELS
from pixelmill.dataset.sources.source import Source
from pixelmill.transforms.core.params import Late, NonNegative, PathText, PositiveInt
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Spec


@step("Coco")
class Coco(Source[CocoIndex]):
    """The images under `root` that a COCO file of `annotations` lists.

    Samples have `image`, `boxes`, `labels`, `image_id`, `index` and `path`, and also `masks` and
    `keypoints` if the file has any.

    Args:
        root: The folder of the images.
        annotations: The JSON file.
        contiguous: Makes `labels` count from 0. Otherwise they are the file's category ids.
        crowds: Keeps crowds, and adds `iscrowd`.
        masks: True or False overrides whether there are `masks`; False makes detection much
            faster. "polygons" gives `polygons` in their place, for `T.DrawMasks()` to draw at the
            end. Otherwise a file with polygons needs the `coco` extra.
        keypoints: True or False overrides whether there are `keypoints`. A flip exchanges those
            that the file names as left and right.
        frame: "stored" if the annotations were made on photos before their EXIF rotation. "auto"
            takes them to be so where the declared size fits only the stored image.
        overshoot: The share of the image's side by which a box may stick out and be clipped.
            A sample with more is malformed.
        max_mask_pixels: The most pixels that one sample's masks may have together.
        box_format: The order of a `bbox`, for files that do not keep to x, y, width and height.
        normalized: Says that all coordinates are shares of the image's sides, and not pixels.

    Example:
        data = ds.Coco("val2017", "instances_val2017.json", contiguous=True, masks="polygons")
    """

    root: PathText
    annotations: PathText
    _: KW_ONLY
    contiguous: bool = False
    crowds: bool = False
    masks: Masks = None
    keypoints: bool | None = None
    frame: Literal["auto", "stored"] = "auto"
    overshoot: NonNegative = 0.25
    max_mask_pixels: PositiveInt = MAX_MASK_PIXELS
    box_format: Late[BoxOrder] = "xywh"
    normalized: Late[bool] = False

    @property
    def classes(self) -> dict[int, str] | list[str]:
        """The name of each label: a dict by category id, or a list with `contiguous`."""
        names = self._index.categories
        return list(names.values()) if self.contiguous else dict(names)

    @property
    def category_ids(self) -> list[int]:
        """The file's category ids in rising order: the id of each `contiguous` label."""
        return list(self._index.categories)

    @property
    def spec(self) -> dict[str, Spec]:
        """What is known of each column of one sample. The file says which there are."""
        if None not in (self.masks, self.keypoints) or not storage.is_file(
            storage.locate(self.annotations)
        ):
            return super().spec
        return dict(self._schema(self._index.masks, "keypoints" in self._index.extras).columns)

    @property
    def sample_schema(self) -> Schema:
        schema = self._schema(self.masks, bool(self.keypoints))
        return replace(schema, partial=None in (self.masks, self.keypoints))

    def _schema(self, masks: Masks, keypoints: bool) -> Schema:
        flags = {"iscrowd": FLAGS} if self.crowds else {}
        schema = instance_schema(masks, keypoints, False, **flags, image_id=Spec((), None))
        return replace(schema, roles=schema.roles.declare(dict.fromkeys(flags, "instance")))

    def _scan(self) -> CocoIndex:
        options = CocoOptions(*(getattr(self, name) for name in CocoOptions._fields))
        return CocoIndex(storage.locate(self.root), storage.locate(self.annotations), options)
