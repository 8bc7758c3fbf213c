"""The benchmark runs, and notices a contender with wrong frames. Nothing is timed here."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from videos import CORPUS

from gpuload import Clip, VideoLoader

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def throughput(*options):
    command = [sys.executable, BENCHMARKS / "throughput.py", "--rounds=1", "--workers=1", *options]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout


@pytest.mark.needs("decord")
def test_the_throughput_benchmark_runs(tmp_path):
    table = throughput("--clips=2", f"--data={tmp_path}")
    assert table.count("| DataLoader + decord") == 2
    assert table.count("| gpuload") + table.count("DALI on the GPU cannot run") == 3


@pytest.mark.needs("decord")
def test_it_runs_on_a_folder_and_says_where_a_peer_is_wrong(tmp_path):
    shutil.copy(CORPUS / "h264_cut_editlist.mp4", tmp_path)
    table = throughput("--clips=4", f"--videos={tmp_path}")
    assert "| gpuload, PyAV" in table
    assert re.search("readers kept open (does not give the frames|cannot run)", table)
    assert "default) does not give" not in table


def test_a_contender_one_frame_late_is_caught(barcodes, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from throughput import mismatch

    right, late = (VideoLoader([Clip(barcodes(), s, s + 0.3, 0)], device="cpu") for s in (0.0, 0.1))
    assert mismatch(right, right, 1.0) is None
    assert "a frame differs" in mismatch(late, right, 1.0)


@pytest.mark.needs("decord")
def test_the_peer_gives_the_same_batches_with_no_shared_memory(barcodes, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    import decord_dataset
    from throughput import contenders, mismatch

    monkeypatch.setattr(decord_dataset, "has_shared_memory", lambda: False)
    field, clips = contenders(2, 0), [Clip(barcodes(), 0, 0.5, 0), Clip(barcodes(), 1, 2, 1)]
    peer = field["DataLoader + decord, readers kept open"](clips)
    assert mismatch(peer, field["gpuload, PyAV"](clips), 1.0) is None
