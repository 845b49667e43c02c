import dataclasses
import functools
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from distributed import LocalCluster
from hypothesis import strategies as st

import pqverify
from tests.learner_kit import PROMISE

pytestmark = pytest.mark.filterwarnings("ignore")  # Dask warns of each worker that is killed.


def comparable(result):
    return dataclasses.replace(result, speculative=0)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": folder}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as started:
        yield started


@pytest.fixture
def spread(cluster):
    return functools.partial(pqverify.audit, **PROMISE, scheduler=cluster.scheduler_address)


@pytest.mark.parametrize("killed", [1, 2])
def test_a_cluster_gives_the_local_result_even_if_workers_are_killed(
    cluster, spread, kit, callers, audit_here, killed
):
    local = audit_here("mine.py:slow", budget=100)
    with ThreadPoolExecutor() as background:
        calls, running = len(callers()), background.submit(spread, "mine.py:slow", budget=100)
        busy = psutil.Process(callers(calls + 30)[-1]).ppid()
        kit.unlink()  # From here on, only the shipped copy exists.
        for pid in [busy] if killed == 1 else [nanny.pid for nanny in cluster.workers.values()]:
            os.kill(pid, signal.SIGKILL)
        assert comparable(running.result(timeout=100)) == local
    assert local.exit_code == 0


def test_the_sizes_of_a_sweep_share_the_processes(spread, kit, callers):
    sizes = {"budget": 30, "sweep": [60, 70]}
    swept = spread("mine.py:slow", **sizes)
    assert len(set(callers())) <= 2
    assert comparable(swept) == comparable(pqverify.audit("mine.py:slow", **PROMISE, **sizes))


def test_a_learner_that_kills_its_process_is_not_taken_for_a_lost_worker(spread):
    result = spread(lambda *inputs: os._exit(1), alpha=0.5, budget=2, shrink_budget=0)
    assert [each.kind for each in result.misbehaviour] == ["crash"]


def test_a_check_gives_the_local_result(cluster):
    given = {"n": st.sampled_from(range(10))}
    small = pqverify.claim("small", statement="n < 5", given=given)(
        lambda n: pqverify.at_most(n, 4)
    )
    result = pqverify.check(small, scheduler=cluster.scheduler_address)
    assert result == pqverify.check(small)
    assert result.claims[0].witness.case == {"n": 5}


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
