"""From objects to text and files, and back."""

import os
from pathlib import Path
from typing import Any

import orjson

from pixelmill.dataset import Dataset
from pixelmill.serialization.document import from_document, to_document
from pixelmill.transforms import Operation
from pixelmill.transforms.atomic import replacing
from pixelmill.transforms.errors import FormatError


def dumps(obj: Operation | Dataset) -> str:
    """Return an op, a pipeline or a dataset chain as indented JSON, or raise `FormatError`."""
    try:
        return orjson.dumps(to_document(obj), option=orjson.OPT_INDENT_2).decode() + "\n"
    except orjson.JSONEncodeError as error:
        raise FormatError(f"{obj.name} cannot be written as JSON: {error}") from None


def loads(text: str | bytes) -> Any:
    """Return the op, pipeline or dataset that `text` describes, or raise `FormatError`.

    Parameters left out take their defaults. Nothing that the text names is imported or run.
    """
    try:
        text = text.removeprefix("\ufeff") if isinstance(text, str) else text.decode("utf-8-sig")
        document = orjson.loads(text)
    except UnicodeDecodeError as error:
        raise FormatError(f"not UTF-8 text ({error.reason}); save it as UTF-8") from None
    except orjson.JSONDecodeError as error:
        raise FormatError(f"not valid JSON: {error}") from None
    return from_document(document)


def save(obj: Operation | Dataset, path: str | os.PathLike[str]) -> None:
    """Write `dumps(obj)` to a file. If that fails, a file already there stays whole."""
    text = dumps(obj)
    with replacing(path) as file:
        file.write(text.encode())


def load(path: str | os.PathLike[str]) -> Any:
    """Return the op, pipeline or dataset saved in a file. See `loads`."""
    try:
        return loads(Path(path).read_bytes())
    except FormatError as error:
        raise FormatError(f"{os.fspath(path)}: {error}") from None
