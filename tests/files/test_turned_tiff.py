import pytest
from PIL import Image
from support import assert_same, encode, picture, pillow_rgb

from pixelmill import transforms as T


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_exif_tiff_turns_what_pillow_turns(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encode(picture(20, 30), format, exif=exif)
    assert_same(T.Decode(exif="tiff")(data), pillow_rgb(data))
