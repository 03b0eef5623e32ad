"""Sphinx's settings, for the pages as `build.py` lays them out. Nothing here needs the network."""

from docutils import nodes
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment

import fastsvm

project = "fastsvm"
version = release = fastsvm.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "myst_parser",
    "numpydoc",
    "sphinx_copybutton",
]
myst_heading_anchors = 4  # The anchors that GitHub gives the same headings.
smartquotes = False  # Docstrings quote Python strings.
default_role = "py:obj"
autodoc_typehints = "none"  # The docstrings give the types in words.
autosummary_generate = False
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"
copybutton_exclude = ".linenos, .gp, .go"

html_theme = "furo"
html_title = f"fastsvm {version}"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_copy_source = html_show_sourcelink = html_show_copyright = False
html_theme_options = {"top_of_page_buttons": []}


def _in_the_package(
    app: Sphinx, env: BuildEnvironment, node: pending_xref, text: nodes.Element
) -> nodes.reference | None:
    """Let a submodule's docstring say `SVC` for `fastsvm.SVC`."""
    if node.get("refdomain") != "py":
        return None
    target = f"fastsvm.{node['reftarget']}"
    domain = env.get_domain("py")
    return domain.resolve_xref(env, node["refdoc"], app.builder, "obj", target, node, text)


def setup(app: Sphinx) -> None:
    app.connect("missing-reference", _in_the_package)
