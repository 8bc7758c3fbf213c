import pytest

from gpuload import ClipSet


@pytest.fixture
def read(tmp_path):
    """Write text or bytes to a file and read it, whether or not its videos are there."""

    def read(text, name="clips.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return ClipSet.from_file(tmp_path / name, **{"missing": "keep"} | options)

    return read
