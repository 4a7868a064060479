"""Sphinx's settings, for `make docs`."""

import bayeslatent

project = "bayeslatent"
release = bayeslatent.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
smartquotes = False  # W' is a transpose
default_role = "literal"

autodoc_default_options = {"members": True}
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False


def setup(app):
    app.connect("autodoc-skip-member", _skip_what_scikit_learn_documents)


def _skip_what_scikit_learn_documents(app, what, name, member, skip, options):
    return skip or (getattr(member, "__module__", None) or "").startswith("sklearn")
