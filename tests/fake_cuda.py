"""Stand-ins for the C calls beneath `torch.cuda`, which record what a GPU would have been asked.

torch's own `cuda.stream` runs on them. They follow torch/csrc/cuda/Module.cpp and
c10/cuda/CUDAFunctions.cpp: a new thread's current device is 0, selecting a device or one of its
streams makes a context there, and leaving `cuda.device` makes none. Tensors stay on the CPU.
"""

import threading
from collections import defaultdict
from functools import cache
from types import SimpleNamespace

from pixelmill.transforms.backends.torch import device as backend


class FakeCuda(threading.local):
    """A thread's current device and streams. `log` is shared by all threads."""

    def __init__(self, log):
        self.log, self.index, self.streams = log, 0, {}

    def number(self, device=None, *_, **__):
        device = getattr(device, "index", device) if not isinstance(device, str) else device
        if isinstance(device, str):
            return int(device.partition(":")[2] or self.index)
        return self.index if device is None else device

    def select(self, device):
        if self.number(device) != self.index:
            self.log.contexts.add(self.number(device))
        self.index = self.number(device)

    def current_stream(self, device=None):
        return self.streams.get(self.number(device), self.log.default[self.number(device)])

    def set_stream(self, stream):
        self.select(stream.device)
        self.streams[self.index] = stream

    def queue(self, what, device=None):
        """Record work on the current stream. It is unfinished until this thread waits for that."""
        stream = self.current_stream(device)
        self.log.work.append((what, stream))
        stream.unfinished[threading.get_ident()].append(what)


def install(torch, patch):
    """Put the stand-ins in place for one test, and return the calling thread's `FakeCuda`."""
    log = SimpleNamespace(contexts=set(), work=[], streams=[], pinned=[], sent=[], waits=[])
    cuda = FakeCuda(log)

    class Stream:
        def __init__(self, device):
            self.device, self.unfinished = torch.device(device), defaultdict(list)
            log.streams.append(self)

        def synchronize(self):
            self.unfinished.pop(threading.get_ident(), None)

    class Event:
        def record(self, stream):
            self.stream = stream

        def wait(self, stream):
            log.waits.append((stream, self.stream))

    class Guard:
        def __init__(self, device):
            self.device = device

        def __enter__(self):
            self.before = cuda.index
            cuda.select(self.device)

        def __exit__(self, *error):
            cuda.index = self.before

    log.default = [Stream("cuda:0"), Stream("cuda:1")]
    for name, value in {
        "Stream": Stream,
        "Event": Event,
        "device": Guard,
        "current_stream": cuda.current_stream,
        "set_stream": cuda.set_stream,
        "_get_device_index": cuda.number,
    }.items():
        patch.setattr(torch.cuda, name, value)
    _install_tensors(torch, patch, cuda)
    patch.setattr(backend, "device_named", cache(backend.Device))
    return cuda


def _install_tensors(torch, patch, cuda):
    log, real_empty, real_to, real_stack = cuda.log, torch.empty, torch.Tensor.to, torch.stack

    def empty(*shape, pin_memory=False, device=None, **options):
        if device:
            return SimpleNamespace(device=f"cuda:{cuda.number(device)}")
        tensor = real_empty(*shape, **options)
        if pin_memory:
            log.contexts.add(cuda.index)
            log.pinned.append(tensor)
        return tensor

    def is_pinned(tensor):
        return any(0 <= tensor.data_ptr() - block.data_ptr() < len(block) for block in log.pinned)

    def to(tensor, *where, **options):
        if not str(where[0]).startswith("cuda"):
            return real_to(tensor, *where, **options)
        cuda.queue("copy", where[0])
        log.sent.append((tensor.shape, tensor.data_ptr(), is_pinned(tensor)))
        return tensor.clone()

    def stack(tensors):
        cuda.queue("stack")
        return real_stack(tensors)

    patch.setattr(torch, "empty", empty)
    patch.setattr(torch, "stack", stack)
    patch.setattr(torch.Tensor, "to", to)
    patch.setattr(torch.Tensor, "is_pinned", is_pinned)
    patch.setattr(torch.Tensor, "pin_memory", None)  # it starts a team of OpenMP threads
    patch.setattr(torch.Tensor, "record_stream", lambda tensor, stream: None)
