"""Which of Arrow's types hold files, and how values that hold some reach the user."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
_TEXT = (pa.string(), pa.large_string(), pa.string_view())

# Turns a value into what the user gets. It is given a function that reads a file's record.
Converter = Callable[[Any, Callable[[dict[str, Any]], Any]], Any]


def is_record_type(kind: Any) -> bool:
    """Say whether a type is Hugging Face's for a file: its `bytes`, and as a rule its `path`."""
    if not pa.types.is_struct(kind):
        return False
    names = sorted(field.name for field in kind)
    return names in (["bytes"], ["bytes", "path"]) and kind["bytes"].type in (*_BINARY, pa.null())


def has_path(kind: Any) -> bool:
    """Say whether a type is that of a file's record with a path."""
    return is_record_type(kind) and kind.num_fields == 2


def is_file_type(kind: Any) -> bool:
    """Say whether a type holds one file's bytes."""
    return _undone(kind) in _BINARY or is_record_type(kind)


def family(kind: Any) -> str:
    """Return a word for a type, which is the same for all its widths."""
    kind = _undone(kind)
    if is_file_type(kind):
        return "files"
    if pa.types.is_integer(kind):
        return "integers"
    return "text" if kind in _TEXT else "nothing" if kind == pa.null() else "other values"


def holds_records(kind: Any) -> bool:
    """Say whether there is a file's record in a type, at any depth."""
    return is_record_type(kind) or any(holds_records(one.type) for one in _fields(kind))


def converter(kind: Any) -> Converter | None:
    """Return what reads the records and JSON texts within a value, if its type has any."""
    if is_record_type(kind):
        return lambda value, read: None if value is None else read(value)
    if isinstance(kind, pa.JsonType):
        return lambda value, read: None if value is None else json.loads(value)
    inner = {one.name: found for one in _fields(kind) if (found := converter(one.type))}
    if not inner:
        return None
    if pa.types.is_struct(kind):
        return lambda value, read: (
            value and value | {n: c(value[n], read) for n, c in inner.items()}
        )
    (item,) = inner.values()
    return lambda value, read: value and [item(one, read) for one in value]


def without_dictionaries(kind: Any) -> Any:
    """Return a type that holds the same values, each by itself."""
    kind = _undone(kind)
    if pa.types.is_map(kind):
        return pa.map_(without_dictionaries(kind.key_type), without_dictionaries(kind.item_type))
    own = _fields(kind)
    plain = [one.with_type(without_dictionaries(one.type)) for one in own]
    if plain == own:
        return kind
    return pa.struct(plain) if pa.types.is_struct(kind) else pa.large_list(*plain)


def spelt_out(array: Any, plain: Any) -> Any:
    """Return an array as its type `without_dictionaries`. A cast would spoil arrays of nulls."""
    if array.type == plain:
        return array
    if pa.types.is_dictionary(array.type):
        return spelt_out(array.dictionary_decode(), plain)
    nulls = array.is_null()
    if pa.types.is_struct(plain):
        fields = [spelt_out(array.field(n), one.type) for n, one in enumerate(plain)]
        return pa.StructArray.from_arrays(fields, fields=list(plain), mask=nulls)
    if pa.types.is_map(plain):
        ends = array.offsets.to_numpy()
        pairs = spelt_out(array.values[ends[0] : ends[-1]], plain.field(0).type)
        return pa.MapArray.from_arrays(ends - ends[0], *pairs.flatten(), type=plain, mask=nulls)
    ends = np.cumsum([0, *array.value_lengths().fill_null(0).to_pylist()])
    items = spelt_out(array.flatten(), plain.value_type)
    return pa.LargeListArray.from_arrays(ends, items, type=plain, mask=nulls)


def _fields(kind: Any) -> list[Any]:
    """Return the fields of a struct, or the one of a list."""
    return [] if pa.types.is_map(kind) else [kind.field(n) for n in range(kind.num_fields)]


def _undone(kind: Any) -> Any:
    """Return the type of the values, where they are stored as numbers into a dictionary."""
    return kind.value_type if pa.types.is_dictionary(kind) else kind
