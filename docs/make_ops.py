"""Writes docs/ops.md and its pictures from the registry: `python docs/make_ops.py`.

A new op appears by itself. Its picture shows it with its defaults or, if it needs arguments, as in
its first case in tests/op_cases. Add it to `EXAMPLES` to choose others.
"""

import contextlib
import dataclasses
import importlib.util
import inspect
import pkgutil
import re
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.transforms.core.config import call_text

DOCS = Path(__file__).parent
PAGE, PICTURES = DOCS / "ops.md", DOCS / "pictures" / "ops"
HEIGHT, WIDTH, GAP, DRAWS = 72, 96, 6, 4

INTRODUCTION = """\
# Ops

<!-- Written by docs/make_ops.py. Change the docstrings, and run it again. -->

Every op is in `pixelmill.transforms`, imported as `T`. To add one, see
[Writing your own op](own-ops.md). `help(T.Resize)` shows the same text. Each picture shows the
input, then what the op makes of it: several draws, if it is random.
"""

IMPORTED = """\
## Steps that importers add

An imported pipeline may hold these, to give another library's results. They save and load like any
op, but are not in `T`: do not make them yourself.
"""

OPS = [
    cls for cls in T.Operation.class_registry.values() if cls.__module__.startswith("pixelmill.")
]
# Each heading, with the modules whose ops it lists.
FAMILIES = {
    "Decoding, dtypes and layouts": "decode layout convert",
    "Normalising": "normalize",
    "Resizing": "resize fit buckets",
    "Cropping and padding": "crop safe_crops crop_to_box pad multicrop",
    "Patches and tiles": "patches tiles",
    "Flips and warps": "flip warp distort lens",
    "Tone and contrast": "tone contrast",
    "Colour and channels": "color channels",
    "Blur, sharpness and noise": "blur sharpness noise",
    "Erasing": "erase",
    "Policies": "policies timm_policy",
    "Mixing samples": "mixing mosaic overlay",
    "Boxes and geometry": "boxes keep_geometry",
    "Masks and polygons": "masks outlines",
    "Chains and choices": "pipeline containers schedule",
    "Arrays and labels": "arithmetic arrays labels",
    "Tensors and devices": "device",
}

BOXES = np.float32([[8, 16, 46, 60], [70, 6, 88, 24]])  # the house and the sun
CORNERS = [(0, 0), (WIDTH, 0), (WIDTH, HEIGHT), (0, HEIGHT)]
NEEDS_OPENCV = ["RandomHsvShift"]  # without it, the old picture stays
SOME_OPS = [T.Invert(), T.HorizontalFlip(), T.Rotate(20)]
# Arguments that show an op well on the small test card. None means that a picture would not help.
EXAMPLES: dict[str, dict | None] = {
    **dict.fromkeys(["Concatenate", "Fill", "Mask", "PadEnd", "Pipeline", "Lambda"]),
    "AdjustBrightness": {"brightness_factor": 1.4},
    "AdjustContrast": {"contrast_factor": 1.8},
    "AdjustGamma": {"gamma": 2},
    "AdjustHue": {"hue_factor": 0.2},
    "AdjustSaturation": {"saturation_factor": 2},
    "AdjustSharpness": {"sharpness_factor": 5},
    "Affine": {"degrees": 10, "translate": (8, 0), "scale": 0.8, "shear": 15},
    "BoundingBoxAugment": {"transform": T.Invert(), "p": 0.5},
    "CLAHE": {"tile_grid_size": (2, 2)},
    "CenterCrop": {"size": 48},
    "ColorJitter": {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1},
    "Crop": {"coordinates": (12, 4), "size": (52, 46)},
    "CropAndPad": {"percent": (-0.2, 0.2)},
    "CutPatches": None,
    "CutTiles": {"size": 36, "canvases": [(72, 72)], "thumbnail": "last"},
    "CutOut": {"length": 20, "num_patches": 3},
    "ElasticTransform": {"alpha": 150},
    "Erase": {"top": 10, "left": 30, "height": 30, "width": 40},
    "FiveCrop": {"size": 48},
    "GaussianBlur": {"kernel_size": 9},
    "JPEG": {"quality": (3, 20)},
    "Letterbox": {"size": 72, "fill": 114},
    "MedianBlur": {"kernel_size": 7},
    "Mosaic": {"size": 96},
    "Pad": {"padding": (20, 8), "padding_mode": "reflect"},
    "PadToSize": {"size": (80, 120)},
    "Perspective": {"start_points": CORNERS, "end_points": [(15, 10), (85, 0), (96, 72), (5, 55)]},
    "Posterize": {"bits": 2},
    "RandomAdjustSharpness": {"sharpness_factor": 5},
    "RandomAffine": {"degrees": 20, "translate": (0.1, 0.1), "scale": (0.7, 1.2), "shear": 10},
    "RandomApply": {"transforms": SOME_OPS},
    "RandomChoice": {"transforms": SOME_OPS},
    "RandomCrop": {"size": 56, "padding": 8},
    "RandomLighting": {"alpha": 1},
    "RandomOrder": {"transforms": SOME_OPS},
    "RandomPosterize": {"bits": (1, 4)},
    "RandomResize": {"min_size": 32, "max_size": 72},
    "RandomResizedCrop": {"size": 72},
    "RandomRotation": {"degrees": 30},
    "RandomSelectSubpolicy": {"policy": [[(op, 0.6) for op in SOME_OPS[:2]], [(SOME_OPS[2], 1)]]},
    "RandomShortestSize": {"min_size": [32, 48, 64]},
    "RandomSolarize": {"threshold": 128},
    "RandomWarp": {"size": 72, "degrees": 10, "perspective": 0.004, "fill": 114},
    "RandomZoomOut": {"side_range": (1, 1.5)},
    "Resize": {"size": (48, 120)},
    "ResizeToBucket": {"area": 64 * 64, "step": 32},
    "ResizeToPatchBudget": {"patch_size": 16, "max_patches": 12},
    "ResizedCrop": {"top": 14, "left": 4, "height": 48, "width": 48, "size": (72, 72)},
    "Rotate": {"degrees": 20},
    "ScaleJitter": {"target_size": (72, 96), "scale_range": (0.3, 1.2)},
    "Slice": {"slices": [slice(8, 64), slice(None, None, -2)]},
    "SlicePatches": {"num_height": 2, "num_width": 2},
    "Solarize": {"threshold": 128},
    "TenCrop": {"size": 40},
    "UniformAugment": {"transforms": SOME_OPS},
    "Views": {"views": {"global": T.RandomResizedCrop(72), "local": T.RandomCrop(32)}},
}


