"""The benchmark of tolerance_s counts packets as fetching does. Nothing is timed here."""

import sys

import pytest
from helpers.paths import ROOT

from gpuload.measure.job import Job


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark runs on Linux")
def test_its_loaders_take_the_frames_whose_packets_it_counts(barcodes, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import tolerance

    options = {"num_frames": 2, "batch_size": 1, "num_workers": 0, "device": "cpu"}
    exact, near = (Job.plan([barcodes()], tolerance_s=own, **options) for own in (0, 1))
    assert tolerance.packets_a_frame(exact) > tolerance.packets_a_frame(near) == 1
    contenders = tolerance.contenders_with(exact, 1)
    (batch,) = contenders["gpuload, pyav, with the tolerance"].ways[""](exact)
    assert batch.times_s[0].tolist() == near.rows[0].times_s.tolist()
