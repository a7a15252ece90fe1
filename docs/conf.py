"""Builds the manual as a site: `make docs`."""

from typing import Any

project = "weald"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "literal"
napoleon_use_ivar = True
napoleon_use_param = False
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": True}


def is_scikit_learns(app: Any, what: str, name: str, member: Any, *others: Any) -> bool | None:
    """Methods such as `score` and `get_params` are in scikit-learn's manual."""
    return str(getattr(member, "__module__", "")).startswith("sklearn") or None


def setup(app: Any) -> None:
    app.connect("autodoc-skip-member", is_scikit_learns)