def draw_card() -> np.ndarray:
    """Draw a scene with smooth and sharp parts, dull and vivid colours, and no symmetry."""
    scale = 4
    sky = np.linspace((70, 110, 190), (205, 205, 190), HEIGHT * scale)[:, None]
    image = Image.fromarray(np.repeat(sky, WIDTH * scale, 1).astype(np.uint8))
    pen = ImageDraw.Draw(image)

    def shape(draw, colour, *points):
        draw([scale * value for value in points], fill=colour)

    shape(pen.ellipse, (225, 200, 70), 70, 6, 88, 24)
    shape(pen.polygon, (110, 105, 135), 40, 52, 66, 26, 96, 52)
    shape(pen.rectangle, (70, 135, 70), 0, 52, 96, 72)
    shape(pen.rectangle, (215, 195, 165), 12, 34, 42, 60)
    shape(pen.polygon, (185, 60, 50), 8, 34, 27, 16, 46, 34)
    shape(pen.rectangle, (85, 55, 40), 17, 44, 25, 60)
    shape(pen.rectangle, (50, 90, 150), 30, 40, 38, 48)
    for x in range(52, 94, 5):
        shape(pen.rectangle, (220, 220, 215), x, 54, x + 1.5, 66)
    return np.asarray(image.reduce(scale))


def families() -> dict[str, list[type]]:
    """Return the exported ops under their headings, in the order in which they are written."""
    homes = defaultdict(list)
    for cls in OPS:
        if cls.name in T.__all__:
            homes[cls.__module__.rpartition(".")[2]].append(cls)
    found = {
        heading: [cls for module in modules.split() for cls in homes.pop(module)]
        for heading, modules in FAMILIES.items()
    }
    if homes:
        raise SystemExit(f"add the modules {list(homes)} to FAMILIES in docs/make_ops.py")
    return found


def signature(cls: type) -> str:
    """Return how an op is called, without annotations."""
    return textwrap.fill(f"T.{cls.name}{inspect.signature(cls)}", 96, subsequent_indent="    ")


def description(cls: type) -> str:
    """Return an op's docstring as Markdown, with its arguments as a list."""
    text, *rest = re.split(r"^(Args|Returns|Example):\n", inspect.getdoc(cls), flags=re.MULTILINE)
    parts = [text.strip()]
    for title, body in zip(rest[::2], map(textwrap.dedent, rest[1::2]), strict=True):
        if title == "Args":
            listed = re.sub(r"^(\**\w+):", r"- `\1`:", body.strip(), flags=re.MULTILINE)
            parts.append(listed.replace("\n    ", "\n  "))
        elif title == "Example":
            parts.append(f"```{'pycon' if '>>>' in body else 'py'}\n{body.strip()}\n```")
        else:
            parts.append(f"{title}: {body.strip()}")
    return "\n\n".join(parts)


