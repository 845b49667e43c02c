import dataclasses
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from distributed import LocalCluster

import pqverify

PROMISE = {
    "contract": "pq",
    "concepts": "thresholds",
    "epsilon": 0.1,
    "delta": 0.05,
    "train_size": 47,
}


def comparable(result):
    return dataclasses.replace(result, speculative=0)


@pytest.mark.filterwarnings("ignore")
def test_a_cluster_gives_the_local_result_even_if_a_worker_is_killed(kit, callers, tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        address, source = cluster.scheduler_address, kit.read_text()
        with ThreadPoolExecutor() as background:
            running = background.submit(
                pqverify.audit, "mine.py:slow", **PROMISE, budget=150, scheduler=address
            )
            victim = psutil.Process(callers(30)[-1])
            kit.unlink()  # From here on, only the shipped copy exists.
            os.kill(victim.ppid(), signal.SIGKILL)
            spread = running.result()
        kit.write_text(source)
        assert comparable(spread) == comparable(
            pqverify.audit("mine.py:slow", **PROMISE, budget=150)
        )
        assert spread.exit_code == 0

        calls = len(callers())
        with ThreadPoolExecutor() as background:
            running = background.submit(
                pqverify.audit, "mine.py:slow", **PROMISE, budget=150, scheduler=address
            )
            callers(calls + 30)
            for nanny in cluster.workers.values():
                os.kill(nanny.pid, signal.SIGKILL)
            assert comparable(running.result(timeout=100)) == comparable(spread)

        calls, sizes = len(callers()), {"budget": 30, "sweep": [60, 70]}
        swept = pqverify.audit("mine.py:slow", **PROMISE, **sizes, scheduler=address)
        assert len(set(callers()[calls:])) <= 2  # The sizes share the processes.
        assert comparable(swept) == comparable(pqverify.audit("mine.py:slow", **PROMISE, **sizes))

        dying = pqverify.audit(
            lambda *inputs: os._exit(1), **PROMISE, budget=7, shrink_budget=0, scheduler=address
        )
        assert [each.kind for each in dying.misbehaviour] == ["crash"]
        assert pqverify.check("reverse-markov", scheduler=address) == pqverify.check(
            "reverse-markov"
        )


@pytest.mark.filterwarnings("ignore")
def test_a_worker_with_another_scikit_learn_is_named(kit, tmp_path):
    (record := tmp_path / "other/scikit_learn-0.1.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: scikit-learn\nVersion: 0.1\n")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with LocalCluster(n_workers=1, **options) as cluster, cluster.get_client() as client:
        client.run(exec, f"import sys; sys.path.insert(0, {str(record.parent)!r})")
        address = cluster.scheduler_address
        result = pqverify.audit("mine.py:careful", **PROMISE, budget=20, scheduler=address)
    assert "scikit-learn on a Dask worker: 0.1" in str(result)


def test_an_unreachable_scheduler_is_a_clear_error(cli, kit, promise):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        done = cli("audit", "mine.py:careful", *promise, "--scheduler", address)
    assert done.returncode == 2
    assert f"cannot reach a Dask scheduler at {address}" in done.stderr
