"""The benchmark of chunks counts packets as it says. Nothing is timed here."""

from helpers.paths import ROOT

from gpuload import Clip


def test_chunks_decode_few_more_packets_than_whole_clips(barcodes, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from chunks import count_packets

    clips = [Clip(barcodes())]
    whole = count_packets(clips)
    assert 48 <= whole <= 60  # 48 of its 60 frames are wanted.
    assert count_packets(clips, chunk_frames=4) <= 1.3 * whole
    assert count_packets(clips, chunk_frames=4, prefetch=0) > 1.3 * whole
