import pytest
from support import encode, picture


@pytest.fixture
def folder(tmp_path):
    """An image folder with 12 JPEGs of different sizes, in the classes bird, cat and dog."""
    root = tmp_path / "photos"
    for number in range(12):
        path = root / ("bird", "cat", "dog")[number // 4] / f"{number:02}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode(picture(50 + 3 * number, 90 - 2 * number, seed=number)))
    return root
