"""What follows a whole file is no damage, and what takes the place of its end is."""

import pytest
from helpers import edits
from helpers.in_sequence import load
from helpers.paths import CORPUS
from helpers.videos import numbers, record

from gpuload import ClipError

ENCODER_FOR = {".avi": "mpeg4", ".mpg": "mpeg2video"}


@pytest.mark.parametrize(
    "padding",
    [bytes(5000), b"\xff" * 300, b"Downloaded in 4 s.\r\n"],
    ids=["zeros", "filler", "text"],
)
@pytest.mark.parametrize(
    ("suffix", "to_pipe"),
    [
        (".ts", False),
        (".m2ts", False),
        (".mpg", False),
        (".avi", False),
        (".avi", True),
        (".flv", False),
        (".mkv", False),
        (".mkv", True),
        (".mp4", True),
    ],
)
def test_padding_after_a_whole_file_is_no_damage(tmp_path, suffix, to_pipe, padding):
    path = record(tmp_path / f"a{suffix}", ENCODER_FOR.get(suffix, "h264"), stamps=range(14))
    if to_pipe:
        path = edits.copy(path, tmp_path / f"piped{suffix}", to_pipe=True)
    path.write_bytes(path.read_bytes() + padding)
    assert numbers(load(path, backend="pyav")) == [list(range(14))]


@pytest.mark.parametrize("suffix", [".ts", ".mpg", ".avi", ".flv", ".mkv"])
def test_a_download_that_stopped_and_left_zeros_is_damaged(tmp_path, suffix):
    path = record(tmp_path / f"a{suffix}", ENCODER_FOR.get(suffix, "h264"))
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * 3 // 4].ljust(len(data), b"\0"))
    with pytest.raises(ClipError, match=r"truncated|damaged"):
        load(path)


def test_multipart_motion_jpeg_that_stops_inside_a_picture_is_truncated(tmp_path):
    (tmp_path / "a.mjpg").write_bytes((CORPUS / "multipart.mjpg").read_bytes()[:-100])
    with pytest.raises(ClipError, match="truncated"):
        load(tmp_path / "a.mjpg")
