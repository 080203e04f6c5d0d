"""The catalogue of ops is up to date."""

import runpy

from support import REPOSITORY

DOCS = REPOSITORY / "docs"


def test_the_catalogue_is_not_stale():
    page = runpy.run_path(str(DOCS / "make_ops.py"))["page"]()
    assert (DOCS / "ops.md").read_text("utf-8") == page, "run `python docs/make_ops.py`"
