"""Every link between the manual's files leads to a file and a heading that exist."""

import re

import yaml
from support import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = [*REPOSITORY.glob("*.md"), *DOCS.glob("*.md"), REPOSITORY / "examples/README.md"]
CODE = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)


def prose(page):
    return CODE.sub("", page.read_text("utf-8"))


def links(page):
    """Return the file and the anchor of each link that stays in the repository."""
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    found = re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", text)
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    headings = {page: anchors(page) for page in PAGES}
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in headings.get(file, ()))
    ]
    assert not broken, "\n".join(broken)


def test_the_index_and_the_site_list_every_page():
    pages = {page.name for page in DOCS.glob("*.md")}
    assert pages - {file.name for file, _ in links(DOCS / "index.md")} == {"index.md"}
    sections = yaml.safe_load((REPOSITORY / "mkdocs.yml").read_text("utf-8"))["nav"]
    entries = [entry for section in sections for part in section.values() for entry in part]
    assert sorted(file for entry in entries for file in entry.values()) == sorted(pages)
