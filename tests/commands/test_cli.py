import json
import subprocess
import sys
from pathlib import Path

import pytest

import pqverify
from pqverify.commands.files import read_results


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("check reverse-markow", "'reverse-markov'"),
        ("check nine.py", "'mine.py'"),
        ("check mine.py", "declares no claim"),
        ("audit mind.py:careful {promise}", "'mine.py'"),
        ("audit mine.py:carefull {promise}", "'careful'"),
        ("audit mine.py {promise}", "FILE.py:NAME"),
        ("audit no_such_module:f {promise}", "no_such_module"),
        ("audit mine.py:signs {promise}", "signs(X, y, X_test, rng)"),
        ("audit mine.py:careful {promise} --param depth=3", "'depth'"),
        ("audit mine.py:careful {promise} --budget 3", "the least that can is 7"),
        ("audit mine.py:careful {promise} --dim 2", "need dim 1"),
        ("audit mine.py:careful {promise} --clause soundness", "unknown clause"),
        ("audit mine.py:careful {promise} --test-size 20000000", "past the limit"),
        ("audit mine.py:careful {promise} --budget 20000000", "past the limit"),
        ("audit mine.py:careful {promise} --json no/such/folder.json", "cannot write"),
        ("audit mine.py:careful {promise} --json mine.py", "one of the inputs"),
        ("audit mine.py:careful --epsilon 1 --delta 0.1", "epsilon must lie strictly between"),
        ("audit mine.py:careful --epsilon nan --delta 0.1", "epsilon"),
        ("audit mine.py:careful --epsilon 0.1 --delta 0.1 --contract tsd", "'tds'"),
        ("audit mine.py:careful --epsilon 0.1 --delta 0.1 --contract pq", "--concepts"),
        (
            "audit mine.py:careful --epsilon .1 --delta .1 --contract pq --concepts boxes "
            "--dim 51 --train-size 9",
            "limit of 50",
        ),
        ("audit mine.py:careful {promise} --marginal mine.py:signs", "your marginal raised"),
        ("audit mine.py:careful {promise} --assume mine.py:signs", "your assumption raised"),
        ("audit mine.py:careful {promise} --scenarios mine.py:signs", "your strategy raised"),
        ("audit mine.py:careful {promise} --label y", "give --data"),
        ("audit mine.py:careful {promise} --factor 3", "agnostic contracts"),
        ("replay mine.py mine.py:careful", "no pqverify result"),
        ("report missing.json", "cannot read"),
        ("adit", "audit"),
    ],
)
def test_bad_input_exits_2_with_one_line_that_names_the_cause(cli, kit, promise, command, cause):
    done = cli(*command.format(promise=" ".join(promise)).split())
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from pqverify.cli.app import run;"
        "run(['--help']); run(['audit', '--help']); print(*sys.modules)"
    )
    words = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "--train-size" in words
    assert not {"numpy", "scipy", "sympy", "hypothesis", "sklearn", "pandas"} & set(words)


def test_check_shows_the_erratum_beside_a_claim_and_saves_the_public_keys(cli, tmp_path):
    done = cli("check", "balance", "--mutants", "--jobs", 1, "--json", tmp_path / "r.json")
    saved = json.loads((tmp_path / "r.json").read_text())
    assert done.returncode == 0
    assert "rate = 1/2" in done.stdout
    assert (saved["format"], saved["seed"]) == (2, 0)
    assert {"id", "verdict", "cases", "mutants"} <= saved["claims"][0].keys()
    assert ("balance-as-printed", True) in [(e["id"], e["refuted"]) for e in saved["errata"]]


def test_list_names_claims_and_sources(cli):
    assert "Lemma 20" in cli("list", "probability").stdout


def test_one_seed_gives_one_result_with_any_number_of_workers(cli, kit, promise):
    for jobs in (1, 3):
        cli("audit", "mine.py:careless", *promise, "--jobs", jobs, "--json", f"{jobs}.json")
        cli(
            "audit",
            "mine.py:careful",
            *promise,
            "--jobs",
            jobs,
            "--budget",
            500,
            "--json",
            f"ok{jobs}.json",
        )
    for one, three in (("1.json", "3.json"), ("ok1.json", "ok3.json")):
        one, three = (
            json.loads(Path(name).read_text()) | {"speculative": 0} for name in (one, three)
        )
        assert one == three
    ids = ["reverse-markov", "margin-agreement", "radial-isotropy", "hybrid-advantage"]
    assert pqverify.check(*ids, jobs=1, effort=0.2) == pqverify.check(*ids, jobs=2, effort=0.2)


def test_a_counterexample_replays_until_it_is_fixed(cli, kit, promise, spawn):
    arguments = ["--json", "r.json", "--regression-test", "test_mine.py"]
    assert cli("audit", "mine.py:careless", *promise, *arguments).returncode == 1
    assert cli("replay", "r.json", "mine.py:careless").returncode == 1
    assert "still breaks the accuracy" in spawn("pytest", "test_mine.py").communicate()[0]
    kit.write_text(kit.read_text() + "\ncareless = careful\n")
    assert cli("replay", "r.json", "mine.py:careless").returncode == 0
    assert "1 passed" in spawn("pytest", "test_mine.py").communicate()[0]


def test_a_saved_result_never_loads_what_it_names(cli, kit, promise):
    cli("audit", "mine.py:careless", *promise, "--json", "r.json")
    Path("trap.py").write_text("open('sprung', 'w')")
    saved = json.loads(Path("r.json").read_text())
    saved["settings"]["concepts"] = saved["learner"] = "trap.py:anything"
    Path("r.json").write_text(json.dumps(saved))
    assert "give --concepts again" in cli("replay", "r.json", "mine.py:careless").stderr
    assert cli("report", "r.json").returncode == 0
    assert not Path("sprung").exists()


def test_a_sweep_shows_where_violations_stop(cli, kit, promise):
    cli(
        "audit", "mine.py:careful", *promise, "--budget", 300, "--sweep", 5, 200, "--json", "r.json"
    )
    (result,) = read_results("r.json")
    assert [(point.train_size, point.clause) for point in result.sweep] == [
        (5, "rejection"),
        (47, None),
        (200, None),
    ]
