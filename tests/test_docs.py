"""Runs the examples of each page, in order, in an empty folder.

A python block is run, or saved if it has a title. In an sh block, the `pqverify` and `pytest`
commands are run, and must give the block's exit code.
"""

import re
import shlex
import sys
import types
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page):
    fences = [token for token in MarkdownIt().parse(page.read_text()) if token.type == "fence"]
    for fence in fences:
        language, *options = shlex.split(fence.info) or [""]
        yield language, dict(option.split("=") for option in options), fence.content


def commands(script):
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", " ").splitlines())
    return [words for words in lines if words[:1] in (["pqverify"], ["pytest"])]


def has_examples(page):
    return any(
        kind == "python" or (kind == "sh" and commands(code)) for kind, _, code in blocks(page)
    )


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, spawn):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "__main__", script := types.ModuleType("__main__"))
    for language, options, code in blocks(page):
        if "title" in options:
            Path(options["title"]).write_text(code)
        elif language == "python":
            exec(compile(code, page.name, "exec"), vars(script))
        for words in commands(code) if language == "sh" else ():
            process = spawn(*words)
            output = process.communicate()[0]
            assert process.returncode == int(options.get("exit", 0)), output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]
