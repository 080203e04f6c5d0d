"""JPEGs as cameras, editors and old encoders write them, made by rearranging ordinary ones."""

import numpy as np
from PIL import Image, ImageCms
from support import encode, noise, picture

GRAINY = picture(131, 147) // 2 + noise(131, 147, 3) // 2
PLAIN, FULL, GREY = encode(GRAINY), encode(GRAINY, subsampling=0), encode(GRAINY[..., 0])
RESTARTS = encode(GRAINY, restart_marker_blocks=2)
JFIF, EXIF, ADOBE, COMMENT = 0xE0, 0xE1, 0xEE, 0xFE
FRAME, HUFFMAN, SCAN, STEPS, INTERVAL = 0xC0, 0xC4, 0xDA, 0xDB, 0xDD


def split(data):
    """Return the segments, as (marker, content), and what follows that of the scan."""
    at, segments = 2, []
    while not segments or segments[-1][0] != SCAN:
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        segments.append((data[at + 1], data[at + 4 : end]))
        at = end
    return segments, data[at:]


def join(segments, rest, fill=b""):
    parts = [fill + bytes([0xFF, m]) + (len(body) + 2).to_bytes(2) + body for m, body in segments]
    return b"\xff\xd8" + b"".join(parts) + rest


def edited(data, edits):
    """Pass each segment through the function for its marker. None removes it."""
    segments, rest = split(data)
    return join([(m, edits.get(m, bytes)(b)) for m, b in segments if edits.get(m, bytes)], rest)


def added(data, *more, at=1):
    segments, rest = split(data)
    return join([*segments[:at], *more, *segments[at:]], rest)


def put(places, values):
    def edit(body):
        body = bytearray(body)
        for place, value in zip(places, values, strict=True):
            body[place] = value
        return bytes(body)

    return edit


def bodies(data, marker):
    return [body for m, body in split(data)[0] if m == marker]


def numbered(ids):
    return edited(FULL, {JFIF: None, FRAME: put((6, 9, 12), ids), SCAN: put((1, 3, 5), ids)})


def adobe(transform):
    return ADOBE, b"Adobe\0\x64\0\0\0\0" + bytes([transform])


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode(GRAINY, exif=exif)


def sampled(luma, colour, height, width):
    """Declare the blocks of a file to have another sampling, in an MCU of as many blocks."""
    size = [*height.to_bytes(2), *width.to_bytes(2)]
    source = {6: PLAIN, 3: FULL}[sum((s >> 4) * (s & 15) for s in (luma, colour, colour))]
    return edited(source, {FRAME: put((1, 2, 3, 4, 7, 10, 13), [*size, luma, colour, colour])})


OWN = encode(GRAINY, optimize=True)
BARE = edited(FULL, {JFIF: None})
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SECOND = [Image.fromarray(picture())]

