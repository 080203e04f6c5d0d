"""MkDocs hooks that bring the files which the manual links to, outside `docs/`, into the site.

So a link such as `../examples/pose.py` works both in a clone and in the site.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

REPOSITORY = Path(__file__).parent.parent
OUTSIDE = "repository/"
LINK = re.compile(r"(?<=\]\()(?!\w+:|#)[^)#\s]+")


def _linked(target, source):
    """Return the path in the repository that a link in the file `source` leads to."""
    path = posixpath.normpath(posixpath.join(posixpath.dirname(source), target))
    return f"{path}/README.md" if (REPOSITORY / path).is_dir() else path


def _in_site(path):
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return OUTSIDE + (path if path.endswith(".md") else f"{path}.md")


def _in_repository(uri):
    return uri.removeprefix(OUTSIDE) if uri.startswith(OUTSIDE) else f"docs/{uri}"


def on_files(files, config):
    """Add a page for each linked file. A program is shown as a block of code."""
    unread = [_in_repository(page.src_uri) for page in files.documentation_pages()]
    for source in unread:
        for target in LINK.findall((REPOSITORY / source).read_text("utf-8")):
            path = _linked(target, source)
            if _in_site(path) in files.src_uris or not (REPOSITORY / path).is_file():
                continue
            text = (REPOSITORY / path).read_text("utf-8")
            if path.endswith(".md"):
                unread.append(path)
            else:
                text = f"# `{path}`\n\n````{Path(path).suffix[1:]}\n{text}````\n"
            files.append(
                File.generated(
                    config, _in_site(path), content=text, inclusion=InclusionLevel.NOT_IN_NAV
                )
            )
    return files


def on_page_markdown(markdown, page, config, files):
    """Point each link at its file's place in the site."""
    uri = page.file.src_uri

    def moved(link):
        place = _in_site(_linked(link[0], _in_repository(uri)))
        if place not in files.src_uris:
            return link[0]
        return posixpath.relpath(place, posixpath.dirname(uri) or ".")

    return LINK.sub(moved, markdown)
