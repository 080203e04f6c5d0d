"""The index of a source whose images are named by a file, such as a table."""

from pixelmill.dataset import storage
from pixelmill.dataset.sources.index import Index
from pixelmill.dataset.sources.paths import Fence
from pixelmill.transforms.codecs.file import File
from pixelmill.transforms.core.errors import DataError


class Unreadable(File):
    """A file that cannot be had, which makes a bad sample only once it is read."""

    __slots__ = ("_cause",)

    def __init__(self, path: str, cause: str) -> None:
        self.path, self._cause = path, cause

    def read(self) -> bytes:
        raise DataError(self._cause, path=self.path)


class NamedImages(Index):
    """A name that leads out of the `fence` has no location, and fails as a missing image does."""

    def __init__(self, root: str, fence: Fence) -> None:
        super().__init__(root)
        self.root, self.fence = root, fence

    def location(self, row: int) -> str:
        return self.fence.join(self.root, self.names[row]) or ""

    def path(self, row: int) -> str:
        return super().path(row) or self._prefix + storage.shown(self.names[row]).lstrip("/")

    def note(self, flaw: str, example: str = "", count: int = 1) -> None:
        super().note(flaw, storage.shown(example), count)

    def image(self, row: int) -> File:
        """Return a sample's image, unread."""
        if location := self.location(row):
            return storage.file(location)
        return Unreadable(self.path(row), self.fence.refusal(self.names[row]))
