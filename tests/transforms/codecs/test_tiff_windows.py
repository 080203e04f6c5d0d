"""A crop of a TIFF reads only its own tiles or strips, and has the pixels of a whole decode."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from fuzzing import capped, damaged, fuzz
from PIL import Image, ImageOps
from support import assert_same, picture

from pixelmill import transforms as T
from pixelmill.transforms.codecs import tiff_segments, tiff_windows

SIZE = (83, 101)
PHOTO = picture(*SIZE)
TILED, STRIPED = {"tile": (16, 32)}, {"rowsperstrip": 7}
PACKS_BITS = np.lib.NumpyVersion(imagecodecs.__version__) >= "2026.3.6"
BANDS = {"photometric": "minisblack", "planarconfig": "contig"}


def values(dtype, *shape):
    return np.random.default_rng(0).integers(0, 250, shape).astype(dtype)


def saved(array, **options):
    tifffile.imwrite(buffer := io.BytesIO(), array, **options)
    return buffer.getvalue()


def twelve_bits():
    return saved(PHOTO * np.uint16(16), bitspersample=12, **STRIPED)


def by_pillow(mode, compression, **options):
    image = Image.fromarray(PHOTO).convert(mode)
    image.save(buffer := io.BytesIO(), "TIFF", compression=compression, strip_size=400, **options)
    return buffer.getvalue()


def sparse(dtype):
    tiles = [None if n % 3 else np.full((16, 32), n + 1, dtype) for n in range(24)]
    return saved(iter(tiles), shape=SIZE, dtype=dtype, compression="zlib", **TILED)


def crop(top, left, height, width):
    return T.Crop((top, left), (height, width))


@pytest.fixture(autouse=True)
def small_files_too(monkeypatch):
    monkeypatch.setattr(tiff_windows, "_SMALL", 0)


@pytest.fixture
def windows(monkeypatch):
    """The windows that have been read."""
    seen, read = [], tiff_windows.TiffWindows.read
    monkeypatch.setattr(
        tiff_windows.TiffWindows, "read", lambda self, *box: seen.append(box) or read(self, *box)
    )
    return seen


def whole(decode, value):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiff_windows.TiffWindows, "of", lambda *_, **__: None)
        return decode(value)


@pytest.mark.parametrize("layout", [TILED, STRIPED, {}], ids=["tiled", "striped", "one strip"])
@pytest.mark.parametrize(
    ("dtype", "bands", "options"),
    [
        ("uint16", 4, {}),
        ("uint16", 4, {"compression": "zlib", "predictor": True, "byteorder": ">"}),
        ("uint8", 13, {"compression": "lzw", "bigtiff": True}),
        ("int16", 5, {"compression": "zstd", "planarconfig": "separate"}),
        ("float32", 3, {"compression": "zlib", "predictor": True}),
        ("float64", 2, {"planarconfig": "separate", "bigtiff": True, "byteorder": ">"}),
    ],
)
def test_a_window_has_the_values_that_were_saved(layout, dtype, bands, options, windows):
    array = values(dtype, *SIZE, bands)
    stored = array.transpose(2, 0, 1) if "planarconfig" in options else array
    file = saved(stored, **BANDS | layout | options)
    boxes = [(0, 83, 0, 101), (5, 40, 30, 65), (82, 83, 100, 101), (16, 32, 32, 64)]
    for top, bottom, left, right in boxes:
        chain = T.Pipeline([T.Decode("unchanged"), crop(top, left, bottom - top, right - left)])
        assert_same(chain(file), array[top:bottom, left:right])
    assert windows == (boxes if layout or "compression" not in options else [])


KINDS = {
    "rgb": lambda: saved(PHOTO, compression="lzw", **TILED),
    "plain rgb": lambda: saved(PHOTO, **TILED),
    "planar rgb": lambda: saved(PHOTO.transpose(2, 0, 1), photometric="rgb", **STRIPED),
    "rgba": lambda: saved(values("uint8", *SIZE, 4), compression="zlib", **TILED),
    "rgb of 16 bits": lambda: saved(PHOTO * np.uint16(257), compression="zlib", **TILED),
    **({"12 bits": twelve_bits} if PACKS_BITS else {}),
    "plain palette": lambda: by_pillow("P", "raw"),
    "plain rgba": lambda: saved(values("uint8", *SIZE, 4), **TILED),
    "tiled jpeg": lambda: saved(PHOTO, compression="jpeg", **TILED),
    "striped jpeg": lambda: by_pillow("RGB", "jpeg"),
    "webp": lambda: saved(PHOTO, compression="webp", **TILED),
    "jpeg 2000": lambda: saved(PHOTO, compression="jpeg2000", **TILED),
    "white is zero": lambda: saved(PHOTO[..., 0], photometric="miniswhite", **STRIPED),
    "palette": lambda: by_pillow("P", "tiff_lzw"),
    "cmyk": lambda: by_pillow("CMYK", "packbits"),
    "grey and alpha": lambda: by_pillow("LA", "tiff_adobe_deflate"),
    "fax": lambda: by_pillow("1", "group4"),
    "plain bits": lambda: by_pillow("1", "raw"),
    "tiled bits": lambda: saved(PHOTO[..., 0] > 99, **TILED),
    "sparse": lambda: sparse("uint16"),
    "sparse bytes": lambda: sparse("uint8"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_mode_gives_what_a_whole_decode_gives(kind, windows):
    file = KINDS[kind]()
    for decode in (T.Decode(background=9), T.Decode("gray"), T.Decode("unchanged")):
        assert_same(
            T.Pipeline([decode, crop(33, 37, 50, 40)])(file), whole(decode, file)[33:, 37:77]
        )
    assert windows == [(33, 83, 37, 77)] * 3


def test_tiles_that_a_file_leaves_out_are_zero():
    file = sparse("uint8")
    assert_same(T.Decode("unchanged")(file)[..., 0], tifffile.imread(io.BytesIO(file)))
    assert not T.Pipeline([T.Decode(), crop(0, 40, 9, 9)])(file).any()


@pytest.mark.parametrize("kind", ["palette", "fax", "plain bits", "sparse"])
def test_a_mask_keeps_its_class_numbers(kind, windows):
    sample = {"image": PHOTO, "mask": KINDS[kind]()}
    mask = T.Pipeline([T.Decode(), crop(9, 50, 20, 30)])(sample)["mask"]
    assert_same(mask, whole(T.Decode(), sample)["mask"][9:29, 50:80])
    assert windows == [(9, 29, 50, 80)]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_window_is_of_the_upright_image(orientation):
    file = saved(PHOTO, compression="zlib", extratags=[(274, "H", 1, orientation)], **TILED)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    for exif, expected in ((True, upright), ("tiff", upright), (False, PHOTO)):
        chain = T.Pipeline([T.Decode(exif=exif), crop(3, 20, 30, 45)])
        assert_same(chain(file), expected[3:33, 20:65])


@pytest.mark.parametrize("layout", [TILED, STRIPED])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_large_window_is_decoded_in_pieces(layout, compression, monkeypatch):
    monkeypatch.setattr(tiff_segments, "_PIECE", 1100)
    file = saved(PHOTO, compression=compression, **layout)
    assert_same(T.Pipeline([T.Decode(), crop(3, 5, 79, 90)])(file), PHOTO[3:82, 5:95])


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize(
    "ops",
    [
        [T.RandomHorizontalFlip(), T.RandomCrop(20, padding=9, padding_mode="reflect")],
        [T.RandomResizedCrop(16, scale=(0.05, 0.2)), T.ToTensor()],
        [T.Resize(120), T.RandomCrop(20)],
        [T.RandomRotation(40), T.CenterCrop(20)],
        [T.Pad(200), crop(0, 0, 20, 20)],
        [T.Views({"a": T.RandomCrop(9), "b": T.Pipeline([T.RandomCrop(12), T.MedianBlur(3)])})],
    ],
)
def test_chains_give_what_they_give_on_the_array(ops, dtype, windows):
    array = PHOTO.astype(dtype)
    chain, file = T.Pipeline([T.Decode("unchanged"), *ops]), saved(array, **TILED)
    for seed in range(3):
        assert_same(chain(file, seed=seed), chain(array, seed=seed))
    assert windows
    assert dtype != "uint8" or (0, 83, 0, 101) not in windows


def test_the_limit_is_on_the_window(tmp_path):
    (path := tmp_path / "a.tif").write_bytes(saved(PHOTO, compression="zlib", **TILED))
    decode = T.Decode(max_pixels=400)
    chain = T.Pipeline([decode, T.RandomVerticalFlip(1), crop(7, 9, 20, 20)])
    for run in (chain, chain.build(optimize=False)):
        assert_same(run(path), PHOTO[::-1][7:27, 9:29])
    with pytest.raises(T.DataError, match=r"a\.tif.*window to read, 21 x 20.*max_pixels"):
        T.Pipeline([decode, crop(0, 0, 21, 20)])(path)
    for after in ([], [T.Resize(8)], [T.ToTensor()]):
        with pytest.raises(T.DataError, match=r"a\.tif.*declared size, 83 x 101.*crop it"):
            T.Pipeline([decode, *after])(path)


def test_a_vast_scene_is_cropped_but_never_allocated():
    tiles = [np.full((2048, 2048), 7, "uint8"), *[None] * (128**2 - 1)]
    options = {"tile": (2048, 2048), "compression": "zlib", "bigtiff": True}
    file = saved(iter(tiles), shape=(2**18, 2**18), dtype="uint8", **options)
    with capped(300):
        corner = T.Pipeline([T.Decode("gray"), crop(2047, 2047, 2, 2)])(file)
        assert corner[..., 0].tolist() == [[7, 0], [0, 0]]
        for after in ([], [T.ElasticTransform()]):
            with pytest.raises(T.DataError, match="too large"):
                T.Pipeline([T.Decode(), *after])(file)
        with pytest.raises(T.DataError, match="too large"):
            T.Pipeline([T.Decode()]).run_batch([file, file])


def test_damage_shows_in_its_tile_and_a_cut_file_in_any():
    file = saved(PHOTO, compression="zlib", **TILED)
    first = tifffile.TiffFile(io.BytesIO(file)).pages.first.dataoffsets[0]
    broken = file[:first] + struct.pack("Q", 0) + file[first + 8 :]
    far, near = (T.Pipeline([T.Decode(), crop(at, at, 9, 9)]) for at in (50, 0))
    assert_same(far(broken), PHOTO[50:59, 50:59])
    for bad in (broken, file[:-20]):
        with pytest.raises(T.DataError, match="damaged"):
            near(bad)


@pytest.mark.filterwarnings("ignore")
def test_fuzzed_tiffs_give_a_window_or_a_data_error():
    deep = values("uint16", *SIZE, 4)
    files = [make() for kind, make in KINDS.items() if kind not in ("webp", "jpeg 2000")]
    files += [saved(deep, bigtiff=True, **BANDS, **TILED), saved(deep, **BANDS)]

    def make(rng):
        return damaged(rng.choice(files), rng), rng.choice(["rgb", "unchanged"])

    def judge(case):
        decode = T.Decode(case[1], max_pixels=10**6)
        try:
            T.Pipeline([decode, T.CenterCrop(24), T.Resize(12)])(case[0])
        except T.DataError:
            return "refused"
        return "read"

    outcomes = fuzz("tiff windows", 200, make, judge)
    assert min(outcomes["read"], outcomes["refused"]) > 10
