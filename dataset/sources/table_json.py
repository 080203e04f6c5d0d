"""The records of a table in JSON."""

import json
from collections.abc import Iterator
from typing import Any, TextIO

from pixelmill.dataset.sources.text import quoted
from pixelmill.transforms.core.errors import DataError

Record = dict[str, Any]


def json_lines(file: TextIO) -> Iterator[tuple[int, Record]]:
    """Yield the number and record of each line."""
    decode = json.JSONDecoder().raw_decode
    for line, padded in enumerate(file, 1):
        if not (text := padded.strip()):
            continue
        try:
            record, end = decode(text)
            if end < len(text) or not isinstance(record, dict):
                raise ValueError(f"got {quoted(text)}")
        except (ValueError, RecursionError) as error:
            raise DataError(
                f"line {line} is not one JSON object: {error}", path=file.name
            ) from None
        yield line, record


def json_array(file: TextIO) -> list[Record]:
    """Return the records of one array, each with the keys of all."""
    try:
        items = json.load(file)
    except json.JSONDecodeError as error:
        raise DataError(f"it is not valid JSON: {error}", path=file.name) from None
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise DataError(f"record {number} is no JSON object: {quoted(item)}", path=file.name)
    records = list(map(_flat, items))
    # Label Studio leaves out the label of an image that has none, even in the first record.
    blank = dict.fromkeys(key for record in records for key in record)
    return [blank | record for record in records[:1]] + records[1:]


def _flat(task: Record) -> Record:
    """Return a task of Label Studio's full export as its short one would have it."""
    if not isinstance(task.get("data"), dict) or not isinstance(task.get("annotations"), list):
        return task
    answers: dict[str, list[Any]] = {}
    for annotation in _objects(task["annotations"]):
        for result in () if annotation.get("was_cancelled") else _objects(annotation.get("result")):
            value = result.get("value")
            chosen = value.get("choices") if isinstance(value, dict) else None
            answer = chosen[0] if isinstance(chosen, list) and len(chosen) == 1 else value
            given = answers.setdefault(str(result.get("from_name")), [])
            given += [answer] * (answer not in given)
    # Answers that disagree are no label.
    agreed = {key: own[0] if len(own) == 1 else {"answers": own} for key, own in answers.items()}
    return {**task["data"], **agreed, "annotation_id": None}


def _objects(items: Any) -> list[Record]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
