"""The benchmark of the proxy cache runs. Nothing is timed here."""

import os
import subprocess
import sys

import pytest
from helpers.paths import ROOT


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark runs on Linux")
def test_it_runs(tmp_path):
    command = [sys.executable, ROOT / "benchmarks" / "caching.py", "--tiny"]
    environment = os.environ | {"GPULOAD_BENCH_DATA": str(tmp_path)}
    output = subprocess.check_output(command, env=environment, text=True, timeout=120)
    assert "| URLs, 2 ranks |" in output
    assert output.endswith("| 1.00 |\n")
