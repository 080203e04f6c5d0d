"""Starts worker processes, calls them, and sees that none outlives its use."""

import atexit
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from time import perf_counter
from typing import Any

import cloudpickle

from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.processes import parcel, replies
from pixelmill.dataset.processes.blocks import Borrower
from pixelmill.dataset.processes.channel import Channel
from pixelmill.dataset.processes.modules import search_path
from pixelmill.dataset.processes.worker import PATIENCE_SECONDS, Setup, settings
from pixelmill.dataset.storage.locations import secrets
from pixelmill.transforms.codecs.crop_index import CropIndex
from pixelmill.transforms.core.errors import PixelmillError
from pixelmill.transforms.engine.finalizers import Living, on_drop
from pixelmill.transforms.engine.workers import Stopped

# multiprocessing would run the user's script again, which then needs a `__main__` guard.
_PROGRAM = (
    "import sys; control = int(sys.argv[1]); sys.path[:] = sys.argv[2:]; "
    "from pixelmill.dataset.processes.worker import main; main(control)"
)
# Or the libraries of each process would start a thread for every core.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
# Or a set of strings would have another order in each, and so would labels numbered from it.
_ONE_HASH_SEED = {"PYTHONHASHSEED": "0"}
# How many of a worker's batches a loop can hold, as for gradient accumulation, without a copy.
_KEPT_BATCHES = 16
_HINTS = {
    "SIGKILL": " The system does that when memory runs out: try fewer processes, or less prefetch.",
    "SIGSEGV": " Native code has crashed; the worker has printed where.",
    "SIGABRT": " Native code has given up; the worker has printed where.",
}
_RUNNING: "Living[Process]" = Living()
# Which warnings have been shown, so that every process does not repeat them.
_WARNED: dict[Any, Any] = {}


class WorkerError(PixelmillError, RuntimeError):
    """A worker process has died."""


