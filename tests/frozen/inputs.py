"""The inputs of the frozen entries, made by integer formulas. Add to them, but never change one."""

import base64
import io
import json
import struct
import tarfile
import zlib

import numpy as np

# Six PNGs, as pyarrow wrote them. A fingerprint covers the footer, which names its version.
PARQUET = zlib.decompress(
    base64.b64decode(
        "eNoLcAwyFGURncUqeonZR5RNlEGIgeEs04fCbAYGhs4AP3deLikuIJPX08MlCEizADEzBxOQtJ5mORFIGXm6OIZUMDKq"
        "M9z4z8AZ3CYcN0kkYapy5DIGSe8papE9WnGTVKOWMWhEdikGz9GIXqoWtfT1FJ7dLhd2pQN1M3i6+rmsc0poAlp3LJ/h"
        "gHzmHM3YFVrxqy3zlzLoJ65SzV+kWbLCumAPg3r+AvPMTXaFS2wKdktN4TdqC7p0CKj/Wz7DE9OMTfbF+xxKD1q07mZw"
        "LV9p3brDvmufVdtuBtvWbb71G23bdwW17fL6KjjJ/EVvM7KtQP/yiPLEgLwNxALAcGAQkgHKszEyMaswALk6ogawQBEL"
        "YQbKpOSng6jkxBJQSCRlFqUQNMNAVAdmhgQwIBltGBkggAlKEzSBOpHjXXcitHNvWPcBv9kXGVx69we2nAvtvBIw5yJD"
        "cMsZn6nHg+deCJxzofK88Kc5bjzCWCInccrxkPmXQxdeS5n1nCFq8dX0WU+y579Km/2cIXPWo6TVdzPnPEvfJLx8v+ja"
        "7Is+f6GRk7DqbtZWseztklUbtBgKFr1O2yAA5Nds1GLI2MBXsUqhfpNm7UZNf0mBEilWreIBiBw9eOSwMDNwMtqwQGOF"
        "lcjYkfQxZZBgK07OSM1NFGVjEOVRZZJgL8hMLiktSoXwWLIz81JUGXxAukRZgAKMeQxiPJI6kjZqDDKiPJKmDGwCknA9"
        "okxibGLfWMXWsaj9Ylbj0NQB2SjKxAAkBICUjVgTqySbpBoDG9A0ZP1gW8CaWxjFOhjVmljVtrFg6hZB0cwC1cyYB9bZ"
        "wQjUrNbGpraPFUOnJkyfWBOHGJsah9guNgaCPtjCpXaIjWwv7OFW+8BFuhfaGNUO8aj94CbkhUNsYnvYGDQUChKLCktT"
        "S3STCwp0E4uK8ssVylKLijPz8xSMzPUM9AwkbYAxB0EMH4CZNwBYZAIA80ETWg=="
    )
)


def pixels(height, width, channels=3, salt=0):
    """Slopes with some grain, which fill most of the range of bytes."""
    y, x, c = np.indices((height, width, channels), np.int64)
    grain = (x * x * 7 + y * y * 11 + x * y * 3 + c * 13 + salt * 5) % 23
    return ((x * (3 + c) + y * (5 - c) + c * 61 + salt * 17) % 211 + grain + 9).astype(np.uint8)


def png(image):
    """An uncompressed PNG file, whose bytes depend on no encoder."""
    height, width, channels = image.shape
    rows = b"".join(b"\0" + row.tobytes() for row in image)
    stream = struct.pack("<3sHH", b"\x78\x01\x01", len(rows), len(rows) ^ 0xFFFF) + rows
    header = struct.pack(">IIBB3x", width, height, 8, {1: 0, 3: 2, 4: 6}[channels])
    stream += struct.pack(">I", zlib.adler32(rows))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (b"IHDR" + header, b"IDAT" + stream, b"IEND")
    )


def _boxes():
    boxes = np.float32([[2, 3, 20, 18], [15, 10, 43, 35], [30, 1, 33, 9], [5, 25, 12, 27]])
    return {"image": pixels(37, 45), "boxes": boxes, "labels": np.arange(4, dtype=np.int64)}


