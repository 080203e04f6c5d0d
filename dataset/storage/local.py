"""This machine's files."""

import os
import stat
import time
from typing import BinaryIO

from pixelmill.dataset.storage.store import Kind, Span, Status, changed
from pixelmill.transforms.core.errors import raise_if_machine_fault

_TICK = 0.01


class LocalStore:
    """Files and folders, on whatever is mounted."""

    def kind(self, location: str) -> Kind:
        try:
            mode = os.stat(location).st_mode
        except (OSError, ValueError) as error:  # a name that holds a NUL gives the second
            raise_if_machine_fault(error)
            return ""
        return "file" if stat.S_ISREG(mode) else "folder" if stat.S_ISDIR(mode) else "special"

    def status(self, location: str) -> Status:
        found = os.stat(location)
        # Within one tick of the clock, a file could change again and keep its times.
        if 0 <= (age := time.time() - found.st_ctime) < _TICK:
            time.sleep(_TICK - age)
            found = os.stat(location)
        # The last part also tells a file that was replaced by one of the same size and date.
        return Status(found.st_size, f"{_version(found)}{found.st_ctime_ns}")

    def entries(self, folder: str) -> list[tuple[str, bool]]:
        with os.scandir(folder or ".") as found:
            return [(one.name, one.is_dir()) for one in found]

    def read(self, span: Span) -> bytes:
        # What has a stamp is known to be an ordinary file.
        with open(span.location, "rb") if span.stamp else self.open(span.location) as file:
            if span.stamp and not span.stamp.startswith(_version(os.fstat(file.fileno()))):
                raise changed(span.location)
            file.seek(span.start)
            return file.read(-1 if span.size is None else span.size)

    def open(self, location: str) -> BinaryIO:
        if self.kind(location) == "special":  # even to open it may take for ever
            raise ValueError("it is a device or a pipe, where a file belongs")
        return open(location, "rb")

    def stored(self, span: Span) -> Span:
        return span


def _version(found: os.stat_result) -> str:
    """Return what tells, in mid-run, that a file has changed. A new link or owner does not."""
    return f"{found.st_size}-{found.st_mtime_ns}-"
