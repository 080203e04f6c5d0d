"""Which failures of a server are tried again, which cost one sample, and which end the run."""

import errno
import os
import random
import re
import time
from collections.abc import Callable
from itertools import count
from typing import TypeVar

from pixelmill.dataset.storage.locations import shown
from pixelmill.dataset.storage.store import RefusedError, StorageError, os_error, setting

Result = TypeVar("Result")

# A server that is silent for this many seconds is asked again.
SILENCE = 20
_RETRY_SECONDS = 30
_LEAST_TRIES = 3
# A server that has never taken a connection is more likely mistyped than restarting.
_FIRST_CONTACT = 2
# How often a request waits for as long as a rate limit tells it to.
_MOST_WAITS = 10
# These say nothing of other files. A 400 may: it is also S3's answer to an expired token.
_OF_ONE_FILE = (406, 414, 415, 451)
# Clients and servers quote the request, whose query may be a signature.
_QUERY = re.compile(r"(?<=\S)\?\S+|(?<=//)[^/\s]*@")

_reached: set[str] = set()
# Not the global generator, whose draws belong to the user.
_jitter = random.SystemRandom()


class RequestError(Exception):
    """One try failed. `status` is HTTP's, if there was a reply. `wait` is what that asked for."""

    def __init__(
        self, cause: str, status: int = 0, *, connected: bool = True, wait: float = 0
    ) -> None:
        super().__init__(cause)
        self.status, self.connected, self.wait = status, connected, wait


def persist(location: str, request: Callable[[], Result], credentials: str) -> Result:
    """Make a request, and again while it may yet succeed. `credentials` says which to check.

    A missing file raises `FileNotFoundError`, and a range beyond its end `EOFError`.
    """
    host, since, waits = "/".join(location.split("/", 3)[:3]), time.monotonic(), 0
    for tries in count(1):
        try:
            result = request()
        except RequestError as error:
            # Nothing is raised in here, where it would carry the client's error and its secrets.
            cause, status, wait = _QUERY.sub("", str(error)), error.status, error.wait
            if error.connected:
                _reached.add(host)
        else:
            _reached.add(host)
            return result
        if status in (404, 410):
            raise os_error(errno.ENOENT, shown(location))
        if status == 416:
            raise EOFError
        if status in (401, 403):
            raise RefusedError(f"{shown(location)}: access was refused ({cause}). {credentials}")
        if status in _OF_ONE_FILE:
            raise OSError(errno.ENOTSUP, f"the server answers {cause}", shown(location))
        if status and status < 500 and status not in (408, 429):
            raise RefusedError(f"{shown(location)}: {cause}")
        if wait and (waits := waits + 1) <= _MOST_WAITS:
            time.sleep(wait + _jitter.random())
            since = time.monotonic()
            continue
        patience = setting("PIXELMILL_RETRY_SECONDS", _RETRY_SECONDS)
        if host not in _reached and not os.environ.get("PIXELMILL_RETRY_SECONDS"):
            patience = _FIRST_CONTACT
        left = since + patience - time.monotonic()
        if left <= 0 and tries >= _LEAST_TRIES:
            break
        time.sleep(min(0.025 * 2 ** min(tries, 8) * _jitter.uniform(0.5, 1.5), max(left, 0.01)))
    raise StorageError(
        f"{shown(location)}: the server failed {tries} times in {time.monotonic() - since:.0f} s: "
        f"{cause}. Set PIXELMILL_RETRY_SECONDS to wait longer."
    )
