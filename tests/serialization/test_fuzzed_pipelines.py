"""Whatever a pipeline file holds, loading and running it gives a result or one of our errors."""

import copy
import importlib
import json
import pkgutil
from importlib.util import find_spec
from itertools import islice

import op_cases
import pytest
import yaml
from fuzzing import damaged, fuzz, mutated, slots
from mindspore_data import images, mapped, native, python, stage, write_datasets
from project import enter_project
from support import SHARED, encode, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.serialization import FormatError, from_torchvision
from pixelmill.serialization.importers.albumentations_ops import TRANSFORMS

# Importers warn of odd settings, and NumPy of the overflows that those lead to.
pytestmark = pytest.mark.filterwarnings("ignore")

IMAGE = picture(21, 26)


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    """An order that fits in memory is made, so keep the memory small."""
    monkeypatch.setattr("pixelmill.dataset.order.epochs.usable_memory", lambda: 10**7)


def outcome(source, example=IMAGE, load=serialization.loads):
    """Load a file, see that it survives saving, and run it."""
    try:
        loaded = load(source)
    except FormatError:
        return "refused"
    try:
        assert serialization.loads(serialization.dumps(loaded)) == loaded
        if isinstance(loaded, ds.Dataset):
            with ds.Loader(loaded, workers=0) as loader:
                list(islice(loader, 2))
        else:
            T.Pipeline([loaded], max_pixels=10**6)(copy.deepcopy(example), seed=0)
    except T.PixelmillError:
        return "stopped"
    except ImportError:
        return "needs an extra"
    return "ran"


def check(name, rounds, cases, write=json.dumps):
    """Fuzz pairs of a document and an input for what it describes."""

    def make(rng):
        document, *example = rng.choice(cases)
        if rng.random() < 0.05:
            return damaged(write(document).encode(), rng), *example
        return write(mutated(document, rng)), *example

    assert fuzz(name, rounds, make, lambda case: outcome(*case)).keys() >= {"refused", "ran"}


def saved(obj):
    return json.loads(serialization.dumps(obj))


def test_ops():
    cases = [
        case if isinstance(case, tuple) else (case, IMAGE)
        for module in pkgutil.iter_modules(op_cases.__path__)
        for case in importlib.import_module(f"op_cases.{module.name}").CASES
    ]
    check("ops", 600, [(saved(op), example) for op, example in cases if op.name != "Lambda"])


def test_sources_and_stages(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)
    write_datasets(tmp_path)
    (tmp_path / "table.csv").write_text("image,label\nphoto.jpg,cat\n")
    (tmp_path / "data.yaml").write_text("train: images\nnames: [thing]\n")
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/00.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    if find_spec("pyarrow"):
        from pyarrow import parquet, table

        rows = {"image": [encode(IMAGE)], "kind": ["cat"], "caption": ["A cat"]}
        parquet.write_table(table(rows), "rows.parquet")
    photos, coco = ds.ImageFolder("photos"), ds.Coco("images", "coco.json")
    small = [T.Decode(), T.Resize((8, 8))]
    chains = [
        photos.shuffle().shard(1, 2).map(T.Pipeline(small, max_pixels=10**6)).batch(2).at_epoch(1),
        photos.take(2).sample([1, 2], 3).limit(2).repeat(2),
        photos.balance(2).select(["image", "label"]).rename({"label": "kind"}),
        photos.skip(1).subset([0, 3]).concat(photos).cache(10**6),
        photos.split([0.5, 0.5], stratify="label")[1],
        photos.select(["label"]).zip(ds.Tar("shard.tar").select(["text"])),
        coco.map(T.Decode()).combine(T.Mosaic(16), 4),
        coco.instances(),
        coco.tiles(8),
        photos.shuffle(window=4, lanes=2).group(T.Letterbox(16, stride=8), 2).batch(2),
        ds.mix([photos, photos.shuffle(window=4)], [1, 3], 6).shard(0, 2),
        ds.Parquet("rows.parquet", label="kind", columns=["caption"]),
        ds.HuggingFace("photos", "train"),
        ds.Labelme("images"),
        ds.MaskFolder("images", "masks"),
        ds.Table("table.csv"),
        ds.Voc("voc"),
        ds.Yolo("data.yaml"),
        *(ds.Cifar10("cifar10"), ds.Cifar100("cifar100"), ds.Mnist("mnist")),
    ]
    documents = [saved(chain) for chain in chains]
    steps = {holder[key] for holder, key in slots(documents) if key == "step"}
    assert steps >= ds.Dataset.class_registry.keys() - {"filter"}
    check("datasets", 200, [(document,) for document in documents])


def test_mindspore(tmp_path, monkeypatch):
    write_datasets(tmp_path)
    monkeypatch.chdir(tmp_path)
    ops = [
        python("Compose", transforms=[python("Decode", to_pil=True), python("FiveCrop", size=4)]),
        native("Pad", padding=[1, 2, 3, 4], fill_value=[1, 2, 3], padding_mode=0),
        native("Fill", data=[3], shape=[], type="int64"),
    ]
    graph = stage("Batch", mapped(images(), ops[1:]), batch_size=2, drop_remainder=True)
    documents = [ops, graph]
    if SHARED.is_dir():
        written = json.loads((SHARED / "mindspore/ops.json").read_text())["ops"]
        documents += [case["operations"] for case in written if case.get("operations")]
        graphs = sorted(SHARED.glob("mindspore/pipelines/*"))
        documents += [json.loads(path.read_text()) for path in graphs] * 5
    check("MindSpore", 300, [(document,) for document in documents])


def node(name, **params):
    return {"__class_fullname__": name, **params}


