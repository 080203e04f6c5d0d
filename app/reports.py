"""What `stats`, `scan --duplicates` and `cache` print."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from pixelmill.arguments import printable

if TYPE_CHECKING:
    from pixelmill.duplicate_groups import Group

_CLASSES_SHOWN = 25


def print_stats(found: dict[str, Any]) -> None:
    """Print the result of `stats` as a table."""
    print(f"images   {found['count']:,}\nclasses  {len(found['classes']):,}")
    if found["classes"] != (pixels := found.get("mask_pixels")):
        _print_counts(found["classes"])
    if pixels:
        print("mask pixels")
        _print_counts({name: n for name, n in pixels.items() if n}, sum(pixels.values()))
    _print_sides(found)
    if boxes := found.get("boxes"):
        kinds = "{count:,}: {small:,} small, {medium:,} medium, {large:,} large"
        print("boxes   ", kinds.format(**boxes))
        _print_sides(boxes, "  ")
    for name in ("mean", "std"):
        print(f"{name:<8}", *(f"{value:.6g}" for value in found[name]))
    print(f"\n{found['normalize']}")


def _print_counts(counts: dict[str, int], total: int = 0) -> None:
    for name, count in list(counts.items())[:_CLASSES_SHOWN]:
        share = f"{count / total:>8.2%}" if total else ""
        print(f"{count:>15,}{share}  {printable(name)}")
    if len(counts) > _CLASSES_SHOWN:
        print(f"{'...':>15}  --json lists them all")


def _print_sides(found: dict[str, Any], indent: str = "") -> None:
    for side in ("height", "width"):
        print(
            f"{indent + side:<9}{{min:g}} to {{max:g}}, median {{median:g}}".format(**found[side])
        )


def print_group(group: "Group", splits: int) -> None:
    """Print what kind of group it is, and then a line for each of its samples."""
    kinds = ["identical" if group.identical else "near-identical"]
    kinds += ["conflicting labels"] * group.conflict + ["leak"] * group.leak
    print(", ".join(kinds))
    for split, row, path, labels in group.members:
        place = ("DATA   ", "OTHER  ")[split] if splits > 1 else ""
        names = [f"{n} x {name}" if n > 1 else name for name, n in Counter(labels).items()]
        classes = f"  ({', '.join(names)})" if names else ""
        print(printable(f"  {place}{path or f'sample {row}'}{classes}"))


def count_groups(groups: "list[Group]", splits: int) -> str:
    """Return a line that sums the groups up."""
    if not groups:
        return "No duplicates"
    samples = sum(len(group.members) for group in groups)
    conflicts, leaks = sum(g.conflict for g in groups), sum(g.leak for g in groups)
    counts = f"{len(groups):,} group{'s' * (len(groups) > 1)} of duplicates"
    counts += f", of {samples:,} samples: {conflicts:,} with conflicting labels"
    return counts + f", {leaks:,} in both splits" * (splits > 1)


def in_units(size: int) -> str:
    """Return a number of bytes as people read it, such as 1.5 MB."""
    for unit, each in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= each:
            return f"{size / each:,.1f} {unit}"
    return f"{size} bytes"
