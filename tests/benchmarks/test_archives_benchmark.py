"""The benchmark of archives runs. Nothing is timed here."""

from helpers.paths import ROOT


def test_it_runs(tmp_path, monkeypatch, barcodes, capsys):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import archives

    archives.many_members(tmp_path, 200)
    archives.clips_of_one_video(tmp_path, barcodes(frames=4), duration_s=2, count=1)
    printed = capsys.readouterr().out
    assert "A tar of 200 members" in printed
    assert printed.count("ms a clip") == 4