SIZE = {"height": 9, "width": 8}
ALBUMENTATIONS = {
    **dict.fromkeys(["CenterCrop", "RandomCrop"], SIZE | {"pad_if_needed": True, "fill": 1}),
    "Affine": {"scale": {"x": [1, 2]}, "translate_px": 2, "shear": 5, "rotate": [0, 9]},
    "Blur": {"blur_limit": [3, 5]},
    "CLAHE": {"clip_limit": 2, "tile_grid_size": [2, 2]},
    "CoarseDropout": {"num_holes_range": [1, 2], "hole_height_range": [0.1, 0.2], "fill": 0},
    "Crop": {"x_min": 1, "x_max": 9, "y_max": 9},
    "GaussianBlur": {"blur_limit": [0, 5], "sigma_limit": [0.5, 1]},
    "LongestMaxSize": {"max_size": [9, 8]},
    "Normalize": {"mean": [0.5], "std": 0.5, "max_pixel_value": 255},
    "PadIfNeeded": {"min_height": 30, "min_width": None, "pad_width_divisor": 8},
    "Posterize": {"num_bits": [2, 4]},
    "RandomGamma": {"gamma_limit": [80, 120]},
    "RandomResizedCrop": {"size": [9, 8], "scale": [0.5, 1], "ratio": [1, 2]},
    "Resize": SIZE | {"interpolation": 1},
    "ShiftScaleRotate": {"shift_limit": 0.1, "scale_limit": 0.1, "border_mode": 4},
    "SmallestMaxSize": {"max_size_hw": [9, 8]},
    "Solarize": {"threshold_range": [0.4, 0.41]},
    "ToFloat": {"max_value": 255},
}


@pytest.mark.parametrize(("write", "rounds"), [(json.dumps, 300), (yaml.safe_dump, 50)])
def test_albumentations(write, rounds):
    steps = [node(name, p=1, **ALBUMENTATIONS.get(name, {})) for name in TRANSFORMS]
    flips = [node("HorizontalFlip", p=0.5), node("VerticalFlip", p=0.5)]
    steps += [node(name, transforms=flips, p=1) for name in ("OneOf", "OneOrOther", "Sequential")]
    steps += [node(name, transforms=flips, n=2, replace=True) for name in ("SomeOf", "RandomOrder")]
    targets = {
        "bbox_params": {"format": "coco", "label_fields": ["names"], "min_area": 1, "clip": True},
        "keypoint_params": {"format": "xy", "remove_invisible": True},
        "additional_targets": {"right": "image"},
    }
    sample = {"image": IMAGE, "bboxes": [[1, 2, 9, 9]], "names": ["a"], "keypoints": [[3, 4]]}
    cases = [({"transform": node("Compose", transforms=[step])}, IMAGE) for step in steps]
    cases += [({"transform": node("Compose", transforms=flips, **targets)}, sample)] * 9
    check(f"Albumentations by {write.__name__}", rounds, cases, write)


def test_hugging_face_and_timm():
    values = {"rescale_factor": 0.004, "image_mean": [0.5] * 3, "image_std": 0.5, "resample": 2}
    sizes = {
        "ViT": {"size": {"max_height": 9, "max_width": 8}, "do_pad": True, "pad_size": 12},
        "CLIP": {"size": 9, "crop_size": SIZE, "do_convert_rgb": True, "use_square_size": False},
        "ConvNext": {"size": {"shortest_edge": 9}, "crop_pct": 0.9},
        "Detr": {"size": 9, "max_size": 12, "pad_and_return_pixel_mask": True},
        "Segformer": {"size": [9, 8], "do_reduce_labels": True},
    }
    configs = [{"image_processor_type": f"{k}ImageProcessor", **sizes[k], **values} for k in sizes]
    timm = {"input_size": [3, 9, 8], "crop_pct": 0.9, "mean": [0.5] * 3, "std": [0.5] * 3}
    configs += [
        {
            "pretrained_cfg": timm | {"crop_mode": mode, "fixed_input_size": True},
            "model_args": {"img_size": 8, "in_chans": 3},
        }
        for mode in ("center", "squash", "border")
    ]
    check("Hugging Face and timm", 100, [(config, encode(IMAGE)) for config in configs])


@pytest.mark.heavy
def test_torchvision():
    v2 = pytest.importorskip("torchvision.transforms.v2")
    transforms = [
        *(v2.Resize(9), v2.RandomCrop(9, 1), v2.RandomResizedCrop(9), v2.Pad(1, {"others": 1})),
        *(v2.RandomAffine(9, (0.1, 0.1), (1, 2), 5), v2.ElasticTransform(), v2.GaussianBlur(3)),
        *(v2.ColorJitter(0.1, 0.1, 0.1, 0.1), v2.RandAugment(), v2.AugMix(), v2.RandomErasing()),
        *(v2.Normalize([0.5], [0.5]), v2.RandomApply([v2.RandomInvert()]), v2.RandomIoUCrop()),
        *(v2.RandomChoice([v2.FiveCrop(4)]), v2.MixUp(num_classes=3), v2.SanitizeBoundingBoxes()),
    ]

    def make(rng):
        transform = copy.copy(rng.choice(transforms))
        public = {key: value for key, value in vars(transform).items() if key[0] != "_"}
        lists = {key: list(value) for key, value in public.items() if isinstance(value, tuple)}
        vars(transform).update(mutated(public | lists, rng))
        return [transform]

    outcomes = fuzz("torchvision", 300, make, lambda c: outcome(c, load=from_torchvision))
    assert outcomes.keys() >= {"refused", "ran"}
