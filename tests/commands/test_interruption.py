import contextlib
import json
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from pqverify import InputError
from pqverify.commands.files import replacing
from pqverify.commands.states import _fingerprint
from pqverify.reporting.saved import encoded
from pqverify.workers.processes import available_memory


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for _ in range(200):
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
            time.sleep(0.05)
        return False
    return True


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_audit_resumes_and_ends_as_the_unbroken_one(
    cli, kit, promise, spawn, callers, audit_here, stop
):
    audit = ["audit", "mine.py:slow", *promise, "--budget", 150]
    process = spawn("pqverify", *audit, "--state", "state")
    worker = psutil.Process(callers(60)[0])
    process.send_signal(stop)
    output = process.communicate()[0]
    if stop == signal.SIGINT:
        assert (process.returncode, "Tried" in output, "resume" in output) == (130, True, True)
    assert has_ended(worker)
    with Path("state").open("a") as state:
        state.write('["a line cut sh')
    cli(*audit, "--state", "state", "--json", "resumed.json")
    assert len(callers()) < 165
    unbroken = audit_here("mine.py:slow", train_size=47, budget=150)
    resumed = json.loads(Path("resumed.json").read_text()) | {"speculative": 0}
    assert resumed == json.loads(encoded(unbroken))


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere this needs the GIL")
def test_a_worker_stuck_in_compiled_code_dies_with_the_command(kit, promise, spawn, callers):
    kit.write_text(f"{kit.read_text()}\ndef stuck(*inputs): slow(*inputs), sum(range(10**15))")
    process = spawn("pqverify", "audit", "mine.py:stuck", *promise)
    worker = psutil.Process(callers(1)[0])
    time.sleep(0.2)
    process.kill()
    assert has_ended(worker)


def test_resuming_a_changed_audit_is_refused(cli, kit, promise):
    Path("mine.py").write_text(kit.read_text() + "\nimport neighbour\n")
    Path("neighbour.py").write_text("")
    audit = ["audit", "mine.py:careful", *promise, "--budget", 20]
    assert cli(*audit, "--state", "state").returncode == 0
    before = Path("state").read_bytes()
    assert "have changed: seed" in cli(*audit, "--state", "state", "--seed", 1).stderr
    Path("notes.txt").write_text("mine")
    assert "not the state of an audit" in cli(*audit, "--state", "notes.txt").stderr
    Path("neighbour.py").write_text("CHANGED = True")
    assert "have changed: learner" in cli(*audit, "--state", "state").stderr
    assert Path("state").read_bytes() == before


def test_a_full_disk_leaves_the_old_file_and_no_other(tmp_path):
    def fill_the_disk():
        with replacing(tmp_path / "result") as temporary:
            temporary.write_text("half")
            raise OSError(28, "No space left on device")

    (tmp_path / "result").write_text("old")
    with pytest.raises(InputError, match="No space left"):
        fill_the_disk()
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("result", "old")]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no device that is always full")
def test_a_result_that_cannot_be_saved_is_still_shown(cli, kit, promise):
    done = cli("audit", "mine.py:careless", *promise, "--json", "/dev/full")
    assert (done.returncode, "No space left" in done.stderr) == (2, True)
    assert "Counterexample" in done.stdout


def test_the_memory_guard_takes_a_containers_limit(tmp_path):
    (unlimited := tmp_path / "unlimited").write_text("max\n")
    (limited := tmp_path / "limited").write_text(f"{2**29}\n")
    assert available_memory([unlimited, tmp_path / "absent"]) == psutil.virtual_memory().total
    assert available_memory([unlimited, limited]) == 2**29


@pytest.mark.parametrize("changed", ["space/helper.py", "space/inner.py", "beside.py"])
def test_a_state_knows_each_local_file_that_the_learner_imports(tmp_path, changed):
    (tmp_path / "space").mkdir()  # With no __init__.py, it is a namespace package.
    (tmp_path / "mine.py").write_text("from space import helper\nimport beside, json")
    (tmp_path / "space/helper.py").write_text("from .inner import SIGN")
    for name in ("space/inner.py", "beside.py"):
        (tmp_path / name).write_text("SIGN = 1")
    before = _fingerprint(f"{tmp_path}/mine.py:learner")
    with (tmp_path / changed).open("a") as file:
        file.write("\nSIGN = -1")
    assert _fingerprint(f"{tmp_path}/mine.py:learner") != before
