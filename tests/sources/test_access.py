"""Nothing but `sources` touches the storage of a video, whatever is done with it."""

import builtins
import io
import os
import shutil
import sys

import av
import pytest
from helpers.cli import succeed
from helpers.paths import CORPUS
from PIL import Image

from gpuload import ClipSet, VideoLoader

DOORS = [(os, "stat"), (os, "lstat"), (os, "scandir"), (os, "listdir"), (os, "open")]
DOORS += [(io, "open"), (io, "FileIO"), (builtins, "open"), (av, "open")]


def calling_module():
    """The innermost of our own modules on the stack."""
    frame = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith("gpuload."):
        frame = frame.f_back
    return frame and frame.f_globals["__name__"]


@pytest.fixture
def videos(tmp_path):
    folder = tmp_path / "videos"
    for name in ("hop/h264_plain.mp4", "hop/h264.ts", "spin/xvid_bframes.avi"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CORPUS / os.path.basename(name), folder / name)
    Image.new("RGB", (32, 32)).save(folder / "spin/still.png")
    return folder


def test_only_sources_touches_a_video_or_its_folder(videos, tmp_path, monkeypatch):
    visitors = set()

    def watch(function):
        def watched(path, *arguments, **options):
            if isinstance(path, str | os.PathLike) and os.fspath(path).startswith(str(videos)):
                visitors.add(calling_module())
            return function(path, *arguments, **options)

        return watched

    (tmp_path / "table.csv").write_text("path,label\nhop/h264.ts,hop\nspin/still.png,spin\n")
    for module, name in DOORS:
        monkeypatch.setattr(module, name, watch(getattr(module, name)))

    clips = ClipSet.from_folder(videos, images=True)
    clips += ClipSet.from_file(tmp_path / "table.csv", root=videos)
    clips.split(0.5)
    clips.save(tmp_path / "clips.json")
    ClipSet.from_file(tmp_path / "clips.json").cache(tmp_path / "cache")
    assert len(list(VideoLoader(clips.windows(length_s=2), fps=2, size=16))) == 4 * 2 + 2
    succeed("inspect", tmp_path / "clips.json")
    assert {module.rpartition(".")[0] for module in visitors} == {"gpuload.sources"}