def example(cls: type) -> T.Operation | None:
    """Return the op that a picture shows."""
    if cls.name in EXAMPLES:
        return None if EXAMPLES[cls.name] is None else cls(**EXAMPLES[cls.name])
    if all(field.default is not dataclasses.MISSING for field in dataclasses.fields(cls)):
        return cls()
    sys.path.append(str(DOCS.parent / "tests"))
    modules = pkgutil.iter_modules(importlib.import_module("op_cases").__path__)
    cases = [case for m in modules for case in importlib.import_module(f"op_cases.{m.name}").CASES]
    ops = [case[0] if isinstance(case, tuple) else case for case in cases]
    return next((op for op in ops if type(op) is cls), None)


def results(op: T.Operation, card: np.ndarray, seed: int) -> list[np.ndarray]:
    """Return the byte images that an op makes of the card."""
    pair = ds.Arrays(image=np.stack([card, 255 - card[::-1]]), label=np.eye(2))
    ways = (
        lambda: pair.batch(2).map(op).at_epoch(seed)[0]["image"][0] if op.takes_batches else None,
        lambda: op(card, seed=seed),
        lambda: op(image=card, boxes=BOXES, seed=seed),
        lambda: pair.select("image").combine(op, 4).at_epoch(seed)[0],
    )
    made = None
    for way in ways:
        with contextlib.suppress(T.PixelmillError):  # it takes another kind of input
            made = way() if made is None else made
    arrays = made.values() if isinstance(made, dict) else [made]
    arrays = [a for a in arrays if isinstance(a, np.ndarray) and a.dtype == np.uint8 and a.ndim > 2]
    images = [image for array in arrays for image in array.reshape(-1, *array.shape[-3:])]
    return [image for image in images if image.shape[2] in (1, 3)]


def picture(op: T.Operation, card: np.ndarray) -> Image.Image | None:
    """Return the card beside an op's results, or None if they would show nothing."""
    different = {card.tobytes(): card}
    for seed in range(3 * DRAWS if op.is_random else 1):
        if len(different) <= DRAWS:
            different |= {image.tobytes(): image for image in results(op, card, seed)}
    images = list(different.values())
    if len(images) == 1:
        return None
    width = sum(image.shape[1] + GAP for image in images) + 2 * GAP
    sheet, left = Image.new("RGB", (width, max(map(len, images))), "white"), 0
    for image in images:
        sheet.paste(Image.fromarray(np.broadcast_to(image, (*image.shape[:2], 3))), (left, 0))
        left += image.shape[1] + (GAP if left else 3 * GAP)
    return sheet


def page() -> str:
    """Return the text of the page, with the pictures that exist."""
    index, sections = ["| Family | Ops |", "|---|---|"], []
    for heading, classes in families().items():
        links = ", ".join(f"[{cls.name}](#{cls.name.lower()})" for cls in classes)
        index.append(f"| {heading} | {links} |")
        sections.append(f"## Family: {heading}")
        for cls in classes:
            sections += [f"### {cls.name}", f"```text\n{signature(cls)}\n```", description(cls)]
            if (path := PICTURES / f"{cls.name}.webp").exists():
                link = path.relative_to(DOCS).as_posix()
                sections.append(f"![{cls.name}]({link})<br>`{call_text(example(cls), cls.name)}`")
    hidden = [cls for cls in OPS if cls.name not in T.__all__]
    rows = [f"| `{cls.name}` | {cls.__doc__.splitlines()[0]} |" for cls in hidden]
    sections += [IMPORTED.strip(), "\n".join(["| Step | Does |", "|---|---|", *rows])]
    return "\n\n".join([INTRODUCTION.strip(), "\n".join(index), *sections]) + "\n"


def main() -> None:
    """Make every picture anew, and then the page."""
    card = draw_card()
    ops = [example(cls) for classes in families().values() for cls in classes]
    sheets = {op.name: sheet for op in ops if op and (sheet := picture(op, card))}
    PICTURES.mkdir(parents=True, exist_ok=True)
    for old in PICTURES.glob("*.webp"):
        if old.stem not in NEEDS_OPENCV or importlib.util.find_spec("cv2"):
            old.unlink()
    for name, sheet in sheets.items():
        sheet.save(PICTURES / f"{name}.webp", quality=75, method=6)
    PAGE.write_text(page(), encoding="utf-8")


if __name__ == "__main__":
    main()