# The crop index takes these.
USUAL = {
    "no JFIF": BARE,
    "JFIF 2": edited(PLAIN, {JFIF: put([5], [2])}),
    "Adobe YCbCr": added(BARE, adobe(1)),
    "Adobe grey": added(GREY, adobe(0)),
    "ids from 0": numbered((0, 1, 2)),
    "ids up to 255": numbered((253, 254, 255)),
    "one table of steps": edited(PLAIN, {FRAME: put((11, 14), (0, 0))}),
    "three tables of steps": added(
        edited(PLAIN, {FRAME: put([14], [3])}), (STEPS, bytes([3, *range(1, 65)]))
    ),
    "steps of zero": edited(PLAIN, {STEPS: put((5, 64), (0, 0))}),
    "steps redefined": added(PLAIN, (STEPS, bytes([0] + [3] * 64)), at=-1),
    "codes redefined": added(OWN, *[(HUFFMAN, body) for body in bodies(PLAIN, HUFFMAN)]),
    "tables in one segment": added(
        edited(OWN, {HUFFMAN: None, STEPS: None}),
        *[(marker, b"".join(bodies(OWN, marker))) for marker in (HUFFMAN, STEPS)],
    ),
    "tables swapped": edited(
        OWN, {HUFFMAN: lambda b: bytes([b[0] ^ 1]) + b[1:], SCAN: put((2, 4, 6), (17, 0, 0))}
    ),
    "extended": PLAIN.replace(b"\xff\xc0", b"\xff\xc1", 1),
    "empty segments": added(PLAIN, (COMMENT, b""), (0xE5, b"")),
    "thumbnail": added(PLAIN, (EXIF, b"Exif\0\0II*\0\x08" + bytes(9) + encode(picture()))),
    "profile": encode(GRAINY, icc_profile=PROFILE),
    "half a profile": added(PLAIN, (0xE2, b"ICC_PROFILE\0\1\2" + PROFILE)),
    "MPO": encode(GRAINY, "MPO", save_all=True, append_images=SECOND),
    "trailing data": PLAIN + noise(5000).tobytes(),
    "restart at each MCU": encode(GRAINY, restart_marker_blocks=1),
    "restart never reached": added(PLAIN, (INTERVAL, b"\xff\xff")),
    "restart called off": added(PLAIN, (INTERVAL, b"\0\4"), (INTERVAL, b"\0\0")),
    "grey with restarts": encode(GRAINY[..., 0], restart_marker_blocks=5),
    "long": encode(noise(9, 65500, 3) // 4),
    "tall": encode(noise(65500, 9, 3) // 4),
    **{f"orientation {number}": turned(number) for number in range(10)},
}
# These are libjpeg-turbo's, or Pillow's.
UNUSUAL = {
    "16-bit steps": encode(GRAINY, qtables=[[300] * 64, [20] * 64]),
    "small 16-bit steps": edited(
        PLAIN, {STEPS: lambda b: bytes([b[0] + 16]) + np.array([*b[1:]], ">u2").tobytes()}
    ),
    "no codes": edited(PLAIN, {HUFFMAN: None}),
    "no codes for colour": added(
        edited(PLAIN, {HUFFMAN: None}), *[(HUFFMAN, b) for b in bodies(PLAIN, HUFFMAN)[:2]]
    ),
    "tables 2 and 3": edited(
        OWN, {HUFFMAN: lambda b: bytes([b[0] + 2]) + b[1:], SCAN: put((2, 4, 6), (34, 51, 51))}
    ),
    "ids RGB": numbered(b"RGB"),
    "ids YCc": numbered(b"YCc"),
    "ids alike": numbered((1, 1, 1)),
    "Adobe RGB": added(BARE, adobe(0)),
    "Adobe RGB and JFIF": added(FULL, adobe(0)),
    "Adobe unknown": added(BARE, adobe(7)),
    "fill in the header": join(*split(PLAIN), fill=b"\xff\xff"),
    "fill at the end": PLAIN[:-2] + b"\xff\xff\xff\xd9",
    "fill before restarts": RESTARTS.replace(b"\xff\xd1", b"\xff\xff\xd1"),
    "zeros at the end": PLAIN[:-2] + bytes(40) + PLAIN[-2:],
    "restart at the end": RESTARTS[:-2] + b"\xff\xd4\xff\xd9",
    "comment at the end": PLAIN[:-2] + b"\xff\xfe\0\3a\xff\xd9",
    "no end": PLAIN[:-2],
    "scan of no frequencies": edited(PLAIN, {SCAN: put([8], [0])}),
    "grey declared 4 by 4": edited(GREY, {FRAME: put([7], [0x44])}),
    "sampled 1 by 4": sampled(0x14, 0x11, 9 * 32 - 3, 10 * 8 - 3),
    "all sampled 1 by 2": sampled(0x12, 0x12, 9 * 16 - 3, 10 * 8 - 3),
    "progressive": encode(GRAINY, progressive=True),
}
