"""Time an exported pipeline beside a graph with ONNX's own Resize: `onnx_graph.py FOLDER`.

Both resize to 256, crop 224 and normalise decoded photos, in onnxruntime on one thread. They take
turns, and the times are medians of CPU milliseconds for each image. Memory is the peak of a fresh
process that runs one 4,000 x 3,000 image, with Python, the runtime and the image itself.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

from pixelmill import serialization
from pixelmill import transforms as T

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
MODES = {
    "bilinear": 'mode = "linear"',
    "bicubic": 'mode = "cubic", cubic_coeff_a = -0.5, exclude_outside = 1',
}
# The runtime's antialiased Resize takes bytes as NHWC.
PLAIN = """
<ir_version: 8, opset_import: ["": 18]>
plain (uint8[H, W, 3] image) => (float[3, 224, 224] pixel_values)
<int64[1] zero = {0}, int64[2] axes = {1, 2}, int64[2] short = {256, 256},
 int64[2] crop = {224, 224}, int64[1] two = {2}, float white = {255},
 float[3, 1, 1] mean = {MEAN}, float[3, 1, 1] std = {STD}>
{
    batch = Unsqueeze(image, zero)
    resized = Resize<MODE, antialias = 1, axes = [1, 2], keep_aspect_ratio_policy = "not_smaller">(
        batch, , , short)
    size = Shape<start = 1, end = 3>(resized)
    spare = Sub(size, crop)
    starts = Div(spare, two)
    stops = Add(starts, crop)
    cropped = Slice(resized, starts, stops, axes)
    one = Squeeze(cropped, zero)
    planes = Transpose<perm = [2, 0, 1]>(one)
    floats = Cast<to = 1>(planes)
    unit = Div(floats, white)
    centred = Sub(unit, mean)
    pixel_values = Div(centred, std)
}
"""
PEAK = """
import pathlib, sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
for shape in [(3000, 4000, 3), (4000, 3000, 3)] * 2:
    session.run(None, {"image": numpy.full(shape, 7, numpy.uint8)})
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def write_plain(interpolation, path):
    text = PLAIN.replace("MODE", MODES[interpolation])
    text = text.replace("MEAN", str(MEAN)[1:-1]).replace("STD", str(STD)[1:-1])
    onnx.save(onnx.parser.parse_model(text), path)


def runner(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return lambda image: session.run(None, {"image": image})[0]


def milliseconds(run, images):
    start = time.process_time()
    for image in images:
        run(image)
    return (time.process_time() - start) / len(images) * 1e3


def peak_megabytes(path):
    return int(subprocess.check_output([sys.executable, "-c", PEAK, path])) * 1024 / 1e6


def compare(interpolation, images, rounds, folder):
    """Print the table's rows for one filter."""
    resize = T.Resize(256, interpolation=interpolation)
    serve = T.Pipeline([resize, T.CenterCrop(224), T.ToTensor(), T.Normalize(MEAN, STD)])
    paths = {"ONNX's Resize": folder / "plain.onnx", "to_onnx": folder / "ours.onnx"}
    write_plain(interpolation, paths["ONNX's Resize"])
    serialization.to_onnx(serve, paths["to_onnx"])
    runs = list(map(runner, paths.values()))
    # This warms everything up too.
    equal = [sum(np.array_equal(run(image), serve(image)) for image in images) for run in runs]
    turns = [[milliseconds(run, images) for run in runs] for _ in range(rounds)]
    for n, (name, path) in enumerate(paths.items()):
        taken = statistics.median(turn[n] for turn in turns)
        ratio = statistics.median(turn[n] / turn[0] for turn in turns)
        cells = f"{equal[n]} of {len(images)} | {taken:.2f} ({ratio:.2f}x)"
        print(f"| {interpolation} | {name} | {cells} | {peak_megabytes(path):.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    paths = sorted(p for p in args.folder.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    images = list(map(T.Decode(), paths[: args.images]))
    if not images:
        parser.error(f"{args.folder} holds no JPEG files")
    print("| Filter | Graph | Photos equal to ours | Milliseconds | Peak MB at 12 megapixels |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for interpolation in MODES:
            compare(interpolation, images, args.rounds, Path(folder))


if __name__ == "__main__":
    main()
