"""Small files that ask for much memory or time are refused, in a process that has little."""

import gzip
import io
import json
import os
import pickle
import struct
import subprocess
import sys
import tarfile

import pytest
from source_files import GOOD, coco, put, table, voc, yolo

from pixelmill import dataset as ds
from pixelmill import transforms as T

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

CAPPED = """
import pickle, resource, sys, warnings
from pixelmill import transforms as T

cases = pickle.load(sys.stdin.buffer)
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 2**29,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
warnings.simplefilter("ignore")
for data in cases:
    try:
        print(len(list(data)), "samples", flush=True)
    except T.PixelmillError as error:
        print(ascii(str(error)), flush=True)
"""
HUGE_PNG = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4s2I", 13, b"IHDR", 40_000, 40_000)
ZIGZAG = [0, 0, 59, 39] * 30_000


def coco_text(root, text):
    put(root, {"a.json": text})
    return ds.Coco(root, root / "a.json")


def many_keypoints(root):
    first = {**GOOD, "keypoints": [0] * 60_000}
    return coco(root, first, *[GOOD] * 5_000)


def endless_image(root):
    images = [{"id": 1, "file_name": "/dev/zero", "height": 1, "width": 1}]
    return coco_text(root, json.dumps({"images": images}))


def piped_xml(root):
    data = voc(root)
    os.remove(root / "Annotations/a.xml")
    os.mkfifo(root / "Annotations/a.xml")
    return data


def cifar(root, content):
    put(root, {"test_batch": content})
    return ds.Cifar10(root, "test")


def mnist(root, count, content):
    header = gzip.compress(struct.pack(">4I", 2051, count, 28, 28))
    put(root, {"t10k-images-idx3-ubyte.gz": header + content, "t10k-labels-idx1-ubyte": ""})
    return ds.Mnist(root, "test")


def zeros():
    return gzip.compress(bytes(2**20)) * 1000


def tar(root, size=0, kind=tarfile.REGTYPE, pattern="t.tar", **options):
    member, start = tarfile.TarInfo("a.jpg"), io.BytesIO()
    member.size, member.type = size, kind
    with tarfile.open(fileobj=start, mode="w", **options):
        put(root, {"t.tar": start.getvalue() + member.tobuf(tarfile.GNU_FORMAT) + bytes(2048)})
    return ds.Tar(f"{root}/{pattern}")


def deep_folder(root):
    put(root, {"a/" * 120 + "a.jpg": ""})
    return ds.ImageFolder(root)


def wide_table(root):
    first = json.dumps({"image": "00042", "label": [0] * 50_000})
    return table(root, first + '\n{"image": "00042"}' * 20_000)


def drawn(root, shape, count=1, **options):
    return coco(root, *[{**GOOD, "segmentation": shape}] * count, **options)


CASES = [
    (lambda r: coco_text(r, '{"images": ' + "[" * 100_000), "nested too deeply"),
    (lambda r: drawn(r, {"size": [40, 60], "counts": [0, 2**40]}), "do not add up"),
    (lambda r: drawn(r, {"size": [2**20] * 2, "counts": [2**40]}), "its size is"),
    (lambda r: drawn(r, {"counts": ""}, 50, photo=b"", size=(10**4,) * 2), "max_mask_pixels="),
    (many_keypoints, "keypoints=False"),
    (endless_image, "a device"),
    (lambda r: yolo(r, "0 0 0 1 0 1 1\n" * 9, photo=HUGE_PNG), "max_mask_pixels="),
    (lambda r: yolo(r, "0" + " 0 0 1 1" * 30_000), "outline is over"),
    (lambda r: yolo(r, "", config="names: " + "[" * 100_000), "nested too deeply"),
    (lambda r: yolo(r, "", config=f"a: &a {'x ' * 50_000}\nnames: [{'*a,' * 9_000}]"), "aliases"),
    (lambda r: yolo(r, "", config="names: /dev/zero"), "a file of names"),
    (lambda r: yolo(r, "", config="nc: 1000000000000"), "names must give"),
    (lambda r: voc(r, "<a>" * 100_000 + "</a>" * 100_000), "not among the classes"),
    (lambda r: voc(r, prefix='<!DOCTYPE a [<!ATTLIST a b CDATA "c">]>'), "default of its own"),
    (piped_xml, "a pipe"),
    (lambda r: table(r, "image\n/dev/zero"), "a device"),
    (lambda r: table(r, f'{{"image": "00042", "label": "{"1" * 300_000}x"}}'), "1 samples"),
    (lambda r: table(r, '{"image": ' + "[" * 100_000), "not one JSON object"),
    (wide_table, "rows are malformed"),
    (lambda r: tar(r, 2**40), "must be a whole tar"),
    (lambda r: tar(r, 2**32, tarfile.XHDTYPE), "a header declares"),
    (lambda r: tar(r, pax_headers={f"k{n}": "" for n in range(2000)}), "global attributes"),
    (lambda r: tar(r, pattern="{,,,,}" * 20 + "t.tar"), "twice"),
    (deep_folder, "folders deep"),
    (lambda r: mnist(r, 1, zeros()), "not MNIST"),
    (lambda r: mnist(r, 2**31, zeros()), "declares 2,147,483,648 records"),
    (lambda r: cifar(r, b"\x80\x02}r\xff\xff\xff\x7f."), "it has no"),
    (lambda r: cifar(r, b"\x80\x04\x8e" + struct.pack("<Q", 2**40)), "cannot read the pickle"),
    (lambda r: cifar(r, b"\x80\x02})" + b"\x85" * 100_000 + b"Ns."), "where text belongs"),
    (lambda r: cifar(r, pickle.dumps({"data": [b"x" * 10**5] * 10**5, "labels": []})), "a str"),
]


def assert_outcomes(root, cases):
    sources = []
    for number, (make, _) in enumerate(cases):
        (root / str(number)).mkdir()
        sources.append(make(root / str(number)))
    command = [sys.executable, "-c", CAPPED]
    done = subprocess.run(command, input=pickle.dumps(sources), capture_output=True, timeout=300)
    assert done.returncode == 0, done.stdout.decode() + done.stderr.decode()
    for line, (_, message) in zip(done.stdout.decode().splitlines(), cases, strict=True):
        assert message in line


@pytest.mark.slow
def test_sizes_nesting_and_aliases(tmp_path):
    assert_outcomes(tmp_path, CASES)


@pytest.mark.heavy
def test_coco_polygons(tmp_path):
    pytest.importorskip("pycocotools")
    cases = [
        (lambda r: drawn(r, [ZIGZAG]), "outline is over"),
        (lambda r: drawn(r, [[0, 0, 1e12, 0, 5, 5]]), "far outside"),
        (lambda r: drawn(r, [[0, 0, 4, 0, 4, 4]] * 20_000), "2 samples"),
    ]
    assert_outcomes(tmp_path, cases)


def test_the_limit_on_masks_can_be_set(tmp_path):
    triangles = "0 0 0 1 0 1 1\n" * 2
    assert yolo(tmp_path, triangles, max_mask_pixels=4800)[0]["masks"].shape == (2, 40, 60)
    with pytest.raises(T.DataError, match="2 masks of 40 x 60 are over the limit of 4,799"):
        yolo(tmp_path, triangles, max_mask_pixels=4799)[0]
