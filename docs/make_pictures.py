"""Draws the guides' pictures with the ops that they explain: `python docs/make_pictures.py`."""

import numpy as np
from make_ops import BOXES, DOCS, draw_card
from PIL import Image, ImageDraw, ImageOps

from pixelmill import dataset as ds
from pixelmill import transforms as T

GAP, CAPTION = 10, 18
COLOURS = ["#ff2d55", "#ff9500", "#00e5ff", "#ffe600", "#b4ff00", "#000000"]
HOUSE = np.float32([[27, 16], [46, 34], [42, 34], [42, 60], [12, 60], [12, 34], [8, 34]])
ROLES = {"polygons": "polygons"}


def scene(height, width, hue=0.0):
    """Return the test card at a size, with a box for its house and its sun."""
    ops = [T.Resize((height, width), interpolation="bicubic"), T.AdjustHue(hue)]
    return T.Pipeline(ops)(image=draw_card(), boxes=BOXES)


def outlined(sample):
    """Return a sample's image with its boxes and polygons drawn on it."""
    image = Image.fromarray(sample["image"])
    pen = ImageDraw.Draw(image)
    for box in sample.get("boxes", []):
        pen.rectangle(box.tolist(), outline=COLOURS[0], width=2)
    for parts in sample.get("polygons", []):
        for part in parts:
            pen.polygon(part.ravel().tolist(), outline=COLOURS[2], width=2)
    return image


def grid(images, columns):
    """Return images of one size in rows."""
    width, height = (side + GAP // 2 for side in images[0].size)
    sheet = Image.new("RGB", (columns * width, len(images) // columns * height), "white")
    for n, image in enumerate(images):
        sheet.paste(image, (n % columns * width, n // columns * height))
    return sheet


def save(name, panels):
    """Save images side by side, each under its caption."""
    width = sum(image.width + 2 * GAP for image in panels.values())
    height = max(image.height for image in panels.values()) + CAPTION + 2 * GAP
    sheet, left = Image.new("RGB", (width, height), "white"), GAP
    for caption, image in panels.items():
        ImageDraw.Draw(sheet).text((left, GAP), caption, "black", font_size=13)
        sheet.paste(image, (left, GAP + CAPTION))
        left += image.width + 2 * GAP
    sheet.save(DOCS / "pictures" / f"{name}.webp", quality=80, method=6)


def polygons():
    """Show a box and a polygon under a rotation."""
    house = {"image": draw_card(), "boxes": BOXES[:1], "polygons": [[HOUSE]]}
    ops = [T.Resize((168, 224), interpolation="bicubic"), T.Rotate(30, fill=114), T.FitBoxes()]
    captions = ["Input", "Rotate(30): the box grows", "FitBoxes(): tight again"]
    results = [T.Pipeline(ops[:count], roles=ROLES)(house) for count in (1, 2, 3)]
    save("polygons", dict(zip(captions, map(outlined, results), strict=True)))


def mosaic():
    """Show boxes under a mosaic. The seed picks four different samples."""
    scenes = [scene(105, 140, hue) for hue in (0, 0.12, -0.12, 0.4)]
    source = ds.Arrays(**{name: [one[name] for one in scenes] for name in ("image", "boxes")})
    joined = source.combine(T.Mosaic(280, center=(0.4, 0.6), fill=114), 4, seed=7)
    warped = joined.map([T.RandomWarp(140, fill=114), T.SanitizeBoundingBoxes(2)])
    panels = {
        "Four samples": grid([outlined(one) for one in scenes], 2),
        "Mosaic": outlined(joined.at_epoch(0)[0]),
        "Then RandomWarp": outlined(warped.at_epoch(0)[0]),
    }
    save("mosaic", panels)


def buckets():
    """Show photos sorted into batches of one size each."""
    fit = T.ResizeToBucket(buckets=[(64, 96), (80, 80), (96, 64)], crop="center")
    sizes = [(50, 84), (90, 56), (70, 74), (62, 88), (56, 52), (84, 60)]
    images = [scene(*size, hue=n / 12)["image"] for n, size in enumerate(sizes)]
    cells = [Image.fromarray(T.PadToSize((96, 96), fill=255)(image)) for image in images]
    panels = {"Six photos of six sizes": grid(cells, 3)}
    for batch in ds.Loader(ds.Arrays(image=images).group(fit, 2).map(fit).batch(2)):
        caption = "Batch {} x {}".format(*batch["image"].shape[1:3])
        rows = [T.PadToSize((len(one), 96), fill=255)(one) for one in batch["image"]]
        panels[caption] = grid([Image.fromarray(row) for row in rows], 1)
    save("buckets", panels)


def tiles():
    """Show overlapping tiles, and where they lie in their image."""
    whole = scene(216, 288)["image"]
    cut = list(ds.Arrays(image=[whole]).tiles(120, overlap=24))
    image = Image.fromarray(whole)
    pen, framed = ImageDraw.Draw(image), []
    for tile, colour in zip(cut, COLOURS, strict=True):
        top, left, height, width = map(int, tile["tile_window"])
        pen.rectangle([left, top, left + width - 1, top + height - 1], outline=colour, width=2)
        framed.append(ImageOps.expand(Image.fromarray(tile["image"]), 2, colour))
    save("tiles", {"One image, 216 x 288": image, "tiles(120, overlap=24)": grid(framed, 3)})


if __name__ == "__main__":
    for draw in (polygons, mosaic, buckets, tiles):
        draw()
