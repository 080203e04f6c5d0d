"""Tells class folders from the other ways in which datasets are laid out."""

import os
import re
from collections.abc import Collection, Iterable

from pixelmill.dataset.sources.listing import Lister
from pixelmill.dataset.sources.splits import SPLITS, split_within, without_splits
from pixelmill.transforms.core.errors import brief

_IMAGES = re.compile(r"(jpeg|png|rgb|original|raw)?(images?|imgs?)(dir|tr)?|leftimgbit")
_MASKS = re.compile(
    r"(ped|seg|gt|label)?(masks?|labels?|annotations?|anns?|annots?|segmentations?|trimaps?)"
    r"(dir|tr|class|object)?|gt(fine|coarse)?|groundtruths?"
)
_BY_ENDING = {
    (".xml",): "Open it with ds.Voc.",
    (".yaml", ".yml", ".data"): "Open it with ds.Yolo.",
    (".json",): "If its JSON file is COCO's, open it with ds.Coco.",
    (".csv", ".tsv", ".jsonl"): "Open its table with ds.Table.",
}
_METADATA = ("metadata.jsonl", "metadata.csv", "metadata.parquet")
_PAIRS = "For images and their masks, use ds.MaskFolder."


def other_layout(root: str, classes: Collection[str], lister: Lister) -> str:
    """Say why the folders that became `classes` plainly are none, once `lister` has walked them."""
    became = f"the folders {brief(list(classes))} became the classes"
    if _are_splits(classes):
        return f"{became}. For a split, open its folder. {_source_for(lister)}".strip()
    inner: dict[str, list[str]] = {}
    for folder in lister.walked:
        parts = folder.removeprefix(os.path.join(root, "")).split(os.sep)
        if len(parts) == 2:
            inner.setdefault(parts[0], []).append(parts[1])
    if _named(_IMAGES, classes):
        beside = _named(_MASKS, classes)
        cure = _source_for(lister) or (_PAIRS if beside else "")
        if beside or len(classes) == 1 or (cure and len(_named(_IMAGES, classes)) == 1):
            cure = cure or "Open the folder that holds the images, or their classes."
            return f"{became}, but they are not class folders. {cure}"
    for name, below in inner.items():
        if _named(_IMAGES, below) and (beside := _named(_MASKS, below)):
            cure = _source_for(lister) or _PAIRS
            return f"{became}, but {name!r} holds images beside {beside[0]!r}. {cure}"
        if len(below) > 1 and len(classes) == 1:
            return f"{name!r} became the only class. If {brief(below)} are the classes, open it."
        if len(below) > 1 and _are_splits(below):
            return f"{became}, and the splits {brief(below)} in {name!r} are mixed together."
    return ""


def unread_metadata(lister: Lister) -> str:
    """Say so if `lister` has passed over a file by which Hugging Face labels a folder's images."""
    for path in lister.ignored:
        if os.path.basename(path) in _METADATA:
            return (
                f"{path!r} is not read, and any labels come from the folders' names. For its "
                "labels and captions, open the folder with ds.HuggingFace."
            )
    return ""


def masks_among(names: Collection[str]) -> str:
    """Say so if many images are the masks of others, as a_mask.png is of a.png."""
    stems = {os.path.splitext(name)[0] for name in names}
    masks = sorted(stem for stem in stems if stem.endswith("_mask") and stem[:-5] in stems)
    if len(masks) * 4 < len(stems):
        return ""
    return (
        f"{len(masks):,} images, such as {masks[0]!r}, are named as the masks of others. To pair "
        "them, use ds.MaskFolder with mask_suffix='_mask'."
    )


def _are_splits(names: Collection[str]) -> bool:
    """A class may be called train, but hardly one beside val or test."""
    exact = [name for name in names if name.lower() in SPLITS]
    others = [name for name in names if not _MASKS.fullmatch(_letters(name))]
    kinds = set(map(split_within, others))
    if "" not in kinds and kinds and (len(kinds) > 1 or len(others) < len(names)):
        return True
    return len(exact) > 1 or len(exact) == len(names)


def _letters(name: str) -> str:
    return re.sub(r"[\W\d_]", "", name.lower())


def _named(pattern: re.Pattern[str], names: Iterable[str]) -> list[str]:
    return [name for name in names if pattern.fullmatch(_letters(without_splits(name)))]


def _source_for(lister: Lister) -> str:
    """Name the source that reads the files which were passed over."""
    ignored = [path.lower() for path in lister.ignored]
    if any(path.endswith(".txt") and f"{os.sep}labels{os.sep}" in path for path in ignored):
        return "Open it with ds.Yolo."
    for endings, cure in _BY_ENDING.items():
        if any(path.endswith(endings) for path in ignored):
            return cure
    return ""