def _scene():
    sample = _boxes()
    corners = sample["boxes"].reshape(4, 2, 2)
    keypoints = np.concatenate([corners, np.full((4, 2, 1), 2, np.float32)], 2)
    return sample | {"mask": pixels(37, 45, 1)[..., 0] // 50, "keypoints": keypoints}


def _outlines():
    parts = [[[2, 3], [20, 5], [9, 8], [6, 18]], [[12, 10], [22, 12], [15, 19]]]
    return {
        "image": pixels(37, 45),
        "labels": np.arange(2),
        "polygons": [[np.float32(part)] for part in parts],
        "rotated_boxes": np.float32([[10, 10, 8, 4, 0], [16, 14, 6, 3, 90]]),
    }


def _labelme(n, kind):
    shapes = [
        {"label": kind, "shape_type": "rectangle", "points": [[n, 2], [18, 12]], "group_id": 1},
        {"label": "eye", "shape_type": "point", "points": [[n + 1, 4]], "group_id": 1},
        {"label": "cat", "shape_type": "rectangle", "points": [[2, 3], [5, 4 + n]]},
    ]
    return json.dumps({"shapes": shapes, "flags": {"odd": n % 2 == 1}, "imagePath": f"{n:02}.png"})


def _floats(*shape, salt=0):
    return pixels(*shape, salt=salt).astype(np.float32) / np.float32(256)


def _batch():
    images = np.stack([pixels(9, 12, salt=n).transpose(2, 0, 1) for n in range(4)])
    return {"image": images, "kind": np.int64([0, 2, 1, 2])}


INPUTS = {
    "image": lambda: pixels(37, 45),
    "chw": lambda: pixels(37, 45).transpose(2, 0, 1).copy(),
    "grey": lambda: pixels(37, 45, 1),
    "floats": lambda: _floats(6, 7),
    "tiny": lambda: _floats(1, 1),
    "png": lambda: png(pixels(37, 45, 4)),
    "boxes": _boxes,
    "scene": _scene,
    "object": lambda: {k: v if k in ("image", "mask") else v[:1] for k, v in _scene().items()},
    "outlines": _outlines,
    "points": lambda: {
        "image": pixels(37, 45),
        "keypoints": np.float32([[3, 4, 1], [20, 22, 2], [36, 44, 3]]),
        "parts": np.int64([7, 8, 9]),
    },
    "batch": _batch,
    "pair": lambda: {"a": _floats(4, 5), "b": _floats(4, 5, salt=1)},
    "numbers": lambda: np.int32([3, 1, 3, 0, 2, 1]),
    "words": lambda: {"tags": ["a cat", "<S>", "", "größer als 3"]},
}


def write_files(root):
    """Fill a folder with twelve samples in the form of each source."""
    files, table = {}, ["picture;kind"]
    coco = {"images": [], "annotations": [], "categories": [{"id": 7, "name": "a"}]}
    coco["categories"].append({"id": 9, "name": "b"})
    shard = io.BytesIO()
    with tarfile.open(fileobj=shard, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for n in range(12):
            name, kind = f"{n:02}", ("bird", "cat", "dog")[n * n // 45]
            image, mask = png(pixels(16, 20, salt=n)), png(pixels(16, 20, 1, n) // 90)
            box = "".join(
                f"<{tag}>{value}</{tag}>"
                for tag, value in {"xmin": 1 + n, "ymin": 2, "xmax": 18, "ymax": 4 + n}.items()
            )
            files |= {
                f"photos/{kind}/{name}.png": image,
                f"pairs/{name}_a.png": image,
                f"masks/{name}_b.png": mask,
                f"voc/JPEGImages/{name}.jpg": image,
                f"voc/SegmentationClass/{name}.png": mask,
                f"voc/Annotations/{name}.xml": (
                    "<annotation><size><width>20</width><height>16</height></size><object>"
                    f"<name>{kind}</name><truncated>{n % 2}</truncated><bndbox>{box}</bndbox>"
                    "</object></annotation>"
                ),
                f"labelme/{name}.png": image,
                f"labelme/{name}.json": _labelme(n, kind),
                f"yolo/images/val/{name}.png": image,
                f"yolo/labels/val/{name}.txt": f"{n % 2} 0.5 0.25 0.{n + 10}5 0.5\n",
            }
            table.append(f"{kind}/{name}.png;{kind}")
            size = {"height": 16, "width": 20}
            coco["images"].append({"id": 100 + n, "file_name": f"{kind}/{name}.png", **size})
            instance = {"id": n, "image_id": 100 + n, "category_id": 7 + n % 2 * 2}
            instance |= {"bbox": [n, 2, 6, 8], "iscrowd": int(n == 3), "keypoints": [n + 1, 4, 2]}
            coco["annotations"].append(instance)
            for ending, data in {"png": image, "cls": b"%d" % (n % 3), "txt": b"a photo"}.items():
                member = tarfile.TarInfo(f"{name}.{ending}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    names = "".join(f"{n:02}\n" for n in range(12))
    records = [pixels(32, 32, salt=n).tobytes() for n in range(12)]
    digits = b"".join(record[:784] for record in records)
    shares = [{**one, "bbox": [0.25, 0.25, 0.5, 0.5]} for one in coco["annotations"]]
    files |= {
        "shares.json": json.dumps({**coco, "annotations": shares}),
        "table.parquet": PARQUET,
        "table.csv": "\n".join(table),
        "coco.json": json.dumps(coco),
        "shard.tar": shard.getvalue(),
        "voc/ImageSets/Main/val.txt": names,
        "voc/ImageSets/Segmentation/val.txt": names,
        "yolo/data.yaml": "val: images/val\nnames: [a, b]\n",
        "cifar/test_batch.bin": b"".join(bytes([n % 10]) + r for n, r in enumerate(records)),
        "cifar/test.bin": b"".join(bytes([n, n * 8]) + r for n, r in enumerate(records)),
        "mnist/t10k-images-idx3-ubyte": struct.pack(">4I", 0x803, 12, 28, 28) + digits,
        "mnist/t10k-labels-idx1-ubyte": struct.pack(">2I12B", 0x801, 12, *range(10), 4, 4),
    }
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data.encode() if isinstance(data, str) else data)
