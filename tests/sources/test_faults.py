"""Storage that fails or stalls. The tests are in `faults/`, as they need a process of their own."""

import os
import subprocess
import sys

import faults
import pytest
from helpers.paths import CORPUS, TESTS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not faults.can_be_built(), reason="needs a C compiler and glibc 2.33"),
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Run Python with the shim."""
    shim = faults.build(tmp_path_factory.mktemp("shim"))

    def ran(*arguments):
        path = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"LD_PRELOAD": str(shim), "PYTHONPATH": path}
        command = [sys.executable, *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)

    return ran


def test_errors_and_stalls(run, tmp_path):
    options = ["-n0", "--noconftest", "-pfaults.fixtures", "-pno:cacheprovider"]
    tests = [faults.FOLDER / "failing.py", faults.FOLDER / "stalling.py"]
    result = run("-m", "pytest", *options, f"--basetemp={tmp_path}", *tests)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_exit_waits_for_decoders_and_not_for_a_stalled_read(run):
    result = run("-m", "faults.exiting", CORPUS / "h264.ts", CORPUS / "h264_plain.mp4")
    assert result.returncode == 7, result.stderr
    assert all(line.startswith("gpuload decodes with") for line in result.stderr.splitlines())
