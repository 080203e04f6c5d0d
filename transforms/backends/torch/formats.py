"""The dtype and memory format in which images finally come out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pixelmill.transforms.core.errors import ParameterError
from pixelmill.transforms.core.spec import Layout


class TensorFormat(NamedTuple):
    """What `ToDevice` was asked for. The defaults leave images as their steps make them."""

    dtype: str | None = None
    channels_last: bool = False

    def __str__(self) -> str:
        given = ", ".join(f"{key}={value!r}" for key, value in self._asdict().items() if value)
        return f"ToDevice({given})"

    def check(
        self, name: str, dtype: str | None, shape: Sequence[Any] | None, layout: Layout | None
    ) -> None:
        """Raise `ParameterError` unless such an image can have this format. None is unknown."""
        if self.dtype and dtype and "float" not in dtype:
            raise ParameterError(
                f"{self}: is for images of floats, but {name!r} comes out as {dtype}. "
                "Add Normalize, ToTensor or ToDtype('float32') to the chain."
            )
        if not self.channels_last:
            return
        if layout == "HWC" or (not layout and _looks_interleaved(shape)):
            raise ParameterError(
                f"{self}: is the memory format of (C, H, W) images, but {name!r} comes out as "
                "(H, W, C). Add HWC2CHW or ToTensor to the chain."
            )
        if shape is not None and len(shape) != 3:
            raise ParameterError(
                f"{self}: is the memory format of (C, H, W) images, but each {name!r} comes out "
                f"with the shape {tuple(shape)}. Leave channels_last out."
            )

    def require_images(self, images: Sequence[str], columns: Sequence[str]) -> None:
        """Raise `ParameterError` if no column would get this format."""
        if not images:
            raise ParameterError(
                f"{self}: is for images, but none of the columns {list(columns)} holds them. Keep "
                "the name 'image' to the end of the chain, or declare the role 'image' for another."
            )

    def dtype_in(self, torch: Any) -> Any:
        """Return torch's form of the dtype, if there is one."""
        return self.dtype and getattr(torch, self.dtype)

    def apply(self, images: Any, torch: Any, *, stacked: bool) -> Any:
        """Return a tensor in this format, and with no gaps, having copied it at most once."""
        if self.channels_last and not stacked:  # torch has that format only for batches
            return self.apply(images[None], torch, stacked=True)[0]
        order = torch.channels_last if self.channels_last else torch.contiguous_format
        dtype = self.dtype_in(torch) or images.dtype
        if dtype == images.dtype:
            return images.contiguous(memory_format=order)
        return images.to(dtype, memory_format=order)


def _looks_interleaved(shape: Sequence[Any] | None) -> bool:
    """Say whether an image whose layout no op has stated can only be (H, W, C)."""
    return shape is not None and len(shape) == 3 and (shape[2] or 5) <= 4 < (shape[0] or 0)


AS_MADE = TensorFormat()
