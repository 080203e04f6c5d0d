"""The base of the steps that only note something for later steps."""

from pixelmill.transforms.ops.bases.operation import Operation


class Bookkeeping(Operation):
    """A step that changes a batch's roles. It touches no pixel, and draws nothing."""

    needs_pixels = False
    is_bookkeeping = True

    @property
    def is_random(self) -> bool:
        return False
