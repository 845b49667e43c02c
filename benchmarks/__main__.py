"""Every benchmark, each in a process of its own: `python -m benchmarks [--quick]`."""

import argparse
import os
import subprocess
import sys

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true")
options = parser.parse_args()
one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
for name in (
    "auditor",
    "rare",
    "verdicts",
    "lemmas",
    "promises",
    "marginals",
    "measure",
    "needs",
    "mutation",
    "forster",
    "halfspaces",
    "boosting",
    "selective",
    "density",
    "scale",
):
    print(f"\n## {name}\n", flush=True)
    command = [sys.executable, "-m", f"benchmarks.{name}", *["--quick"] * options.quick]
    subprocess.run(command, check=True, env=one_thread)
