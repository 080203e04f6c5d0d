"""The storage layer against a web server, S3 servers and the Hub's mock."""

import os
import traceback
import zipfile
from itertools import repeat

import pytest
from servers import KEY, S3_KINDS, SECRET, s3_server, web_server

from pixelmill import transforms as T
from pixelmill.dataset import storage

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("cache_folder")]

FILES = {
    "a.bin": bytes(range(256)) * 1000,
    "empty": b"",
    "sub/b c+é=1,.txt": b"odd",
    "sub/deep/c.txt": b"deep",
}


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "tree"
    for name, content in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    with zipfile.ZipFile(root / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in FILES.items():
            archive.writestr(name, content)
    return root


@pytest.fixture
def web(tree):
    storage.refresh()
    with web_server(tree) as server:
        yield server


@pytest.fixture(scope="module", params=S3_KINDS)
def s3(request):
    with s3_server(request.param) as server:
        yield server


def check_reading(root):
    for name, content in FILES.items():
        location = f"{root}/{name}"
        status = storage.status(location)
        assert (storage.is_file(location), status.size) == (True, len(content))
        assert storage.read(location) == storage.file(location).read() == content
        for stamp in None, status.stamp:
            assert storage.read(location, 2, 70_000, stamp) == content[2:70_002]
            assert storage.read(location, 1, None, stamp) == content[1:]
        with storage.open_file(location) as file:
            assert (file.read(2), file.read()) == (content[:2], content[2:])
            file.seek(len(content) // 2)
            assert file.read(9) == content[len(content) // 2 :][:9]
    assert not storage.exists(f"{root}/gone")
    with pytest.raises(T.DataError, match="gone: cannot read the file: No such file"):
        storage.file(f"{root}/gone").read()


def check_listing(root):
    assert (storage.is_folder(f"{root}/sub"), storage.is_folder(f"{root}/su")) == (True, False)
    assert sorted(storage.entries(f"{root}/sub")) == [("b c+é=1,.txt", False), ("deep", True)]
    found = storage.find(f"{root}/**/[ac].{{txt,bin}}")
    assert found == [f"{root}/sub/deep/c.txt", f"{root}/a.bin"]
    assert storage.exists(f"{root}/sub/deep/../../a.bin")
    with pytest.raises(FileNotFoundError):
        storage.entries(f"{root}/gone")


def whole_story(error):
    """Return all that a log could show of an error, but for the lines of this file."""
    errors = [error]
    while inner := errors[-1].__cause__ or errors[-1].__context__:
        errors.append(inner)
    return "".join(line for one in errors for line in traceback.format_exception_only(one))


@pytest.mark.parametrize("quirk", ["none", "ranges", "etags", "heads", "faults"])
def test_a_web_server(web, quirk):
    if quirk == "faults":
        web.fail_one_in(5)
    else:
        setattr(web, quirk, False)
    check_reading(web.url)
    check_reading(f"{web.url}/all.zip")
    check_listing(f"{web.url}/all.zip")


def test_a_web_server_cannot_be_listed(web):
    with pytest.raises(OSError, match=r"cannot list its files.*\{000..099\}"):
        storage.find(f"{web.url}/*.bin")


def test_a_bucket(s3, tree):
    root = s3.upload(tree)
    for check in check_reading, check_listing, check_reading:
        check(root)
        check(f"{root}/all.zip")


def test_the_hub(tree, tmp_path, monkeypatch):
    from hub_mock import TOKEN, serve_hub

    with serve_hub(monkeypatch, tmp_path) as hub:
        storage.refresh()
        hub.commit("owner/name", tree, "refs/convert/parquet", "gated")
        root = "hf://datasets/owner/name@refs/convert/parquet"
        with pytest.raises(storage.StorageError, match=r"GatedRepo.*HF_TOKEN"):
            storage.read(f"{root}/a.bin")
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        hub.fail_every = 7
        for check in check_reading, check_listing, check_reading:
            check(root)
        hub.fail_every, resolved = 0, hub.resolved
        assert [storage.read(f"{root}/a.bin", at, 1)[0] for at in range(9)] == list(range(9))
        assert hub.resolved == resolved
        hub.expire_signatures()
        hub.rate_limit, waits = 0, []

        def wait(seconds):
            waits.append(seconds)
            hub.rate_limit = None

        monkeypatch.setattr("time.sleep", wait)
        assert storage.read(f"{root}/a.bin", 7, 1) == b"\7"
        assert [int(seconds) for seconds in waits] == [1]
        assert {one.authorization for one in hub.requests if one.kind == "cdn"} == {None}
        with pytest.raises(storage.StorageError, match="RepoNotFound"):
            storage.file("hf://datasets/owner/other/a.bin").read()


def test_a_large_bucket_is_listed_side_by_side(s3, tree, monkeypatch):
    root = s3.upload(tree)
    s3.client.put_object(Bucket=s3.bucket, Key=root.split("/", 3)[3] + "/sub/", Body=b"")
    monkeypatch.setattr("pixelmill.dataset.storage.buckets._PAGE", 2)
    names = sorted(storage.entries(root))
    assert names == [("a.bin", False), ("all.zip", False), ("empty", False), ("sub", True)]
    check_listing(root)


def test_keys_from_the_files_of_aws_configure(s3, tree, tmp_path, monkeypatch):
    root, file = s3.upload(tree), tmp_path / "credentials"
    file.write_text(f"[default]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", s3.endpoint)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    storage.refresh()
    assert storage.read(f"{root}/a.bin") == FILES["a.bin"]


def test_refused_keys_are_no_bad_sample(web, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {"ENDPOINT_URL": web.url, "ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    web.faults = repeat(403)
    for look in storage.exists, storage.entries, lambda location: storage.file(location).read():
        with pytest.raises(storage.StorageError, match=r"refused \(403.*AWS_ACCESS_KEY_ID"):
            look("s3://sub/deep")
    assert len(web.seen) == 3
    storage.refresh()


def test_a_silent_server_is_asked_again(web, monkeypatch):
    from pixelmill.dataset.storage import buckets

    monkeypatch.setitem(buckets._OPTIONS, "read_timeout", "300ms")
    web.faults = iter(["stall"])
    assert storage.read(f"{web.url}/a.bin") == FILES["a.bin"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (503, "failed .* 503"),
        ("cut", "connection was cut"),
        (403, "refused"),
        (0, "cannot connect"),
    ],
)
def test_a_lasting_failure_names_its_cause_and_no_secret(web, monkeypatch, fault, cause):
    monkeypatch.setenv("PIXELMILL_RETRY_SECONDS", "0.1")
    location = storage.locate(web.url.replace("//", "//me:hunter2@") + "/a.bin?sig=hunter3")
    web.faults = repeat(fault)
    if not fault:
        web.stop()
    with pytest.raises(storage.StorageError, match=f"/a.bin: .*{cause}") as caught:
        storage.file(location).read()
    assert "hunter" not in whole_story(caught.value)


def test_secrets_go_only_where_they_were_named(web, tree):
    web.login, web.query = "me:p@ss", "sig=a%2Fb"
    root = storage.locate(web.url.replace("//", "//me:p%40ss@") + "/all.zip?sig=a%2Fb")
    assert root == f"{web.url}/all.zip"
    check_reading(root)
    with web_server(tree) as other:
        web.redirect = other.url
        assert storage.read(root) == storage.read(f"{other.url}/all.zip")
        assert [(one.query, one.headers.get("authorization")) for one in other.seen] == [
            ("", None)
        ] * 2


def test_urls_that_differ_only_in_their_queries(web):
    for location in storage.find(f"{web.url}/a.bin?id={{1..3}}"):
        storage.read(location)
        assert storage.shown(location) == f"{web.url}/a.bin"
    assert [(one.query, "authorization" in one.headers) for one in web.seen] == [
        (f"id={number}", False) for number in (1, 2, 3)
    ]


@pytest.mark.parametrize("ranges", [True, False])
def test_the_cache_folder_tells_queries_apart_but_not_signatures(web, tree, ranges):
    web.etags, web.ranges = False, ranges

    def read(query, content):
        (tree / "get").write_bytes(content)
        os.utime(tree / "get", (0, 0))
        location = storage.locate(f"{web.url}/get?{query}")
        stamp = storage.status(location).stamp
        return storage.read(location, 1, 2, stamp), storage.read_run(location, 0, 3, stamp)

    assert read("file=a&X-Amz-Signature=1", b"aaa") == (b"aa", b"aaa")
    assert read("file=b&X-Amz-Signature=1", b"bbb") == (b"bb", b"bbb")
    assert read("file=a&X-Amz-Signature=2", b"new") == (b"aa", b"aaa")


def test_a_path_is_asked_for_as_it_was_spelt(web):
    paths = [f"/a%{code:02X}b" for code in range(0x20, 0x100)] + ["/caf%C3%A9"]
    assert not any(storage.exists(web.url + path) for path in paths)
    assert [one.target for one in web.seen] == paths


@pytest.mark.parametrize(("fault", "cause"), [(451, "451"), ("unsized", "no Content-Length")])
def test_what_befalls_one_file_is_a_bad_sample(web, fault, cause):
    web.faults = iter([fault])
    with pytest.raises(T.DataError, match=f"a.bin: .*{cause}"):
        storage.file(f"{web.url}/a.bin").read()


@pytest.mark.parametrize("content", [b"new", FILES["a.bin"][::-1]], ids=["shorter", "as long"])
def test_a_changed_object(web, tree, content):
    location = f"{web.url}/a.bin"
    old = storage.status(location).stamp
    assert storage.read(location, 0, 3, old) == b"\0\1\2"
    (tree / "a.bin").write_bytes(content)
    with pytest.raises(storage.StorageError, match="has changed since"):
        storage.read(location, 500, 3, old)
    storage.refresh()
    assert storage.read(location, 0, 3, storage.status(location).stamp) == content[:3]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_refuses_and_does_not_hang(web):
    storage.read(f"{web.url}/a.bin")
    if not (child := os.fork()):
        try:
            storage.read(f"{web.url}/all.zip")
        except storage.StorageError as error:
            os._exit(7 if "spawn" in str(error) else 1)
        finally:
            os._exit(2)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
