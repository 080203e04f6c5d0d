"""Files wherever they lie: in folders, in zip archives and behind URLs.

A *location* is a plain string, which `os.path.join`, `dirname` and `basename` work on, though not
`abspath` or `normpath`: "photos/a.jpg", "birds.zip/train/a.jpg", "s3://bucket/birds.zip/a.jpg".
Pass what the user typed through `locate`, which takes a URL's password and query off and supplies
them again on each request. So nothing that is made from a location holds a secret. Add a name
from a file's content with `join`, since on a web server a location is escaped as a URL is.

Functions fail as those of `os` do, with `FileNotFoundError` and its kin, and a `File` turns those
into `DataError`. What is no fault of one sample, such as refused credentials, a dead server or an
object that has changed, is a `StorageError`, which `raise_if_machine_fault` raises again.
"""

from pixelmill.dataset.storage.access import (
    check_unchanged,
    entries,
    exists,
    is_file,
    is_folder,
    is_local,
    open_file,
    read,
    read_run,
    refresh,
    resolve,
    settle,
    status,
)
from pixelmill.dataset.storage.ahead import ReadAhead
from pixelmill.dataset.storage.blobs import read_blob
from pixelmill.dataset.storage.folder import clear, in_turn, limit, usage
from pixelmill.dataset.storage.gzipped import GZIP_MAGIC, open_gzipped, read_gzipped
from pixelmill.dataset.storage.kept import kept
from pixelmill.dataset.storage.lazy import StoredFile, file, files
from pixelmill.dataset.storage.listings import Learnt
from pixelmill.dataset.storage.locations import (
    can_list,
    is_hub,
    is_url,
    join,
    locate,
    normal,
    own_name,
    real,
    shown,
    without_secrets,
)
from pixelmill.dataset.storage.patterns import find, unbrace
from pixelmill.dataset.storage.store import (
    ChangedError,
    RefusedError,
    Span,
    Status,
    StorageError,
    check_unpacked,
)
from pixelmill.dataset.storage.threads import parallel_map

__all__ = [
    "GZIP_MAGIC",
    "ChangedError",
    "Learnt",
    "ReadAhead",
    "RefusedError",
    "Span",
    "Status",
    "StorageError",
    "StoredFile",
    "can_list",
    "check_unchanged",
    "check_unpacked",
    "clear",
    "entries",
    "exists",
    "file",
    "files",
    "find",
    "in_turn",
    "is_file",
    "is_folder",
    "is_hub",
    "is_local",
    "is_url",
    "join",
    "kept",
    "limit",
    "locate",
    "normal",
    "open_file",
    "open_gzipped",
    "own_name",
    "parallel_map",
    "read",
    "read_blob",
    "read_gzipped",
    "read_run",
    "real",
    "refresh",
    "resolve",
    "settle",
    "shown",
    "status",
    "unbrace",
    "usage",
    "without_secrets",
]
