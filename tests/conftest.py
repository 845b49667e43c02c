import subprocess
import sys

import hypothesis
import pytest

from pqverify.cli.app import run

hypothesis.settings.register_profile(
    "seeded",
    hypothesis.settings.get_profile("default"),
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and gives its exit code, output and errors."""

    def command(*arguments):
        code = run([str(each) for each in arguments])
        captured = capsys.readouterr()
        return subprocess.CompletedProcess(arguments, code, captured.out, captured.err)

    return command


@pytest.fixture
def spawn(tmp_path):
    """Starts `python -m ...` in the test's folder, and kills what is left of it afterwards."""
    started = []

    def start(*arguments):
        command = [sys.executable, "-m", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        started.append(subprocess.Popen(command, cwd=tmp_path, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.stdout.close()
        process.wait()
