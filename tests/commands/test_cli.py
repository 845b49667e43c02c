import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import pytest

import pqverify
from pqverify.commands.files import read_results
from pqverify.reporting.saved import encoded
from tests.pytest_kit import run_pytest

LEMMAS = """
from hypothesis import strategies as st
from pqverify import at_most, claim

@claim("small", statement="n < 5", given={"n": st.sampled_from(range(10))})
def small(n):
    return at_most(n, 4)

@claim("digit", statement="n < 10", given={"n": st.sampled_from(range(10))}, examples=10)
def digit(n):
    return at_most(n, 9)
"""


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("check reverse-markow", "'reverse-markov'"),
        ("check nine.py", "'mine.py'"),
        ("check mine.py", "declares no claim"),
        ("check mine.py:careful", "mine.py:careful is not a claim"),
        ("check my_lemmas", "as FILE.py"),
        ("audit", "audit needs LEARNER"),
        ("measure mine.py:careful", "measure needs --find"),
        ("audit mine.py:careful {promise} --seed", "--seed needs a value"),
        ("audit mine.py:careful {promise} --verbose", "unknown flag --verbose"),
        ("audit mine.py:careful {promise} --jsn r.json", "the nearest is --json"),
        ("audit mine.py:careful {promise} --params 1", "the nearest is --param"),
        ("audit mine.py:careful --contract mine.py:own --learner 1", "unknown flag --learner"),
        ("audit mine.py:careful {promise} --sweep 0", "--sweep must be"),
        ("replay r.json mine.py:careful --time-limit 9", "--time-limit has no meaning"),
        ("report r.json --seed 1", "--seed and --jobs have no meaning"),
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


def test_help_groups_the_flags_and_leaves_out_those_that_a_command_refuses(cli):
    audit, measure = (cli(command, "--help").stdout for command in ("audit", "measure"))
    assert audit.index("The promise") < audit.rindex("--epsilon") < audit.index("How hard to try")
    assert ("--time-limit" in audit, "--time-limit" in measure) == (True, False)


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


@pytest.mark.parametrize(("learner", "budget"), [("careless", 150), ("careful", 300)])
def test_one_seed_gives_one_audit_with_any_number_of_workers(
    cli, kit, promise, audit_here, learner, budget
):
    flags = ["--budget", budget, "--jobs", 3, "--json", "r.json"]
    cli("audit", f"mine.py:{learner}", *promise, *flags)
    alone = audit_here(f"mine.py:{learner}", train_size=47, budget=budget)
    (spread,) = read_results("r.json")
    assert encoded(dataclasses.replace(spread, speculative=0)) == encoded(alone)


def test_one_seed_gives_one_check_with_any_number_of_workers():
    ids = ["reverse-markov", "margin-agreement", "radial-isotropy", "hybrid-advantage"]
    assert pqverify.check(*ids, jobs=1, effort=0.2) == pqverify.check(*ids, jobs=2, effort=0.2)


def test_a_counterexample_replays_until_it_is_fixed(cli, kit, promise, capsys):
    arguments = ["--json", "r.json", "--regression-test", "test_mine.py"]
    assert cli("audit", "mine.py:careless", *promise, *arguments).returncode == 1
    assert run_pytest("test_mine.py") == 1
    assert "still breaks the accuracy" in capsys.readouterr().out
    kit.write_text(kit.read_text() + "\ncareless = careful\n")
    assert cli("replay", "r.json", "mine.py:careless").returncode == 0
    assert run_pytest("test_mine.py") == 0


def test_one_claim_of_a_file_is_checked_and_its_witness_replays(cli, kit):
    Path("lemmas.py").write_text(LEMMAS)
    assert cli("check", "lemmas.py:small", "--json", "r.json").returncode == 1
    assert [claim.id for claim in read_results("r.json")[0].claims] == ["small"]
    again = cli("replay", "r.json", "lemmas.py:small")
    assert (again.returncode, "allows no failure" in again.stdout) == (1, True)
    assert "loss" not in again.stdout
    assert "of a refuted claim: small" in cli("replay", "r.json", "lemmas.py:digit").stderr
    refused = cli("replay", "r.json", "lemmas.py:small", "--epsilon", 0.1)
    assert "--epsilon has no meaning" in refused.stderr


def test_a_replay_of_a_report_takes_the_case_of_the_learner_that_is_named(cli, kit, audit_here):
    audits = [
        audit_here("mine.py:careless", shrink_budget=0),
        audit_here("mine.py:abstainer", shrink_budget=0),
        audit_here("mine.py:abstainer", shrink_budget=0, epsilon=0.2),
    ]
    pqverify.report(*audits, out=".", formats="json")
    assert "holds 3 counterexamples" in cli("replay", "report.json", "mine.py:careful").stderr
    assert "holds 2 counterexamples" in cli("replay", "report.json", "mine.py:abstainer").stderr
    replayed = pqverify.replay("report.json", "mine.py:abstainer", epsilon=0.2)
    assert replayed.counterexample == audits[2].counterexample != audits[0].counterexample


def test_a_saved_result_never_loads_what_it_names(cli, kit, audit_here):
    Path("trap.py").write_text("open('sprung', 'w')")
    saved = json.loads(encoded(audit_here("mine.py:careless")))
    saved["settings"]["concepts"] = saved["learner"] = "trap.py:anything"
    Path("r.json").write_text(json.dumps(saved))
    assert "give --concepts again" in cli("replay", "r.json", "mine.py:careless").stderr
    assert cli("report", "r.json").returncode == 0
    assert not Path("sprung").exists()


def test_a_sweep_shows_where_violations_stop(cli, kit, promise):
    cli(
        "audit", "mine.py:careful", *promise, "--budget", 100, "--sweep", 5, 200, "--json", "r.json"
    )
    (result,) = read_results("r.json")
    assert [(point.train_size, point.clause) for point in result.sweep] == [
        (5, "rejection"),
        (47, None),
        (200, None),
    ]
