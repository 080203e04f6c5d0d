"""Servers on loopback, for the tests and benchmarks of remote data.

with web_server(folder) as server:  # ds.Tar(f"{server.url}/train-{{0..3}}.tar")
with s3_server() as server:  # ds.ImageFolder(server.upload(folder))
"""

import base64
import itertools
import os
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from email.utils import formatdate
from pathlib import Path
from typing import NamedTuple
from unittest import mock
from urllib.parse import unquote

from pixelmill.dataset import storage

KEY, SECRET = "dummy-key", "dummy-secret-value"
# SeaweedFS is a real S3 server, which also checks signatures.
S3_KINDS = ["moto", *(["seaweedfs"] if shutil.which("weed") else [])]


class Seen(NamedTuple):
    """A request: `headers` are in lower case, and `sent` counts the bytes of the reply's body."""

    method: str
    path: str
    query: str
    headers: dict
    status: int
    sent: int
    target: str = ""


class WebServer(socketserver.ThreadingTCPServer):
    """Serves the files under `root`, with ranges and ETags. Its settings may change at any time.

    `delay`: seconds before each reply.
    `faults`: what befalls the next requests, as any iterator. An item is None for a sound reply, a
        status, "cut" for half a body, "drop" for no reply, "stall" for a silence, or "unsized" for
        a body without its length.
    `login`, `query`: the "user:password" and the query without which it answers 401 and 403.
    `redirect`: a URL to which each path is sent on.
    `ranges`, `etags`, `heads`: whether it knows of Range, of ETag and of HEAD.
    """

    daemon_threads = allow_reuse_address = True
    request_queue_size = 1024

    def __init__(self, root, delay=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.delay, self.faults = Path(root), delay, iter(())
        self.login = self.query = self.redirect = ""
        self.ranges = self.etags = self.heads = True
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.seen: list[Seen] = []
        self.stopped = threading.Event()

    @property
    def sent(self):
        """The bytes of all bodies so far."""
        return sum(request.sent for request in self.seen)

    def fail_one_in(self, count):
        """Spoil every `count`th reply, in several ways in turn."""
        ways = itertools.cycle([503, "cut", 429, "drop", 500])
        self.faults = itertools.cycle([one for _ in range(5) for one in _turn(count, ways)])

    def stop(self):
        """Die: refuse new connections, and drop the open ones."""
        if not self.stopped.is_set():
            self.stopped.set()
            self.shutdown()
            self.server_close()


def _turn(count, ways):
    return [None] * (count - 1) + [next(ways)]


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            while (line := self.rfile.readline()) and self._answer(*line.decode().split()[:2]):
                pass

    def _answer(self, method, target):
        """Reply to one request, and say whether the connection stays open."""
        server, asked = self.server, {}
        while line := self.rfile.readline().strip():
            name, _, value = line.decode().partition(":")
            asked[name.lower()] = value.strip()
        fault = next(server.faults, None)
        if server.stopped.wait(600 if fault == "stall" else server.delay) or fault == "drop":
            return False
        path, _, query = target.partition("?")
        file = f"{server.root}{unquote(path)}"
        status = fault if isinstance(fault, int) else self._refusal(method, file, query, asked)
        headers, start, size = {"Location": server.redirect + path} if status == 302 else {}, 0, 0
        if not status:
            status, headers, start, size = self._plan(file, asked)
        sent = 0 if method == "HEAD" else size // 2 if fault == "cut" else size
        server.seen.append(Seen(method, unquote(path), query, asked, status, sent, target))
        headers |= {} if fault == "unsized" else {"Content-Length": size}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.wfile.write(f"HTTP/1.1 {status} -\r\n{lines}\r\n".encode())
        if sent:
            with open(file, "rb", buffering=0) as body:
                self.connection.sendfile(body, start, sent)
        return fault not in ("cut", "unsized")

    def _refusal(self, method, file, query, asked):
        server = self.server
        basic = f"Basic {base64.b64encode(server.login.encode()).decode()}"
        if server.login and asked.get("authorization") != basic:
            return 401
        if (server.query and query != server.query) or (method == "HEAD" and not server.heads):
            return 403
        if method not in ("GET", "HEAD"):
            return 405
        return 302 if server.redirect else 0 if os.path.isfile(file) else 404

    def _plan(self, file, asked):
        found = os.stat(file)
        total, headers = found.st_size, {"Last-Modified": formatdate(found.st_mtime, usegmt=True)}
        if self.server.etags:
            headers["ETag"] = f'"{found.st_mtime_ns:x}-{total:x}"'
        if "range" not in asked or not self.server.ranges:
            return 200, headers, 0, total
        first, _, last = asked["range"].removeprefix("bytes=").partition("-")
        start = int(first) if first else max(total - int(last), 0)
        end = min(int(last) + 1, total) if first and last else total
        if start >= total:
            return 416, {"Content-Range": f"bytes */{total}"}, 0, 0
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{total}"
        return 206, headers, start, end - start


@contextmanager
def web_server(root, delay=0.0):
    """Run a `WebServer` on a thread."""
    server = WebServer(root, delay)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.stop()


class S3Server:
    """An S3 server with one bucket. `client` is boto3's, to change what it holds."""

    bucket = "data"

    def __init__(self, endpoint):
        import boto3

        self.endpoint = endpoint
        self.client = boto3.client(
            "s3",
            endpoint_url=endpoint,
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            region_name="us-east-1",
        )
        self._numbers = itertools.count()

    def upload(self, path):
        """Copy a file or a folder to a new place in the bucket, and return its URL."""
        path, place = Path(path), f"upload{next(self._numbers)}"
        for file in path.rglob("*") if path.is_dir() else [path]:
            if file.is_file():
                key = f"{place}/{file.relative_to(path.parent).as_posix()}"
                self.client.put_object(Bucket=self.bucket, Key=key, Body=file.read_bytes())
        return f"s3://{self.bucket}/{place}/{path.name}"


@contextmanager
def s3_server(kind="moto"):
    """Run one of the `S3_KINDS`, with the environment pointing at it and holding dummy keys."""
    with {"moto": _moto, "seaweedfs": _seaweedfs}[kind]() as endpoint:
        settings = {name: value for name, value in os.environ.items() if name[:4] != "AWS_"} | {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        with mock.patch.dict(os.environ, settings, clear=True):
            server = S3Server(endpoint)
            server.client.create_bucket(Bucket=server.bucket)
            storage.refresh()
            yield server


@contextmanager
def _moto():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    finally:
        server.stop()


@contextmanager
def _seaweedfs():
    parts = ["master.port", "volume.port", "filer.port", "s3.port"]
    names = [*parts, *(f"{part}.grpc" for part in parts)]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    with tempfile.TemporaryDirectory() as folder:
        command = [
            *("weed", "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-s3.ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=64"),
            *(
                "-s3.port.iceberg=0",
                f"-s3.localSocket={folder}/s",
                f"-filer.localSocket={folder}/f",
            ),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        keys = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=folder, env=os.environ | keys, **quiet) as process:
            try:
                _wait_for(ports["s3.port"], process)
                yield f"http://127.0.0.1:{ports['s3.port']}"
            finally:
                process.kill()


def _free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports


def _wait_for(port, process):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise RuntimeError("SeaweedFS did not start")
