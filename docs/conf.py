"""Sphinx's settings for the manual, whose pages are plain Markdown that also reads on its own."""

import importlib
import inspect
import re

import pqverify

project, release = "pqverify", pqverify.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", f"pqverify {release}"
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"
napoleon_use_ivar = True


def _for_the_site(app, page, source):
    # An example's `title` is the file that it is saved as.
    caption = r"```{code-block} \1\n:caption: \2\n"
    source[0] = re.sub(r'```(\w+) title="?([\w.]+)"?\n', caption, source[0])
    # The kept reports are not part of the site, so a link to one becomes its path.
    source[0] = re.sub(r"(?<!!)\[([^]]+)\]\((?:\.\./)+(reports/[^)]*)\)", r"\1 (`\2`)", source[0])
    if page == "index":
        pages = re.findall(r"^\| \[[^]]+\]\(([\w/-]+)\.md\)", source[0], flags=re.MULTILINE)
        source[0] += "\n```{toctree}\n:hidden:\n\n" + "\n".join(pages) + "\n```\n"


def _with_callable_objects(app, page, source):
    """`automodule` passes over a learner that is an object, and neither a function nor a class."""

    def completed(block):
        module = importlib.import_module(block[1])
        members = {name: getattr(module, name) for name in module.__all__}
        directives = (
            f"\n.. autofunction:: {block[1]}.{name}\n"
            for name, each in members.items()
            if callable(each) and not (inspect.isroutine(each) or inspect.isclass(each))
        )
        return block[0] + "".join(directives)

    source[0] = re.sub(r"\.\. automodule:: (\S+)\n(?:   :.*\n)*", completed, source[0])


def _skips(app, what, name, member, skip, options):
    """scikit-learn adds these methods to each estimator, with links into its own manual."""
    return True if re.fullmatch(r"set_\w+_request", name) else None


def setup(app):
    app.connect("autodoc-skip-member", _skips)
    app.connect("source-read", _for_the_site)
    app.connect("source-read", _with_callable_objects)
