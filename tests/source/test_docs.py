"""The manual's links, and the files that it names."""

import re

import pytest
from support.tree import TOP

# It is made when a GPU's answers are first kept.
NOT_YET = {"tests/gpu/reference"}

PAGES = sorted([*TOP.glob("*.md"), *TOP.glob("docs/*.md")])


def outside_code_blocks(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", outside_code_blocks(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_paths_lead_somewhere(page):
    text = outside_code_blocks(page)
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", text):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    paths = re.findall(r"`((?:client|cmake|deploy|proto|server|shim|tests)/[a-z0-9_./-]*)`", text)
    assert broken + [path for path in set(paths) - NOT_YET if not (TOP / path).exists()] == []
