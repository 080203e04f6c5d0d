"""Messages of bytes and file descriptors, over a socket."""

import errno
import socket
import struct
from collections.abc import Sequence

from pixelmill.transforms.core.shared_memory import SharedFile

# The most files that one message can carry.
MOST_FILES = 64
_LENGTH = struct.Struct("q")
# Some scripts let SIGPIPE end them, which a dead worker must not do.
_NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)


class Channel:
    """One end of a connection. When the other has gone, both methods raise `ConnectionError`."""

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(True)  # whatever default the user has set
        end.set_inheritable(False)
        self.socket = end

    def send(self, data: bytes, files: Sequence[SharedFile] = ()) -> None:
        """Send a message."""
        message = memoryview(_LENGTH.pack(len(data)) + data)
        if files:
            sent = socket.send_fds(self.socket, [message], [file.descriptor for file in files])
            message = message[sent:]
        if message:
            self.socket.sendall(message, _NO_SIGNAL)

    def receive(self) -> tuple[bytearray, list[SharedFile]]:
        """Wait for a message."""
        start, descriptors, flags, _ = socket.recv_fds(self.socket, _LENGTH.size, MOST_FILES)
        files = list(map(SharedFile, descriptors))
        (length,) = _LENGTH.unpack(start + self._read(_LENGTH.size - len(start)))
        data = self._read(length)  # in any case, or it would pass for the next message
        if flags & socket.MSG_CTRUNC:
            raise OSError(errno.EMFILE, "too many open files to take a batch from a process")
        return data, files

    def _read(self, count: int) -> bytearray:
        data = bytearray(count)
        left = memoryview(data)
        while left:
            if not (got := self.socket.recv_into(left)):
                raise ConnectionResetError
            left = left[got:]
        return data
