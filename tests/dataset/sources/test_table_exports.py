"""Tables as Kaggle, Caffe, Label Studio, Roboflow and VoTT write them."""

import csv
import io
import json

import numpy as np
import pytest
from source_files import put
from support import assert_same

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

pytestmark = pytest.mark.filterwarnings("error")


def opened(root, text, images=("a.jpg", "b.jpg", "c.jpg"), name="t.csv", **options):
    put(root, {name: text, **{image: image for image in images}})
    return ds.Table(root / name, **options)


def rows(data):
    return [(s["image"].decode(), np.asarray(s["label"]).tolist()) for s in data]


def test_a_long_cell_is_read_and_the_limit_of_csv_is_left_alone(tmp_path):
    limit, runs = csv.field_size_limit(), "12 7 " * 60_000
    data = opened(tmp_path, f'image,rle,label\na.jpg,{runs},1\nb.jpg,"{runs}",0\n')
    assert rows(data) == [("a.jpg", 1), ("b.jpg", 0)]
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("a.jpg 3\nmy photo.jpg 1\n", [3, 1]),
        ("\ufeff# train\r\na.jpg   3 \r\n\r\nmy photo.jpg\t1", [3, 1]),
        ('path label\n/a.jpg 3\n"my photo.jpg" -1\n', [3, -1]),
        ("a 3\nmy photo 1\n", [3, 1]),
        ("a.jpg sea lion\nmy photo.jpg cat\n", [1, 0]),
        ("a.jpg 0 1 1\nmy photo.jpg 1 0 0\n", [[0, 1, 1], [1, 0, 0]]),
        ("file width label\na.jpg 640 3\nmy photo.jpg 480 1\n", [3, 1]),
    ],
)
def test_lists_parted_by_spaces(tmp_path, text, labels):
    images = ["a.jpg", "my photo.jpg"]
    assert rows(opened(tmp_path, text, images)) == list(zip(images, labels, strict=True))


@pytest.mark.parametrize("first", ['"Sleepy cat on a', '"Sleepy" cat', '"'])
@pytest.mark.parametrize("last", ['a screen of 27"', "plain", '"so it'])
def test_a_stray_quote_between_tabs_is_text(tmp_path, first, last):
    text = f"image\tcaption\tlabel\na.jpg\t{first}\t0\nb.jpg\tplain\t1\nc.jpg\t{last}\t2\n"
    data = opened(tmp_path, text)
    assert rows(data) == [("a.jpg", 0), ("b.jpg", 1), ("c.jpg", 2)]
    assert data.findings["stray quotes"].examples[0] == f"{tmp_path}/t.csv, line 2"


def test_a_stray_quote_beside_bare_ids(tmp_path):
    text = 'id\tlabel\tnote\nx1\t0\t"a\nx2\t1\tb\nx3\t2\tc"\n'
    assert len(opened(tmp_path, text, ["train/x1.jpg", "train/x2.jpg", "train/x3.jpg"])) == 3


@pytest.mark.parametrize("mark", ",\t")
def test_a_quoted_cell_may_have_several_lines(tmp_path, mark):
    text = 'image,label,note\na.jpg,0,"one, ""two""\nlike b.jpg\nred,green,blue"\nb.jpg,1,\n'
    data = opened(tmp_path, text.replace(",", mark))
    assert (rows(data), data.mended) == ([("a.jpg", 0), ("b.jpg", 1)], {})


def test_rows_inside_a_quoted_cell_are_reported(tmp_path):
    data = opened(tmp_path, 'image,label,note\na.jpg,0,"so\nb.jpg,1,x\nc.jpg,1,27"\n')
    with pytest.warns(UserWarning, match="2 lines .* from line 3 on, look like rows"):
        assert len(data) == 1


def test_a_stray_quote_in_a_label_is_refused(tmp_path):
    with pytest.raises(T.DataError, match="line 2: a quote"):
        len(opened(tmp_path, 'image\tlabel\na.jpg\t"cat\nb.jpg\tdog"\n'))


