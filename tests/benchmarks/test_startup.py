"""The stores that the start-up benchmark makes for itself are ones that a loader can use."""

from helpers.indexes import loader_of
from helpers.paths import ROOT

from gpuload import ClipSet


def test_its_warm_and_shipped_stores_serve(tmp_path, monkeypatch, builds):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import startup

    monkeypatch.setattr(startup, "_KINDS", 2)
    items = startup.write_videos(tmp_path / "videos", 3)
    startup.write_store(tmp_path / "kept", items)
    startup.write_shipped(tmp_path / "shipped", items)
    clips = ClipSet.from_folder(tmp_path / "videos")
    for name in ("kept", "shipped"):
        loader = loader_of(clips, tmp_path / name)
        assert [int(batch.lengths) for batch in loader] == [60, 61, 60]
    assert builds == []
