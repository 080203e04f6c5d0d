"""The command: its statuses and messages, `check`, `stats`, `scan` and `convert`."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image
from support import MEAN, STD, encode, noise, pillow_rgb

import pixelmill
from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.cli import main

SERVE = T.Pipeline([T.Decode(), T.Resize((16, 16)), T.Normalize(MEAN, STD), T.HWC2CHW()])


@pytest.fixture(autouse=True)
def _in_a_project(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    serialization.save(SERVE, "serve.json")


def test_version_and_help_load_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "pixelmill"]
    version = subprocess.run([*command, "--version"], text=True, capture_output=True)
    assert version.stdout == f"pixelmill {pixelmill.__version__}\n"
    shown = subprocess.run([*command, "--help"], text=True, capture_output=True)
    assert "pixelmill run serve.json photos/" in shown.stdout
    assert "argparse" in shown.stderr
    assert "numpy" not in shown.stderr


def test_demo(capsys):
    assert main(["demo", "photos"]) == 0
    printed = capsys.readouterr().out
    for words in ("12 images in 3 classes", "fused: steps 0 to 4", "images per second", "agree"):
        assert words in printed


@pytest.mark.parametrize(
    "line",
    [
        "prevew",
        "run serve.json photos",
        "scan photos --workers -1",
        "scan photos --mode x",
        "scan photos --work 1",
    ],
)
def test_bad_usage_is_status_2(line):
    with pytest.raises(SystemExit, match=r"^2$"):
        main(line.split())


def test_no_command_shows_the_help(capsys):
    with pytest.raises(SystemExit, match=r"^2$"):
        main([])
    assert "examples:" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("demo empty", "found no images"),
        ("check nowhere.json", "nowhere.json: No such file"),
        ("check typo.json", "ops[1]: unknown op 'Resise'. Did you mean 'Resize'?"),
        ("check zero.json", "ops[2].params.std"),
        ("check train.py", "serialization.save"),
        ("run photos serve.json -o out", "PIPELINE goes before DATA"),
        ("run data.json serve.json -o out", "PIPELINE goes before DATA"),
        ("run serve.json serve.json -o out", "where DATA is needed"),
        ("run serve.json photo -o out", "photo: no such folder"),
        ("run serve.json coco.json -o out", "ds.Coco"),
        ("run serve.json photos -o coco.json --force", "it is a file"),
        ("run serve.json photos -o out --images", "before Normalize"),
        ("run decode.json photos -o out", "--images writes images of any size"),
        ("run photos/cat/04.jpg serve.json -o out", "PIPELINE goes before DATA"),
        ("run serve.json photos -o out.npy", "the output is a folder"),
        ("run serve.json photos --output= --force", "needs a name"),
        ("preview serve.json photos -o coco.json/grid.png", "coco.json is a file"),
        ("stats photos.zip", "cannot read the zip archive"),
        ("stats photos.rar", "Unpack other archives"),
        ("preview serve.json photos -o out.pdf", "must end in .png"),
        ("convert serve.json -o coco.json", "--force"),
        ("convert serve.json -o empty", "it is a folder"),
        ("convert photos -o out.json", "found no preprocessor_config.json"),
    ],
)
def test_a_mistake_is_a_message(line, words, tmp_path, capsys):
    text = serialization.dumps(SERVE)
    (tmp_path / "empty").mkdir()
    (tmp_path / "photos.zip").write_bytes(b"PK")
    (tmp_path / "photos.rar").write_bytes(b"Rar!")
    (tmp_path / "typo.json").write_text(text.replace("Resize", "Resise"))
    (tmp_path / "zero.json").write_text(text.replace("58.395", "0"))
    (tmp_path / "coco.json").write_text('{"images": [], "annotations": []}')
    serialization.save(ds.ImageFolder("photos"), "data.json")
    serialization.save(T.Decode(), "decode.json")
    before = set(tmp_path.rglob("*"))
    assert main(line.split()) == 1
    out, err = capsys.readouterr()
    assert words in err
    assert not out
    assert set(tmp_path.rglob("*")) == before


def test_check_prints_each_step(capsys):
    serialization.save(ds.ImageFolder("nowhere").map(SERVE).batch(2), "data.json")
    for file in ("serve.json", "data.json"):
        assert main(["check", file]) == 0
        printed = capsys.readouterr().out
        assert "uint8 (16, 16, 3)" in printed
        assert "float32 (3, 16, 16)" in printed


def test_check_starts_from_what_run_would_give(capsys):
    boxes = T.Pipeline([T.Resize((9, 9)), T.SanitizeBoundingBoxes(), T.HWC2CHW()])
    assert "uint8 (3, 9, 9)" in pixelmill.check(boxes)
    serialization.save(T.Normalize([0.5], [0.5]), "floats.json")
    assert main(["check", "floats.json"]) == 0
    assert "Put ToTensor() first" in capsys.readouterr().err


@pytest.mark.parametrize("data", ["photos", "batches.json"])
def test_stats_are_numpys(data, folder, capsys):
    serialization.save(ds.ImageFolder("photos").shuffle().batch(5), "batches.json")
    assert main(["stats", data, "--json"]) == 0
    out, err = capsys.readouterr()
    found = json.loads(out)
    pixels = np.vstack([pillow_rgb(p.read_bytes()).reshape(-1, 3) for p in folder.glob("*/*")])
    np.testing.assert_allclose([found["mean"], found["std"]], [pixels.mean(0), pixels.std(0)])
    assert (found["count"], found["classes"]) == (12, {"bird": 4, "cat": 4, "dog": 4})
    assert found["height"] == {"min": 50, "median": 66.5, "max": 83}
    assert not err
    assert main(["stats", data]) == 0
    assert capsys.readouterr().out.splitlines()[-1] == found["normalize"]


def test_stats_of_16_bit_grey_give_a_normalize_that_works():
    image = noise(9, 7, dtype=np.uint16)
    Image.fromarray(image).save("deep.png")
    found = pixelmill.stats("deep.png", mode="unchanged")
    result = eval(found["normalize"], {"T": T})(image)
    np.testing.assert_allclose([result.mean(), result.std()], [0, 1], atol=1e-4)


def test_stats_count_classes_that_have_no_names():
    found = pixelmill.stats(ds.Arrays(image=noise(3, 4, 4, 3), label=[7, 2, 7]))
    assert found["classes"] == {"2": 1, "7": 2}


def test_scan_lists_each_bad_file_on_a_line_of_its_own(folder, capsys):
    assert main(["scan", "photos"]) == 0
    assert not capsys.readouterr().out
    (folder / "cat/a\n\x1b[2J.jpg").write_bytes(b"")
    (folder / "dog/cut.jpg").write_bytes(encode(noise(200, 200, 3))[:-3000])
    assert main(["scan", "photos"]) == 1
    empty, cut = capsys.readouterr().out.splitlines()
    assert empty.startswith(r"photos/cat/a\n\x1b[2J.jpg")
    assert "empty" in empty
    assert "truncated" in cut


@pytest.mark.parametrize(
    "line", ["stats @", "scan @", "run serve.json @ -o out --on-error skip", "check @", "scan a @"]
)
def test_no_name_steers_the_terminal(line, folder, capsys):
    name = "a\x1b[2J\r\nb\u202e"
    (folder / "cat").rename(folder / name)
    if not line.startswith("stats"):
        (folder / name / f"{name}.jpg").touch()
    folder.rename(name)
    with suppress(SystemExit):
        main([name if word == "@" else word for word in line.split()])
    printed = "".join(capsys.readouterr())
    assert r"a\x1b[2J\r\nb\u202e" in printed
    assert printed.replace("\n", "").isprintable()


def test_a_reader_that_leaves_early_gets_no_complaint():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        command = [sys.executable, "-m", "pixelmill", "check", "serve.json"]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")


def test_an_archive_left_beside_the_images_is_not_the_data(folder, capsys):
    (folder / "photos.tar").touch()
    with pytest.warns(UserWarning, match="images and tar files"):
        assert pixelmill.stats(folder)["count"] == 12


def test_convert_takes_a_file_or_a_models_folder(tmp_path):
    config = {"image_processor_type": "ViTImageProcessor", "size": {"height": 8, "width": 8}}
    (tmp_path / "model").mkdir()
    (tmp_path / "model/preprocessor_config.json").write_text(json.dumps(config))
    for source in ("model", "model/preprocessor_config.json"):
        assert main(["convert", source, "-o", "new/vit.json", "--force"]) == 0
        assert json.loads((tmp_path / "new/vit.json").read_text())["format"] == "pixelmill"
        white = serialization.load("new/vit.json")(np.full((20, 30, 3), 255, np.uint8))
        np.testing.assert_array_equal(white, np.ones((3, 8, 8), np.float32), strict=True)


def test_images_under_another_name_or_with_no_spec(folder):
    photos = ds.ImageFolder(folder)
    renamed, unknown = photos.rename(image="pixel_values"), photos.map(lambda sample: sample)
    assert pixelmill.stats(renamed) == pixelmill.stats(photos)
    assert pixelmill.preview(SERVE, renamed).size == pixelmill.preview(SERVE, photos).size
    (bad := folder / "cat" / "06.jpg").write_bytes(b"junk")
    for data in (renamed, unknown, ds.Wrap([{"image": bad}])):
        assert [error.path for error in pixelmill.scan(data)] == [str(bad)]
    for survey in (pixelmill.scan, pixelmill.stats):
        with pytest.raises(T.SpecError, match="no 'image' column"):
            survey(photos.select("label"))


def test_scan_says_when_it_reads_only_a_part(folder):
    with pytest.warns(UserWarning, match="what balance leaves out"):
        pixelmill.scan(ds.ImageFolder(folder).balance(1))


@pytest.mark.skipif(sys.platform != "linux", reason="needs links")
def test_a_tilde_of_no_user_and_a_loop_of_links():
    assert main(["run", "serve.json", "photos", "-o", "~no such user", "--images"]) == 1
    assert main(["run", "serve.json", "photos", "-o", "~no such user"]) == 0
    assert os.path.isfile("~no such user/image.npy")
    assert main(["scan", "~no such folder"]) == 1
    os.symlink("loop", "loop")
    assert main(["run", "serve.json", "photos", "-o", "loop"]) == 1


def test_image_files_of_tensors_are_refused():
    with pytest.raises(T.ParameterError, match="End the pipeline before ToTorch"):
        pixelmill.run(T.Pipeline([T.Decode(), T.ToTorch()]), "photos", "out", images="png")
