"""From objects to text and files, and back."""

import os
from typing import Any

import orjson

from pixelmill.dataset.core.base import Dataset
from pixelmill.serialization.document import from_document, to_document
from pixelmill.serialization.parsing import USUAL_LIMITS, Limits, parse, parse_file
from pixelmill.transforms.core.atomic import replacing
from pixelmill.transforms.core.errors import FormatError, brief
from pixelmill.transforms.ops.bases.operation import Operation


def dumps(obj: Operation | Dataset) -> str:
    """Return an op, a pipeline or a dataset chain as indented JSON, or raise `FormatError`.

    Args:
        obj: What to save. It cannot hold functions, such as that of a `T.Lambda`.
    """
    try:
        return orjson.dumps(to_document(obj), option=orjson.OPT_INDENT_2).decode() + "\n"
    except orjson.JSONEncodeError as error:
        raise FormatError(f"{obj.name} cannot be written as JSON: {error}") from None


def loads(text: str | bytes, *, limits: Limits = USUAL_LIMITS, wrap: bool = False) -> Any:
    """Return the op, pipeline or dataset that `text` describes, or raise `FormatError`.

    The files of MindSpore, Albumentations, Hugging Face and timm are recognised by their content.
    Parameters left out take their defaults. Nothing that the text names is imported or run.

    Args:
        text: The content of a file.
        limits: The most that it may hold.
        wrap: Whether Albumentations is imported to run the steps that pixelmill lacks, as for
            `from_albumentations`.
    """
    if not isinstance(text, str | bytes):
        raise FormatError(f"loads takes a file's text; got {brief(text)}. For a path, use load.")
    return from_document(parse(text, limits), wrap)


def save(obj: Operation | Dataset, path: str | os.PathLike[str]) -> None:
    """Write an op, a pipeline or a dataset chain to a JSON file.

    If that fails, a file already there stays whole.

    Args:
        obj: What to save. It cannot hold functions, such as that of a `T.Lambda`.
        path: The file.

    Example:
        >>> serialization.save(T.Pipeline([T.Decode(), T.Resize(256)]), "resize.json")
    """
    text = dumps(obj)
    with replacing(path) as file:
        file.write(text.encode())


def load(path: str | os.PathLike[str], *, limits: Limits = USUAL_LIMITS, wrap: bool = False) -> Any:
    """Return the op, pipeline or dataset saved in a file. See `loads`.

    Args:
        path: The file.
        limits: The most that it may hold.
        wrap: Whether Albumentations is imported to run the steps that pixelmill lacks, as for
            `from_albumentations`.

    Example:
        >>> from pathlib import Path
        >>> serialization.load("serve.json")(Path("photo.jpg")).shape
        (3, 224, 224)
    """
    try:
        return from_document(parse_file(path, limits), wrap)
    except FormatError as error:
        raise FormatError(f"{os.fspath(path)}: {error}") from None
