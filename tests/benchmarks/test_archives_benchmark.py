"""The benchmark of archives runs. Nothing is timed here."""

from click.testing import CliRunner
from helpers.paths import ROOT


def test_it_runs(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setenv("GPULOAD_INDEX_DIR", str(tmp_path))  # The benchmark changes it.
    import archives

    monkeypatch.setattr(archives, "DATA", tmp_path)
    result = CliRunner().invoke(archives.main, ["--tiny"], catch_exceptions=False)
    assert "A tar of 1,000 members" in result.output
    assert result.output.count("ms a clip") == 4
