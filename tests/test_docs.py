"""Every Python example in the manual runs. A page's blocks make one module, and its tests are run."""

import asyncio
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_that_exist(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []
