"""`pixelmill run`."""

import io
import json
import os
import signal
import subprocess
import sys
import tarfile
import tracemalloc
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image
from support import assert_same, encode, noise, picture, pillow_rgb, room_for

import pixelmill
from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.cli import main

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's names, limits or signals")
CORNER = T.Pipeline([T.Decode(), T.Crop((0, 0), (8, 8))])


@pytest.fixture(autouse=True)
def _in_a_project(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    serialization.save(CORNER, "corner.json")


def run(data, *options, pipeline="corner.json"):
    return main(["run", pipeline, data, "--output", "out", *options])


def listed():
    lines = Path("out/paths.txt").read_text("utf-8").splitlines()
    return [json.loads(line) if line.startswith('"') else line for line in lines]


def corners(paths):
    return np.stack([pillow_rgb(Path(path).read_bytes())[:8, :8] for path in paths])


def files(root="out"):
    return sorted(p.relative_to(root).as_posix() for p in Path(root).rglob("[!.]*") if p.is_file())


def write_tar(name, members):
    with tarfile.open(name, "w") as archive:
        for member, data in members.items():
            info = tarfile.TarInfo(member)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))


@pytest.mark.parametrize(
    "data", ["photos", "table.csv", "shards", "shards/*.tar", "saved.json", "batched.json"]
)
def test_every_kind_of_data_gives_its_images_in_order(data, capsys):
    paths = sorted(Path("photos").glob("*/*"))
    Path("table.csv").write_text("file,class\n" + "".join(f"{p},{p.parent.name}\n" for p in paths))
    Path("shards").mkdir()
    for label in range(3):
        part = paths[4 * label : 4 * label + 4]
        members = {p.name: p.read_bytes() for p in part}
        write_tar(f"shards/{label}.tar", members | {f"{p.stem}.cls": b"%d" % label for p in part})
    serialization.save(ds.ImageFolder("photos"), "saved.json")
    serialization.save(ds.ImageFolder("photos").batch(5), "batched.json")
    assert run(data) == 0
    assert capsys.readouterr() == ("Wrote 12 samples to out\n", "")
    assert_same(np.load("out/image.npy"), corners(paths))
    assert_same(np.load("out/label.npy"), np.arange(12) // 4)
    if "shards" not in data:
        assert json.loads(Path("out/classes.json").read_text()) == {"bird": 0, "cat": 1, "dog": 2}
    assert [Path(path).name for path in listed()] == [path.name for path in paths]


def test_classes_are_not_named_when_a_stage_changes_the_labels():
    pixelmill.run(CORNER, ds.ImageFolder("photos").map(lambda label: 2 - label, "label"), "out")
    assert files() == ["image.npy", "index.npy", "label.npy", "paths.txt"]


def test_a_shuffled_dataset_keeps_paths_with_their_images():
    serialization.save(ds.ImageFolder("photos").shuffle(), "shuffled.json")
    assert run("shuffled.json") == 0
    assert listed() != sorted(listed())
    assert_same(np.load("out/image.npy"), corners(listed()))


def test_the_seed_decides_the_draws_and_workers_do_not():
    random = T.Pipeline([T.Decode(), T.RandomCrop(8)])
    serialization.save(random, "random.json")
    for seed, workers in ((1, 0), (1, 3), (2, 3)):
        options = ["--force", f"--seed={seed}", f"--workers={workers}"]
        assert run("photos", *options, pipeline="random.json") == 0
        (batch,) = ds.Loader(ds.ImageFolder("photos").map(random).batch(12), seed=seed)
        assert_same(np.load("out/image.npy"), batch["image"])


def test_a_saved_dataset_lends_its_ops():
    serialization.save(ds.ImageFolder("elsewhere").map(CORNER, "image").batch(2), "graph.json")
    with pytest.warns(UserWarning, match="not: ImageFolder, batch"):
        pixelmill.run("graph.json", "photos", "out")
    assert_same(np.load("out/image.npy"), corners(listed()))


def test_views_crops_and_batch_ops():
    views = T.Views({"a/b": T.CenterCrop(4), "c": T.HorizontalFlip()})
    pixelmill.run(T.Pipeline([CORNER, views]), "photos", "out")
    assert np.load("out/a%2Fb.npy").shape == (12, 4, 4, 3)
    assert_same(np.load("out/c.npy"), corners(listed())[:, :, ::-1])
    pixelmill.run(T.Pipeline([CORNER, T.FiveCrop(4)]), "photos", "five")
    assert np.load("five/image.npy").shape == (12, 5, 4, 4, 3)
    pixelmill.run(T.Pipeline([CORNER, T.ToTensor(), T.MixUp(num_classes=3)]), "photos", "mixed")
    np.testing.assert_allclose(np.load("mixed/label.npy").sum(0), [4, 4, 4], rtol=1e-5)


def test_boxes_are_json_lines():
    data = ds.Arrays(image=noise(2, 8, 10, 3), boxes=[np.float32([[1, 2, 3, 4]]), np.zeros((0, 4))])
    pixelmill.run(T.HorizontalFlip(), data, "out")
    assert Path("out/boxes.jsonl").read_text() == "[[7.0, 2.0, 9.0, 4.0]]\n[]\n"


def test_skipping_keeps_labels_with_their_images(capsys):
    for name in ("bird/00.jpg", "cat/05.jpg"):
        Path("photos", name).write_bytes(b"<html>")
    assert run("photos") == 1
    assert "--on-error skip" in capsys.readouterr().err
    assert not Path("out").exists()
    assert run("photos", "--on-error", "skip") == 0
    assert capsys.readouterr().err.count("skipped") == 2
    assert np.load("out/label.npy").tolist() == [0] * 3 + [1] * 3 + [2] * 4
    assert_same(np.load("out/image.npy"), corners(listed()))


def test_nothing_but_bad_files_is_a_failure():
    for path in Path("photos").glob("*/*"):
        path.write_bytes(b"")
    assert run("photos", "--on-error", "skip") == 1
    assert not Path("out").exists()


def test_columns_that_come_and_go_are_refused():
    members = {f"{n:02}.png": encode(noise(8, 8, 3), "PNG") for n in range(33)}
    write_tar("shard.tar", members | {"32.txt": b"only here"})
    assert run("shard.tar") == 1
    assert not Path("out").exists()


def test_force_replaces_an_earlier_run_and_nothing_else():
    assert run("photos") == 0
    np.save("out/mine.npy", [1])
    assert run("photos/cat") == 1
    assert len(listed()) == 12
    assert run("photos/cat", "--force") == 0
    assert files() == ["image.npy", "index.npy", "mine.npy", "paths.txt"]
    assert_same(np.load("out/image.npy"), corners(sorted(Path("photos/cat").iterdir())))
    assert run("photos", "--force", "--images") == run("photos/cat", "--force", "--images") == 0
    assert not Path("out/dog").exists()


def test_images_keep_the_layout_and_never_collide():
    Path("photos/cat/04.png").write_bytes(encode(picture(), "PNG"))
    assert run("photos", "--images") == 0
    written = [json.loads(line) for line in Path("out/image.jsonl").read_text().splitlines()]
    assert written[3:6] == ["bird/03.png", "cat/04.png", "cat/04-5.png"]
    assert_same(corners(Path("out", name) for name in written), corners(listed()))


def test_images_never_overwrite_a_source():
    Path("photos/cat/04.png").write_bytes(b"precious")
    with pytest.raises(T.ParameterError, match="holds the source"):
        pixelmill.run(CORNER, "photos", "photos", images="png", on_error="skip", force=True)
    assert Path("photos/cat/04.png").read_bytes() == b"precious"


def test_16_bit_grey_images_and_masks_are_exact():
    image, mask = noise(9, 7, dtype=np.uint16), noise(9, 7)
    for name, pixels in (("scans", image), ("masks", mask)):
        Path(name).mkdir()
        Image.fromarray(pixels).save(f"{name}/a.png")
    flip = T.Pipeline([T.Decode("unchanged"), T.HorizontalFlip()])
    pixelmill.run(flip, ds.MaskFolder("scans", "masks"), "out", images="png")
    assert_same(np.asarray(Image.open("out/a.png")), image[:, ::-1])
    assert_same(np.asarray(Image.open("out/mask/a.png")), mask[:, ::-1])


@posix
def test_odd_names_come_back_from_the_list(capsys):
    Path("odd").mkdir()
    names = [f"odd/{name}.jpg" for name in ("a\nb", "c\x1b[2J", os.fsdecode(b"d\xff"), "é 猫")]
    for seed, name in enumerate(names):
        Path(name).write_bytes(encode(picture(seed=seed)))
    assert run("odd", "--images") == 0
    assert listed() == names
    assert_same(corners(f"out/{Path(name).stem}.png" for name in names), corners(names))


def written_images():
    return [
        Path("out", json.loads(line)) for line in Path("out/image.jsonl").read_text().splitlines()
    ]


@pytest.mark.parametrize("data", ["lists/table.csv", "shard.tar", "saved.json"])
def test_names_cannot_lead_out_of_the_output(data, tmp_path):
    names = ["../photos/cat/04.jpg", str(tmp_path / "photos/dog/08.jpg")]
    Path("lists").mkdir()
    Path("lists/table.csv").write_text("file,class\n" + "".join(f"{n},../../x\n" for n in names))
    write_tar("shard.tar", dict.fromkeys(names, encode(picture())))
    images = [{"id": number, "file_name": name} for number, name in enumerate(names)]
    coco = {"images": images, "annotations": [], "categories": [{"id": 1, "name": "../../x"}]}
    Path("coco.json").write_text(json.dumps(coco))
    serialization.save(ds.Coco("lists", "coco.json", masks=False), "saved.json")
    before = files(".")
    assert run(data, "--images") == 0
    assert any(name.endswith("dog/08.png") for name in files())
    assert main(["preview", "corner.json", data, "-o", "out/grid.png"]) == 0
    assert [name for name in files(".") if not name.startswith("out/")] == before


@posix
def test_names_that_no_file_can_have_lose_no_image():
    keys = ["a", "a.png/b", "paths.txt/c", "index.npy/d", "e" * 300, "f/" * 1200 + "g", "é\0h"]
    images = noise(len(keys), 8, 8, 3)
    write_tar(
        "shard.tar", {f"{k}.png": encode(i, "PNG") for k, i in zip(keys, images, strict=True)}
    )
    assert run("shard.tar", "--images") == 0
    assert_same(corners(written_images()), images)
    assert len(listed()) == len(np.load("out/index.npy")) == len(keys)


@posix
@pytest.mark.parametrize("obstacle", ["link", "file", "folder"])
def test_what_is_in_the_way_stops_a_run_before_the_earlier_one_is_removed(obstacle, capsys):
    assert run("photos") == 0
    if obstacle == "link":
        Path("out/cat").symlink_to("../photos/dog")
    elif obstacle == "file":
        Path("out/cat").touch()
    else:
        Path("out/cat/04.png").mkdir(parents=True)
    before = files(".")
    assert run("photos", "--images", "--force") == 1
    assert "in the way" in capsys.readouterr().err
    assert files(".") == before


def test_an_image_too_large_for_the_format_is_a_bad_sample():
    data = ds.Arrays(image=[noise(1, 16384, 3), noise(1, 16383, 3)])
    samples, (error,) = pixelmill.run(T.Invert(), data, "out", images="webp", on_error="skip")
    assert (samples, error.index) == (1, 0)


def test_a_run_that_stops_while_replacing_another_has_no_list_of_paths(monkeypatch):
    assert run("photos") == 0
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", Mock(side_effect=[None, None, KeyboardInterrupt]))
        assert run("photos/cat", "--force") == 130
    assert files() == []
    assert run("photos/cat", "--force") == 0


def test_no_listed_path_is_a_formula():
    names = ["=1+1.jpg", "+a.jpg", "-b.jpg", "@c.jpg"]
    for name in names:
        Path(name).write_bytes(encode(picture()))
    pixelmill.run(CORNER, ds.Arrays(image=list(map(Path, names)), path=names), "out")
    assert listed() == [f"./{name}" for name in names]


def test_the_result_is_streamed():
    data = ds.Arrays(image=noise(1, 128, 128, 3)).repeat(1200)
    pixelmill.run(T.HorizontalFlip(), data.take(1), "warm")
    tracemalloc.start()
    try:
        pixelmill.run(T.HorizontalFlip(), data, "out", workers=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.load("out/image.npy", "r").shape == (1200, 128, 128, 3)
    assert peak < Path("out/image.npy").stat().st_size / 3


@posix
def test_a_full_disk_leaves_the_earlier_run_whole(capsys):
    assert run("photos") == 0
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    with room_for(1000):
        status = run("photos", "--force")
    assert (status, capsys.readouterr().err) == (1, "pixelmill: out: File too large\n")
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_a_run_that_ends_meanwhile_is_not_overwritten():
    def other_run(sample):
        pixelmill.run(CORNER, "photos", "out")
        return sample

    with pytest.raises(FileExistsError, match="--force"):
        pixelmill.run(CORNER, ds.ImageFolder("photos").take(1).map(other_run), "out")
    assert len(listed()) == 12


# The command, which sends itself a signal once it has written a batch.
INTERRUPTED = """
import os, signal, sys
from pixelmill import cli, writers
signal.signal(signal.SIGINT, signal.default_int_handler)
write = writers.ArrayWriter.write
def interrupted(*arguments):
    write(*arguments)
    os.kill(os.getpid(), int(sys.argv[1]))
writers.ArrayWriter.write = interrupted
sys.exit(cli.main(["run", "corner.json", "photos", "-o", "out"]))
"""


@posix
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
@pytest.mark.slow
def test_an_interrupted_run_leaves_nothing_that_looks_complete(name, status):
    Path("out").mkdir()
    command = [sys.executable, "-c", INTERRUPTED, str(signal.Signals[name].value)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == status
    assert "Traceback" not in done.stderr
    assert [path.suffix for path in Path("out").iterdir()] == [".partial"] * (name == "SIGKILL")
    assert run("photos") == 0


def test_a_terminal_gets_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert run("photos") == 0
    out, err = capsys.readouterr()
    assert "12/12" in err
    assert out == "Wrote 12 samples to out\n"


def test_a_column_that_cannot_be_written_is_named():
    data = ds.ImageFolder("photos").map(lambda sample: sample | {"odd": {1}})
    with pytest.raises(T.ParameterError, match=r"of set, as 'odd' .*select"):
        pixelmill.run(CORNER, data, "out")


@pytest.mark.parametrize(
    ("data", "image", "written"),
    [
        ("photos/cat/a.json", "04.jpg", "04.png"),
        ("notes", "../photos/cat/04.jpg", "photos/cat/04.png"),
    ],
)
def test_labelmes_images_are_named_from_the_folder_that_holds_all(data, image, written):
    Path("notes").mkdir()
    file = Path(data if data.endswith(".json") else f"{data}/a.json")
    file.write_text(json.dumps({"shapes": [], "imagePath": image}))
    assert run(data, "--images") == 0
    assert written_images() == [Path("out", written)]
