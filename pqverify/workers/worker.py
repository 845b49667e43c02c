"""The inside of a worker process: do tasks in order, and never outlive the parent."""

import contextlib
import faulthandler
import fcntl
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from pqverify.engine.errors import InputError, PQVerifyError
from pqverify.engine.guard import stopwatch
from pqverify.engine.runs import Setup


def _die_with(lifeline: int) -> None:
    """End our process group when the parent's end of this pipe closes, however it died."""
    if hasattr(fcntl, "F_SETSIG"):  # The kernel acts even while compiled code holds the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


def _portable(error: BaseException) -> Exception:
    """An exception that the parent can unpickle, whatever the original was made of."""
    if isinstance(error, PQVerifyError):
        return error
    return RuntimeError("".join(traceback.format_exception(error)))


def _load(setup: bytes) -> Setup:
    try:
        loaded: Setup = pickle.loads(setup)
    except Exception as error:
        raise InputError(f"a worker process cannot load the job: {error!r}") from error
    return loaded


def serve(task_pipe: int, result_pipe: int, crash_log: int, lifeline: int) -> None:
    """Answer each setup and each task with (seconds, seconds in user code, result, error).

    The first message is a setup, and so is each that follows an empty one.
    """
    threading.Thread(target=_die_with, args=(lifeline,), daemon=True).start()
    tasks, results = Connection(task_pipe, writable=False), Connection(result_pipe, readable=False)
    stopwatch.share(crash_log)
    faulthandler.enable(crash_log, all_threads=False)
    # This needs no GIL, so it also shows a hang inside compiled code.
    faulthandler.register(signal.SIGTERM, crash_log, all_threads=False, chain=True)
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            try:
                with stopwatch:
                    work = _load(tasks.recv_bytes())()
            except BaseException as error:
                results.send((0.0, 0.0, None, _portable(error)))
                sys.exit()
            results.send((0.0, 0.0, None, None))
            while task := tasks.recv_bytes():
                results.send_bytes(pickle.dumps(_answer(work, task)))


def _answer(work: Callable[[Any], Any], task: bytes) -> tuple[float, float, Any, Exception | None]:
    started, stopwatch.seconds, result, failure = time.perf_counter(), 0.0, None, None
    try:
        result = work(pickle.loads(task))
    except Exception as error:
        failure = _portable(error)
    return time.perf_counter() - started, stopwatch.seconds, result, failure
