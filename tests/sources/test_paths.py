"""A path is only ever the name of one file."""

import os
import shutil
import sys

import pytest
from helpers.paths import CORPUS
from helpers.videos import numbers, record

from gpuload import Clip, ClipError, VideoLoader

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid some names")


@pytest.mark.parametrize("suffix", [".mp4", ".ts"])
@pytest.mark.parametrize(
    "name",
    [
        "a b",
        " видео 動画 🎞",
        "-i",
        "12:30",
        "file:x",
        "pipe:0",
        "concat:a|b",
        "%03d",
        "a?b#c*",
        "a\nb",
        "\udce9",
    ],
    ids=ascii,
)
def test_any_name_works(tmp_path, monkeypatch, name, suffix):
    monkeypatch.chdir(tmp_path)
    shutil.copy(CORPUS / {".mp4": "h264_plain.mp4", ".ts": "h264.ts"}[suffix], name + suffix)
    assert numbers(*VideoLoader([Clip(name + suffix, 1, 1.1)])) == [[30, 31, 32]]


def test_a_home_folder_and_a_later_change_of_folder_work(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    shutil.copy(CORPUS / "h264_plain.mp4", "a.mp4")
    loader = VideoLoader(["~/a.mp4", "a.mp4"], num_frames=1, batch_size=2)
    len(loader)
    os.chdir(CORPUS)
    assert numbers(*loader) == [[45], [45]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.ts\n#EXT-X-ENDLIST\n"),
        ("list.mp4", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.ts\n#EXT-X-ENDLIST\n"),
        ("live.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.ts\n"),
        ("list.mp4", "ffconcat version 1.0\nfile other.ts\n"),
        ("notes.txt", "Not a video.\n" * 500),
    ],
    ids=["hls", "hls as mp4", "live hls", "concat", "text"],
)
@pytest.mark.slow
def test_playlists_and_text_are_not_videos(tmp_path, name, text):
    shutil.copy(CORPUS / "h264.ts", tmp_path / "other.ts")
    (tmp_path / name).write_text(text)
    with pytest.raises(ClipError, match=f"{name}.*not a video"):
        len(VideoLoader([tmp_path / name]))


def test_a_pattern_in_a_name_matches_no_other_file(tmp_path):
    for name, first in [("%d", 7), ("1", 1), ("2", 2)]:
        picture = record(
            tmp_path / "made.png", "png", stamps=[0], first=first, pixel_format="rgb24"
        )
        picture.rename(tmp_path / f"{name}.png")
    assert numbers(*VideoLoader([tmp_path / "%d.png"])) == [[7]]
