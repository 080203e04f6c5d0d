"""Which of a data set's columns are the image and the label, going by Hugging Face's features."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pixelmill.dataset.sources.classes import label_of
from pixelmill.dataset.sources.text import MalformedError
from pixelmill.transforms.core.errors import ParameterError, brief, suggest, warn

# For each column that is described, a dict such as {"_type": "ClassLabel", "names": [...]}.
Features = Mapping[str, Any]

# Hugging Face's label for a sample that has none, as in most test splits.
NO_LABEL = -1
_OWN_COLUMNS = ("image", "label", "index", "path")
_USUAL_IMAGES = (
    *("image", "img", "pixel_values", "photo", "jpg", "jpeg", "png", "webp"),
    *("image_bytes", "bytes", "content"),
)


class Wanted(NamedTuple):
    """The source that reads the columns, and those that its user has named."""

    source: str
    image: str | None = None
    label: str | None = None
    columns: Sequence[str] | None = None

    def require(self, among: Collection[str], place: str) -> None:
        """Refuse a name that is not `among` the columns of the data at `place`."""
        for name in (self.image, self.label, *(self.columns or ())):
            if name is not None and name not in among:
                raise ParameterError(
                    f"{self.source}: {place!r} has no column {name!r}, only {list(among)}."
                    f"{suggest(name, among)}"
                )

    def choose_image(self, images: Sequence[str]) -> str | None:
        """Return the column that becomes `image`, of those that hold images."""
        if self.image is not None or len(images) < 2:
            return self.image or next(iter(images), None)
        if usual := [name for name in _USUAL_IMAGES if name in images]:
            return usual[0]
        cure = "Choose with image=." if self.source == "Parquet" else "For another, use rename()."
        warn(
            f"{self.source}: each of the columns {list(images)} could be the image, and "
            f"{images[0]!r} has become `image`. {cure}"
        )
        return images[0]

    def choose_label(self, columns: Collection[str], features: Features) -> str | None:
        """Return the column that becomes `label`: one of that name, or the only `ClassLabel`."""
        if self.label is not None or "label" in columns:
            return self.label or "label"
        classed = [name for name in columns if kind_of(features.get(name)) == "ClassLabel"]
        return classed[0] if len(classed) == 1 else None

    def names(
        self, columns: Collection[str], image: str | None, label: str | None
    ) -> dict[str, str]:
        """Return a sample's columns, each with the name that it is stored under."""
        chosen = {"image": image, "label": label}
        others = [name for name in columns if name not in chosen.values()]
        if self.columns is not None:
            others = [name for name in self.columns if name not in chosen.values()]
        own = {name: stored for name, stored in chosen.items() if stored is not None}
        return own | {"." * (name in _OWN_COLUMNS) + name: name for name in others}


def kind_of(feature: Any) -> Any:
    """Return a feature's type, such as "Image", or None."""
    return feature.get("_type") if isinstance(feature, dict) else None


def classes_of(features: Features, label: str | None) -> dict[str, int]:
    """Return the classes of the label. Without one, those of the only `ClassLabel` at any depth."""
    found = list(_class_lists(list(features.values()) if label is None else features.get(label)))
    numbers: dict[str, int] = {}
    for number, name in enumerate(map(str, found[0] if len(found) == 1 else ())):
        numbers[f"{name} ({number})" if name in numbers else name] = number
    return numbers


def is_class_list(feature: Any) -> bool:
    """Say whether a feature is a list of `ClassLabel`, as any release of `datasets` writes it."""
    if isinstance(feature, dict):
        feature = [feature.get("feature")]
    return isinstance(feature, list) and list(map(kind_of, feature)) == ["ClassLabel"]


def _class_lists(feature: Any) -> Iterator[list[Any]]:
    if kind_of(feature) == "ClassLabel":
        yield names if isinstance(names := feature.get("names"), list) else []
    elif isinstance(feature, dict | list):
        for inner in feature.values() if isinstance(feature, dict) else feature:
            yield from _class_lists(inner)


def to_label(value: Any, numbers: Mapping[str, int]) -> Any:
    """Return the number of a class, which may be stored by name. Other values stay as they are."""
    if value is None:
        return NO_LABEL
    if numbers and type(value) is str:
        return label_of(value, numbers)
    if numbers and type(value) is int and not NO_LABEL <= value < len(numbers):
        raise MalformedError(f"its label is {brief(value)}, but there are {len(numbers)} classes")
    return value
