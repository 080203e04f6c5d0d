"""The jobs with boxes or masks, as each peer runs them."""

import os
import random
from collections import deque

import numpy as np
from recipes import ANNOTATED, BATCH, MEAN, STD, albumentations_config, annotated_columns


def _through_torch(job, folder, workers, prepare):
    import torch

    columns = annotated_columns(job, folder)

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
        Samples(),
        BATCH[job],
        True,
        num_workers=workers,
        collate_fn=collate,
        persistent_workers=True,
    )
    return lambda: sum(len(batch["image"]) for batch in loader)


def albumentations(job, folder, workers):
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as A
    import cv2
    from PIL import Image

    cv2.setNumThreads(0)
    crop, flip = A.RandomResizedCrop((ANNOTATED[job], ANNOTATED[job])), A.HorizontalFlip()
    finish = [A.Normalize(MEAN, STD), A.ToTensorV2()]
    recipe = A.Compose([crop, flip, *finish])
    if job == "detection":
        boxes = A.BboxParams("pascal_voc", ["labels"], min_width=1, min_height=1)
        recipe = A.Compose([flip, A.RandomBrightnessContrast(p=1), crop, *finish], boxes)
    if job in ("imported", "kaggle"):
        recipe = A.from_dict(albumentations_config(job))

    def prepare(sample):
        image = cv2.imread(str(sample["image"]), cv2.IMREAD_COLOR_RGB)
        if "mask" in sample:
            return recipe(image=image, mask=np.asarray(Image.open(sample["mask"])))
        out = recipe(image=image, bboxes=sample["boxes"], labels=sample["labels"])
        return out | {"boxes": out["bboxes"]}

    return _through_torch(job, folder, workers, prepare)


def torchvision(job, folder, workers):
    import torch
    from torchvision import tv_tensors
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    crop, flip = v2.RandomResizedCrop(ANNOTATED[job]), v2.RandomHorizontalFlip()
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

    return _through_torch(job, folder, workers, prepare)


def opencv(job, folder, workers):
    """A mosaic as YOLO's trainers make it, but of the pixels alone.

    Like them, it decodes one file for a sample, and takes the other three from the latest ones.
    """
    import cv2

    cv2.setNumThreads(0)
    side, latest = ANNOTATED[job], deque(maxlen=64)
    levels, grey = np.arange(256, dtype=np.uint8), (114, 114, 114)

    def prepare(sample):
        photo = cv2.imread(str(sample["image"]), cv2.IMREAD_COLOR_RGB)
        size = [max(length * side // max(photo.shape[:2]), 1) for length in photo.shape[1::-1]]
        latest.append(cv2.resize(photo, size))
        sheet = np.full((2 * side, 2 * side, 3), grey[0], np.uint8)
        corners = [(top, left) for top in (0, side) for left in (0, side)]
        tiles = [latest[-1], *random.choices(latest, k=3)]
        for (top, left), tile in zip(corners, tiles, strict=True):
            sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
        zoom = cv2.getRotationMatrix2D((side, side), 0, random.uniform(0.5, 1.5))
        zoom[:, 2] -= side / 2
        image = cv2.warpAffine(sheet, zoom, (side, side), borderValue=grey)
        shifted = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), levels)
        image = cv2.cvtColor(shifted, cv2.COLOR_HSV2RGB)[:, :: random.choice([1, -1])]
        return sample | {"image": image.transpose(2, 0, 1).copy()}

    return _through_torch(job, folder, workers, prepare)