@pytest.mark.parametrize(
    ("cells", "mark"),
    [
        (["rust", "scab", "rust scab"], " "),
        (["Mass|Hernia", "No Finding", "Edema|Mass"], "|"),
        (["haze road", "road haze", "clear"], " "),
        (["cat", "dog", '"cat, dog"'], ","),
    ],
)
def test_classes_that_are_tags_are_doubted(tmp_path, cells, mark):
    text = "image,label\n" + "".join(f"a.jpg,{cell}\n" for cell in cells)
    with pytest.warns(UserWarning, match=f"tag_separator='[{mark}]'"):
        classes = opened(tmp_path, text).classes
    assert opened(tmp_path, text, classes=classes).classes == classes


def test_names_of_several_words_are_not_doubted(tmp_path):
    names = ["terrier", "bull terrier", *(f"{a} {b}" for a in ("red", "old") for b in ("x", "y"))]
    text = "image,label\n" + "".join(f"a.jpg,{name}\n" for name in names)
    assert opened(tmp_path, text).classes == sorted(names)


@pytest.mark.parametrize(
    ("text", "mark"),
    [
        ("image_name,tags\na,scab  rust\nb,\nc,scab\n", " "),
        ("image,label\na.jpg,scab | rust|scab\nb.jpg,\nc.jpg,scab\n", "|"),
        ("image,label\na.jpg,\"['scab', 'rust']\"\nb.jpg,[]\nc.jpg,['scab']\n", ","),
        ('image,label\na.jpg,"{""choices"":[""scab"",""rust""]}"\nb.jpg,\nc.jpg,scab\n', ","),
        ('{"image":"a","label":["scab","rust"]}\n{"image":"b"}\n{"image":"c","label":"scab"}', ","),
        ("a.jpg scab rust\nb.jpg\nc.jpg scab\n", " "),
    ],
)
def test_tags_give_a_vector(tmp_path, text, mark):
    data = opened(tmp_path, text, tag_separator=mark)
    assert_same(data.batch(3)[0]["label"], np.float32([[1, 1], [0, 0], [0, 1]]))
    assert (data.classes, data.mended) == (["rust", "scab"], {"images without labels": 1})
    assert serialization.loads(serialization.dumps(data)) == data


def test_tags_that_are_numbers_keep_their_place(tmp_path):
    data = opened(tmp_path, "Id,Target\na,10 0\nb,2\n", tag_separator=" ")
    assert [np.flatnonzero(s["label"]).tolist() for s in data] == [[0, 10], [2]]


def test_classes_order_the_tags_and_refuse_others(tmp_path):
    text = "image,label\na.jpg,x z\nb.jpg,x q\n"
    data = opened(tmp_path, text, tag_separator=" ", classes=["z", "y", "x", "w"])
    assert data.spec["label"] == T.Spec((4,), "float32")
    with pytest.warns(UserWarning, match="line 3: 'q' is not among the classes"):
        assert data[0]["label"].tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("mark", [",", ", "])
def test_roboflow_has_a_column_for_each_class(tmp_path, mark):
    text = "filename,dog,target\na.jpg,0,1\nb.jpg,1,1\n".replace(",", mark)
    data = opened(tmp_path, text, name="_classes.csv")
    assert (rows(data), data.classes) == ([("a.jpg", [0, 1]), ("b.jpg", [1, 1])], ["dog", "target"])
    options = {"classes": ["target", "cat", "dog"], "tag_separator": ","}
    assert ds.Table(tmp_path / "_classes.csv", **options)[0]["label"].tolist() == [1, 0, 0]


TASKS = {"/data/upload/3/0a1b2c3d-a.jpg": "dog", "/data/local-files/?d=pets/my%20b.jpg": "cat"}


@pytest.mark.parametrize("form", ["csv", "short", "full"])
def test_label_studio(tmp_path, form):
    short = [{"annotation_id": 1, "choice": c, "id": 7, "image": url} for url, c in TASKS.items()]
    full = [
        {
            "id": 7,
            "data": {"image": url},
            "annotations": [{"result": [{"from_name": "choice", "value": {"choices": [c]}}]}],
        }
        for url, c in TASKS.items()
    ]
    lines = ["annotation_id,choice,id,image", *(f'1,"{c}",7,"{u}"' for u, c in TASKS.items())]
    text = {"csv": "\n".join(lines), "short": json.dumps(short), "full": json.dumps(full)}[form]
    data = opened(tmp_path, text, ["a.jpg", "pets/my b.jpg"])
    assert rows(data) == [("a.jpg", 1), ("pets/my b.jpg", 0)]
    assert data[1]["path"] == f"{tmp_path}/pets/my b.jpg"


