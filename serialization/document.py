"""The file format: a versioned JSON object around an op or a dataset chain."""

from typing import Any

from pixelmill.dataset.core.base import Dataset
from pixelmill.serialization.importers import albumentations, mindspore, pretrained
from pixelmill.transforms.core.errors import DescriptionError, FormatError, brief
from pixelmill.transforms.ops.bases.operation import Operation
from pixelmill.transforms.pixels.albumentations import loading

VERSION = 1
# Editors find a file's JSON Schema by the last of these.
_HEAD = ("format", "version", "$schema")

_IMPORTERS = (
    (mindspore.recognises, mindspore.from_mindspore),
    (albumentations.recognises, albumentations.from_albumentations),
    (pretrained.recognises, pretrained.from_config),
)


def to_document(obj: Operation | Dataset) -> dict[str, Any]:
    """Return the JSON object that stands for `obj`."""
    if not isinstance(obj, Operation | Dataset):
        raise FormatError(f"can save an op, a T.Pipeline or a dataset; got {brief(obj)}")
    body = {"dataset": obj.to_saved_form()} if isinstance(obj, Dataset) else obj.to_saved_form()
    return {"format": "pixelmill", "version": VERSION, **body}


def from_document(document: Any, wrap: bool = False) -> Operation | Dataset:
    """Return what a parsed file describes, be it ours or another library's."""
    if isinstance(document, dict) and document.get("format") == "pixelmill":
        with loading(allowed=wrap):
            return _from_ours(document)
    if wrap and albumentations.recognises(document):
        return albumentations.from_albumentations(document, wrap=True)
    for recognises, translate in _IMPORTERS:
        if recognises(document):
            return translate(document)
    found = document.get("format", list(document)) if isinstance(document, dict) else document
    raise FormatError(
        f'not a pixelmill file: expected an object with "format": "pixelmill"; got {brief(found)}. '
        "Nor is it a file of MindSpore, Albumentations, Hugging Face or timm."
    )


def _from_ours(document: dict[str, Any]) -> Operation | Dataset:
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise FormatError(f'"version" must be a whole number such as 1; got {brief(version)}')
    if version > VERSION:
        raise FormatError(
            f"the file has format version {version}, and this pixelmill reads up to {VERSION}. "
            "Upgrade pixelmill to load it."
        )
    body = {key: value for key, value in document.items() if key not in _HEAD}
    is_dataset = "dataset" in body
    if is_dataset and (others := [key for key in body if key != "dataset"]):
        raise FormatError(f'unexpected key {brief(others[0])} beside "dataset"')
    try:
        return (
            Dataset.from_saved_form(body["dataset"])
            if is_dataset
            else Operation.from_saved_form(body)
        )
    except DescriptionError as error:
        place = f"dataset{error.place}" if is_dataset else error.place.removeprefix("params.")
        raise FormatError(f"{place}: {error}" if place else str(error)) from None
    except RecursionError:
        raise FormatError("its ops are nested too deeply") from None
