"""The jobs, and pixelmill's chain for each. `staging.stage` makes the folder that a job reads.

The peers import this too, in environments without pixelmill.
"""

from pathlib import Path

import numpy as np

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BYTE_MEAN, BYTE_STD = [255 * value for value in MEAN], [255 * value for value in STD]

# The side of the images of each job that has boxes or masks.
ANNOTATED = {"detection": 640, "segmentation": 512, "imported": 512, "kaggle": 512, "mosaic": 640}
# Each job's batch size.
BATCH = {
    **dict.fromkeys(["train", "eval", "augment", "cached", "large"], 50),
    **dict.fromkeys(["timm", "simclr", "png", "flip_first"], 50),
    **dict.fromkeys(ANNOTATED, 16),
    "cifar": 250,
}
# These resize and take the centre. The other jobs on photos take a random resized crop and flip.
EVALUATION = ("eval", "large")


def small_images():
    return np.random.default_rng(0).integers(0, 256, (10_000, 32, 32, 3), np.uint8)


def annotated_columns(job, folder):
    """Return the columns that `staging.annotate` has staged."""
    photos = sorted(Path(folder).glob("all/*"))
    if job in ("segmentation", "imported", "kaggle"):
        return {"image": photos, "mask": [Path(folder, "masks", f"{p.stem}.png") for p in photos]}
    boxes = np.load(Path(folder, "boxes.npy"))
    return {"image": photos, "boxes": list(boxes), "labels": [np.arange(len(b)) for b in boxes]}


def timm_transform():
    from timm.data import create_transform

    policy = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
    return create_transform(224, is_training=True, interpolation="bicubic", **policy)


def _node(name, p, *transforms, **settings):
    inner = {"transforms": list(transforms)} if transforms else {}
    return {"__class_fullname__": name, "p": p, **inner, **settings}


def _kaggle_steps():
    """Return a chain of the kind that wins segmentation contests. Half the images are distorted."""
    distortions = [
        _node("ElasticTransform", 0.5, alpha=120, sigma=6),
        _node("GridDistortion", 0.5),
        _node("OpticalDistortion", 0.5, distort_limit=0.5),
    ]
    colours = [_node(name, 0.5) for name in ("RandomBrightnessContrast", "HueSaturationValue")]
    return [
        _node("Resize", 1, height=512, width=512),
        *(_node(name, 0.5) for name in ("HorizontalFlip", "VerticalFlip", "RandomRotate90")),
        _node("ShiftScaleRotate", 0.5, scale_limit=0.2, rotate_limit=30, border_mode=4),
        _node("OneOf", 0.5, *distortions),
        _node("OneOf", 0.5, *colours),
        _node("CoarseDropout", 0.3, num_holes_range=(1, 8), fill_mask=0),
        _node("Normalize", 1),
        _node("ToTensorV2", 1),
    ]


def albumentations_config(job):
    """Return the job "imported" or "kaggle", as `A.to_dict` writes it."""
    if job == "kaggle":
        return {"transform": _node("Compose", 1, *_kaggle_steps())}
    steps = {
        "Resize": {"height": 512, "width": 512, "p": 1},
        "HorizontalFlip": {"p": 0.5},
        "Affine": {
            "scale": (0.9, 1.1),
            "rotate": (-15, 15),
            "translate_percent": (-0.1, 0.1),
            "p": 1,
        },
        "RandomBrightnessContrast": {"p": 1},
        "Normalize": {"p": 1},
        "ToTensorV2": {"p": 1},
    }
    listed = [{"__class_fullname__": name, **settings} for name, settings in steps.items()]
    return {"transform": {"__class_fullname__": "Compose", "transforms": listed}}


def simclr_view(T):
    """Return the ops of one view, from pixelmill's module or torchvision's."""
    return [
        T.RandomResizedCrop(224),
        T.RandomHorizontalFlip(),
        T.RandomApply([T.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
        T.RandomGrayscale(0.2),
        T.RandomApply([T.GaussianBlur(23)], 0.5),
    ]


def pipeline(job):
    """Return what a job maps over `source(job, folder)`."""
    from pixelmill import serialization
    from pixelmill import transforms as T

    if job == "timm":
        return serialization.from_torchvision(timm_transform())
    if job in ("imported", "kaggle"):
        return serialization.from_albumentations(albumentations_config(job))
    decode, flip = T.Decode(draft=job == "large"), T.RandomHorizontalFlip()
    crop = T.RandomResizedCrop(ANNOTATED.get(job, 224))
    if job == "mosaic":
        zoom = T.RandomAffine(0, scale=(0.5, 1.5), interpolation="bilinear", fill=114)
        return T.Pipeline([zoom, T.CenterCrop(640), T.RandomHsvShift(), flip, T.HWC2CHW()])
    view = T.Pipeline(simclr_view(T))
    ops = {
        **{name: [decode, crop, flip] for name in ("train", "png", "segmentation")},
        **{name: [decode, T.Resize(256), T.CenterCrop(224)] for name in EVALUATION},
        "augment": [decode, crop, flip, T.RandAugment()],
        "cached": [crop, flip],
        "cifar": [T.RandomCrop(32, padding=4), flip],
        "simclr": [decode, T.Views({"image": view, "other": view})],
        "flip_first": [decode, flip, crop],
        "detection": [decode, flip, T.ColorJitter(0.2, 0.2), crop, T.SanitizeBoundingBoxes()],
    }
    return T.Pipeline([*ops[job], T.Normalize(BYTE_MEAN, BYTE_STD), T.HWC2CHW()])


def source(job, folder):
    """Return a job's shuffled samples."""
    from pixelmill import dataset as ds
    from pixelmill import transforms as T

    if job == "cifar":
        images = small_images()
        return ds.Arrays(image=images, label=np.zeros(len(images), np.int64)).shuffle()
    data = (
        ds.Arrays(**annotated_columns(job, folder)) if job in ANNOTATED else ds.ImageFolder(folder)
    )
    if job == "mosaic":
        return data.shuffle().map(T.Decode()).combine(T.Mosaic(1280, fill=114), 4)
    return (data.map(T.Decode()).cache() if job == "cached" else data).shuffle()


def batches(job, folder, size=None):
    """Return a job's whole dataset, by default with the batch size that the peers have."""
    return source(job, folder).map(pipeline(job)).batch(size or BATCH[job])
