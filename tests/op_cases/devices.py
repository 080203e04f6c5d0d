"""These need torch to run, so references/test_devices.py makes the checks that they skip here."""

from support import picture

from pixelmill import transforms as T

CHECKS = ("input", "seed", "spec", "json", "pickle", "fusion", "batch")
CASES = [(op, picture(37, 45)) for op in (T.ToTorch(), T.ToDevice("cpu"))]
for op, _ in CASES:
    vars(op)["exempt_from"] = CHECKS
