"""The form in which a program reaches the executor: a table with a row for each image and step.

The table is float64, (nodes, `WIDTH`), which holds sizes, addresses and real numbers alike. A row
starts with the six words from `KIND` to `ITEMSIZE`, which describe the node's result. Its kind's
own words follow from `PARAMETERS`, in the order given below.

An `array` is the `id` of a NumPy array that the caller keeps alive, or 0 for none. A `fill` is a
flat array of the image's dtype, with a value for each channel. A node's inputs come before it in
the table, and several nodes may read one input.

This module imports nothing, as both the kernels and the Python that calls them read it.
"""

WIDTH = 20
KIND, INPUT, HEIGHT, COLUMNS, CHANNELS, ITEMSIZE, PARAMETERS = range(7)

# The input as it is: what an instruction becomes for the images that it does not apply to.
COPY = 0
# array, layout, first. Any strides. The axes before those of the layout count images, in C order:
# frame f is image `first + f`. It has no input.
ARRAY = 1
# array, offset, size, format, orientation, factor, key. A file in a flat array of bytes, decoded to
# the node's channels, turned by the EXIF `orientation` and reduced by `factor`. `key` names it in
# the crop index. It has no input and one frame. Without an array, Python has yet to read the file.
DECODE = 2
# No words. Python computes it, and makes it an `ARRAY`.
PYTHON = 3
# top, left, mode, fill. It may reach beyond its input, where it is padded as by `numpy.pad`.
WINDOW = 4
# vertical, horizontal.
FLIP = 5
# filter, antialias, pass order. Bytes, or any items with a nearest filter. To its input's own
# size, it is a copy.
SCALE = 6
# filter, mode, style, fill, offsets, and a 3 x 3 matrix, row by row. Bytes, or any items with a
# nearest filter. `offsets`, if any, is C-contiguous float64 of shape (1, n): x and y for each pixel
# or, if n is odd, the `numbers` of an `OffsetFormula`.
WARP = 7
FORMULA_HEAD = 7
# array, number. Bytes are looked up in `array[number]`, of a C-contiguous (tables, channels, 256).
TABLE = 8
# adjustment, amount. Bytes, with Pillow's arithmetic. Statistics are of the whole of one frame.
COLOUR = 9
# down, across, number. Bytes are filtered by `down[number]` and `across[number]`, of C-contiguous
# float32 (filters, terms, taps), as in `blur.linear`. Taps of zero may pad either end evenly.
FILTER = 10
# top, left, height, width, array, first, step down, step across, step between channels. Overwrites
# a rectangle inside the image, which may be empty, with items of a flat array. Steps may be 0.
PATCH = 11
# top right, bottom left, bottom right. The input is the top left one of four that tile the result.
GRID = 12
# array, layout, first, frames. Writes its input to an array, which is addressed as in `ARRAY`.
OUTPUT = 13

LAYOUTS = {"HWC": 0, "CHW": 1, "HW": 2}
OTHER, JPEG, PNG = range(3)
MODES = {"constant": 0, "edge": 1, "reflect": 2, "symmetric": 3, "wrap": 4}
FILTERS = {
    "nearest": 0,
    "nearest-exact": 1,
    "box": 2,
    "bilinear": 3,
    "hamming": 4,
    "bicubic": 5,
    "lanczos": 6,
}
# How far each filter reaches, in source pixels, when it enlarges.
SUPPORT = (0.5, 0.5, 0.5, 1.0, 1.0, 2.0, 3.0)
PASS_ORDERS = {"auto": 0, "across": 1}
STYLES = {"pillow": 0, "opencv": 1, "torch": 2}

# The adjustments of `COLOUR`. The amount of the first five is a factor, or for the hue a share of a
# turn. Then come the bits to keep, the lowest value to invert, and what to add to values below 128.
# The next four have none. Grey keeps the number of channels. `HSV` is our own arithmetic, and has
# three: a share of a turn of the hue, and factors for the saturation and the value.
(
    UNCHANGED,
    BRIGHTNESS,
    CONTRAST,
    SATURATION,
    SHARPNESS,
    HUE,
    POSTERIZE,
    SOLARIZE,
    SOLARIZE_ADD,
    INVERT,
    AUTOCONTRAST,
    EQUALIZE,
    GREY,
    HSV,
) = range(14)

# The steps of a policy that are a `WARP`, as `matrices.policy_step` numbers them.
SHEAR_X, SHEAR_Y, TRANSLATE_X, TRANSLATE_Y, ROTATE = range(5)
