"""The fixtures of the process that has the shim, which does without those of `conftest.py`."""

import shutil

import pytest
from helpers.paths import CORPUS

import faults
from gpuload._common.watch import watched_threads
from gpuload.sources import retries


@pytest.fixture(autouse=True)
def fault(monkeypatch, tmp_path):
    monkeypatch.setattr(retries, "_PAUSES_S", (0, 0, 0))
    monkeypatch.setenv("GPULOAD_INDEX_DIR", str(tmp_path / "indexes"))
    yield faults.control()
    faults.control().clear()
    for thread in watched_threads():  # Those that were left behind end once their calls return.
        thread.join(timeout=60)
    assert not watched_threads()


@pytest.fixture
def copy(tmp_path):
    """Copy a file of the corpus to the folder `videos`."""

    def copied(name, source="h264_plain.mp4"):
        target = tmp_path / "videos" / name
        target.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(CORPUS / source, target)

    return copied
