"""Keeps the password and query of a source's URL out of messages, saved files and pickles."""

import os
from typing import Any, Self

from pixelmill.dataset import storage
from pixelmill.dataset.storage.locations import adopt_secrets, secrets
from pixelmill.transforms.core.errors import warn
from pixelmill.transforms.core.pickling import pickle_as

_CURE = "If the server needs them, make the source anew where it is used."


class SecretUrl(str):
    """A URL as typed, whose `repr` and whose pickle have no password and no query.

    A pickle has a random `ticket` in their place, which this process and its workers can redeem.
    """

    _ticket: str

    def __new__(cls, url: str, ticket: str = "") -> Self:
        if not ticket:
            ticket = os.urandom(16).hex()
            adopt_secrets({ticket: ("", url)})
        elif known := secrets().get(ticket):
            url = known[1]
        else:
            warn(f"the URL {url!r} was pickled without its password or query. {_CURE}")
        self = super().__new__(cls, url)
        self._ticket = ticket
        return self

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        from multiprocessing.context import get_spawning_popen  # slow to import

        if get_spawning_popen():  # it goes down a pipe to a child, such as a DataLoader's worker
            return SecretUrl, (str(self),)
        return SecretUrl, (_shown(self), self._ticket)

    def __repr__(self) -> str:
        return repr(_shown(self))


pickle_as("SecretUrl", SecretUrl)


class Handover:
    """Takes the secrets to a worker of our own, for what follows it in the same pickle."""

    def __init__(self, handed: dict[str, tuple[str, str]] | None = None) -> None:
        adopt_secrets(handed or {})

    def __reduce__(self) -> tuple[Any, ...]:
        return Handover, (secrets(),)


def _shown(url: str) -> str:
    return str(storage.without_secrets(str(url)))


def guarded(value: Any) -> Any:
    """Return a field's value with a `SecretUrl` for each URL that may hold a secret."""
    if type(value) is tuple:
        return tuple(map(guarded, value))
    return SecretUrl(str(value)) if isinstance(value, str) and _shown(value) != value else value


def as_saved(source: str, value: Any) -> Any:
    """Return a field's value as it is saved, and warn if that leaves something out."""
    if not isinstance(value, SecretUrl):
        return value
    warn(
        f"{source}: the URL {value!r} is saved without its password or query, which may be secret. "
        f"{_CURE}"
    )
    return _shown(value)
