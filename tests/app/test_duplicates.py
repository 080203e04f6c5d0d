"""`scan --duplicates`, and the search under it."""

import shutil
from pathlib import Path

import lookalikes
import numpy as np
import pytest
from lookalikes import FILTERS, copy_of
from PIL import Image
from support import encode, needs_shared, noise, photos, picture

import pixelmill
from pixelmill import dataset as ds
from pixelmill import duplicate_groups
from pixelmill import transforms as T
from pixelmill.cli import main
from pixelmill.neighbours import nearest_earlier

SAVINGS = [{"format": "JPEG", "quality": 30}, {"format": "WEBP", "quality": 30}, {"format": "BMP"}]


@pytest.fixture(autouse=True)
def _in_a_project(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)


def rows(files):
    groups, errors = pixelmill.duplicates(ds.Arrays(image=files))
    assert not errors
    return [[member.row for member in group.members] for group in groups]


def test_copies_conflicts_and_a_bad_file(capsys):
    Image.open("photos/bird/00.jpg").save("photos/bird/same.png")
    Image.open("photos/cat/05.jpg").resize((40, 32)).save("photos/dog/small.jpg", quality=60)
    assert main(["scan", "--duplicates", "photos"]) == 0
    out, err = capsys.readouterr()
    assert out.splitlines() == [
        "identical",
        "  photos/bird/00.jpg  (bird)",
        "  photos/bird/same.png  (bird)",
        "near-identical, conflicting labels",
        "  photos/cat/05.jpg  (cat)",
        "  photos/dog/small.jpg  (dog)",
    ]
    assert "2 groups of duplicates, of 4 samples: 1 with conflicting labels" in err
    Path("photos/bird/0.jpg").write_bytes(b"junk")
    assert main(["scan", "photos", "--duplicates"]) == 1
    *groups, bad = capsys.readouterr().out.splitlines()
    assert groups == out.splitlines()
    assert bad.startswith("photos/bird/0.jpg")


@pytest.mark.parametrize("line", ["--duplicates photos val", "photos --duplicates val"])
def test_a_leak_is_found_and_classes_are_compared_by_name(line, capsys):
    Path("val/dog").mkdir(parents=True)  # label 0 here, and 2 in the photos
    Image.open("photos/dog/09.jpg").save("val/dog/a.webp")
    assert main(["scan", *line.split()]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "near-identical, leak",
        "  DATA   photos/dog/09.jpg  (dog)",
        "  OTHER  val/dog/a.webp  (dog)",
    ]


@pytest.mark.parametrize("line", ["photos photos", "--duplicates photos photos photos"])
def test_too_many_datasets_are_bad_usage(line):
    with pytest.raises(SystemExit, match=r"^2$"):
        main(["scan", *line.split()])


def test_rows_are_those_of_the_dataset_given():
    shutil.copy("photos/bird/01.jpg", "photos/dog/99.jpg")
    data = ds.ImageFolder("photos").subset([12, 3, 1]).rename(image="pixels")
    (group,) = pixelmill.duplicates(data.map([T.Decode(), T.ToTensor()])).groups
    assert [(one.row, one.labels) for one in group.members] == [(0, ("dog",)), (2, ("bird",))]


def test_objects_conflict_whatever_their_order():
    labels = [np.array(some, np.int64) for some in ([1, 2], [2, 1], [], [1], [1, 1])]
    images = [picture(seed=seed) for seed in (0, 0, 0, 5, 5)]
    groups = pixelmill.duplicates(ds.Arrays(image=images, labels=labels)).groups
    assert [(len(group.members), group.conflict) for group in groups] == [(3, False), (2, True)]


def test_16_bit_pictures_that_differ_only_in_their_low_bytes():
    files = [encode(picture(seed=seed)[..., 0].astype(np.uint16), "PNG") for seed in (0, 4, 0)]
    (group,) = pixelmill.duplicates(ds.Arrays(image=files), mode="unchanged").groups
    assert [member.row for member in group.members] == [0, 2]


@pytest.mark.parametrize(
    "kind", ["page", "form", "product", "night", "static", "vignette", "blank"]
)
@pytest.mark.slow
def test_pictures_that_are_mostly_flat_stay_apart_but_for_their_copies(kind):
    pictures = list(map(getattr(lookalikes, kind), range(16)))
    files = [encode(one, "PNG") for one in pictures]
    assert rows([*files, copy_of(pictures[3], 0.5)]) == [[3, 16]]


def test_a_thumbnail_joins_no_two_forms():
    forms = [lookalikes.form(seed) for seed in range(3)]
    files = [copy_of(forms[1], 0.25), *map(copy_of, forms), copy_of(forms[2], 0.5)]
    assert rows(files) == [[0, 2], [3, 4]]


@pytest.mark.slow
def test_many_copies_form_one_group_and_each_is_read_beside_a_few(monkeypatch):
    images = np.repeat(picture(24, 24)[None], 400, 0)
    images.reshape(400, -1)[np.arange(400), np.arange(400)] += 1
    calls, mismatch = [], duplicate_groups.mismatch
    monkeypatch.setattr(
        duplicate_groups, "mismatch", lambda *two: calls.append(1) or mismatch(*two)
    )
    assert rows(images) == [list(range(400))]
    assert len(calls) <= 4 * 400


@pytest.mark.parametrize("count", [1, 2, 5, 100, 3000])
@pytest.mark.slow
def test_the_search_finds_what_comparing_all_pairs_does(count):
    points = np.tile(noise(-(-count // 2), 40), (2, 1))[:count].astype(np.int16)
    points += noise(count, 40, seed=1) // 32
    found, distances = nearest_earlier(points, 3)
    assert np.isinf(distances[0]).all()
    for row in range(-(-count // 2), count):
        true = np.linalg.norm(points[:row] - points[row].astype(float), axis=1)
        assert found[row, 0] == true.argmin()
        assert distances[row, 0] == pytest.approx(true.min(), abs=0.1)
        assert len(set(found[row, :row])) == min(row, 3)


@needs_shared
@pytest.mark.slow
def test_planted_copies_of_photos_are_found_and_no_others():
    files = [path.read_bytes() for path in photos()]
    expected = []
    for number, row in enumerate(range(0, len(files), 7)):
        photo, expected = lookalikes.opened(files[row]), [*expected, [row]]
        for scale in ((0.25, 1), (0.75, 2), (0.4, 1.3))[number % 3]:
            how = FILTERS[len(files) % len(FILTERS)]
            expected[-1].append(len(files))
            files.append(copy_of(photo, scale, how, **SAVINGS[number // 3 % 3]))
    assert rows(files) == expected
