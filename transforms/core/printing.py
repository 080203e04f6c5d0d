"""Writes calls as one would type them, broken into lines where they are long."""

from collections.abc import Sequence
from typing import NamedTuple

WIDTH = 88
_INDENT = "    "
# Twenty exact floats take less. What is longer is the repr of a user's object, such as a partial.
_LONGEST_VALUE = 600


class Brackets(NamedTuple):
    """Items with commas between them, such as a call's arguments or a list."""

    opening: str
    items: Sequence["Text"]
    closing: str


Text = str | Brackets


def after(start: str, text: Text) -> Text:
    """Return `text` with `start`, such as "size=", before it."""
    return start + text if isinstance(text, str) else text._replace(opening=start + text.opening)


def on_one_line(text: Text) -> str:
    """Return the text, however long."""
    if isinstance(text, str):
        return text
    return f"{text.opening}{', '.join(map(on_one_line, text.items))}{text.closing}"


def clipped(text: str) -> str:
    """Return the text of one value, without its middle if it would fill a screen."""
    return text if len(text) <= _LONGEST_VALUE else f"{text[:WIDTH]} ... {text[-WIDTH // 4 :]}"


def in_lines(text: Text, margin: str = "") -> str:
    """Return the text with a line for each item of the brackets that do not fit on one."""
    if isinstance(text, str):
        return margin + clipped(text)
    if len(whole := margin + on_one_line(text)) < WIDTH:
        return whole
    opening, items, closing = text
    if len(items) == 1 and isinstance(only := items[0], Brackets):
        return in_lines(
            Brackets(opening + only.opening, only.items, only.closing + closing), margin
        )
    lines = [f"{in_lines(item, margin + _INDENT)}," for item in items]
    return "\n".join([margin + opening, *lines, margin + closing])
