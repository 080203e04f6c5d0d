"""The jobs, as each library runs them.

A contender is a function of a job, an image folder and a worker count. It returns a function that
runs one epoch and counts its images. Each is imported in its own environment.
"""

import os
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BYTE_MEAN, BYTE_STD = [255 * value for value in MEAN], [255 * value for value in STD]
PHOTO_BATCH, CIFAR_BATCH = 50, 250
# These resize and take the centre. The other jobs on photos take a random resized crop and flip.
EVALUATION = ("eval", "large")

SCRATCH = tempfile.TemporaryDirectory()


def small_images():
    return np.random.default_rng(0).integers(0, 256, (10_000, 32, 32, 3), np.uint8)


def pixelmill_data(job, folder):
    from pixelmill import dataset as ds
    from pixelmill import transforms as T

    finish = [T.Normalize(BYTE_MEAN, BYTE_STD), T.HWC2CHW()]
    if job == "cifar":
        images = small_images()
        source = ds.Arrays(image=images, label=np.zeros(len(images), np.int64))
        ops = [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip(), *finish]
        return source.shuffle().map(ops).batch(CIFAR_BATCH)
    source, ops = ds.ImageFolder(folder), [T.Decode(draft=job == "large")]
    if job == "cached":
        source, ops = source.map(ops).cache(), []
    if job in EVALUATION:
        ops += [T.Resize(256), T.CenterCrop(224)]
    else:
        ops += [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
    if job == "augment":
        ops.append(T.RandAugment())
    return source.shuffle().map(ops + finish).batch(PHOTO_BATCH)


def pixelmill(job, folder, workers, **options):
    from pixelmill import dataset as ds

    loader = ds.Loader(pixelmill_data(job, folder), workers, **options)
    return lambda: sum(len(batch["image"]) for batch in loader)


def pixelmill_first_epoch(job, folder, workers):
    return lambda: pixelmill(job, folder, workers)()


def pixelmill_no_index(job, folder, workers):
    return pixelmill(job, folder, workers, index_bytes=0)


def pixelmill_half_index(job, folder, workers):
    # An entry takes about 2.5% of its file's size.
    size = sum(path.stat().st_size for path in Path(folder).glob("*/*"))
    return pixelmill(job, folder, workers, index_bytes=size // 80)


def pixelmill_one_worker(job, folder, workers):
    return pixelmill(job, folder, 1)


def mindspore(job, folder, workers):
    from mindspore import dataset
    from mindspore.dataset import vision

    dataset.config.set_num_parallel_workers(workers)
    if job == "cifar":
        # Its native reader takes the published layout: a label byte, then three planes.
        images = small_images()
        records = np.zeros((len(images), 1 + images[0].size), np.uint8)
        records[:, 1:] = np.moveaxis(images, 3, 1).reshape(len(images), -1)
        records.tofile(Path(SCRATCH.name, "data_batch_1.bin"))
        source = dataset.Cifar10Dataset(SCRATCH.name, usage="train", shuffle=True)
        ops = [vision.RandomCrop(32, padding=4), vision.RandomHorizontalFlip()]
    else:
        source = dataset.ImageFolderDataset(folder, num_parallel_workers=1, shuffle=True)
        ops = [vision.RandomCropDecodeResize(224), vision.RandomHorizontalFlip()]
        if job in EVALUATION:
            ops = [vision.Decode(), vision.Resize(256), vision.CenterCrop(224)]
        if job == "augment":
            ops.append(vision.RandAugment())
    ops += [vision.Normalize(BYTE_MEAN, BYTE_STD), vision.HWC2CHW()]
    batches = source.map(ops, "image").batch(CIFAR_BATCH if job == "cifar" else PHOTO_BATCH)
    iterator = batches.create_tuple_iterator(output_numpy=True, do_copy=False)
    return lambda: sum(len(row[0]) for row in iterator)


def turboloader(job, folder, workers):
    import turboloader as turbo

    archive = str(Path(SCRATCH.name, "photos.tar"))
    with tarfile.open(archive, "w", format=tarfile.USTAR_FORMAT) as tar:
        for path in sorted(Path(folder).glob("*/*")):
            tar.add(path, f"{path.stem}.jpg")
    options = {"train_aug": True, "antialias": True, "shuffle": True, "output_format": "numpy_chw"}
    loader = turbo.DataLoader(
        archive,
        batch_size=PHOTO_BATCH,
        num_workers=workers,
        image_size=224,
        transform=turbo.ImageNetNormalize(),
        **options,
    )
    return lambda: sum(len(batch[0]) for batch in loader)


def _through_torch(folder, workers, read, transform):
    import torch
    from torchvision.datasets import ImageFolder

    torch.set_num_threads(1)
    photos = ImageFolder(folder, transform, loader=read)
    loader = torch.utils.data.DataLoader(
        photos, PHOTO_BATCH, shuffle=True, num_workers=workers, persistent_workers=True
    )
    return lambda: sum(len(batch[0]) for batch in loader)


def torchvision(job, folder, workers):
    import torch
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    ops = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    if job in EVALUATION:
        ops = [v2.Resize(256), v2.CenterCrop(224)]
    if job == "augment":
        ops.append(v2.RandAugment())
    ops += [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
    return _through_torch(folder, workers, lambda path: decode_image(path, "RGB"), v2.Compose(ops))


def albumentations(job, folder, workers):
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as A
    import cv2

    cv2.setNumThreads(0)
    ops = [A.RandomResizedCrop((224, 224)), A.HorizontalFlip()]
    if job in EVALUATION:
        ops = [A.SmallestMaxSize(256), A.CenterCrop(224, 224)]
    compose = A.Compose([*ops, A.Normalize(MEAN, STD), A.ToTensorV2()])
    read = partial(cv2.imread, flags=cv2.IMREAD_COLOR_RGB)
    return _through_torch(folder, workers, read, lambda pixels: compose(image=pixels)["image"])


def dali(job, folder, workers):
    from nvidia.dali import Pipeline, fn, types

    with Pipeline(PHOTO_BATCH, workers, device_id=None) as pipeline:
        files, labels = fn.readers.file(file_root=folder, shuffle_after_epoch=True, name="photos")
        if job in EVALUATION:
            images, flip = fn.resize(fn.decoders.image(files), resize_shorter=256), 0
        else:
            crops = fn.decoders.image_random_crop(files)
            images, flip = fn.resize(crops, resize_x=224, resize_y=224), fn.random.coin_flip()
        options = {"crop": (224, 224), "mean": BYTE_MEAN, "std": BYTE_STD, "dtype": types.FLOAT}
        pipeline.set_outputs(fn.crop_mirror_normalize(images, mirror=flip, **options), labels)
    pipeline.build()
    steps = pipeline.epoch_size("photos") // PHOTO_BATCH
    return lambda: sum(len(pipeline.run()[0]) for _ in range(steps))