class Process:
    """One worker. It can have one call under way on each of its channels."""

    def __init__(
        self, packed: parcel.Parcel, parts: Sequence[Any], number: int, threads: int, channels: int
    ) -> None:
        self.epoch_count = 0
        self._parts = {id(part): at for at, part in enumerate(parts)}
        self._commands_sent = 0
        self._classes = packed.classes
        self._borrower = Borrower(channels + _KEPT_BATCHES)
        self._dismissed = False
        self._ended = threading.Event()
        self._command_lock = threading.Lock()
        ours, theirs = zip(*(socket.socketpair() for _ in range(channels + 1)), strict=True)
        self._commands, *others = self._channels = list(map(Channel, ours))
        self._idle: SimpleQueue[Channel] = SimpleQueue()
        for channel in others:
            self._idle.put(channel)
        # Nothing is sent on this pair. The worker is killed when our end closes.
        self._lifeline, their_lifeline = socket.socketpair()
        # Not before this is dropped, as a thread may be about to use one.
        self._close_sockets = weakref.finalize(self, _close, [self._lifeline, *ours])
        self._close_sockets.atexit = False
        try:
            lifeline, control, *descriptors = (end.fileno() for end in (their_lifeline, *theirs))
            files = [file.descriptor for file in packed.files]
            self._popen = subprocess.Popen(
                [sys.executable, "-u", "-c", _PROGRAM, str(control), *search_path()],
                stdin=subprocess.DEVNULL,
                env=_ONE_THREAD | _ONE_HASH_SEED | dict(os.environ),
                pass_fds=[control, lifeline, *descriptors, *files],
                start_new_session=True,  # Ctrl-C is for the parent, which then stops us
            )
        finally:
            for end in (*theirs, their_lifeline):
                end.close()
        _RUNNING.add(self)
        threading.Thread(target=self._watch, name="pixelmill", daemon=True).start()
        self._setup = Setup(
            number, threads, descriptors, lifeline, files[0], packed.places, secrets(), settings()
        )

    def set_up(self) -> None:
        """Send the first message, which if it is long waits for the worker to start."""
        self._send_command(pickle.dumps(self._setup))

    def call(self, function: Callable[..., Any], epoch: Epoch, *arguments: Any) -> Any:
        """Return `function(work, epoch, *arguments)`, as the worker computes it."""
        call = cloudpickle.dumps(
            (function, self.epoch_count, epoch.settings, epoch.streamed, arguments)
        )
        start, channel = perf_counter(), self._idle.get()
        try:
            channel.send(pickle.dumps((self._borrower.give_back(), self._commands_sent, call)))
            reply, files = channel.receive()
        except ConnectionError:
            raise self._death_error() from None
        finally:
            self._idle.put(channel)
        data, loan, seconds = pickle.loads(reply)
        epoch.workers.clock.add(**seconds)
        epoch.workers.clock.add(working=start - perf_counter())  # this thread only waited
        buffers = self._borrower.borrow(loan, files)
        result, error, warned = replies.loads(data, buffers, self._classes)
        for message, category, filename, line in warned:
            warnings.warn_explicit(message, category, filename, line, registry=_WARNED)
        if error is None:
            return result
        try:
            raise error
        finally:
            del error  # its traceback holds this frame

    def command(self, part: object, method: str, *arguments: Any, **named: Any) -> None:
        """Have the worker call a method of one of its `parts`, before any later `call`."""
        self._send_command(pickle.dumps((self._parts[id(part)], method, arguments, named)))
        self._commands_sent += 1

    def _send_command(self, data: bytes) -> None:
        with self._command_lock, suppress(ConnectionError):  # the next call reports a death
            self._commands.send(data)

    @property
    def has_ended(self) -> bool:
        """Whether the worker is known to be gone."""
        return self._ended.is_set()

    def dismiss(self) -> None:
        """Ask the worker to end. Calls under way raise `Stopped`."""
        self._dismissed = True
        self._disconnect()

    def wait(self, deadline: float) -> None:
        """Wait until a time by `perf_counter` for the worker to end, and then kill it."""
        if not self._ended.wait(max(deadline - perf_counter(), 0)):
            self._kill()
            self._ended.wait(1)

    def disown(self) -> None:
        """Let go of the worker in a forked child, so that it still notices the parent's end."""
        self._dismissed = True
        self._popen.returncode = 0
        self._ended = threading.Event()
        self._ended.set()
        self._close_sockets()

    def _watch(self) -> None:
        self._popen.wait()
        self._kill()  # what it has started
        self._disconnect()
        self._ended.set()

    def _kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._popen.pid, signal.SIGKILL)

    def _disconnect(self) -> None:
        for channel in self._channels:
            with suppress(OSError):
                channel.socket.shutdown(socket.SHUT_RDWR)

    def _death_error(self) -> BaseException:
        if self._dismissed:
            return Stopped()
        self.wait(perf_counter() + 5)
        code = self._popen.returncode or 0
        how = f"exited with status {code}."
        if code < 0:
            name = next((one.name for one in signal.Signals if one == -code), f"signal {-code}")
            how = f"was killed by {name} (signal {-code}).{_HINTS.get(name, '')}"
        return WorkerError(f"Loader: the worker process {self._popen.pid} {how}")


class Pool:
    """A process for each number of `threads`, all with `work`. They end when it is dropped.

    `parts` are those objects within `work` that take commands. The processes are
    numbered from `first`, and the user's random generators give other numbers in each.
    """

    def __init__(
        self,
        work: Any,
        parts: Sequence[Any],
        crop_index: CropIndex | None,
        threads: Sequence[int],
        channels: int,
        first: int,
    ) -> None:
        self.pid = os.getpid()
        self.processes: list[Process] = []
        self._guard = on_drop(partial(_stop, self.processes))
        packed = parcel.pack((work, parts, crop_index))
        for number, count in enumerate(threads, first):
            self.processes.append(Process(packed, parts, number, count, channels))
        for process in self.processes:
            process.set_up()

    def begin_epoch(self) -> None:
        """Let the workers forget the sample orders of the last epoch."""
        for process in self.processes:
            process.epoch_count += 1

    def close(self) -> None:
        """Stop the workers after the images in hand, and wait for them."""
        _stop(self.processes)


def _stop(processes: list[Process]) -> None:
    if all(process.has_ended for process in processes):
        return  # as after the exit, when this module's names may be gone
    for process in processes:
        process.dismiss()
    deadline = perf_counter() + 2 * PATIENCE_SECONDS
    for process in processes:
        process.wait(deadline)


def _close(sockets: list[socket.socket]) -> None:
    for end in sockets:
        end.close()


def _disown_all() -> None:
    for process in _RUNNING.members():
        process.disown()
    _RUNNING.clear()


atexit.register(lambda: _stop(_RUNNING.members()))
os.register_at_fork(after_in_child=_disown_all)
