"""The Hugging Face Hub on loopback, as far as `huggingface_hub` reads data sets from it.

    with serve_hub(monkeypatch, tmp_path) as hub:
        hub.commit("owner/birds", folder)  # or {"data/a.parquet": b"..."}

As on the Hub, small text files are served in place, and all others by a redirect to a signed
address on another server, which takes no token and has no rate limit.
"""

import contextlib
import hashlib
import json
import re
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, quote, unquote, urlencode, urlsplit

TOKEN = "hf_dummytokenforthemock"
_IN_GIT = (".md", ".json", ".jsonl", ".csv", ".txt", ".yaml", ".py", ".gitattributes")
_API = re.compile(r"/api/datasets/([^/]+/[^/]+)(?:/(revision|tree|paths-info|auth-check)/?(.*))?")
_RESOLVE = re.compile(r"/datasets/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")


class Seen(NamedTuple):
    """A request. `kind` is "api", "resolve" or "cdn", and `sent` the length of the reply's body."""

    kind: str
    method: str
    path: str
    authorization: str | None
    sent: int


@dataclass
class _Repository:
    commits: dict = field(default_factory=dict)
    references: dict = field(default_factory=dict)
    access: str = "public"


class _RefusedError(Exception):
    def __init__(self, status, code=None, **headers):
        self.reply = status, {**({"X-Error-Code": code} if code else {}), **headers}, b"{}"


