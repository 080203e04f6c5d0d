"""Small datasets in the layouts that MindSpore's sources read, and pieces of its files."""

import json
import struct

from support import encode, noise, picture

SEQUENTIAL = {"sampler_name": "SequentialSampler", "num_samples": 0, "start_index": 0}


def native(name, **params):
    return {"tensor_op_name": name, "tensor_op_params": params or None}


def python(name, implementation=1, **params):
    module = "mindspore.dataset.vision.transforms"
    return {**native(name, implementation=implementation, **params), "python_module": module}


def stage(kind, *children, **params):
    return {"op_type": kind, "children": list(children), **params}


def images(**params):
    usual = {"dataset_dir": "images", "decode": True, "extensions": [], "class_indexing": {}}
    return stage("ImageFolderDataset", **{**usual, "sampler": SEQUENTIAL, **params})


def mapped(child, operations, inputs=("image",), outputs=()):
    columns = {"input_columns": list(inputs), "output_columns": list(outputs)}
    return stage("Map", child, operations=operations, callback=[], **columns)


def write_datasets(root, objects=(("dog", 2, 3, 50, 35, 1),)):
    """`objects` are VOC's: a name, four corners, and whether it is truncated."""
    photos = [encode(picture(37, 53, seed)) for seed in range(4)]
    xml = "".join(
        f"<object><name>{name}</name><difficult>0</difficult><truncated>{cut}</truncated><bndbox>"
        f"<xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
        for name, x0, y0, x1, y1, cut in objects
    )
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "annotations": [{"id": 1, "image_id": 1, "bbox": [1, 2, 50, 33], "category_id": 7}],
        "categories": [{"id": 7, "name": "dog"}],
    }
    files = {
        **{f"images/{('cat', 'dog')[n // 2]}/{n}.jpg": photo for n, photo in enumerate(photos)},
        "cifar10/data_batch_1.bin": (noise(4, 3073) % 10).tobytes(),
        **{f"cifar10/data_batch_{n}.bin": bytes(3073) for n in range(2, 6)},
        "mnist/train-images-idx3-ubyte": struct.pack(">4I", 0x803, 4, 28, 28) + bytes(4 * 784),
        "mnist/train-labels-idx1-ubyte": struct.pack(">2I", 0x801, 4) + bytes(range(4)),
        "voc/JPEGImages/a.jpg": photos[0],
        "voc/ImageSets/Main/train.txt": b"a\n",
        "voc/Annotations/a.xml": f"<annotation>{xml}</annotation>".encode(),
        "coco/a.jpg": photos[0],
        "coco/instances.json": json.dumps(coco).encode(),
    }
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
