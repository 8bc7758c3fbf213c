"""The benchmark of one video runs, as far as it can without its peer. Nothing is timed here."""

import time

from helpers.paths import ROOT


def test_a_file_that_is_never_seen_is_indexed_every_time(tmp_path, monkeypatch, barcodes, builds):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import reader

    monkeypatch.setattr(reader, "best_of_torchcodec", lambda *_: {})
    case = reader.Case("barcodes", barcodes(), [0, 9], short_side=None, repeats=2)
    seconds = reader.measure(case, tmp_path, threads=1, rounds=2, clock=time.perf_counter)
    assert list(seconds) == ["kept", "new"]
    assert len(builds) == 1 + 2 * 2
