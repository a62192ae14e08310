"""Every Python example in the manual runs. A page's blocks make one module, and its tests are run."""

import asyncio
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda page: page.name
)
def test_the_examples_on_a_page_run(page, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PERDURE_EMBEDDINGS", "off")
    monkeypatch.syspath_prepend(tmp_path)
    name = f"example_{page.stem.lower().replace('-', '_')}"
    (tmp_path / f"{name}.py").write_text("\n\n".join(BLOCK.findall(page.read_text())))
    for title, test in vars(import_module(name)).items():
        if title.startswith("test_"):
            fixtures = {each: request.getfixturevalue(each) for each in inspect.signature(test).parameters}
            if inspect.iscoroutine(outcome := test(**fixtures)):
                asyncio.run(outcome)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """Each relative link's file, and its anchor if it has one."""
    found = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings_that_exist():
    broken = [
        f"{page.name} to {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert {page.resolve() for page in PAGES[1:]} - {file for file, _ in links(PAGES[0])} == set()
