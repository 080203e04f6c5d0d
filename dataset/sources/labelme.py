"""Labelme's JSON annotations."""

from dataclasses import KW_ONLY, replace
from typing import Literal

from pixelmill.dataset import storage
from pixelmill.dataset.core.base import step
from pixelmill.dataset.sources.classes import Classes, ClassNames
from pixelmill.dataset.sources.instances import Masks, instance_schema
from pixelmill.dataset.sources.labelme_index import LabelmeIndex, LabelmeOptions
from pixelmill.dataset.sources.shapes import MAX_MASK_PIXELS
from pixelmill.dataset.sources.source import Source
from pixelmill.transforms.core.params import NonNegative, PathText, Positive, PositiveInt, Some
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Spec


@step("Labelme")
class Labelme(Source[LabelmeIndex]):
    """A sample for each of the JSON files that Labelme saved in a folder, or below it.

    Samples have `image`, `boxes`, `labels`, `index` and `path`. Shapes with one label and one group
    id are one instance. If the files have flags, there are also `flags` for the image and
    `shape_flags` for its instances: booleans in the order of `flag_names` and `shape_flag_names`.

    Args:
        root: The folder, or one JSON file. It may lie in a zip archive or behind a URL.
        classes: The names in label order, or the label of each. By default, all names, sorted.
        masks: True adds `masks`, "polygons" adds `polygons`, and False neither. By default there
            are `masks` if some shape is no rectangle, unless `rotated` or `semantic` is set.
        keypoints: The labels of the points that are `keypoints`, in order. True takes all points,
            and False leaves keypoints out. By default they are the points that share a group id
            with another shape. Any other point is an object.
        rotated: Adds `rotated_boxes`. Each object must then be one shape of four corners.
        semantic: Adds `mask`, with the label of each pixel. Label 0 is then the background, and
            shapes labelled `__ignore__` are 255.
        embedded: Whether a file's `imageData` is preferred to the image's own file, as in Labelme.
        line_width: The width of lines, in pixels.
        frame: "stored" if the shapes were drawn on photos before their EXIF rotation.
        overshoot: The share of the image's side by which a shape may stick out and be clipped.
        max_mask_pixels: The most pixels that one sample's masks may have together.

    Example:
        data = ds.Labelme("annotated", masks="polygons").shuffle().map(train).batch(8)
    """

    root: PathText
    _: KW_ONLY
    classes: ClassNames = Classes()  # type: ignore[assignment]
    masks: Masks = None
    keypoints: bool | Some[str] | None = None
    rotated: bool = False
    semantic: bool = False
    embedded: bool = True
    line_width: Positive = 10
    frame: Literal["auto", "stored"] = "auto"
    overshoot: NonNegative = 0.25
    max_mask_pixels: PositiveInt = MAX_MASK_PIXELS

    def validate(self) -> None:
        if isinstance(names := self.keypoints, tuple) and len(set(names)) < len(names):
            self._refuse("keypoints", "names that are each given once")

    @property
    def keypoint_names(self) -> list[str]:
        """The label of each of an instance's keypoints."""
        return list(self._index.keypoint_names)

    @property
    def flag_names(self) -> list[str]:
        """The name of each entry of `flags`."""
        return list(self._index.flag_names)

    @property
    def shape_flag_names(self) -> list[str]:
        """The name of each of an instance's `shape_flags`."""
        return list(self._index.shape_flag_names)

    @property
    def spec(self) -> dict[str, Spec]:
        """What is known of each column of one sample. The files say which there are."""
        if not storage.exists(storage.locate(self.root)):
            return super().spec
        index = self._index
        found = {
            "mask": self.semantic and Spec((None, None), index.mask_dtype),
            "flags": index.flag_names and Spec((len(index.flag_names),), "bool"),
            "shape_flags": index.shape_flag_names
            and Spec((None, len(index.shape_flag_names)), "bool"),
        }
        others = {name: spec for name, spec in found.items() if isinstance(spec, Spec)}
        keypoints = "keypoints" in index.extras
        return dict(instance_schema(index.masks, keypoints, self.rotated, **others).columns)

    @property
    def sample_schema(self) -> Schema:
        others = {"mask": Spec((None, None), None)} if self.semantic else {}
        schema = instance_schema(self.masks, bool(self.keypoints), self.rotated, **others)
        return replace(
            schema, roles=schema.roles.declare({"shape_flags": "instance"}), partial=True
        )

    def _scan(self) -> LabelmeIndex:
        options = LabelmeOptions(*(getattr(self, name) for name in LabelmeOptions._fields))
        return LabelmeIndex(storage.locate(self.root), self._given_classes, options)
