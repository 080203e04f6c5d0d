"""The command's arguments and help."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from pixelmill import __version__

_EXAMPLES = {
    "demo": "pixelmill demo photos/",
    "check": "pixelmill check train.json",
    "preview": "pixelmill preview train.json photos/ --output grid.png",
    "run": "pixelmill run serve.json photos/ --output arrays/",
    "show": "pixelmill show annotations/instances_val2017.json --output samples.png",
    "stats": "pixelmill stats photos/ --json",
    "scan": "pixelmill scan photos/\n  pixelmill scan --duplicates train/ val/",
    "convert": "pixelmill convert timm/resnet50.a1_in1k --output serve.json\n"
    "  pixelmill convert serve.json --model resnet50.onnx --output serve.onnx",
    "cache": "pixelmill cache\n  pixelmill cache --clear",
    "schema": "pixelmill schema > pipeline.schema.json",
}
_STATUS = "exit status: 0 success, 1 bad data or a bad pipeline, 2 bad usage"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A script that abbreviated an option would break when a similar one is added.
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(**options, allow_abbrev=False, formatter_class=layout)

    def error(self, message: str) -> NoReturn:
        from pixelmill.dataset.sources.text import without_secrets

        super().error(printable(without_secrets(message)))


def parse(arguments: Sequence[str] | None) -> dict[str, Any]:
    """Return the `command`, and its options by the names of its function's parameters, or exit."""
    parser = _make_parser()
    options, surplus = parser.parse_known_args(arguments)
    if unknown := [word for word in surplus if word.startswith("-")]:
        parser.error(f"unknown option {unknown[0]}; --help lists them")
    if options.command == "scan":
        # Taken from the surplus, as argparse misses an optional argument that follows an option.
        options.other = surplus.pop(0) if surplus and options.duplicates else None
    if surplus:  # most likely the shell has expanded a pattern
        advice = ". DATA is one folder or file, or a pattern of shards in quotes"
        advice += "; --duplicates takes two" * (options.command == "scan")
        parser.error(f"too many arguments, from {surplus[0]} on{advice * ('data' in options)}")
    if not options.command:
        parser.exit(2, parser.format_help())
    return vars(options)


def printable(text: object) -> str:
    """Escape what in a file name or label could break a line or steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def _make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="pixelmill",
        description="See, check and run image pipelines.",
        epilog="\n  ".join(["examples:", *_EXAMPLES.values()]) + f"\n\n{_STATUS}",
    )
    parser.add_argument("--version", action="version", version=f"pixelmill {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str, *shared: str) -> Callable[..., object]:
        one = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example:\n  {_EXAMPLES[name]}",
        )
        for option in shared:
            _SHARED[option](one.add_argument)
        if "data" in shared:
            _SHARED["annotations"](one.add_argument)
        return one.add_argument

    add = command("demo", "turn a folder of photos into training batches, and time it")
    add("folder", nargs="?", metavar="FOLDER", help="images in class folders (default: generated)")

    command("check", "validate a pipeline, and print each step's shape and dtype", "pipeline")

    add = command("preview", "draw what a pipeline does", "pipeline", "data", "seed", "force")
    add("-o", "--output", required=True, metavar="FILE", help="a .png, .jpg or .webp file")
    add("--steps", action="store_true", help="show one sample after each op")
    add("--samples", type=_at_least(1), default=5, metavar="N", help="rows (default: 5)")
    add("--draws", type=_at_least(1), default=4, metavar="N", help="draws in each row (default: 4)")

    summary = "apply a pipeline, and write arrays or image files"
    add = command("run", summary, "pipeline", "data", "seed", "workers", "force")
    add("-o", "--output", required=True, metavar="DIR", help="a folder, for image.npy and so on")
    about = "write image files in place of image.npy (png, if no format is named)"
    add("--images", choices=["png", "jpg", "webp"], nargs="?", const="png", help=about)
    about = "stop at a bad sample, or leave it out (default: raise)"
    add("--on-error", choices=["raise", "skip"], default="raise", help=about)

    add = command("show", "draw samples with their annotations", "data", "mode", "seed", "force")
    add("-o", "--output", required=True, metavar="FILE", help="a .png, .jpg or .webp file")
    add("--samples", type=_at_least(1), default=12, metavar="N", help="how many (default: 12)")

    summary = "print the count, classes, sizes of images and boxes, mean and std"
    add = command("stats", summary, "data", "mode", "workers")
    add("--json", action="store_true", help="print them as a JSON object")

    summary = "decode everything, and list the bad files, flaws and duplicates"
    add = command("scan", summary, "data", "mode", "workers")
    about = (
        "also list copies of a picture; with a second DATA, also those that leak between the two"
    )
    add("--duplicates", action="store_true", help=about)

    add = command("convert", "save another library's pipeline as ours, or any as ONNX", "force")
    add("source", metavar="SOURCE", help="a pipeline file, or a model's folder or name")
    add("-o", "--output", required=True, metavar="FILE", help="a .json or .onnx file")
    add("--model", metavar="FILE", help="an ONNX model to put after the pipeline")

    add = command("cache", "show the folder that keeps indexes and downloads, or empty it")
    add("--clear", action="store_true", help="remove them; they are made again when needed")

    command("schema", "print the JSON Schema of pipeline files, for editors")
    return parser


def _at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"needs a whole number from {least}; got {text!r}")
        return int(text)

    return number


_SHARED: dict[str, Callable[[Callable[..., object]], object]] = {
    "pipeline": lambda add: add(
        "pipeline", metavar="PIPELINE", help="a pipeline file: ours, or another library's"
    ),
    "data": lambda add: add(
        "data",
        metavar="DATA",
        help="an image, folder or zip, COCO, VOC, YOLO, a table, tar shards, Parquet, Hugging "
        "Face data or a saved dataset; a path or a URL",
    ),
    "annotations": lambda add: add(
        "--annotations",
        choices=["boxes", "masks", "polygons", "rotated"],
        help="how to read the objects of COCO, YOLO or Labelme data; rotated is for OBB",
    ),
    "seed": lambda add: add(
        "--seed", type=int, default=0, metavar="N", help="chooses the random draws (default: 0)"
    ),
    "workers": lambda add: add(
        "--workers", type=_at_least(0), metavar="N", help="threads (default: one for each core)"
    ),
    "mode": lambda add: add(
        "--mode",
        choices=["rgb", "gray", "unchanged"],
        default="rgb",
        help="how to decode; unchanged keeps depth and bands (default: rgb)",
    ),
    "force": lambda add: add("--force", action="store_true", help="overwrite existing output"),
}
