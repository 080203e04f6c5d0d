"""The text of locations, and the secrets that users write into URLs."""

import hashlib
import os
import posixpath
import re
from collections.abc import Callable
from functools import lru_cache
from itertools import count
from typing import Any
from urllib.parse import unquote

from pixelmill.transforms.core.errors import ParameterError

SCHEMES = ("s3", "gs", "az", "https", "http", "hf")

_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
_IN_ARCHIVE = re.compile(r"(?<=\.zip)/.*", re.I)
_ESCAPES = str.maketrans({"%": "%25", "?": "%3F", "#": "%23"})
_BETWEEN = re.compile(r"::(?=\w+://)")
_WEB = re.compile(r"(https?://)(?:([^/?#]*)@)?([^/?#]*)([^?#]*)(?:\?([^#]*))?", re.I)
# In a bucket, a question mark may also be part of a pattern.
_BUCKET = re.compile(r"([^/]*//)(?:([^/:]*:[^@]*)@)?([^/?]*)(.*?)(?:\?(\w[\w-]*=.*))?$", re.S)
# The parts of a query by which S3, GCS, CloudFront and Azure sign a URL, anew for each run.
_SIGNING = re.compile(
    r"(x-amz-[\w-]+|x-goog-[\w-]+|awsaccesskeyid|googleaccessid|signature|expires|policy"
    r"|key-pair-id|sig|se|st|skt|ske)=",
    re.I,
)

# For each location that `locate` has returned without them, its "user:password" and its query.
_secrets: dict[str, tuple[str, str]] = {}


def is_url(location: str) -> bool:
    """Say whether a location is reached over the network."""
    return "://" in location and bool(_SCHEME.match(location))


def is_web(location: str) -> bool:
    """Say whether a location is on a plain web server."""
    return location[:8].lower().startswith(("http://", "https://"))


def is_hub(location: str) -> bool:
    """Say whether a location is on the Hugging Face Hub, which limits the number of requests."""
    return location.startswith("hf://")


def can_list(folder: str) -> bool:
    """Say whether a folder can be listed, as on a web server only those in a zip archive can."""
    return not is_web(folder) or ".zip/" in f"{folder}/".lower()


def join(folder: str, name: str) -> str:
    """Like `os.path.join`, for a file's own name, of which a web server needs some escaped."""
    return os.path.join(folder, _as_asked(folder, name, lambda part: part.translate(_ESCAPES)))


def own_name(folder: str, relative: str) -> str:
    """Return the name that `join` takes to a location, which is given relative to `folder`."""
    return _as_asked(folder, relative, unquote)


def _as_asked(folder: str, name: str, change: Callable[[str], str]) -> str:
    """Change the part of a name that a web server is asked for: none within an archive."""
    if can_list(folder):
        return name
    asked = _IN_ARCHIVE.sub("", name)
    return change(asked) + name[len(asked) :]


def _parts(url: str) -> tuple[str, ...]:
    """Return a URL's scheme with its slashes, login, host, path and query."""
    found = (_WEB if is_web(url) else _BUCKET).match(url)
    assert found
    return found.groups("")


def shown(location: str) -> str:
    """Return a location without a URL's user, password and query, for messages and columns."""
    if not is_url(location) or not ("@" in location or "?" in location):
        return location
    scheme, _, host, path, _ = _parts(location)
    return scheme + host + path


def without_secrets(value: Any) -> Any:
    """Return a source's argument, which may be a list or hold several URLs, as it may be shown."""
    if isinstance(value, str):
        return "::".join(map(shown, _BETWEEN.split(value)))
    return type(value)(map(without_secrets, value)) if type(value) in (list, tuple) else value


def locate(path: str | os.PathLike[str]) -> str:
    """Return the location of a path or URL as the user typed it. It holds no secret."""
    text = os.fspath(path)
    if not is_url(text):
        return os.path.expanduser(text)
    scheme, login, host, rest, query = _parts(text)
    scheme = scheme.lower()
    if scheme == "file://":
        return host + rest
    if scheme[:-3] not in SCHEMES:
        known = ", ".join(f"{name}://" for name in SCHEMES)
        raise ParameterError(f"cannot read {shown(text)!r}: a URL must start with one of {known}")
    # What is asked for, and so what the secrets belong to, is the archive that holds a place.
    asked = _IN_ARCHIVE.sub("", rest).rstrip("/")
    if not (login or query) or scheme + login + "@" + host + asked in _secrets:
        return scheme + text[len(scheme) :]
    if not is_web(text):
        raise ParameterError(
            f"the URL of {shown(text)!r} holds credentials. Put them in the environment instead."
        )
    # URLs that differ only in their queries may be different files, and are told apart by a tag.
    for tag in count():
        origin = f"{scheme}{f'{tag}@' if tag else ''}{host}"
        if _secrets.setdefault(origin + asked, (login, query)) == (login, query):
            break
    return origin + rest


def web_parts(location: str) -> tuple[str, str, str, str]:
    """Return the origin, path, "user:password" and query with which to ask a web server."""
    scheme, login, host, path, query = _parts(location)
    if not query and ":" not in login and _secrets:
        login, query = _secrets_of(location.rstrip("/"), login)
    return scheme.lower() + host, path, login, query


def _secrets_of(location: str, login: str) -> tuple[str, str]:
    above = location
    while above.count("/") > 1:
        if above in _secrets:
            return _secrets[above]
        above = above.rpartition("/")[0]
    # A file's neighbours, such as the images beside a table, share its password but not its query.
    host = "/".join(location.split("/")[:3]) + "/"
    logins = (own for named, (own, _) in list(_secrets.items()) if own and named.startswith(host))
    return next(logins, login), ""


def secrets() -> dict[str, tuple[str, str]]:
    """Return what `locate` has taken off, to hand to a process of our own."""
    return dict(_secrets)


def adopt_secrets(handed: dict[str, tuple[str, str]]) -> None:
    """Take over the `secrets` of another process."""
    _secrets.update(handed)


def normal(location: str) -> str:
    """Like `os.path.normpath`, which would spoil a URL. No `..` leads out of a host or bucket."""
    if not is_url(location):
        return os.path.normpath(location)
    scheme, _, rest = location.partition("://")
    host, _, path = rest.partition("/")
    path, mark, query = path.partition("?") if is_web(location) else (path, "", "")
    return f"{scheme}://{host}{posixpath.normpath('/' + path.lstrip('/')).rstrip('/')}{mark}{query}"


def real(location: str) -> str:
    """Return the one name that a location has however it is reached, as `os.path.realpath` does.

    It holds no secret. A query may choose the file, and so its hash is part of the name.
    """
    if not is_web(location):
        return normal(location) if is_url(location) else os.path.realpath(location)
    origin, path, _, query = web_parts(location)
    return _real_url(origin + path, query)


@lru_cache(4096)  # each sample of a shard asks
def _real_url(url: str, query: str) -> str:
    choice = "&".join(part for part in query.split("&") if not _SIGNING.match(part))
    mark = choice and "?" + hashlib.sha256(choice.encode(errors="surrogatepass")).hexdigest()
    return normal(url) + mark
