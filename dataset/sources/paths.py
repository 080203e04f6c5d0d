"""Where the names in a file may lead, and what a path from another machine may stand for."""

import os
import posixpath
import re
from urllib.parse import unquote

from pixelmill.dataset import storage
from pixelmill.dataset.storage.locations import SCHEMES
from pixelmill.transforms.core.errors import raise_if_machine_fault

_MOST_PARTS = 100
_ADDRESS = re.compile(r"file:/*|[a-z][a-z0-9+.-]+://[^/]*", re.IGNORECASE)
# Label Studio serves local files by a query, and starts an upload's name with eight hex digits.
_SERVED = re.compile(r"/data/[^?]*\?d=([^&]*)")
_UPLOADED = re.compile(r"(?:^|/)upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)$")
_STORE = re.compile(r"hf://[^/]*/[^/]*/[^/]*|[^/]*//[^/]*")


class Fence:
    """Where the names in `file` may lead, when they start from `root`.

    On this machine's folders that is anywhere. In a zip archive, in a bucket or on a server, it is
    that place alone. With such a file and a `root` on this machine, it is the `root`. Only with
    `urls` may a name be a URL.
    """

    def __init__(self, file: str, root: str | None = None, *, urls: bool = False) -> None:
        self._urls = urls
        root = file if root is None else root
        self._top = top_of(root) or ("" if storage.is_local(file) else absolute(root))

    @property
    def is_open(self) -> bool:
        """Whether names may lead to any file of this machine."""
        return not self._top

    def holds(self, location: str) -> bool:
        """Say whether a location lies inside."""
        if self.is_open:
            return not storage.is_url(location)
        return f"{absolute(location)}/".startswith(os.path.join(self._top, ""))

    def fetches(self, name: str) -> bool:
        """Say whether a name is a URL that is read as it stands."""
        return self._urls and storage.is_url(name) and name.partition(":")[0] in SCHEMES

    def join(self, folder: str, name: str) -> str | None:
        """Return the location of a name from a folder inside, or None if it leads out."""
        if storage.is_url(name):
            return name if self.fetches(name) else None
        if self.is_open:
            return os.path.join(folder, name)
        if os.path.isabs(name):
            return None
        joined = storage.join(folder, name)
        if ".." in joined and not self.holds(joined):
            return None
        return joined if storage.is_local(folder) else storage.normal(joined)

    def refusal(self, name: str) -> str:
        """Say why a name that leads out is not followed."""
        if storage.is_url(name) and self._urls:
            return f"cannot fetch {storage.shown(name)!r}: its scheme is none of {SCHEMES}"
        if storage.is_url(name):
            return (
                f"there is no file here for the URL {storage.shown(name)!r}. A URL in a file is "
                "fetched only by Table, with urls=True"
            )
        return (
            f"{name!r} leads out of {self._top!r}, and zipped or remote data may name only "
            "what lies inside"
        )


def top_of(location: str) -> str:
    """Return the bucket, server or zip archive that holds a location, or "" if none does."""
    if store := storage.is_url(location) and _STORE.match(location):
        return store[0]
    top, location = "", absolute(location)
    while not storage.is_local(location):
        top, location = location, os.path.dirname(location)
    return top


def absolute(location: str) -> str:
    """Like `os.path.abspath`, which would spoil a URL."""
    return storage.normal(location) if storage.is_url(location) else os.path.abspath(location)


def entries_in(folder: str) -> list[tuple[str, bool]]:
    """Like `storage.entries`, but sorted, and empty for what cannot be listed."""
    try:
        return sorted(storage.entries(folder)) if storage.can_list(folder) else []
    except (OSError, ValueError) as error:  # a name that holds a NUL gives the second
        raise_if_machine_fault(error)
        return []


def list_bucket(folder: str) -> None:
    """List a remote folder, so that looking at a file in it takes no request of its own."""
    if storage.is_url(folder):
        entries_in(folder)


def tails(path: str) -> list[str]:
    """Return the relative names that a URL or a path with slashes ends in, the longest first."""
    if served := _SERVED.search(path):
        path = served[1]
    elif address := _ADDRESS.match(path):
        path = path[address.end() :].partition("?")[0]
    found = []
    # Some tools escape a name as in a URL, and some files have such an escape in their name.
    for spelling in (path, unquote(path).replace("\\", "/")):
        parts = posixpath.normpath(re.sub("^[A-Za-z]:", "", spelling)).split("/")
        parts = [part for part in parts if part not in ("", ".", "..")][-_MOST_PARTS:]
        found += ["/".join(parts[start:]) for start in range(len(parts))]
        found += _UPLOADED.findall(spelling)
    return sorted(dict.fromkeys(found), key=lambda tail: -tail.count("/"))
