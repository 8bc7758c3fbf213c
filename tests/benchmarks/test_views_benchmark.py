"""The benchmark of views runs. Nothing is timed here."""

import sys

import pytest
from click.testing import CliRunner
from helpers.paths import ROOT


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark runs on Linux")
def test_it_runs(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import views

    monkeypatch.setattr(views, "DATA", tmp_path)
    arguments = ["--tiny", "--clips=1", "--rounds=1"]
    output = CliRunner().invoke(views.main, arguments, catch_exceptions=False).output
    assert "| Testing, short side 256 | pyav | 5 x 1 |" in output
