"""Time a 512 window of a large four-band 16-bit TIFF beside tifffile: `tiff_window.py`.

Both open the file for each window, and take turns on the same windows, on one thread. tifffile
reads and decodes just the tiles or strips that the window touches, and puts them together. Times
are medians of CPU milliseconds. Memory is the peak of a fresh process that reads 20 random windows,
with Python itself. It needs Linux, and room for the scene in the temporary folder.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from pixelmill import transforms as T

WINDOW, BANDS = 512, 4
# The height and width of a segment, where no width means strips, and the compression.
LAYOUTS = {
    "tiles of 256, deflate": (256, 256, "deflate"),
    "tiles of 512, zstd": (512, 512, "zstd"),
    "tiles of 256, plain": (256, 256, None),
    "strips of 4, deflate": (4, None, "deflate"),
}
MEMORY = """
import pathlib, sys
from pixelmill import transforms as T
chain = T.Pipeline([T.Decode("unchanged"), T.RandomCrop(512)])
for seed in range(20):
    chain(pathlib.Path(sys.argv[1]), seed=seed)
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def write(path, side, height, width, compression):
    """Write a scene of noise, from a few segments that are each compressed once."""
    pool = np.random.default_rng(0).integers(0, 9999, (7, height, width or side, BANDS), "uint16")
    encode = getattr(imagecodecs, f"{compression}_encode") if compression else np.ndarray.tobytes
    count = -(-side // height) * -(-side // (width or side))
    tifffile.imwrite(
        path,
        itertools.islice(itertools.cycle(map(encode, pool)), count),
        shape=(side, side, BANDS),
        dtype="uint16",
        photometric="minisblack",
        planarconfig="contig",
        compression=compression,
        **({"tile": (height, width)} if width else {"rowsperstrip": height}),
    )


def by_tifffile(path, top, left):
    out = np.empty((WINDOW, WINDOW, BANDS), np.uint16)
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        height, width = page.chunks[:2]
        across = -(-page.imagewidth // width)
        for y in range(top - top % height, top + WINDOW, height):
            for x in range(left - left % width, left + WINDOW, width):
                number = y // height * across + x // width
                file.filehandle.seek(page.dataoffsets[number])
                content = file.filehandle.read(page.databytecounts[number])
                segment = page.decode(content, number)[0][0]
                part = segment[max(top - y, 0) : top + WINDOW - y, max(left - x, 0) :]
                part = part[:, : left + WINDOW - max(x, left)]
                out[max(y - top, 0) :, max(x - left, 0) :][: len(part), : part.shape[1]] = part
    return out


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return result, 1000 * (time.process_time() - start)


def compare(path, side, count):
    ours, theirs = [], []
    for top, left in np.random.default_rng(1).integers(0, side - WINDOW, (count, 2)).tolist():
        chain = T.Pipeline([T.Decode("unchanged"), T.Crop((top, left), WINDOW)])
        (mine, own), (expected, other) = timed(chain, path), timed(by_tifffile, path, top, left)
        np.testing.assert_array_equal(mine, expected)
        ours.append(own)
        theirs.append(other)
    return statistics.median(ours), statistics.median(theirs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=10_000, help="a multiple of 4")
    parser.add_argument("--windows", type=int, default=30)
    options = parser.parse_args()
    print(f"{'layout':<24}{'pixelmill':>10}{'tifffile':>10}{'ratio':>7}{'peak MB':>9}")
    with tempfile.TemporaryDirectory() as folder:
        for name, layout in LAYOUTS.items():
            write(path := Path(folder, "scene.tif"), options.side, *layout)
            ours, theirs = compare(path, options.side, options.windows)
            peak = int(subprocess.check_output([sys.executable, "-c", MEMORY, path])) / 1000
            print(f"{name:<24}{ours:>10.1f}{theirs:>10.1f}{ours / theirs:>7.2f}{peak:>9.0f}")


if __name__ == "__main__":
    main()
