"""Runs the examples of each page, in order, in an empty folder.

A python block is run, or saved if it has a title. In an sh block, the `pqverify` and `pytest`
commands are run, and must give the block's exit code. Each line of a text block that shows output
must be in what the last command printed, though its numbers may differ.
"""

import re
import shlex
import sys
import types
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import pqverify
from pqverify.cli.app import run
from tests.pytest_kit import run_pytest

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


def without_numbers(text):
    return " ".join(re.sub(r"-?\d[\d.,/]*(e-\d+)?(?<![.,])", "0", text).split())


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(sys.modules, "__main__", script := types.ModuleType("__main__"))
    for language, options, code in blocks(page):
        if "title" in options:
            Path(options["title"]).write_text(code)
        elif language == "python":
            exec(compile(code, page.name, "exec"), vars(script))
        elif language == "sh":
            for program, *arguments in commands(code):
                exit_code = run(arguments) if program == "pqverify" else run_pytest(*arguments)
                output = "".join(capsys.readouterr())
                assert exit_code == int(options.get("exit", 0)), output
        elif "shows" in options:
            for line in code.replace("...\n", "").splitlines():
                assert without_numbers(line) in without_numbers(output), output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_the_front_page_lists_every_page():
    front = (ROOT / "docs/index.md").read_text()
    pages = {page.relative_to(ROOT / "docs").as_posix() for page in PAGES[1:]} - {"index.md"}
    assert {page for page in pages if f"({page})" not in front} == set()


def test_the_api_reference_has_every_public_module():
    modules = [getattr(pqverify, name) for name in pqverify.__all__]
    public = [each.__name__ for each in modules if getattr(each, "__all__", None)]
    listed = re.findall(r"automodule:: (.*)", (ROOT / "docs/api.md").read_text())
    assert sorted(listed) == sorted(["pqverify", "pqverify.testing", *public])
