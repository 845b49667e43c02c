"""The inside of a worker process: do tasks in order, and never outlive the parent."""

import contextlib
import faulthandler
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

import cloudpickle

from pqverify.engine.errors import InputError, PQVerifyError
from pqverify.engine.pools import Setup
from pqverify.engine.stopwatch import stopwatch


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.25)
    kill_group(os.getpid())


def _portable(error: BaseException) -> Exception:
    """An exception that the parent can unpickle, whatever the original was made of."""
    if isinstance(error, PQVerifyError):
        return error
    return RuntimeError("".join(traceback.format_exception(error)))


def serve(tasks: Connection, results: Connection, crash_log: Path, parent: int) -> None:
    """Answer the setup, then each task, with (seconds, seconds in user code, result, error)."""
    os.setsid()  # Ctrl-C now reaches the parent alone, and one signal ends all that we start.
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):  # What a learner prints must not mix with the result.
        os.dup2(nowhere, descriptor)
    with crash_log.open("a+b") as log, contextlib.suppress(EOFError, BrokenPipeError):
        crash_log.unlink()  # The parent has it open too, and a kill must leave nothing behind.
        stopwatch.share(log.fileno())
        faulthandler.enable(log, all_threads=False)
        # This needs no GIL, so it also shows a hang inside compiled code.
        faulthandler.register(signal.SIGTERM, log, all_threads=False, chain=True)
        try:
            with stopwatch:
                work = _load(tasks.recv_bytes())()
        except BaseException as error:
            results.send((0.0, 0.0, None, _portable(error)))
            sys.exit()
        results.send((0.0, 0.0, None, None))
        while True:
            task = tasks.recv_bytes()
            started, stopwatch.seconds, result, failure = time.perf_counter(), 0.0, None, None
            try:
                result = work(cloudpickle.loads(task))
            except Exception as error:
                failure = _portable(error)
            answer = (time.perf_counter() - started, stopwatch.seconds, result, failure)
            results.send_bytes(pickle.dumps(answer))


def _load(setup: bytes) -> Setup:
    try:
        loaded: Setup = cloudpickle.loads(setup)
    except Exception as error:
        raise InputError(f"a worker process cannot load the job: {error!r}") from error
    return loaded
