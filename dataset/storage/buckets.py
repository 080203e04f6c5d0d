"""Buckets and web servers, through obstore."""

import base64
import errno
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from importlib.util import find_spec
from itertools import chain
from typing import Any, BinaryIO, TypeVar
from urllib.parse import unquote

from pixelmill.dataset.storage.blobs import read_blob
from pixelmill.dataset.storage.locations import is_web, normal, real, shown, web_parts
from pixelmill.dataset.storage.retries import SILENCE, RequestError, persist
from pixelmill.dataset.storage.store import Status, StorageError, changed, os_error, status_of
from pixelmill.dataset.storage.threads import parallel_map
from pixelmill.transforms.core.extras import require

Result = TypeVar("Result")

_CREDENTIALS = {
    "s3": "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE. For a public "
    "bucket, set AWS_SKIP_SIGNATURE=true.",
    "gs": "Check GOOGLE_APPLICATION_CREDENTIALS. For a public bucket, set "
    "GOOGLE_SKIP_SIGNATURE=true.",
    "az": "Check AZURE_STORAGE_ACCOUNT_NAME, and AZURE_STORAGE_ACCOUNT_KEY or "
    "AZURE_STORAGE_SAS_KEY.",
}
_WEB_CREDENTIALS = "Check the URL's password or signature, which may have expired."
_NO_LENGTH = "the server's reply has no Content-Length. Download the file, and read the copy"
# obstore's own limit covers a whole body, however large. Its retries would multiply ours.
_OPTIONS = {"allow_http": True, "timeout": "1day", "read_timeout": f"{SILENCE}s"}
_NO_RETRIES = {"max_retries": 0}
# What obstore would spell otherwise if it were given the decoded path, and so spoil a signature.
_SPELT = re.compile(r"%(?!2[05])[2-7][0-9a-f]|//|/$", re.I)
_PAGE = 1000


class _Process:
    has_asked = False
    is_forked = False


os.register_at_fork(after_in_child=lambda: setattr(_Process, "is_forked", _Process.has_asked))


class _NoRangesError(Exception):
    """The server answers a request for a range with the whole file."""


class Buckets:
    """The client for s3://, gs://, az://, http:// and https://."""

    def __init__(self) -> None:
        # The files whose servers know no ranges, which are downloaded whole.
        self._whole: dict[str, Status] = {}

    def refresh(self) -> None:
        self._whole.clear()
        _bucket.cache_clear()

    def get(self, location: str, start: int, end: int | None) -> tuple[bytes, Status]:
        if location not in self._whole:
            try:
                return _ask(location, partial(_get, start, end))
            except _NoRangesError:
                self._whole[location] = _ask(location, lambda on, key: _status(on.get(key).meta))
        status = self._whole[location]
        write = partial(_download, location, status)
        size = None if end is None else end - start
        return read_blob(real(location), status.stamp, write, start, size), status

    def is_folder(self, folder: str) -> bool:
        return not is_web(folder) and _ask(
            folder, lambda store, key: bool(next(store.list(key, chunk_size=1), None))
        )

    def list(self, folder: str) -> Iterator[tuple[str, Status]]:
        if is_web(folder):
            raise OSError(
                errno.ENOTSUP,
                "a web server cannot list its files. Name them, as in 'train-{000..099}.tar', or "
                "in a table, or serve the folder as a zip archive",
                shown(folder),
            )
        bucket = "/".join(folder.split("/")[:3])
        pages = _ask(folder, partial(_list, bucket))
        return ((f"{bucket}/{key}", status) for key, status in pages)


def _get(start: int, end: int | None, store: Any, key: str) -> tuple[bytes, Status]:
    wanted = {"offset": start} if end is None else (start, end)
    reply = store.get(key, options={"range": wanted} if start or end else {})
    status = _status(reply.meta)
    return reply.bytes().to_bytes(), status


def _download(location: str, status: Status, file: BinaryIO) -> None:
    def copy(store: Any, key: str) -> None:
        reply = store.get(key)
        if _status(reply.meta) != status:
            raise changed(shown(location))
        file.seek(0)
        file.writelines(reply.stream())

    _ask(location, copy)


def _list(bucket: str, store: Any, prefix: str) -> list[tuple[str, Status]]:
    pages = store.list(prefix, chunk_size=_PAGE)
    first: list[Any] = next(pages, [])
    tops = {one["path"][len(prefix) :].lstrip("/").partition("/")[0] for one in first}
    if len(first) < _PAGE or len(tops) > 32:
        return [(one["path"], _status(one)) for page in chain([first], pages) for one in page]
    # Pages come one after another, so large folders are listed side by side.
    level = store.list_with_delimiter(prefix)
    folders = [f"{bucket}/{name}" for name in level["common_prefixes"]]
    below = parallel_map(lambda folder: _ask(folder, partial(_list, bucket)), folders)
    return [*((one["path"], _status(one)) for one in level["objects"]), *chain.from_iterable(below)]


