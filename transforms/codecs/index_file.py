"""A crop index in a file, which processes, ranks and later runs share."""

import os
import stat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixelmill.transforms.codecs.crop_index import HEAD_WORDS, USED, WORD, CropIndex
from pixelmill.transforms.core.errors import ParameterError, warn
from pixelmill.transforms.core.shared_memory import SharedFile

# The file is this header, and then the index's words. Raise the number when their layout changes.
_KIND = b"pixelmill crop index "
_HEADER = (_KIND + b"1\n").ljust(64, b"\0")
# Room for the files that are being indexed at one time.
_SPARE_BYTES = 8 << 20


class FileIndex(CropIndex):
    """A crop index in a file that grows.

    Kernels see only room that has been written, since touching a hole on a full disk, or a page
    beyond the end, kills the process.
    """

    def __init__(self, budget: int, file: SharedFile) -> None:
        self.budget = budget
        self._file = file
        self._words: NDArray[np.int64] = np.empty(0, np.int64)
        self._can_grow = True

    def __reduce__(self) -> tuple[Any, ...]:
        return FileIndex, (self.budget, self._file)

    def memory_for_work(self) -> NDArray[np.int64]:
        words = self.memory
        if self._can_grow and words.nbytes < min(self.size + _SPARE_BYTES, self.budget - WORD):
            self._grow(min(self.size + 2 * _SPARE_BYTES + self.size // 8, self.budget))
            return self.memory
        return words

    @property
    def memory(self) -> NDArray[np.int64]:  # type: ignore[override]
        """The file's words. Another process may have changed their number."""
        count, words = max(self._file.size - len(_HEADER), 0) // WORD, self._words
        if count != len(words):
            whole = self._file.map(len(_HEADER) + count * WORD)
            words = self._words = whole[len(_HEADER) :].view(np.int64)
        return words

    def _grow(self, size: int) -> None:
        try:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(self._file.descriptor, len(_HEADER), size)
            else:  # a write at the end never shortens the file, whoever else is growing it
                self._file.write(bytes(WORD), len(_HEADER) + size - WORD)
        except OSError as error:
            self._can_grow = False
            warn(
                f"Loader: the crop index cannot grow ({error.strerror}), so it takes no more files"
            )


def open_index(path: str, budget: int) -> FileIndex:
    """Return the index at `path`, which is made if it is not there."""
    try:
        file = _opened(path)
        header = os.pread(file.descriptor, len(_HEADER), 0)
        if header.startswith(_KIND) and not _HEADER.startswith(header):
            os.unlink(path)  # it is of another version, which may still be using it
            file, header = _opened(path), b""
        if not _HEADER.startswith(header):
            warn(
                f"Loader: index_file {path!r} is not a crop index, or its start is damaged. It is "
                "left as it is, and this run keeps its index in memory. Delete it, or name another."
            )
            return FileIndex(budget, SharedFile())
        file.write(_HEADER, 0)
    except OSError as error:
        raise ParameterError(
            f"Loader: cannot use {path!r} as index_file: {error.strerror}. Name a file that this "
            "user can write, on a local disk."
        ) from error
    index = FileIndex(budget, file)
    words = index.memory
    # After a cut or a lost write, new entries go behind what is left. Ranks that are at work have
    # only ever used room that the file had, and it is measured after the count is read.
    if len(words) > HEAD_WORDS and not 0 <= words.item(USED) <= len(index.memory) - HEAD_WORDS:
        words[USED] = len(words) - HEAD_WORDS
    return index


def _opened(path: str) -> SharedFile:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    file = SharedFile(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NONBLOCK, 0o666))
    if not stat.S_ISREG(os.fstat(file.descriptor).st_mode):
        raise OSError(0, "it is a device or a pipe")
    return file
