"""From a stranger's text to plain values, within limits."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pixelmill.transforms.core.config import Config
from pixelmill.transforms.core.errors import FormatError, brief
from pixelmill.transforms.core.params import PositiveInt

# In each format that we read, one of these keys marks an op, a source or a stage.
_OP_KEYS = frozenset({"op", "step", "tensor_op_name", "op_type", "__class_fullname__"})
_ALBUMENTATIONS_YAML = re.compile(r"^['\"]?(transform|__version__)['\"]? *:", re.MULTILINE)
_JSON_RULES = (
    "JSON has straight double quotes, no comments, no comma before ] or }, and \\\\ or / in paths."
)
# PyYAML is slow, and takes quadratic time over one long number. Real files are far below these.
_YAML_CHARACTERS, _YAML_VALUES, _YAML_SCALAR = 1 << 18, 100_000, 4096


@dataclass(frozen=True, kw_only=True)
class Limits(Config):
    """The most that a file may hold. `load` refuses a larger one.

    Args:
        max_bytes: Its size.
        max_depth: The levels of lists and objects inside each other.
        max_ops: The number of ops and stages.
    """

    max_bytes: PositiveInt = 512 << 20
    max_depth: PositiveInt = 128
    max_ops: PositiveInt = 10_000

    def _exceeded(self, key: str, what: str) -> FormatError:
        return FormatError(
            f"it has more than {getattr(self, key):,} {what}. If you trust the file, allow more "
            f"with limits=serialization.Limits({key}=...)."
        )

    def _too_deep(self) -> FormatError:
        return self._exceeded("max_depth", "levels of nesting, or stages in a row")


USUAL_LIMITS = Limits()


def parse_file(path: str | os.PathLike[str], limits: Limits) -> Any:
    """Return the values in a file, of which no more is read than `limits` allow."""
    text = bytearray()
    with open(os.fspath(path), "rb") as file:
        # In pieces, since a pipe has no size to check first.
        while len(text) <= limits.max_bytes and (piece := file.read(1 << 20)):
            text += piece
    return parse(text, limits)


def parse(text: str | bytes | bytearray, limits: Limits) -> Any:
    """Return the values in JSON, or in the YAML of Albumentations, or raise `FormatError`."""
    if len(text) > limits.max_bytes:
        raise limits._exceeded("max_bytes", "bytes")
    try:
        text = text.removeprefix("\ufeff") if isinstance(text, str) else text.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FormatError(f"not UTF-8 text ({error.reason}); save it as UTF-8") from None
    if not text or text.isspace():
        raise FormatError("it is empty")
    is_yaml = not re.match(r"\s*[{\[]", text) and _ALBUMENTATIONS_YAML.search(text)
    try:
        document = _yaml(text, limits) if is_yaml else _json(text)
    except RecursionError:
        raise limits._too_deep() from None
    _measure(document, limits)
    return document


def _json(text: str) -> Any:
    # Not orjson, in which the last of two equal keys wins in silence.
    try:
        return json.loads(text, object_pairs_hook=_object)
    except FormatError:
        raise
    except json.JSONDecodeError as error:
        near = text[max(error.pos - 20, 0) : error.pos + 20]
        raise FormatError(f"not valid JSON: {error}, near {near!r}. {_JSON_RULES}") from None
    except ValueError as error:  # a number with thousands of digits
        raise FormatError(f"not valid JSON: {error}") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        _refuse_repeats((key for key, _ in pairs), f"in {brief(values)}")
    return values


def _refuse_repeats(keys: Iterable[str], where: str) -> None:
    for key, count in Counter(keys).items():
        if count > 1:
            raise FormatError(f"duplicate key {brief(key)} {where}; keep just one")


def _measure(document: Any, limits: Limits) -> None:
    waiting: list[tuple[Any, int]] = [([document], 0)]
    ops = 0
    while waiting:
        value, depth = waiting.pop()
        items = value.values() if isinstance(value, dict) else value
        inner = [item for item in items if isinstance(item, dict | list)]
        # The stages of a dataset are written as a list, but each holds the one before it.
        depth += max(sum(isinstance(item, dict) and "step" in item for item in inner) - 1, 0)
        if depth > limits.max_depth:
            raise limits._too_deep()
        ops += isinstance(value, dict) and not _OP_KEYS.isdisjoint(value)
        if ops > limits.max_ops:
            raise limits._exceeded("max_ops", "ops")
        waiting += [(item, depth + 1) for item in inner]


def _yaml(text: str, limits: Limits) -> Any:
    import yaml

    if len(text) > _YAML_CHARACTERS:
        raise FormatError(f"YAML is read up to {_YAML_CHARACTERS:,} characters; save it as JSON")
    try:
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        _measure_yaml(root, limits)  # before any value is made, since merge keys copy
        return loader.construct_document(root)
    except FormatError:
        raise
    except (yaml.YAMLError, ArithmeticError, AttributeError, LookupError, ValueError) as error:
        # PyYAML lets the errors of int(), float() and datetime() through.
        raise FormatError(f"not valid YAML: {' '.join(str(error).split())}") from None


def _measure_yaml(root: Any, limits: Limits) -> None:
    """Walk the nodes as if each alias were written out."""
    waiting, count = [(root, 0)], 0
    while waiting:
        node, depth = waiting.pop()
        items, where = node.value, f"near line {node.start_mark.line + 1}"
        if node.id == "scalar":
            if len(items) > _YAML_SCALAR:
                raise FormatError(f"the value {where} has over {_YAML_SCALAR:,} characters")
            continue
        if node.id == "mapping":
            _refuse_repeats((key.value for key, _ in items if key.id == "scalar"), where)
            items = [part for pair in items for part in pair]
        count += len(items)
        if count > _YAML_VALUES:
            raise FormatError(f"with its aliases written out, it has over {_YAML_VALUES:,} values")
        if depth >= limits.max_depth:
            raise limits._too_deep()
        waiting += [(item, depth + 1) for item in items]