class Hub:
    """The repositories, the requests seen so far, and the ways in which to misbehave."""

    def __init__(self):
        self.requests = []
        # After this many requests for files, the Hub answers 429 until `resolved` is lowered.
        self.rate_limit, self.resolved = None, 0
        # If set, one reply in so many is a 503.
        self.fail_every = 0
        self.page_size = 1000
        self._repositories, self._blobs, self._signature = {}, {}, 0
        self._lock = threading.Lock()
        self._servers = [self._start(self._hub_reply), self._start(self._cdn_reply)]
        self.url, self.cdn_url = (f"http://127.0.0.1:{one.server_port}" for one in self._servers)

    def commit(self, name, files, branch="main", access="public"):
        """Make a folder or a dict of contents the whole of a branch, and return the commit.

        A "private" or "gated" repository wants `TOKEN`. One that is "denied" refuses that too.
        """
        if not isinstance(files, dict):
            paths = (path for path in Path(files).rglob("*") if path.is_file())
            files = {path.relative_to(files).as_posix(): path.read_bytes() for path in paths}
        tree = {path: hashlib.sha256(data).hexdigest() for path, data in sorted(files.items())}
        self._blobs.update({tree[path]: data for path, data in files.items()})
        commit = hashlib.sha1(json.dumps([name, tree]).encode()).hexdigest()
        repository = self._repositories.setdefault(name, _Repository())
        repository.commits[commit], repository.references[branch] = tree, commit
        repository.access = access
        return commit

    def expire_signatures(self):
        """Have the signed addresses that were handed out so far answer 403."""
        self._signature += 1

    def count(self, *kinds):
        """Return how many requests of these kinds there have been."""
        return sum(one.kind in kinds for one in self.requests)

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def _start(self, answer):
        hub = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_GET(self):
                self.form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                status, headers, body = hub._answer(answer, self)
                with contextlib.suppress(ConnectionError):
                    self.send_response(status)
                    for key, value in {**headers, "Content-Length": len(body)}.items():
                        self.send_header(key, str(value))
                    self.end_headers()
                    self.wfile.write(b"" if self.command == "HEAD" else body)

            def do_HEAD(self):
                self.do_GET()

            def do_POST(self):
                self.do_GET()

            def log_message(self, *arguments):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size, block_on_close = 256, False

            def handle_error(self, request, address):
                if not isinstance(sys.exception(), ConnectionError):
                    super().handle_error(request, address)

        server = Server(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    def _answer(self, answer, request):
        path = urlsplit(request.path).path
        kind = "cdn" if answer == self._cdn_reply else "resolve" if _RESOLVE.match(path) else "api"
        with self._lock:
            try:
                if self.fail_every and (len(self.requests) + 1) % self.fail_every == 0:
                    raise _RefusedError(503)
                reply = answer(request, path, parse_qs(urlsplit(request.path).query))
            except _RefusedError as refusal:
                reply = refusal.reply
            sent = 0 if request.command == "HEAD" else len(reply[2])
            token = request.headers["Authorization"]
            self.requests.append(Seen(kind, request.command, unquote(path), token, sent))
        return reply

    def _hub_reply(self, request, path, query):
        if found := _RESOLVE.fullmatch(path):
            return self._resolve(request, *map(unquote, found.groups()))
        if not (found := _API.fullmatch(path)):
            raise _RefusedError(404)
        name, call, rest = found.groups()
        revision, _, inside = (rest or "").partition("/")
        # Anyone may list a gated repository.
        commit, tree = self._open(request, name, unquote(revision), reads=call == "auth-check")
        if call == "tree":
            return self._list(tree, unquote(inside), path, query)
        if call == "paths-info":
            wanted = parse_qs(request.form).get("paths", ())
            return _json([one for one in self._entries(tree) if one["path"] in wanted])
        access = self._repositories[name].access
        info = {"id": name, "sha": commit, "private": access == "private"}
        info["gated"] = access in ("gated", "denied") and "manual"
        siblings = [{"rfilename": one} for one in tree]
        return _json(info if "expand" in query else {**info, "siblings": siblings})

    def _open(self, request, name, revision, reads):
        repository = self._repositories.get(name)
        known = request.headers["Authorization"] == f"Bearer {TOKEN}"
        if repository is None or (repository.access == "private" and not known):
            raise _RefusedError(404 if known else 401, "RepoNotFound")
        if reads and (
            repository.access == "denied" or (repository.access == "gated" and not known)
        ):
            raise _RefusedError(403 if known else 401, "GatedRepo")
        commit = repository.references.get(revision or "main", revision)
        if commit not in repository.commits:
            raise _RefusedError(404, "RevisionNotFound")
        return commit, repository.commits[commit]

    def _entries(self, tree):
        folders = {path[:at] for path in tree for at, char in enumerate(path) if char == "/"}
        for path in sorted(folders):
            yield {"type": "directory", "oid": "0" * 40, "size": 0, "path": path}
        for path, digest in tree.items():
            size = len(self._blobs[digest])
            large = {"lfs": {"oid": digest, "size": size, "pointerSize": 130}}
            entry = {"type": "file", "oid": digest[:40], "size": size, "path": path}
            yield entry if path.endswith(_IN_GIT) else entry | large

    def _list(self, tree, folder, path, query):
        prefix = folder.strip("/") + "/" if folder else ""
        deep = query.get("recursive", [""])[0].lower() in ("true", "1")
        entries = [
            entry
            for entry in self._entries(tree)
            if entry["path"].startswith(prefix)
            and (deep or "/" not in entry["path"][len(prefix) :])
        ]
        if prefix and not entries:
            raise _RefusedError(404, "EntryNotFound")
        end = int(query.get("cursor", [0])[0]) + self.page_size
        following = f"{self.url}{path}?{urlencode({**query, 'cursor': [end]}, doseq=True)}"
        link = {"Link": f'<{following}>; rel="next"'} if end < len(entries) else {}
        return _json(entries[end - self.page_size : end], **link)

    def _resolve(self, request, name, revision, path):
        self.resolved += 1
        if self.rate_limit is not None and self.resolved > self.rate_limit:
            policy = f'"fixed window";"resolvers";q={self.rate_limit};w=300'
            limits = {"RateLimit": '"resolvers";r=0;t=1', "RateLimit-Policy": policy}
            raise _RefusedError(429, **limits)
        commit, tree = self._open(request, name, revision, reads=True)
        headers = {"X-Repo-Commit": commit}
        if path not in tree:
            raise _RefusedError(404, "EntryNotFound", **headers)
        digest, data = tree[path], self._blobs[tree[path]]
        if path.endswith(_IN_GIT):
            return _ranged(request, data, {**headers, "ETag": f'"{digest[:40]}"'})
        address = f"{self.cdn_url}/blobs/{digest}?Signature=signed{self._signature}"
        linked = {"X-Linked-Etag": f'"{digest}"', "X-Linked-Size": len(data)}
        return 302, {**headers, **linked, "Location": f"{address}&name={quote(path, '')}"}, b""

    def _cdn_reply(self, request, path, query):
        if query.get("Signature") != [f"signed{self._signature}"]:
            raise _RefusedError(403)
        digest = path.removeprefix("/blobs/")
        return _ranged(request, self._blobs[digest], {"ETag": f'"{digest[::-1]}"'})


def _json(value, **headers):
    return 200, {"Content-Type": "application/json", **headers}, json.dumps(value).encode()


def _ranged(request, data, headers):
    headers = {**headers, "Accept-Ranges": "bytes"}
    if not (asked := re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers.get("Range", ""))):
        return 200, headers, data
    first, last = asked.groups()
    start = int(first) if first else max(len(data) - int(last), 0)
    stop = min(int(last) + 1, len(data)) if first and last else len(data)
    if start >= len(data):
        return 416, {"Content-Range": f"bytes */{len(data)}"}, b""
    headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(data)}"
    return 206, headers, memoryview(data)[start:stop]


@contextlib.contextmanager
def serve_hub(monkeypatch, folder):
    """Start a Hub, and point this process and its children at it, with their files in `folder`.

    There is no token until a test sets HF_TOKEN to `TOKEN`.
    """
    from huggingface_hub import constants
    from huggingface_hub.hf_api import api

    hub, home = Hub(), Path(folder) / "huggingface"
    for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_OFFLINE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    # The client reads its environment once, when it is imported.
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(api, "endpoint", hub.url)
    for name, value in {
        "HF_HOME": str(home),
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_TOKEN_PATH": str(home / "token"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setattr(constants, name, value)
    try:
        yield hub
    finally:
        hub.close()
