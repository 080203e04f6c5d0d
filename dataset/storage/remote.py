"""Files behind URLs."""

import errno
from contextlib import suppress
from typing import BinaryIO

from pixelmill.dataset.storage.downloads import CLIENTS, client_of, fetch, fetch_run, first_read
from pixelmill.dataset.storage.fetching import fetched
from pixelmill.dataset.storage.listings import Listings
from pixelmill.dataset.storage.locations import normal, shown
from pixelmill.dataset.storage.ranges import open_ranges
from pixelmill.dataset.storage.store import Kind, Span, Status, os_error, size_in, status_of


class RemoteStore:
    """All URLs. What it is told of their files, it remembers until `refresh`."""

    def __init__(self) -> None:
        self.listings = Listings()
        self._stamps: dict[str, str] = {}
        self._folders: dict[str, bool] = {}

    def refresh(self) -> None:
        """Forget what is where, and read the environment's credentials again."""
        self.listings, self._stamps, self._folders = Listings(), {}, {}
        first_read.clear()
        for client in CLIENTS:
            client.refresh()

    def kind(self, location: str) -> Kind:
        if not location.endswith("/") and self._stamp(location):
            return "file"
        folder = normal(location)
        if (names := self.listings.names(folder)) is not None:
            return "folder" if names else ""
        if (found := self._folders.get(folder)) is None:
            found = False
            with suppress(FileNotFoundError):
                found = client_of(folder).is_folder(folder)
            self._folders[folder] = found
        return "folder" if found else ""

    def status(self, location: str) -> Status:
        if not (stamp := self._stamp(location)):
            raise os_error(errno.ENOENT, shown(location))
        return Status(size_in(stamp), stamp)

    def _stamp(self, location: str) -> str:
        """Return a file's stamp, or nothing if there is no such file."""
        folder, _, name = normal(location).rpartition("/")
        if folder.count("/") < 2:  # a whole bucket
            return ""
        if (names := self.listings.names(folder)) is not None:
            return names.get(name, "")
        if (stamp := self._stamps.get(location)) is None:
            try:  # not by HEAD, which a URL that was signed for GET refuses
                stamp = client_of(location).get(location, 0, 1)[1].stamp
            except EOFError:
                stamp = status_of(0, "").stamp
            except FileNotFoundError:
                stamp = ""
            self._stamps[location] = stamp
        return stamp

    def entries(self, folder: str) -> list[tuple[str, bool]]:
        folder, listings = normal(folder), self.listings
        if listings.names(folder) is None:
            listings.add(folder, client_of(folder).list(folder))
        if not (names := listings.names(folder)):
            raise os_error(errno.ENOENT, shown(folder))
        return [(name, not stamp) for name, stamp in names.items()]

    def read(self, span: Span) -> bytes:
        return fetch(span) if (content := fetched(span)) is None else content

    def open(self, location: str) -> BinaryIO:
        size, stamp = self.status(location)
        return open_ranges(
            shown(location), size, lambda at, count: fetch_run(Span(location, at, count, stamp))
        )

    def stored(self, span: Span) -> Span:
        return span
