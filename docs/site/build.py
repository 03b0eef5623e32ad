"""Build the manual as a website, with warnings as errors: python docs/site/build.py [folder]

The pages are plain Markdown, so that they read well in the repository. This copies them, adds what
only the site has (the menu, the reference and the examples' code) and runs Sphinx on the copy.
"""

import argparse
import importlib
import inspect
import posixpath
import re
import shutil
import sys
import tempfile
from pathlib import Path

from sphinx.cmd.build import main as sphinx

HERE = Path(__file__).resolve().parent
DOCS, ROOT = HERE.parents[:2]
MODULES = ("fastsvm", "fastsvm.io", "fastsvm.cluster", "fastsvm.plot", "fastsvm.textbook")
MOVED = {
    ROOT / "README.md": "index.md",
    ROOT / "CHANGELOG.md": "changelog.md",
    DOCS / "search.md": "model-search.md",  # Sphinx would overwrite it with its own search page.
}
# Code comes first, so that what looks like a link inside it is passed over.
LINK = re.compile(r"(?s)```.*?```|`[^`]*`|\]\((?!https?:|#)([^)#]+)")


def write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")


def directive(name: str, argument: str = "", *lines: str) -> str:
    return "\n".join(["", f"```{{{name}}} {argument}", *lines, "```", ""])


def place(file: Path) -> str:
    """Where the site has a file of the repository. Source files get a page that lists them."""
    if file in MOVED:
        return MOVED[file]
    if file.is_relative_to(DOCS):
        return file.relative_to(DOCS).as_posix()
    return f"source/{file.relative_to(ROOT).as_posix()}.md"


def relinked(page: Path, source: Path) -> str:
    def relink(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        file = (page.parent / match[1]).resolve()
        if place(file).startswith("source/"):
            language = {".py": "python", ".cff": "yaml"}.get(file.suffix, "text")
            title, code = file.relative_to(ROOT).as_posix(), file.read_text(encoding="utf-8")
            listing = f"---\norphan: true\n---\n# {title}\n\n````{language}\n{code}````\n"
            write(source / place(file), listing)
        return "](" + posixpath.relpath(place(file), posixpath.dirname(place(page)) or ".")

    return LINK.sub(relink, page.read_text(encoding="utf-8"))


def with_scripts(text: str) -> str:
    """Follow each example's picture with the script that draws it."""

    def add_script(picture: re.Match[str]) -> str:
        script = f"examples/{picture[1]}.py"
        if not (DOCS / script).exists():
            return picture[0]
        caption = f":caption: {picture[1]}.py"
        return picture[0] + "\n" + directive("literalinclude", f"/{script}", caption)

    return re.sub(r"(?m)^!\[.*\]\(.*images/(\w+)\.png\)$", add_script, text)


def with_menu(readme: str) -> str:
    """The menu is the README's tables of pages, under their headings."""
    for group in readme.partition("\n## Documentation\n")[2].split("\n### ")[1:]:
        entries = [
            f"{name} <{to}>" for name, to in re.findall(r"(?m)^\| \[(.+?)\]\((.+?)\)", group)
        ]
        caption = f":caption: {group.splitlines()[0]}"
        readme += directive("toctree", "", ":hidden:", caption, "", *entries)
    return readme


def with_reference(api: str, source: Path) -> str:
    """Write a page for each public name, and link the first column of the tables to them."""
    sections = re.split(r"(?m)^(?=## )", api)
    for module in MODULES:
        [k] = [k for k, section in enumerate(sections) if section.startswith(f"## `{module}`\n")]
        role = rf"{{py:obj}}`~{module}.\1`"
        sections[k] = re.sub(
            r"(?m)^\|[^|]*", lambda cell, role=role: re.sub(r"`(\w+)`", role, cell[0]), sections[k]
        )
        names = [name for name in importlib.import_module(module).__all__ if name[0] != "_"]
        for name in names:
            write(source / "reference" / f"{module}.{name}.rst", name_page(module, name))
        entries = [f"{name} <{module}.{name}>" for name in sorted(names, key=str.lower)]
        lines = [module, "=" * len(module), "", f".. automodule:: {module}", "", ".. autosummary::"]
        lines += ["   :signatures: none", "", *(f"   {entry.split()[0]}" for entry in entries)]
        lines += ["", ".. toctree::", "   :hidden:", "", *(f"   {entry}" for entry in entries)]
        write(source / "reference" / f"{module}.rst", "\n".join(lines) + "\n")
    pages = [f"reference/{module}" for module in MODULES]
    return "".join(sections) + directive("toctree", "", ":hidden:", "", *pages)


def name_page(module: str, name: str) -> str:
    value = getattr(importlib.import_module(module), name)
    lines = [name, "=" * len(name), "", f".. currentmodule:: {module}", ""]
    if not inspect.isclass(value):
        lines.append(f".. autofunction:: {name}")
    elif issubclass(value, Exception):
        lines += [f".. autoexception:: {name}", "   :show-inheritance:"]
    else:
        lines += [f".. autoclass:: {name}", "", *(f"   {line}" for line in members(value))]
    return "\n".join(lines) + "\n"


def members(cls: type) -> list[str]:
    """fastsvm's own methods and properties in full, and scikit-learn's by name."""
    lines, inherited = [], []
    for name in sorted(dir(cls), key=lambda name: (name != "fit", name)):
        if name.startswith("_") or re.search(rf"(?m)^ *(\w+, )*{name}\b", _attributes(cls)):
            continue
        owner = next(base for base in cls.__mro__ if name in vars(base))
        member = getattr(cls, name)
        # scikit-learn writes its set_*_request methods into each subclass.
        if owner.__module__.startswith("sklearn") or name.endswith("_request"):
            inherited.append(f"``{name}``")
        elif owner.__module__.startswith("fastsvm") and isinstance(member, property):
            lines += [f".. autoproperty:: {name}", ""]
        elif owner.__module__.startswith("fastsvm") and callable(member):
            lines += [f".. automethod:: {name}", ""]
    if inherited:
        lines += [".. rubric:: As in scikit-learn", "", ", ".join(inherited)]
    return lines


def _attributes(cls: type) -> str:
    return (inspect.getdoc(cls) or "").partition("Attributes\n---")[2].partition("\n\n")[0]


def stage(source: Path) -> None:
    shutil.copytree(DOCS, source, ignore=shutil.ignore_patterns("site", "*.md", "__pycache__"))
    for page in {*MOVED, *DOCS.rglob("*.md")}:
        text = with_scripts(relinked(page, source))
        if place(page) == "index.md":
            text = with_menu(text)
        elif place(page) == "api.md":
            text = with_reference(text, source)
        write(source / place(page), text)


def main() -> int:
    parser = argparse.ArgumentParser(description="Build the manual as a website.")
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "build" / "manual")
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as work:
        source = Path(work) / "source"
        stage(source)
        options = ["--quiet", "--fail-on-warning", "--conf-dir", HERE, "--doctree-dir", work]
        status = sphinx([*map(str, [*options, source, folder])])
    if status == 0:
        print(f"The manual is at {folder / 'index.html'}")
    return status


if __name__ == "__main__":
    sys.exit(main())
