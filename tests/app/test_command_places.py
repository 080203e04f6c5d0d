"""The commands on zip archives and URLs, and `pixelmill cache`."""

from pathlib import Path

import pytest
from servers import s3_server, web_server
from source_files import PHOTO, every_layout, put, zipped

import pixelmill
from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:.*the split train is read")

SMALL = T.Pipeline([T.Decode(), T.Resize((8, 8))])
FILES = ["classes/cat/a.jpg", "table/train.csv", "coco/annotations/instances_val.json"]
LAYOUTS = [*FILES, "classes", "yolo", "yolo/data.yaml", "voc", "voc/ImageSets/Main/train.txt"]


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zipped(every_layout(tmp_path / "data"))


def written(top, data, output):
    """Return the files that `run` writes, less the place of the data."""
    pixelmill.run(SMALL, f"{top}/{data}", output, images="png", force=True)
    files = (file for file in Path(output).rglob("[!.]*") if file.is_file())
    found = {str(file.relative_to(output)): file.read_bytes() for file in files}
    found["paths.txt"] = found["paths.txt"].replace(f"{top}/".encode(), b"")
    return found


def assert_as_from_the_folder(top, data):
    expected, found = written("data", data, "expected"), written(top, data, "found")
    if data.endswith(".jpg"):  # a lone image keeps its folders
        expected, found = ([v for k, v in one.items() if ".png" in k] for one in (expected, found))
    assert found == expected
    assert found
    assert pixelmill.stats(f"{top}/{data}") == pixelmill.stats(f"data/{data}")


@pytest.mark.parametrize("data", LAYOUTS)
def test_data_in_a_zip(data):
    assert_as_from_the_folder("data.zip/data", data)


@pytest.mark.parametrize("data", ["classes", "yolo", "voc"])
def test_a_whole_zip_is_a_folder(data):
    archive = zipped(Path("data", data).absolute(), inside=True)
    assert pixelmill.stats(archive) == pixelmill.stats(f"data/{data}")


@pytest.mark.heavy
def test_data_on_a_web_server(tmp_path):
    with web_server(tmp_path) as server:
        for data in LAYOUTS:
            assert_as_from_the_folder(f"{server.url}/data.zip/data", data)
        for data in FILES:
            assert_as_from_the_folder(f"{server.url}/data", data)
        with pytest.raises(T.PixelmillError, match="list"):
            pixelmill.stats(f"{server.url}/data/classes")


@pytest.mark.heavy
def test_data_in_a_bucket():
    with s3_server() as bucket:
        url = bucket.upload("data")
        for data in LAYOUTS:
            assert_as_from_the_folder(url, data)


def test_the_other_commands_on_a_zip(tmp_path):
    put(tmp_path / "data/table", {"extra.jpg": PHOTO, "b c.jpg": b"bad"})
    top = f"{zipped(tmp_path / 'data')}/data"
    with pytest.warns(UserWarning, match=r"1 images without labels.*extra\.jpg"):
        (error,) = pixelmill.scan(f"{top}/table/train.csv")
    assert error.path == f"{top}/table/b c.jpg"
    groups, _ = pixelmill.duplicates(f"{top}/classes", other=f"{top}/voc/JPEGImages")
    assert sum(len(group.members) for group in groups if group.leak) == 6
    assert pixelmill.preview(SMALL, f"{top}/yolo") == pixelmill.preview(SMALL, "data/yolo")
    assert pixelmill.show(f"{top}/voc") == pixelmill.show("data/voc")


def test_a_zip_leads_to_no_local_file(tmp_path):
    coco = Path("data/coco/annotations/instances_val.json")
    put(tmp_path / "data/coco/notes", {coco.name: coco.read_bytes()})
    serialization.save(ds.ImageFolder("data/classes"), "data/coco/notes/saved.json")
    archive = zipped(tmp_path / "data/coco/notes", inside=True)
    with pytest.raises(T.ParameterError, match="found none of its images"):
        pixelmill.stats(f"{archive}/{coco.name}")
    with pytest.raises(T.ParameterError, match="saved dataset is not read from a zip"):
        pixelmill.stats(f"{archive}/saved.json")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("scan URL/data/table/train.csv", 0),
        ("scan URL/data.zip/data/yolo", 0),
        ("run small.json URL/data/table/train.csv -o out --images", 0),
        ("stats URL/lost.csv", 1),
        ("stats URL/data/published/test.bin", 1),
        ("run URL/data.zip small.json -o out", 1),
        ("run small.json data/classes -o URL/out", 1),
        ("convert URL/config.json -o out.json", 1),
        ("stats data URL/data.zip", 2),
    ],
)
def test_no_command_shows_a_secret(tmp_path, capsys, line, status):
    serialization.save(SMALL, "small.json")
    with web_server(tmp_path) as server:
        server.login = "me:hush"
        try:
            ended = main(line.replace("URL", server.url.replace("//", "//me:hush@")).split())
        except SystemExit as stop:
            ended = stop.code
    kept = [(str(file), file.is_file() and file.read_bytes()) for file in Path().glob("out/**/*")]
    assert ended == status
    assert "hush" not in repr([capsys.readouterr(), kept])


def test_cache_shows_and_clears_only_what_is_ours(cache_folder, capsys, monkeypatch):
    monkeypatch.setenv("PIXELMILL_CACHE_GB", "2")
    put(cache_folder, {"indexes/a/b": bytes(12), "blocks/a/b": bytes(2500), "notes.txt": "mine"})
    assert main(["cache"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        f"folder     {cache_folder} (PIXELMILL_CACHE)",
        "indexes    12 bytes",
        "downloads  2.5 kB, of at most 2.0 GB (PIXELMILL_CACHE_GB)",
    ]
    assert main(["cache", "--clear"]) == main(["cache", "--clear"]) == 0
    removed = [f"Removed {size} from {cache_folder}" for size in ("2.5 kB", "0 bytes")]
    assert capsys.readouterr().out.splitlines() == removed
    assert [file.name for file in cache_folder.iterdir()] == ["notes.txt"]
