"""Datasets on the Hugging Face Hub, through huggingface_hub."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from pixelmill.dataset.storage.locations import normal
from pixelmill.dataset.storage.retries import SILENCE, RequestError, persist
from pixelmill.dataset.storage.store import Status, status_of
from pixelmill.transforms.core.errors import ParameterError
from pixelmill.transforms.core.extras import require

Result = TypeVar("Result")

_LOCATION = re.compile(
    r"(hf://datasets/([^/@]+/[^/@]+)(?:@(refs/(?:convert|pr)/[^/]+|[^/]+))?)(?:/(.*))?", re.S
)
_CREDENTIALS = (
    "Check the dataset's name. If it is private or gated, accept its terms on the Hub, and set "
    "HF_TOKEN or run `hf auth login`."
)
_MOST_SIGNED = 20_000


class Hub:
    """The client for hf://datasets/owner/name[@revision]/path."""

    def __init__(self) -> None:
        # Where the Hub has sent us for each large file. Asking there spares its rate limit.
        self._signed: dict[str, tuple[str, Status]] = {}

    def refresh(self) -> None:
        self._signed.clear()

    def get(self, location: str, start: int, end: int | None) -> tuple[bytes, Status]:
        return _ask(location, partial(self._get, location, start, end))

    def _get(self, location: str, start: int, end: int | None, hub: Any) -> tuple[bytes, Status]:
        headers = {"Accept-Encoding": "identity"}
        if start or end:
            headers["Range"] = f"bytes={start}-{'' if end is None else end - 1}"
        get = partial(hub.get_session().get, timeout=SILENCE)
        if signed := self._signed.get(location):
            reply = get(signed[0], headers=headers)
            if reply.status_code not in (401, 403, 404):  # or else the signature has expired
                return _content(reply, start, end), signed[1]
        _, name, revision, path = _parts(location)
        if not path:
            raise RequestError("", 404)
        url = hub.hf_hub_url(name, path, repo_type="dataset", revision=revision)
        reply = get(url, headers=hub.utils.build_hf_headers(library_name="pixelmill") | headers)
        content = _content(reply, start, end)
        linked = [one.headers.get("X-Linked-Etag") for one in (*reply.history, reply)]
        size = reply.headers.get("Content-Range", "").rpartition("/")[2] or len(reply.content)
        status = status_of(int(size), next(filter(None, linked), reply.headers.get("ETag", "")))
        if "Range" in headers and urlsplit(str(reply.url)).netloc != urlsplit(url).netloc:
            if len(self._signed) > _MOST_SIGNED:
                self._signed.clear()
            self._signed[location] = str(reply.url), status
        return content, status

    def is_folder(self, folder: str) -> bool:
        return _ask(folder, lambda hub: any(_tree(folder, hub, recursive=False)))

    def list(self, folder: str) -> Iterator[tuple[str, Status]]:
        root = _parts(folder)[0]
        for one in _ask(folder, lambda hub: [*_tree(folder, hub, recursive=True)]):
            if hasattr(one, "blob_id"):
                version = one.lfs.sha256 if one.lfs else one.blob_id
                yield f"{root}/{one.path}", status_of(one.size, version)


def _parts(location: str) -> tuple[str, str, str | None, str]:
    """Return the location of the repository, its name, the revision and the path in it."""
    if not (found := _LOCATION.fullmatch(normal(location))):
        raise ParameterError(
            f"{location!r} must be like 'hf://datasets/owner/name/path', with '@revision' after "
            "the name if it is not main"
        )
    root, name, revision, path = found.groups()
    revision = "refs/convert/parquet" if revision == "~parquet" else revision and unquote(revision)
    return root, name, revision, path or ""


def _tree(folder: str, hub: Any, *, recursive: bool) -> Any:
    _, name, revision, path = _parts(folder)
    return hub.HfApi().list_repo_tree(
        name, path or None, recursive=recursive, revision=revision, repo_type="dataset"
    )


def _content(reply: Any, start: int, end: int | None) -> bytes:
    if reply.status_code >= 300:
        raise _failure(reply)
    return bytes(reply.content if reply.status_code == 206 else reply.content[start:end])


def _failure(reply: Any) -> RequestError:
    status, code = reply.status_code, reply.headers.get("X-Error-Code")
    limit = re.search(r"\br=0\s*;\s*t=(\d+)", reply.headers.get("RateLimit", ""))
    after = limit[1] if limit else reply.headers.get("Retry-After", "")
    wait = min(int(after), 600) if after.isdecimal() else 0
    cause = f"{status} {code or ('Too Many Requests' if status == 429 else 'from the Hub')}"
    # A repository or revision that is missing is no fault of one sample.
    status = {"RepoNotFound": 401, "RevisionNotFound": 400}.get(code, status)
    return RequestError(cause, status, wait=wait)


def _ask(location: str, request: Callable[[Any], Result]) -> Result:
    hub = require("huggingface_hub", "hub", f"Reading {location}")

    def attempt() -> Result:
        try:
            return request(hub)
        except hub.errors.OfflineModeIsEnabled:
            raise RequestError("HF_HUB_OFFLINE is set", 400) from None
        except Exception as error:
            # Its versions use requests, httpx or httpx2, whose errors share only their names.
            kinds = {kind.__name__ for kind in type(error).__mro__}
            if not kinds & {"HTTPError", "RequestException"}:
                raise
            if (reply := getattr(error, "response", None)) is not None:
                raise _failure(reply) from None
            connected = not kinds & {"ConnectError", "ConnectTimeout"}
            raise RequestError(f"{type(error).__name__}: {error}", connected=connected) from None

    return persist(location, attempt, _CREDENTIALS)
