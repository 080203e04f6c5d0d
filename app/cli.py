"""The `pixelmill` command."""

import argparse
import sys
from collections.abc import Sequence

from pixelmill import __version__


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="pixelmill", description="Fast, exact image pipelines.")
    parser.add_argument("--version", action="version", version=f"pixelmill {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="turn a folder of photos into training batches")
    demo.add_argument(
        "folder", nargs="?", metavar="FOLDER", help="images in class folders (default: samples)"
    )
    options = parser.parse_args(arguments)

    # Imported late, so that --help and --version answer at once.
    from pixelmill.demo import run_demo
    from pixelmill.transforms import PixelmillError

    try:
        return run_demo(options.folder)
    except (PixelmillError, OSError) as error:
        print(f"pixelmill: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