def _status(meta: dict[str, Any]) -> Status:
    return status_of(meta["size"], meta["e_tag"] or str(meta["last_modified"]))


def _ask(location: str, request: Callable[[Any, str], Result]) -> Result:
    """Call `request` with the store and the key of a location."""
    if _Process.is_forked:  # obstore's threads stayed behind, and it would wait for ever
        raise StorageError(
            f"{shown(location)} cannot be read in a forked process, once its parent has read from "
            "a bucket or the web. Use pixelmill's Loader, or give torch's DataLoader "
            "multiprocessing_context='spawn'."
        )
    obstore = require("obstore", "cloud", f"Reading {shown(location)}")
    _Process.has_asked = True

    def attempt() -> Result:
        try:
            return request(*_store_and_key(location))
        except FileNotFoundError:
            raise RequestError("", 404) from None
        except obstore.exceptions.NotSupportedError:
            raise _NoRangesError from None
        except obstore.exceptions.BaseError as error:
            if "Content-Length Header missing" in str(error):
                raise OSError(errno.ENOTSUP, _NO_LENGTH, shown(location)) from None
            raise _failure(str(error)) from None

    return persist(location, attempt, _CREDENTIALS.get(location[:2], _WEB_CREDENTIALS))


def _failure(text: str) -> RequestError:
    """Sort one of obstore's errors, which tell the status and the cause only in their text."""
    summary, _, details = text.partition("\n\nDebug source:")
    if status := re.search(r"status code: ((\d{3})[^:]*)", summary):
        code = re.search(r"<Code>(\w+)</Code>", summary)  # the rest may quote a key or a token
        return RequestError(f"{status[1]}{f', {code[1]}' if code else ''}", int(status[2]))
    if kind := re.search(r"HttpError \{\s*kind: (\w+)", details):
        inner = re.findall(r'message: "([^"]+)"|(InvalidCertificate)', details)
        causes = {"Connect": "cannot connect", "Timeout": "it timed out"}
        cause = causes.get(kind[1], "the connection was cut")
        # The request may have been for credentials, to another server than the user's.
        host = re.search(r"Error performing \w+ \w+://([^/\s]+)", summary)
        notes = [*("".join(one) for one in inner[-1:]), *([f"at {host[1]}"] if host else [])]
        cause += f" ({' '.join(notes)})" if notes else ""
        return RequestError(cause, connected=kind[1] != "Connect")
    return RequestError(summary.partition("\n")[0], 400)


def _store_and_key(location: str) -> tuple[Any, str]:
    if not location.isprintable() and re.search(r"[\0-\x1f\x7f\ud800-\udfff]", location):
        raise os_error(errno.ENOENT, shown(location))  # obstore takes no such key
    if not is_web(location):
        scheme, _, bucket, key = (normal(location) + "/").split("/", 3)
        return _bucket(f"{scheme}//{bucket}"), key.rstrip("/")
    origin, path, login, query = web_parts(location)
    query = query and f"?{query}"
    key = unquote(path)
    if _SPELT.search(path) or "\N{REPLACEMENT CHARACTER}" in key:
        return _site(origin + path + query, login), ""
    return _site(origin + query, login), posixpath.normpath(key or "/").lstrip("/")


@lru_cache(256)
def _site(url: str, login: str) -> Any:
    from obstore.store import HTTPStore

    basic = base64.b64encode(unquote(login if ":" in login else f"{login}:").encode()).decode()
    headers = {"default_headers": {"Authorization": f"Basic {basic}"}} if login else {}
    return HTTPStore(url, client_options=_OPTIONS | headers, retry_config=_NO_RETRIES)


@lru_cache(256)
def _bucket(url: str) -> Any:
    from obstore.store import from_url

    profile = {}
    if url.startswith("s3:") and _has_aws_profile():
        from obstore.auth.boto3 import Boto3CredentialProvider

        profile = {"credential_provider": Boto3CredentialProvider()}
    return from_url(url, client_options=_OPTIONS, retry_config=_NO_RETRIES, **profile)


def _has_aws_profile() -> bool:
    """Say whether the keys are in the files of `aws configure`, which only boto3 reads."""
    if {"AWS_ACCESS_KEY_ID", "AWS_SKIP_SIGNATURE"} & os.environ.keys() or not find_spec("boto3"):
        return False
    file = os.environ.get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")
    return "AWS_PROFILE" in os.environ or os.path.isfile(os.path.expanduser(file))
