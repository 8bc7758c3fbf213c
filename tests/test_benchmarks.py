"""The benchmark runs, and notices a contender with wrong frames. Nothing is timed here."""

import subprocess
import sys
from pathlib import Path

import click
import pytest

from gpuload import Clip, VideoLoader

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.mark.needs("decord")
def test_the_throughput_benchmark_runs(tmp_path):
    options = ["--clips=2", "--rounds=1", "--workers=1", f"--data={tmp_path}"]
    command = [sys.executable, BENCHMARKS / "throughput.py", *options]
    table = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    assert table.count("| DataLoader + decord") == table.count("| gpuload") == 2


def test_a_contender_one_frame_late_is_caught(barcodes, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    from throughput import check_same_frames

    right, late = (VideoLoader([Clip(barcodes(), s, s + 0.3, 0)]) for s in (0.0, 0.1))
    check_same_frames("right", right, right)
    with pytest.raises(click.ClickException, match="late: a frame differs"):
        check_same_frames("late", late, right)
