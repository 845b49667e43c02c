"""Sphinx's settings for the manual, whose pages are plain Markdown that also reads on its own."""

import re

import pqverify

project, release = "pqverify", pqverify.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", f"pqverify {release}"
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"
napoleon_use_ivar = True


def _with_captions(app, page, source):
    """An example's `title` is the file that it is saved as."""
    caption = r"```{code-block} \1\n:caption: \2\n"
    source[0] = re.sub(r'```(\w+) title="?([\w.]+)"?\n', caption, source[0])
    # The kept reports are not part of the site, so a link to one becomes its path.
    source[0] = re.sub(r"(?<!!)\[([^]]+)\]\((?:\.\./)+(reports/[^)]*)\)", r"\1 (`\2`)", source[0])
    if page == "index":
        pages = re.findall(r"^\| \[[^]]+\]\(([\w/-]+)\.md\)", source[0], flags=re.MULTILINE)
        source[0] += "\n```{toctree}\n:hidden:\n\n" + "\n".join(pages) + "\n```\n"


def _skips(app, what, name, member, skip, options):
    """scikit-learn adds these methods to each estimator, with links into its own manual."""
    return True if re.fullmatch(r"set_\w+_request", name) else None


def setup(app):
    app.connect("autodoc-skip-member", _skips)
    app.connect("source-read", _with_captions)
