"""Tells from the names of keypoints which of them change places in a mirror image."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from pixelmill.dataset.sources.text import composed
from pixelmill.transforms.core.roles import NO_PARTNER

# These may be part of a longer word, as in "lefteye" and "izquierdo".
_STEMS = {
    "left": "right",
    "link": "recht",
    "gauche": "droit",
    "izquierd": "derech",
    "esquerd": "direit",
    "sinistr": "destr",
    "лев": "прав",
    "左": "右",
    "왼": "오른",
}
_WORDS = {"left": "right", "l": "r", "lt": "rt", "lft": "rgt", "izq": "der", "gauche": "droite"}
_OTHER_STEM = _STEMS | {right: left for left, right in _STEMS.items()}
_OTHER_WORD = _WORDS | {right: left for left, right in _WORDS.items()}
_STEM = re.compile("|".join(_OTHER_STEM))
_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(r"\d+|[^\W\d_]+")
# This many points of one name, as "face_0" to "face_67", do not all lie on the middle line.
_LONGEST_MIDLINE = 8
_LONGEST_NAME = 100


def mirror_order(names: Sequence[str]) -> tuple[int, ...]:
    """Return the keypoint that takes each one's place: its partner, itself, or `NO_PARTNER`."""
    split = [_words(name) for name in names]
    keys = ["".join(words) for words in split]
    uses = Counter(keys)
    numbers = {key: number for number, key in enumerate(keys) if uses[key] == 1}
    found = [
        next((numbers[key] for key in _mirrored(words) if key != own and key in numbers), None)
        for own, words in zip(keys, split, strict=True)
    ]
    pairs = {n: other for n, other in enumerate(found) if other is not None and found[other] == n}
    series = Counter(key.rstrip("0123456789") for key in keys)

    def is_central(number: int) -> bool:
        key = keys[number]
        sided = not _OTHER_WORD.keys().isdisjoint(split[number]) or key.startswith(
            ("left", "right")
        )
        # Names without one pair among them may tell the sides in a way that is not known here.
        return bool(pairs) and not sided and series[key.rstrip("0123456789")] <= _LONGEST_MIDLINE

    return tuple(pairs.get(n, n if is_central(n) else NO_PARTNER) for n in range(len(keys)))


def common_order(orders: Iterable[Sequence[int]]) -> tuple[int, ...]:
    """Return what several skeletons, of any lengths, agree on."""
    agreed: dict[int, int] = {}
    for order in orders:
        for number, other in enumerate(order):
            if agreed.setdefault(number, other) != other:
                agreed[number] = NO_PARTNER
    return tuple(other if agreed.get(other) == n else NO_PARTNER for n, other in agreed.items())


def _words(name: str) -> list[str]:
    return _WORD.findall(_CAPITAL.sub(" ", composed(name[:_LONGEST_NAME])).lower())


def _mirrored(words: list[str]) -> Iterator[str]:
    """Yield what a name's partner may be called, the surest first."""
    yield "".join(_OTHER_WORD.get(word, word) for word in words)
    yield _STEM.sub(lambda stem: _OTHER_STEM[stem[0]], "".join(words))
    for at, word in enumerate(words):  # a letter at either end, as in "lwrist" and "paw_fl"
        before, after = "".join(words[:at]), "".join(words[at + 1 :])
        yield before + _OTHER_WORD.get(word[0], word[0]) + word[1:] + after
        yield before + word[:-1] + _OTHER_WORD.get(word[-1], word[-1]) + after
