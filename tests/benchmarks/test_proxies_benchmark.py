"""The benchmark of making proxies runs. Nothing is timed here."""

import shutil

import pytest
from click.testing import CliRunner
from helpers.paths import ROOT


@pytest.mark.slow
def test_it_runs(barcodes, tmp_path, monkeypatch, caplog):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import proxies

    caplog.set_level("WARNING", "gpuload")  # This puts the level back afterwards.
    monkeypatch.setattr(proxies, "DATA", tmp_path)
    shutil.copy(barcodes(), tmp_path / "small-tiny.mp4")
    output = CliRunner().invoke(proxies.main, ["small", "--tiny"], catch_exceptions=False).output
    assert "| `small` | " in output
