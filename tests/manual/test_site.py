"""The website builds, and has everything that the package and the pages have."""

import importlib
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

import fastsvm

pytest.importorskip("furo", reason="needs the docs extra")
from bs4 import BeautifulSoup  # The theme needs it too.

ROOT = Path(__file__).parents[2]


def pages_in(folder):
    return {
        file: BeautifulSoup(file.read_text(encoding="utf-8"), "html.parser")
        for file in folder.rglob("*.html")
    }


def assert_every_public_name_is_described(pages):
    entries = {
        term["id"]: term.find_next_sibling("dd").get_text().strip()
        for page in pages.values()
        for term in page.select("dt.sig-object[id]")
    }
    for module in ("fastsvm", *(f"fastsvm.{name}" for name in fastsvm._SUBMODULES)):
        for name in set(importlib.import_module(module).__all__) - {"__version__"}:
            assert f"{module}.{name}" in entries
    methods = {"SVC.fit", "SVC.predict_proba", "LinearSVR.sparsify", "textbook.Step.dual_gap"}
    assert {f"fastsvm.{name}" for name in methods} <= entries.keys()
    assert [name for name, text in entries.items() if not text] == []


def assert_every_page_and_example_is_shown(pages):
    titles = {title.get_text().rstrip("¶") for page in pages.values() for title in page("h1")}
    for file in [*ROOT.glob("docs/**/*.md"), ROOT / "README.md", ROOT / "CHANGELOG.md"]:
        assert re.match("# (.*)", file.read_text(encoding="utf-8"))[1] in titles
    listings = {code.get_text().strip() for page in pages.values() for code in page("pre")}
    for script in ROOT.glob("docs/examples/*.py"):
        assert script.read_text(encoding="utf-8").strip() in listings


def assert_links_lead_somewhere_and_nothing_is_fetched(pages):
    anchors = {file: {tag["id"] for tag in page(id=True)} for file, page in pages.items()}
    for file, page in pages.items():
        for tag in page.select("a[href], link[href], [src]"):
            url = urlsplit(tag.get("href") or tag["src"])
            if url.netloc:
                assert tag.name == "a"
                continue
            target = Path(os.path.normpath(file.parent / unquote(url.path))) if url.path else file
            assert target.exists(), (file, tag)
            assert not url.fragment or url.fragment in anchors[target], (file, tag)


def test_the_site_is_complete(tmp_path):
    """One test, so that parallel workers do not each build the site."""
    environment = os.environ | {"PYTHONPATH": str(Path(fastsvm.__file__).parents[1])}
    command = [sys.executable, ROOT / "docs" / "site" / "build.py", tmp_path]
    subprocess.run(command, check=True, env=environment)
    pages = pages_in(tmp_path)
    assert_every_public_name_is_described(pages)
    assert_every_page_and_example_is_shown(pages)
    assert_links_lead_somewhere_and_nothing_is_fetched(pages)
