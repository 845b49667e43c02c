import dataclasses
import json
import re
import shlex
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import pqverify
from pqverify.commands.files import read_results
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.runner import audit_in_process
from pqverify.reporting.audit_text import measured
from pqverify.reporting.document import Paragraph
from pqverify.reporting.formats import as_markdown
from pqverify.reporting.pictures.counterexamples import counterexample_picture
from tests.learner_kit import careful, careless

PROMISE = {"contract": "pq", "epsilon": 0.1, "delta": 0.05, "train_size": 100, "budget": 100}
TRAP = "<script>alert(1)</script><img src=x onerror=y> [a](b) `|**c**\x1b[2J\ud800"
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")


def audit(learner, **options):
    return audit_in_process(guarantee_for(learner, **PROMISE | options))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return [value for key, value in self.attributes if key == name]


@pytest.fixture(scope="module")
def results():
    declare = pqverify.claim(
        TRAP,
        statement=rf"$\text{{{TRAP[:25]}}} \href{{javascript:x}}{{y}}$ and $\left($ {TRAP}",
        source=TRAP,
        given={"n": st.integers(0, 9)},
        rests_on=["balance"],
        guards=[f"a|{TRAP}"],
    )

    def crasher(*inputs):
        raise ValueError(TRAP)

    return [
        pqverify.check("balance", "reverse-markov", "hybrid-advantage", mutants=True, jobs=1),
        pqverify.check(declare(lambda n: pqverify.at_most(n, 4, TRAP))),
        dataclasses.replace(audit(careless, concepts="thresholds"), learner=TRAP),
        audit(careless, concepts="halfspaces", dim=2),
        audit(careless, concepts="parities", dim=6),
        audit(careful, concepts="thresholds"),
        audit(crasher, concepts="thresholds"),
    ]


@pytest.fixture(scope="module")
def folder(results, tmp_path_factory):
    return pqverify.report(*results, out=tmp_path_factory.mktemp("report")).files[0].parent


@pytest.fixture(params=["html", "md"])
def page(request, folder):
    text = (folder / f"report.{request.param}").read_text()
    return Page(text if request.param == "html" else MarkdownIt().enable("table").render(text))


def test_both_formats_say_it_all(page):
    first_screen = page.text[: page.text.index("Audits")]
    for words in (
        "What holds",
        "What was refuted",
        "What was not checked",
        "Algorithm 3",
        "violated",
    ):
        assert words in first_screen
    for words in ("pqverify check balance --mutants --seed 0", "The worst case seen", "numpy"):
        assert words in page.text


def test_users_text_stays_text(page):
    assert "script" not in page.tags
    assert TRAP[:-5] in page.text
    assert "\x1b" not in page.text
    assert not page.values("onerror")
    assert f"a|{TRAP[:-5]}" in page.text  # In a cell of a table.
    assert all(source.startswith("figures/") for source in page.values("src"))


@pytest.mark.parametrize("text", ["12. twelve", "3) three", "7.", "0.5 of it", "- a", "# b"])
def test_text_that_starts_like_markdown_stays_as_it_is(text):
    assert MarkdownIt().render(as_markdown(Paragraph(text))) == f"<p>{text}</p>\n"


@pytest.mark.parametrize(
    ("bounds", "shown"),
    [
        ({"lower_bound": 0.10003217}, "at least 0.10003 "),
        ({"lower_bound": 0.51949}, "at least 0.5194 "),
        ({"upper_bound": 0.09999912}, "at most 0.0999992 "),
    ],
)
def test_a_bound_is_rounded_outwards_but_never_onto_the_limit(bounds, shown):
    counts = {"scenario": (), "runs": 99, "failures": 9, "level": 0.01, "limit": 0.1}
    assert shown in measured(pqverify.Measurement(**counts, **bounds))


def test_every_link_stays_on_the_page_and_leads_somewhere(page):
    assert len(set(page.values("id"))) == len(page.values("id"))
    assert set(page.values("href")) <= {f"#{id}" for id in page.values("id")}


def test_each_counterexample_has_a_picture_and_statements_are_typeset(folder):
    for number in (1, 2, 3):
        picture = ElementTree.parse(folder / f"figures/audit-{number}.svg").getroot()
        assert "learner: wrong" in "".join(picture.itertext())
    assert "mfrac" in Page((folder / "report.html").read_text()).tags


