"""The benchmark's peer loads the same frames as we do. Nothing is timed here."""

import sys

import pytest
from helpers.paths import ROOT

from gpuload import Clip
from gpuload.measure.job import Job
from gpuload.measure.peer import mismatch

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark runs on Linux")


@pytest.mark.slow
def test_the_peer_does_the_same_job(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import frames

    folder = frames._extracted("bikes", tmp_path / "bikes", seconds=1)
    clips = [Clip(folder, n / 4, frame_rate=60) for n in range(3)]
    for options in frames._JOBS.values():
        job = Job.plan(clips, num_frames=16, size=224, batch_size=8, device="cpu", **options)
        for crops_in_pillow in (False, True):
            peer = frames.PillowBatches(job, crops_in_pillow=crops_in_pillow)
            assert mismatch([peer[0]], job.loader(), tolerance=2.5) is None
