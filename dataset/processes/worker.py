"""The program of a worker process. It answers each of its channels on a thread."""

import faulthandler
import fcntl
import importlib
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.processes import parcel, replies
from pixelmill.dataset.processes.blocks import Lender, drained
from pixelmill.dataset.processes.channel import Channel
from pixelmill.dataset.storage.locations import adopt_secrets
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.shared_memory import SharedFile
from pixelmill.transforms.engine.workers import Workers

# How long the images in hand may take, once the parent wants no more.
PATIENCE_SECONDS = 0.5
# What a script sets that changes how files are read, or how its modules configure themselves.
_SETTINGS = (
    ("sys", "argv"),
    ("PIL.Image", "MAX_IMAGE_PIXELS"),
    ("PIL.ImageFile", "LOAD_TRUNCATED_IMAGES"),
    ("PIL.PngImagePlugin", "MAX_TEXT_CHUNK"),
    ("PIL.PngImagePlugin", "MAX_TEXT_MEMORY"),
)


class Setup(NamedTuple):
    """The first message. Its descriptors have been inherited."""

    number: int
    threads: int
    channels: list[int]
    lifeline: int
    parcel: int
    places: list[tuple[int, int]]
    secrets: dict[str, tuple[str, str]]
    settings: list[tuple[str, str, Any]]


def settings() -> list[tuple[str, str, Any]]:
    """Return the module, name and value of each setting that a worker takes over."""
    in_use = [(module, name) for module, name in _SETTINGS if module in sys.modules]
    return [(module, name, getattr(sys.modules[module], name)) for module, name in in_use]


def main(control: int) -> None:
    """Work until the parent closes the socket `control`, or ends."""
    faulthandler.enable()
    # Schedulers send these to a whole job, for the training loop to save a checkpoint.
    for number in (signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    commands = Channel(socket.socket(fileno=control))
    with suppress(ConnectionError):
        setup = pickle.loads(commands.receive()[0])
        _die_with_parent(setup.lifeline)
        worker = _Worker(setup)
        try:
            while True:
                worker.run_command(commands.receive()[0])
        finally:
            worker.workers.close(PATIENCE_SECONDS)
    os._exit(0)  # the user's code may have left threads that would be waited for


def _die_with_parent(lifeline: int) -> None:
    """Have Linux kill us when the socket's other end closes, whoever holds the GIL."""
    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


class _Worker:
    def __init__(self, setup: Setup) -> None:
        self._lender = Lender(spare=2 * len(setup.channels) + 2)
        self.workers = Workers(setup.threads, self._lender)
        self._warnings: deque[tuple[Any, ...]] = deque()
        warnings.simplefilter("default")  # the parent's filters decide
        warnings.showwarning = self._keep_warning
        self._classes: dict[type, int] = {}
        self._failure: BaseException | None = None
        self._epochs: dict[Any, Epoch] = {}
        self._lock = threading.Lock()
        self._commands_run = 0
        self._command_done = threading.Condition()
        self._reported: dict[Any, float] = {}
        try:
            adopt_secrets(setup.secrets)
            for module, name, value in setup.settings:
                setattr(importlib.import_module(module), name, value)
            contents, classes = parcel.unpack(setup.parcel, setup.places, setup.number)
            self._work, self._parts, self._crop_index = contents
            self._classes = {cls: number for number, cls in enumerate(classes)}
        except Exception as error:
            error.add_note("Loader: raised while a worker process was opening the dataset")
            self._failure = replies.with_traceback(error)
        for descriptor in setup.channels:
            channel = Channel(socket.socket(fileno=descriptor))
            threading.Thread(target=self._serve, args=(channel,), daemon=True).start()

    def run_command(self, command: bytearray) -> None:
        """Call a method for `Process.command`, which wants no reply."""
        if self._failure is None:
            number, method, arguments, named = pickle.loads(command)
            getattr(self._parts[number], method)(*arguments, **named)
        with self._command_done:
            self._commands_run += 1
            self._command_done.notify_all()

    def _serve(self, channel: Channel) -> None:
        try:
            while True:
                channel.send(*self._answer(channel.receive()[0]))
        except ConnectionError:
            return
        except BaseException:  # the parent would wait for ever
            traceback.print_exc()
            os._exit(1)

    def _answer(self, request: bytearray) -> tuple[bytes, list[SharedFile]]:
        unused, commands_sent, call = pickle.loads(request)
        with self._command_done:
            self._command_done.wait_for(lambda: self._commands_run >= commands_sent)
        self._lender.take_back(unused)
        result, error = None, self._failure
        if error is None:
            try:
                task = self.workers.submit(partial(self.workers.clock.timed, self._call, call))
                result = task.result()
            except BaseException as raised:
                error = replies.with_traceback(raised)
        warned = drained(self._warnings)
        try:
            data, buffers = replies.dumps((result, error, warned), self._classes)
        except Exception as refusal:
            cause = f"Loader: a worker process cannot send what the chain gave ({refusal})."
            refused = SpecError(f"{cause} Give arrays and plain values, or use threads.")
            if error is not None:
                refused.add_note("".join(traceback.format_exception(error)))
            data, buffers = replies.dumps((None, refused, []), self._classes)
        loan, files = self._lender.lend(buffers)
        return pickle.dumps((data, loan, self._new_seconds())), files

    def _call(self, call: bytes) -> Any:
        function: Callable[..., Any]
        function, epoch_count, epoch_settings, streamed, arguments = pickle.loads(call)
        with self._lock:
            if epoch_count not in self._epochs:
                self._epochs = {
                    epoch_count: Epoch(workers=self.workers, crop_index=self._crop_index)
                }
            epoch = self._epochs[epoch_count].with_settings(epoch_settings, streamed)
        return function(self._work, epoch, *arguments)

    def _new_seconds(self) -> dict[Any, float]:
        with self._lock:
            before, self._reported = self._reported, self.workers.clock.totals()
            return {kind: now - before.get(kind, 0) for kind, now in self._reported.items()}

    def _keep_warning(
        self, message: Any, category: Any, filename: str, lineno: int, *_: Any, **__: Any
    ) -> None:
        self._warnings.append((str(message), category, filename, lineno))
