"""The examples of the manual run, and its reference is complete."""

import inspect
import re
from pathlib import Path

import pytest

import tnreupload as tnr

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def extract_examples(page):
    """Return a page's Python blocks, padded so that a traceback gives the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    blocks = re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in blocks]


@pytest.mark.parametrize("page", list(filter(extract_examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for source in extract_examples(page):
        exec(compile(source, str(page), "exec"), namespace)


def test_the_readme_links_to_every_page_and_to_nothing_missing():
    links = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[0].read_text(encoding="utf-8"))
    assert [link for link in links if not (ROOT / link).exists()] == []
    assert set(PAGES[1:]) - {ROOT / link for link in links} == {ROOT / "docs" / "index.md"}


def test_the_reference_has_every_public_name_with_a_docstring():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    listed = re.findall(r"^::: tnreupload\.(\w+)$", text, re.MULTILINE)
    assert sorted(listed) == sorted(set(tnr.__all__) - {"__version__"})
    assert [name for name in listed if not inspect.getdoc(getattr(tnr, name))] == []
