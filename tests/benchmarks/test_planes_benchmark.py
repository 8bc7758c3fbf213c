"""The benchmark of planes runs. Nothing is timed here."""

import sys

import pytest
from click.testing import CliRunner
from helpers.paths import ROOT


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark runs on Linux")
def test_it_runs(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import planes

    arguments = ["--tiny", "--workload=small", "--rounds=1", f"--data={tmp_path}"]
    output = CliRunner().invoke(planes.main, arguments, catch_exceptions=False).output
    assert "| Loader, planes |" in output