@pytest.mark.parametrize("cell", ['{""choices"":[""a"",""b""]}', '[{""x"":1.5,""y"":2}]'])
def test_json_in_a_cell_is_no_class(tmp_path, cell):
    data = opened(tmp_path, f'image,label\na.jpg,cat\nb.jpg,"{cell}"\n')
    with pytest.warns(UserWarning, match="line 3.*a list"):
        assert data.classes == ["cat"]


def test_rows_that_are_boxes_are_doubted(tmp_path):
    text = '"image","xmin","ymin","xmax","ymax","label"\n' + '"my%20a.jpg",1,2,3,4,"cat"\n' * 2
    with pytest.warns(UserWarning, match="seem to be boxes"):
        assert rows(opened(tmp_path, text, ["my a.jpg"])) == [("my a.jpg", 0)] * 2
    assert len(ds.Table(tmp_path / "t.csv", label="label")) == 2


@pytest.mark.parametrize(
    "prefix", ["C:\\Users\\jo\\", "/kaggle/input/pets/", "../input/pets/", "gs://bucket/", "/"]
)
def test_paths_of_another_machine(tmp_path, prefix):
    text = f"path,label\n{prefix}cat/1.jpg,0\n{prefix}dog/1.jpg,1\n"
    data = opened(tmp_path, text, ["cat/1.jpg", "dog/1.jpg", "1.jpg"])
    assert rows(data) == [("cat/1.jpg", 0), ("dog/1.jpg", 1)]
    assert data.mended == {"images found under another path": 2}


def test_a_namesake_does_not_pass_for_a_missing_image(tmp_path):
    data = opened(tmp_path, "/x/cat/1.jpg,0\n/x/dog/1.jpg,1\n/x/dog/2.jpg,1", ["1.jpg", "2.jpg"])
    with pytest.warns(UserWarning, match="image of another row"):
        assert [error.index for error in data.malformed] == [0, 1]
    data = opened(tmp_path, "2.jpg,0\ndog/1.jpg,1\n", [])
    with pytest.raises(T.DataError, match="cannot read"):
        data[1]


@pytest.mark.parametrize("folder", ["train_images", "train/train", "pictures"])
def test_the_folder_of_images_beside_the_table_is_found(tmp_path, folder):
    images = [f"{where}/{n}.jpg" for where in (folder, "test") for n in (1, 2)]
    data = opened(tmp_path, "id,label\n1,0\n2,1\n", images, "train.csv")
    assert rows(data) == [(f"{folder}/1.jpg", 0), (f"{folder}/2.jpg", 1)]


def test_two_folders_that_fit_are_named(tmp_path):
    data = opened(tmp_path, "id,label\n1,0\n", ["masks/1.png", "photos/1.jpg"])
    with pytest.warns(UserWarning, match=r"\['masks', 'photos'\]. Choose with root="):
        len(data)


def test_lines_that_are_no_rows_are_counted(tmp_path):
    data = opened(tmp_path, "Pets\nimage,label\na.jpg,0\n,\n\nimage,label\nb.jpg,1\n")
    assert data.mended == {"lines above the header": 1, "empty rows": 1, "repeated headers": 1}


def test_a_list_may_start_with_a_phone_photo(tmp_path):
    assert rows(opened(tmp_path, "a.HEIC,1\n", ["a.HEIC"])) == [("a.HEIC", 1)]


CAPTIONED = [
    {"file": "a.jpg", "caption": 'A "red", round\nthing', "width": 640, "score": 0.5, "id": "007"},
    {"file": "b.jpg", "caption": "1984", "width": 48, "score": None, "id": "12"},
    {"file": "c.jpg", "caption": None, "width": 7, "score": 3, "id": "13"},
]


