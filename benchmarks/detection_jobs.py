"""The detection and segmentation recipes, as each library runs them."""

import os
from pathlib import Path

import numpy as np
from jobs import BYTE_MEAN, BYTE_STD, MEAN, STD

BATCH = 16
SIDE = {"detection": 640, "segmentation": 512}


def annotated(job, folder):
    """Return the columns that `staging.annotate` has staged."""
    photos = sorted(Path(folder).glob("all/*"))
    if job == "segmentation":
        return {"image": photos, "mask": [Path(folder, "masks", f"{p.stem}.png") for p in photos]}
    boxes = np.load(Path(folder, "boxes.npy"))
    return {"image": photos, "boxes": list(boxes), "labels": [np.arange(len(b)) for b in boxes]}


def pixelmill(job, columns, workers):
    from pixelmill import dataset as ds
    from pixelmill import transforms as T

    crop, flip = T.RandomResizedCrop(SIDE[job]), T.RandomHorizontalFlip()
    ops = [crop, flip]
    if job == "detection":
        ops = [flip, T.ColorJitter(0.2, 0.2), crop, T.SanitizeBoundingBoxes()]
    ops = [T.Decode(), *ops, T.Normalize(BYTE_MEAN, BYTE_STD), T.HWC2CHW()]
    loader = ds.Loader(ds.Arrays(**columns).shuffle().map(ops).batch(BATCH), workers)
    return lambda: sum(len(batch["image"]) for batch in loader)


def _through_torch(columns, workers, prepare):
    import torch

    class Samples(torch.utils.data.Dataset):
        def __len__(self):
            return len(columns["image"])

        def __getitem__(self, row):
            return prepare({name: column[row] for name, column in columns.items()})

    def collate(samples):
        batch = {name: [sample[name] for sample in samples] for name in columns}
        stacked = batch.keys() & {"image", "mask"}
        return batch | {name: torch.utils.data.default_collate(batch[name]) for name in stacked}

    torch.set_num_threads(1)
    loader = torch.utils.data.DataLoader(
        Samples(), BATCH, True, num_workers=workers, collate_fn=collate, persistent_workers=True
    )
    return lambda: sum(len(batch["image"]) for batch in loader)


def albumentations(job, columns, workers):
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as A
    import cv2
    from PIL import Image

    cv2.setNumThreads(0)
    crop, flip = A.RandomResizedCrop((SIDE[job], SIDE[job])), A.HorizontalFlip()
    finish = [A.Normalize(MEAN, STD), A.ToTensorV2()]
    recipe = A.Compose([crop, flip, *finish])
    if job == "detection":
        boxes = A.BboxParams("pascal_voc", ["labels"], min_width=1, min_height=1)
        recipe = A.Compose([flip, A.RandomBrightnessContrast(p=1), crop, *finish], boxes)

    def prepare(sample):
        image = cv2.imread(str(sample["image"]), cv2.IMREAD_COLOR_RGB)
        if job == "segmentation":
            return recipe(image=image, mask=np.asarray(Image.open(sample["mask"])))
        out = recipe(image=image, bboxes=sample["boxes"], labels=sample["labels"])
        return out | {"boxes": out["bboxes"]}

    return _through_torch(columns, workers, prepare)


def torchvision(job, columns, workers):
    import torch
    from torchvision import tv_tensors
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    crop, flip = v2.RandomResizedCrop(SIDE[job]), v2.RandomHorizontalFlip()
    ops = [crop, flip]
    if job == "detection":
        ops = [flip, v2.ColorJitter(0.2, 0.2), crop, v2.SanitizeBoundingBoxes()]
    to_float = v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True)
    recipe = v2.Compose([*ops, to_float, v2.Normalize(MEAN, STD, inplace=True)])

    def prepare(sample):
        image = tv_tensors.Image(decode_image(sample["image"], "RGB", apply_exif_orientation=True))
        if job == "segmentation":
            return recipe({"image": image, "mask": tv_tensors.Mask(decode_image(sample["mask"]))})
        boxes = tv_tensors.BoundingBoxes(
            sample["boxes"], format="XYXY", canvas_size=image.shape[1:]
        )
        out = recipe({"image": image, "boxes": boxes, "labels": torch.tensor(sample["labels"])})
        # Each tensor would cross between processes through a shared file of its own.
        return out | {"boxes": out["boxes"].numpy(), "labels": out["labels"].numpy()}

    return _through_torch(columns, workers, prepare)
