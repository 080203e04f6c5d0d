"""The jobs, as each library runs them.

A contender is a function of a job, an image folder and a worker count. It returns a function that
runs one epoch and counts its images. Each is imported in its own environment.
"""

import tarfile
import tempfile
from pathlib import Path

import numpy as np

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BYTE_MEAN, BYTE_STD = [255 * value for value in MEAN], [255 * value for value in STD]
PHOTO_BATCH, CIFAR_BATCH = 50, 250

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
    ops = {
        "train": [T.Decode(), T.RandomResizedCrop(224), T.RandomHorizontalFlip()],
        "eval": [T.Decode(), T.Resize(256), T.CenterCrop(224)],
    }[job]
    return ds.ImageFolder(folder).shuffle().map(ops + finish).batch(PHOTO_BATCH)


def pixelmill(job, folder, workers):
    from pixelmill import dataset as ds

    loader = ds.Loader(pixelmill_data(job, folder), workers)
    return lambda: sum(len(batch["image"]) for batch in loader)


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
        if job == "eval":
            ops = [vision.Decode(), vision.Resize(256), vision.CenterCrop(224)]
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
    if job == "eval":
        ops = [v2.Resize(256), v2.CenterCrop(224)]
    ops += [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
    return _through_torch(folder, workers, lambda path: decode_image(path, "RGB"), v2.Compose(ops))
