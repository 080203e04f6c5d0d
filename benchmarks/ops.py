"""Times each op that torchvision v2 also has, on a 224 x 224 byte image and one core.

    python benchmarks/ops.py [NAME ...] [--rounds 15]

torchvision gets the image both as a Pillow image and as a tensor. The three contenders take turns,
and each one's median is shown. A ratio above 1 means that pixelmill is faster.
"""

import argparse
import statistics
import time

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import v2

from pixelmill import transforms as T

SIDE = 224
ROUND_SECONDS = 0.01

# Both libraries get the same arguments. A `p` of 1 makes sure that there is work to time.
OPS = {
    "ColorJitter": {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1},
    "RandomPhotometricDistort": {"p": 1},
    "RandomChannelPermutation": {},
    "Grayscale": {},
    "RandomGrayscale": {"p": 1},
    "RGB": {},
    "RandomInvert": {"p": 1},
    "RandomPosterize": {"bits": 4, "p": 1},
    "RandomSolarize": {"threshold": 128, "p": 1},
    "RandomAutocontrast": {"p": 1},
    "RandomEqualize": {"p": 1},
    "RandomAdjustSharpness": {"sharpness_factor": 2, "p": 1},
    "GaussianBlur": {"kernel_size": 9},
    "GaussianNoise": {},
    "JPEG": {"quality": (50, 90)},
    "RandomErasing": {"p": 1},
    "ToDtype": {"dtype": torch.float32, "scale": True},
    "Resize": {"size": 160},
    "CenterCrop": {"size": 160},
    "RandomCrop": {"size": 224, "padding": 4},
    "RandomResizedCrop": {"size": 224},
    "Pad": {"padding": 8},
    "RandomHorizontalFlip": {"p": 1},
    "RandomVerticalFlip": {"p": 1},
    "RandomRotation": {"degrees": 30},
    "RandomAffine": {"degrees": 30, "translate": (0.1, 0.1), "scale": (0.8, 1.2), "shear": 10},
    "RandomPerspective": {"p": 1},
    "ElasticTransform": {},
    "RandomZoomOut": {"p": 1},
    "ScaleJitter": {"target_size": (224, 224)},
    "RandomShortestSize": {"min_size": [160, 256]},
    "RandomResize": {"min_size": 160, "max_size": 256},
    "FiveCrop": {"size": 160},
    "TenCrop": {"size": 160},
    "AutoAugment": {},
    "RandAugment": {},
    "TrivialAugmentWide": {},
    "AugMix": {},
}
# RGB has nothing to do on a colour image.
GREY_INPUT = {"RGB"}
# torchvision refuses a Pillow image, or passes it by.
TENSORS_ONLY = {"GaussianNoise", "ToDtype"}


def photo_like():
    rng = np.random.default_rng(0)
    smooth = Image.fromarray(rng.integers(0, 224, (8, 8, 3), np.uint8)).resize((SIDE, SIDE))
    return np.asarray(smooth) // 8 * 7 + rng.integers(0, 32, (SIDE, SIDE, 3), np.uint8)


def seconds_per_call(op, image):
    calls, start = 0, time.thread_time()
    while (spent := time.thread_time() - start) < ROUND_SECONDS:
        op(image)
        calls += 1
    return spent / calls


def race(name, rounds):
    """Return the median seconds of pixelmill, and of torchvision on each kind of input."""
    array = photo_like()
    array = array[..., :1].copy() if name in GREY_INPUT else array
    theirs = getattr(v2, name)(**OPS[name])
    contenders = {
        "pixelmill": (getattr(T, name)(**OPS[name]), array),
        "tensor": (theirs, torch.from_numpy(array).permute(2, 0, 1).contiguous()),
    }
    if name not in TENSORS_ONLY:
        contenders["Pillow"] = (theirs, Image.fromarray(array.squeeze()))
    times = {key: [] for key in contenders}
    for op, image in contenders.values():
        for _ in range(20):  # enough to compile the kernels of most of a policy's ops
            op(image)
    for _ in range(rounds):
        for key, (op, image) in contenders.items():
            times[key].append(seconds_per_call(op, image))
    return {key: statistics.median(values) for key, values in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help="ops to time; by default, all")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(OPS):
        parser.error(f"unknown ops {sorted(unknown)}; choose from {', '.join(OPS)}")
    torch.set_num_threads(1)

    print(
        f"{'microseconds':<26}{'pixelmill':>10}{'Pillow':>10}{'ratio':>8}{'tensor':>10}{'ratio':>8}"
    )
    slower = {"Pillow": [], "tensor": []}
    for name in arguments.names or OPS:
        if not hasattr(T, name):
            print(f"{name:<26}{'missing':>10}")
            continue
        times = race(name, arguments.rounds)
        line = f"{name:<26}{times['pixelmill'] * 1e6:>10.0f}"
        for kind, names in slower.items():
            if kind not in times:
                line += f"{'-':>10}{'-':>8}"
                continue
            ratio = times[kind] / times["pixelmill"]
            line += f"{times[kind] * 1e6:>10.0f}{ratio:>8.2f}"
            names += [name] * (ratio < 1)
        print(line, flush=True)
    for kind, names in slower.items():
        print(f"Slower than torchvision on a {kind} image: {', '.join(names) or 'none'}")


if __name__ == "__main__":
    main()