def test_rejections_slices_and_families_have_pictures_too(tmp_path):
    rows = pd.DataFrame({"x": range(200), "y": [1, -1] * 100})
    results = [
        audit(lambda *inputs: None, contract="tds", concepts="intervals"),
        audit(careless, data=rows, label="y"),
        audit(
            lambda family, xs, rng: np.full(64, 1 / 64),
            contract="density-estimator",
            family="thresholds",
        ),
    ]
    pqverify.report(*results, out=tmp_path)
    assert len(list(tmp_path.glob("figures/audit-*.svg"))) == 3


def test_the_json_makes_the_same_report_again(folder, tmp_path):
    again = pqverify.report(folder / "report.json", out=tmp_path)
    assert [file.read_bytes() for file in again.files] == [
        (folder / file.name).read_bytes() for file in again.files
    ]


def test_results_show_themselves_in_a_terminal_and_a_notebook(results):
    assert "Claims: 2 proved, 1 held" in str(results[0])
    assert "Counterexample, on which" in str(results[3])
    assert "svg" in Page(results[3]._repr_html_()).tags
    assert "script" not in Page(results[1]._repr_html_()).tags


def test_the_command_shown_reproduces_the_audit(cli, kit, promise):
    flags = ["--seed", 3, "--margin", 0.01, "--transductive", "--shrink-budget", 50]
    cli("audit", "mine.py:careless", *promise, *flags, "--json", "first.json")
    cli("report", "first.json", "--out", ".")
    command = re.search(r"`pqverify (audit .*)`", Path("report.md").read_text())[1]
    cli(*shlex.split(command), "--json", "second.json")
    assert read_results("first.json")[0].finding == read_results("second.json")[0].finding


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda saved: json.dumps(saved)[:-40], "damaged"),
        (lambda saved: json.dumps(saved | {"format": 3}), "has format 3"),
        (lambda saved: json.dumps(saved | {"verdict": "fine"}), "damaged"),
        (lambda saved: json.dumps(saved | {"finding": None}), "damaged"),
        (
            lambda saved: json.dumps(
                saved | {"counterexample": saved["counterexample"] | {"labels": []}}
            ),
            "damaged",
        ),
        (lambda saved: "[]", "no pqverify result"),
        (lambda saved: "[" * 100_000, "damaged"),
        (lambda saved: "", "damaged"),
    ],
)
def test_a_damaged_or_newer_result_is_refused_by_name(cli, folder, tmp_path, damage, cause):
    saved = json.loads((folder / "report.json").read_text())["results"][3]
    (tmp_path / "bad.json").write_text(damage(saved))
    done = cli("report", tmp_path / "bad.json", "--out", tmp_path / "out")
    assert (done.returncode, cause in done.stderr, "bad.json" in done.stderr) == (2, True, True)
    assert not (tmp_path / "out/report.html").exists()


def test_a_huge_result_is_refused_unread(cli, tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(2**32)
    assert "past the limit" in cli("report", tmp_path / "huge.json").stderr


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
@pytest.mark.parametrize("width", [360, 1200])
def test_a_browser_lays_it_out_within_the_screen(folder, tmp_path, width):
    measure = """const page = this.contentDocument;
    const [over, under] = page.querySelector('mfrac').children;
    document.title = JSON.stringify([
      page.documentElement.scrollWidth,
      over.getBoundingClientRect().top < under.getBoundingClientRect().top,
    ])"""
    host = tmp_path / "host.html"
    host.write_text(
        f'<iframe width={width} src="{folder.as_uri()}/report.html" onload="{measure}"></iframe>'
    )
    flags = [
        "--headless",
        "--no-sandbox",
        "--allow-file-access-from-files",
        "--disable-background-networking",
    ]
    command = [CHROMIUM, *flags, f"--user-data-dir={tmp_path}/profile", "--dump-dom", host.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    needed, stacked = json.loads(re.search("<title>(.*)</title>", dom)[1])
    assert needed <= width
    assert stacked


@pytest.mark.parametrize(
    ("learner", "promise"),
    [
        (lambda X, X_test, rng: 0.0, {"contract": "shift-test", "delta": 0.05}),
        (
            lambda X, y, rng: lambda Z: np.zeros((len(Z), 3), dtype=bool),
            {"contract": "prediction-set", "classes": 3, "epsilon": 0.1},
        ),
    ],
)
def test_the_population_on_which_a_library_fails_is_drawn(learner, promise):
    result = audit_in_process(guarantee_for(learner, **promise, train_size=9, shrink_budget=60))
    (figure,) = counterexample_picture("audit", result)
    assert "<svg" in figure.svg
    assert "distribution on which it fails" in figure.caption