@pytest.mark.parametrize("form", ["csv", "tsv", "jsonl", "json"])
def test_further_columns_are_given_with_one_type_each(tmp_path, form):
    text = io.StringIO()
    if form.endswith("sv"):
        writer = csv.DictWriter(text, CAPTIONED[0], delimiter="," if form == "csv" else "\t")
        writer.writeheader()
        writer.writerows(CAPTIONED)
    else:
        text.write(
            json.dumps(CAPTIONED) if form == "json" else "\n".join(map(json.dumps, CAPTIONED))
        )
    names = ["caption", "Width", "score", "id"]
    data = opened(tmp_path, text.getvalue(), name=f"t.{form}", columns=names)
    [batch] = serialization.loads(serialization.dumps(data)).batch(3)
    assert batch["caption"] == [CAPTIONED[0]["caption"], "1984", ""]
    assert batch["id"] == ["007", "12", "13"]
    assert_same(batch["Width"], np.array([640, 48, 7]))
    np.testing.assert_array_equal(batch["score"], [0.5, np.nan, 3])


def test_further_columns_leave_labels_and_flags_alone(tmp_path):
    data = opened(tmp_path, "note;image;label\n0,5;a.jpg;dog\n2;b.jpg;cat\n", columns="note")
    assert [(s["label"], s["note"]) for s in data] == [(1, 0.5), (0, 2.0)]
    text = "filename,cat,note,dog\na.jpg,1,x,0\n"
    data = opened(tmp_path, text, name="_classes.csv", columns=["note"])
    assert (data.classes, rows(data), data[0]["note"]) == (["cat", "dog"], [("a.jpg", [1, 0])], "x")


def test_a_caption_between_tabs_keeps_its_stray_quotes(tmp_path):
    captions = ['"Hello" world', '"unclosed', 'a 6" nail']
    lines = [f"{name}.jpg\t{caption}\n" for name, caption in zip("abc", captions, strict=True)]
    data = opened(tmp_path, "image\tcaption\n" + "".join(lines), columns=["caption"])
    assert [sample["caption"] for sample in data] == captions


def test_lists_of_numbers_in_a_further_column_are_arrays(tmp_path):
    record = {"image": "a.jpg", "tokens": [4, 9], "words": ["a", "b"], "spots": [[1, 2.5]]}
    sample = opened(tmp_path, json.dumps(record), columns=["tokens", "words", "spots"])[0]
    assert_same(sample["tokens"], np.array([4, 9]))
    assert_same(sample["spots"], np.array([[1, 2.5]], np.float32))
    assert sample["words"] == ["a", "b"]


def test_lists_of_numbers_have_one_dtype_in_all_rows(tmp_path):
    records = [{"image": "a.jpg", "spot": spot} for spot in ([1, 2], [1.5, 2])]
    data = opened(tmp_path, "\n".join(map(json.dumps, records)), columns=["spot"])
    assert_same(data.select("spot").batch(2)[0]["spot"], np.array([[1, 2], [1.5, 2]], np.float32))


def test_the_first_record_may_lack_a_further_column(tmp_path):
    text = '{"image": "a.jpg"}\n{"image": "a.jpg", "Caption": "a cat"}'
    assert [one["caption"] for one in opened(tmp_path, text, columns=["caption"])] == ["", "a cat"]


def test_a_further_column_is_part_of_the_fingerprint(tmp_path):
    texts = (f"image,caption\na.jpg,{caption}\n" for caption in ("x", "y"))
    assert len({opened(tmp_path, t, columns=["caption"]).sample_fingerprint() for t in texts}) == 2


def test_a_further_column_must_exist_and_be_no_column_of_ours(tmp_path):
    with pytest.raises(T.DataError, match=r"no column 'captoin'.*Did you mean 'caption'"):
        len(opened(tmp_path, "image,caption\na.jpg,x\n", columns=["captoin"]))
    with pytest.raises(T.ParameterError, match="samples have 'path' already"):
        ds.Table("t.csv", columns=["path"])


@pytest.mark.parametrize(
    ("cell", "expected", "words"),
    [("n/a", ["7", "8", "n/a"], "gives text.*'n/a'"), ("1.400", [7, 8, 1.4], "a decimal point")],
)
def test_a_doubtful_number_in_a_further_column_warns(tmp_path, cell, expected, words):
    text = f"image;size\na.jpg;7\nb.jpg;8\nc.jpg;{cell}\n"
    with pytest.warns(UserWarning, match=f"'size' .*{words}"):
        assert [sample["size"] for sample in opened(tmp_path, text, columns="size")] == expected
