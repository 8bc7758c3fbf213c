import pytest
from helpers.archives import forget_archives


@pytest.fixture(autouse=True)
def kept_folder(tmp_path, monkeypatch):
    """Each test starts as a new process with an empty index folder would."""
    monkeypatch.setenv("GPULOAD_INDEX_DIR", str(tmp_path / ".indexes"))
    forget_archives()
    return tmp_path / ".indexes" / "archives"
