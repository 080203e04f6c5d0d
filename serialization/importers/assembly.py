"""What the importers share: making a pipeline of the ops that they translated."""

from collections.abc import Sequence
from typing import Any

from pixelmill import transforms as T
from pixelmill.transforms.core.errors import FormatError, warn
from pixelmill.transforms.core.moves import PassOrder
from pixelmill.transforms.pixels.levels import WAIVER

Ops = list[T.Operation]


def assemble(ops: Sequence[T.Operation], **options: Any) -> T.Pipeline:
    """Return the pipeline of `ops`. If its value ranges look wrong, warn and keep it as it is."""
    try:
        waived = T.Pipeline(ops, check_ranges=False, **options)
    except (T.ParameterError, T.SpecError) as error:
        raise FormatError(f"the translated steps cannot work together: {error}") from None
    try:
        checked = T.Pipeline(ops, **options)
        if ops and isinstance(ops[0], T.Decode):
            checked.infer(T.Spec(None, "encoded"))
    except T.SpecError as error:
        if waive(error):
            return waived
    # Any other misfit with files is no fault: the source may have been meant for other arrays.
    return T.Pipeline(ops, **options)


def waive(error: T.SpecError) -> bool:
    """Say whether `check_ranges=False` would lift an error, and if so, warn of it."""
    if WAIVER not in str(error):
        return False
    cause = str(error).replace(WAIVER, "").strip()
    warn(f"Imported with check_ranges=False, though this looks like a mistake: {cause}")
    return True


def any_of(ops: Ops, weights: Sequence[float] | None = None) -> Ops:
    """Return a choice among `ops`, unless there is just one."""
    return ops if len(ops) == 1 else [T.RandomChoice(ops, weights)]


def one_op(ops: Sequence[T.Operation]) -> T.Operation:
    """Return a list of ops as one."""
    return ops[0] if len(ops) == 1 else T.Pipeline(ops)


def per_channel(values: Any) -> list[float]:
    """Return one number, or a list, array or tensor of them, as a list."""
    values = values.tolist() if hasattr(values, "tolist") else values
    return list(values) if isinstance(values, list | tuple) else [values]


def normalize(mean: Any, std: Any, *, is_hwc: bool = True) -> T.Normalize:
    """Return `Normalize` for any mean and std. Other libraries let either be one number."""
    mean, std = per_channel(mean), per_channel(std)
    mean, std = (v * max(len(mean), len(std)) if len(v) == 1 else v for v in (mean, std))
    return T.Normalize(mean, std, is_hwc, bounded=all(0 <= v <= 255 for v in (*mean, *std)))


def decode(channels: int, *, exif: bool, background: int | None = None) -> T.Decode:
    """Return the `Decode` for a model that takes this many channels."""
    if channels not in (1, 3):
        return T.Decode("unchanged", exif=exif or "tiff")
    return T.Decode("rgb" if channels == 3 else "gray", exif=exif or "tiff", background=background)


def pillow_pass_order() -> PassOrder:
    """Return the order of the installed Pillow, since the source library resizes through that."""
    from PIL import __version__ as version

    return "auto" if int(version.partition(".")[0]) >= 13 else "across"
