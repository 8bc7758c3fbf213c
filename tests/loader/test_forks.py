"""Loaders and iterators in forked children, and in the workers of a DataLoader."""

import subprocess
import sys

import pytest
from helpers.processes import PATIENCE_S, in_processes
from helpers.programs import PROGRAMS
from programs import forking

pytestmark = pytest.mark.slow

EVERY_CLIP = list(range(8))


def in_workers(how, video=None, workers=2, epochs=1):
    (results,) = in_processes(forking.in_workers, (how, video, workers, epochs))
    numbers, warnings = zip(*results, strict=True)
    return list(numbers), [warning for each in warnings for warning in each]


def test_a_loader_in_workers_warns_once_and_gives_each_every_clip(barcodes):
    numbers, (warning,) = in_workers("carried", barcodes(), epochs=2)
    assert numbers == [EVERY_CLIP] * 8
    assert "VideoLoader is running inside the 2 workers of a DataLoader" in warning


def test_so_does_a_loader_that_each_worker_makes():
    numbers, (warning,) = in_workers("made inside", workers=3)
    assert numbers == [EVERY_CLIP] * 6
    assert "ArrayLoader is running inside the 3 workers of a DataLoader" in warning


@pytest.mark.parametrize(
    ("how", "workers", "clips"),
    [("carried", 0, 16), ("carried", 1, 16), ("shared out", 2, 16), ("one for each item", 2, 16)],
)
def test_there_is_no_warning_where_workers_repeat_nothing(how, workers, clips):
    numbers, warnings = in_workers(how, workers=workers)
    assert sum(map(len, numbers)) == clips
    assert warnings == []


def test_an_iterator_carried_over_a_fork_raises_and_its_loader_works(barcodes):
    command = [sys.executable, PROGRAMS / "forking.py", barcodes()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.returncode == 0, result.stderr
    assert "Exception" not in result.stderr
    assert result.stdout.count("carried over a fork") == 3
    assert result.stdout.count(f"fresh: {EVERY_CLIP}") == 1
