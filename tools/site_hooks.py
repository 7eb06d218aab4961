"""Adds the files outside docs/ to the MkDocs site, so that a link works there and in a clone."""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
# Each such file's page.
PAGES = {
    ROOT / "README.md": "index.md",
    ROOT / "README.zh.md": "zh.md",
    ROOT / "CONTRIBUTING.md": "contributing.md",
    ROOT / "LICENSE": "licence.md",
    **{path: f"examples/{path.stem}.md" for path in ROOT.glob("examples/*.py")},
}
LINK_TARGET = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")


def on_files(files, config):
    for path, page in PAGES.items():
        text = path.read_text()
        if path.suffix != ".md":
            language = "python" if path.suffix == ".py" else "text"
            text = f"# {path.relative_to(ROOT)}\n\n````{language}\n{text}````\n"
        files.append(File.generated(config, page, content=text))
    return files


def on_page_markdown(markdown, page, config, files):
    sources = {name: path for path, name in PAGES.items()}
    source = sources.get(page.file.src_uri, DOCS / page.file.src_uri)
    if source.suffix != ".md":
        return markdown

    def in_the_site(link):
        target = (source.parent / link[0]).resolve()
        if not target.is_file():  # Code that looks like a link, or a link for MkDocs to refuse.
            return link[0]
        return PAGES.get(target) or os.path.relpath(target, DOCS)

    return LINK_TARGET.sub(in_the_site, markdown)
