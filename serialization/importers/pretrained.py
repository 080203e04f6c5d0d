"""Finds a published model's preprocessing settings, in a folder or on the Hugging Face Hub."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pixelmill import transforms as T
from pixelmill.serialization.importers import huggingface, timm
from pixelmill.serialization.importers.huggingface_defaults import NAME_KEYS
from pixelmill.serialization.parsing import USUAL_LIMITS, parse_file
from pixelmill.transforms.core.errors import FormatError, brief
from pixelmill.transforms.core.extras import require

_MODEL, _PROCESSOR, _BUNDLE = "config.json", "preprocessor_config.json", "processor_config.json"
_NAMES = "A name on the Hub is its owner's and its own, as in 'timm/resnet18.a1_in1k'."
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


class _Options(NamedTuple):
    exif: bool = False
    test_size: bool = False
    overrides: Mapping[str, Any] | None = None


def from_pretrained(
    folder_or_hub_name: str | os.PathLike[str],
    *,
    revision: str | None = None,
    exif: bool = False,
    test_size: bool = False,
    overrides: Mapping[str, Any] | None = None,
) -> T.Pipeline:
    """Return the preprocessing of a Hugging Face or timm model, from a file's bytes to its input.

    The pipeline gives CHW floats. Where the processor has several outputs, as Qwen2-VL's has, it
    gives a dict with the processor's keys.

    Args:
        folder_or_hub_name: The model's folder, a config file in one, or a name on the Hub, which
            needs the `hub` extra.
        revision: A branch, tag or commit on the Hub.
        exif: Turn each image upright first. By default, as in those libraries, it stays as stored.
        test_size: Use timm's `test_input_size` and `test_crop_pct`.
        overrides: Settings that replace those of a Hugging Face processor's file, as in
            `{"max_pixels": 512 * 512}`.

    Raises:
        FormatError: The files are missing, or have a setting that cannot be carried over.

    Example:
        >>> preprocess = serialization.from_pretrained("Qwen/Qwen2.5-VL-3B-Instruct")
        >>> list(preprocess(Path("photo.jpg")))
        ['pixel_values', 'image_grid_thw']
    """
    if not isinstance(folder_or_hub_name, str | os.PathLike):
        raise FormatError(
            "from_pretrained takes a folder, or a name such as 'timm/resnet18.a1_in1k'; "
            f"got {type(folder_or_hub_name).__name__}. For a processor, call its save_pretrained."
        )
    if not isinstance(overrides, Mapping | None):
        raise FormatError(f"overrides must be a dict of settings; got {brief(overrides)}")
    options = _Options(exif, test_size, overrides)
    source = os.fspath(folder_or_hub_name)
    path = Path(os.path.expanduser(source))
    try:
        if source and path.exists():
            if revision is not None:
                raise FormatError("a revision is for names on the Hub, and this is a local path")
            folder = path if path.is_dir() else path.parent
            chosen = None if path.is_dir() or path.name == _MODEL else path.name
            return _from_files(lambda name: folder / name, chosen, options)
        if not (isinstance(folder_or_hub_name, str) and _HUB_NAME.fullmatch(source)):
            raise FormatError(f"there is no such folder. {_NAMES}")
        return _from_files(lambda name: _download(source, name, revision), None, options)
    except FormatError as error:
        raise FormatError(f"{source}: {error}") from error.__cause__


def recognises(document: Any) -> bool:
    """Say whether a parsed file holds a Hugging Face processor's settings, or a timm model's."""
    keys = (*NAME_KEYS, "image_processor", "image_mean", "do_resize")
    return isinstance(document, Mapping) and (
        timm.recognises(document) or any(key in document for key in keys)
    )


def from_config(document: Any) -> T.Pipeline:
    """Return the pipeline for a parsed preprocessor_config.json, or timm's config.json."""
    if not recognises(document):
        raise FormatError(f"expected a {_PROCESSOR}, or timm's {_MODEL}; got {brief(document)}")
    return _translate(document, {}, "", _Options())


def _from_files(
    find: Callable[[str], Path | None], chosen: str | None, options: _Options
) -> T.Pipeline:
    model = _read(find(_MODEL)) or {}
    if chosen is None and timm.recognises(model):
        return _translate(model, model, _MODEL, options)
    for name in [chosen] if chosen else [_BUNDLE, _PROCESSOR]:
        config = _read(find(name))
        if config is not None and (name != _BUNDLE or "image_processor" in config):
            return _translate(config, model, name, options)
    raise FormatError(f"found no {_PROCESSOR}, and no {_MODEL} with timm's pretrained_cfg")


def _translate(
    config: Mapping[str, Any], model: Mapping[str, Any], place: str, options: _Options
) -> T.Pipeline:
    exif, test_size, overrides = options
    if timm.recognises(config):
        if overrides:
            raise FormatError("overrides are for Hugging Face processors, and this model is timm's")
        return timm.translate(config, place, exif=exif, test_size=test_size)
    if test_size:
        raise FormatError("test_size=True is for timm's models; this one has a single size")
    settings = config.get("image_processor", config)
    if overrides and isinstance(settings, Mapping):
        # Qwen's files give the size under these keys, which would win over a new `size`.
        stale = ("min_pixels", "max_pixels") if "size" in overrides else ()
        settings = {**{key: settings[key] for key in settings if key not in stale}, **overrides}
    return huggingface.translate(settings, model, place, exif=exif)


def _read(path: Path | None) -> dict[str, Any] | None:
    """Return the object in a JSON file, or None if there is no such file."""
    if path is None or not path.is_file():
        return None
    try:
        document = parse_file(path, USUAL_LIMITS)
    except FormatError as error:
        raise FormatError(f"{path.name}: {error}") from None
    if not isinstance(document, dict):
        raise FormatError(f"{path.name} must hold an object; got {brief(document)}")
    return document


def _download(model: str, name: str, revision: str | None) -> Path | None:
    hub = require("huggingface_hub", "hub", f"{model!r} is no folder, and a name on the Hub")
    try:
        return Path(hub.hf_hub_download(model, name, revision=revision))
    except Exception as error:  # the client's errors have no base in common
        # Offline, a file that the model lacks looks like one that cannot be reached. Every model
        # has a config.json, so that one tells the two apart.
        if isinstance(error, hub.errors.EntryNotFoundError) and name != _MODEL:
            return None
        raise FormatError(
            f"there is no such folder, and the Hub did not give its {name}: {error}"
            + ("" if "/" in model else f" {_NAMES}")
        ) from error
