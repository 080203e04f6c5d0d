"""An encoded image that has not been read yet."""

from pixelmill.transforms.errors import DataError


class File:
    """A file that is read when an op needs it. Users get its bytes."""

    __slots__ = ("path",)

    def __init__(self, path: str) -> None:
        self.path = path

    def read(self) -> bytes:
        """Return the content, or raise `DataError`."""
        try:
            with open(self.path, "rb", buffering=0) as file:
                return file.readall()
        except OSError as error:
            raise DataError(f"cannot read the file: {error.strerror}", path=self.path) from error
