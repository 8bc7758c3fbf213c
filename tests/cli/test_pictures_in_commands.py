"""The commands take folders of pictures."""

import json
from pathlib import Path

import pytest
from helpers.archives import write_tar
from helpers.cli import refuse, run, succeed
from helpers.pictures import load, picture, pictures, write_folder

from gpuload import ClipSet


@pytest.fixture(autouse=True)
def _class_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for video in ("hop/a", "hop/b", "spin/c", "spin/d"):
        write_folder(Path("frames", video), pictures(8))


def test_inspect_reports_gaps_and_with_decode_damage():
    Path("frames/hop/a/3.jpg").unlink()
    Path("frames/spin/c/6.jpg").write_bytes(picture(5)[:-200])
    for flags, broken in (([], ["hop/a"]), (["--decode"], ["hop/a", "spin/c"])):
        report = json.loads(run("inspect", "frames", "--frame-rate=4", "--json", *flags).stdout)
        assert [own["path"] for own in report["broken"]] == [f"frames/{name}" for name in broken]
        assert (report["codecs"], report["lengths"]["longest_s"]) == ({"jpeg": 3}, 2)
    assert report["broken"][1]["reason"].startswith("6.jpg: truncated")
    Path("frames/spin/c/6.jpg").write_bytes(picture(5))
    succeed("inspect", "frames/spin/c", "--frame-rate=4", "--decode")


def test_preview_draws_a_list_and_epic_s_tars():
    Path("list.txt").write_text("hop/a 8 0\nspin/c 6 1\n")
    flags = "--root=frames", "--format=rawframes", "--frame-rate=4", "--fps=4"
    assert "Drew 2 clips" in succeed("preview", "list.txt", *flags)
    write_tar(Path("P01_01.tar"), pictures(8, "./frame_{:010}.jpg"))
    Path("epic.csv").write_text("video_id,start_timestamp,stop_timestamp\nP01_01,0,0.1\n")
    assert "video [1, 6, 3," in succeed("preview", "epic.csv", "--rgb-frames", "--fps=60")


def test_flags_that_do_not_apply_are_refused():
    Path("list.txt").write_text("hop/a 8 0\n")
    refuse("inspect", "frames", "--rgb-frames", saying="--rgb-frames is for EPIC")
    refuse("inspect", "frames/hop/a/1.jpg", "--frame-rate=4", saying="is for folders of pictures")
    refuse("inspect", "list.txt", "--format=rawframes", saying="Give --frame-rate")
    refuse("inspect", "frames", "--frame-rate=0", saying="--frame-rate must be")


@pytest.mark.slow
def test_bench_times_pillow_beside_us():
    text = succeed("bench", "frames", "--frame-rate=8", "--clips=2", "--num-workers=1")
    rows = [line.split("  ")[1] for line in text.splitlines() if "frames/s" in line]
    assert rows == ["gpuload, auto", "DataLoader + Pillow"]
    assert "right frames" not in text


@pytest.mark.slow
def test_train_and_cache():
    flags = "--frame-rate=8", "--size=32", "--epochs=1", "--validation-share=0.25"
    succeed("train", "frames", *flags, "-o", "run")
    assert list(Path("run").glob("*.pt"))
    succeed("cache", "frames", "--frame-rate=8", "--fps=4", "small")
    assert load(ClipSet.from_file("small/frames.json"), fps=4) == [[0, 2, 4, 6]] * 4
