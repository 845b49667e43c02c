"""Every benchmark, each in a process of its own: `python -m benchmarks [--quick] [NAME ...]`.

It ends with the targets that were missed. Its exit code is 1 if a benchmark did not run to its end.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from joblib import cpu_count

from benchmarks.tables import MISSED

# These count calls or CPU time, so they share the machine. The longest come first.
SHARED = (
    *("verdicts", "auditor", "rare", "measure", "promises", "mutation", "needs", "selective"),
    *("lemmas", "marginals", "libraries", "boosting"),
)
# These read the clock, so each has the machine to itself.
TIMED = ("forster", "scale", "interfaces", "halfspaces", "density")


def run(name: str, quick: bool) -> subprocess.CompletedProcess[str]:
    limits = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", *["LOKY_MAX_CPU_COUNT"] * (name in SHARED)]
    started = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-m", f"benchmarks.{name}", *["--quick"] * quick],
        env=os.environ | dict.fromkeys(limits, "1"),
        capture_output=True,
        text=True,
    )
    minutes, error = (time.monotonic() - started) / 60, done.stderr if done.returncode else ""
    print(f"\n## {name} ({minutes:.1f} minutes)\n\n{done.stdout}{error}", flush=True)
    return done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join([*TIMED, *SHARED]))
    parser.add_argument("--quick", action="store_true", help="fewer seeds and smaller inputs")
    options = parser.parse_args()
    names = options.names or [*TIMED, *SHARED]
    if unknown := set(names) - {*TIMED, *SHARED}:
        parser.error(f"there is no benchmark named {', '.join(sorted(unknown))}")
    results = {name: run(name, options.quick) for name in names if name in TIMED}
    with ThreadPoolExecutor(cpu_count()) as threads:
        shared = [name for name in names if name in SHARED]
        results |= zip(shared, threads.map(lambda n: run(n, options.quick), shared), strict=True)
    print("\n## Targets that were missed\n")
    for name, done in results.items():
        for line in done.stdout.splitlines():
            if line.startswith(MISSED):
                print(f"- {name}:{line.removeprefix(MISSED)}")
    if failed := [name for name, done in results.items() if done.returncode]:
        sys.exit(f"These did not run to their end: {', '.join(failed)}")


if __name__ == "__main__":
    main()
