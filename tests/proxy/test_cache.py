"""A folder of proxies is kept right through changes, moves, failures and several processes."""

import errno
import json
import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers.cli import refuse, succeed
from helpers.paths import CORPUS, STORED
from helpers.proxies import firsts
from helpers.videos import numbers, remux, ruin

from gpuload import Clip, ClipError, ClipSet, VideoLoader
from gpuload._common.claims import Claims
from gpuload._common.encode import write_video
from gpuload._common.partials import partial_name
from gpuload.index.build import build_index
from gpuload.proxy import building, survey

STORED_CACHE = STORED / "format-1.cache"


@pytest.fixture
def clips(barcodes, tmp_path):
    """Three videos of one name, which show 0, 100 and 200 first."""
    for number, name in enumerate(["cat/a.mp4", "dog/a.mp4", "dog/deep/a.mkv"]):
        (path := tmp_path / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(barcodes(suffix=path.suffix, first=100 * number, frames=20), path)
    return ClipSet.from_folder(tmp_path / "videos")


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def test_it_mirrors_the_sources_and_leaves_them_alone(clips, tmp_path):
    before = files(tmp_path / "videos"), [clip.path.stat() for clip in clips]
    cached = clips.cache(tmp_path / "cache")
    names = {"cat/a.mp4", "dog/a.mp4", "dog/deep/a.mkv.mp4", "clips.json", "proxies.jsonl"}
    assert files(tmp_path / "cache").keys() == names
    assert (firsts(cached), cached.classes) == ([0, 100, 200], {0: "cat", 1: "dog"})
    assert files(tmp_path / "videos") == before[0]
    assert [c.path.stat().st_ctime_ns for c in clips] == [s.st_ctime_ns for s in before[1]]


def test_a_part_of_a_set_keeps_all_the_classes(clips, tmp_path):
    cached = clips.filter(lambda clip: clip.label == 0).cache(tmp_path / "cache")
    for found in (cached, ClipSet.from_file(tmp_path / "cache" / "clips.json")):
        assert (len(found), found.classes, found.num_classes) == (1, {0: "cat", 1: "dog"}, 2)


def test_overlapping_clips_share_one_proxy_read_once_from_front_to_back(
    barcodes, tmp_path, made, reads
):
    len(VideoLoader([barcodes()]))  # This stores the index.
    reads.clear()
    clips = ClipSet(Clip(barcodes(), n / 2, n / 2 + 2, n, {"n": n}) for n in range(5))
    cached = clips.cache(tmp_path / "cache")
    assert (len(made), len({clip.path for clip in cached})) == (1, 1)
    # The others are of the file's ends, by which a change of the source is noticed.
    (packets,) = (r for r in reads if r.start > 0 and r.stop < barcodes().stat().st_size)
    assert len(packets) > 0.9 * build_index(barcodes()).sizes.sum()
    assert [(c.start_s, c.end_s, c.label, c.meta) for c in cached] == [
        (c.start_s, c.end_s, c.label, c.meta) for c in clips
    ]


def test_only_what_has_changed_is_made_again(clips, barcodes, tmp_path, made):
    cached = clips.cache(tmp_path / "cache")
    made.clear()
    clips[2].path.chmod(0o400)
    assert (clips.cache(tmp_path / "cache"), made) == (cached, [])
    shutil.copy(barcodes(first=300, frames=20), clips[0].path)
    cached[1].path.write_bytes(cached[1].path.read_bytes()[:-9])
    assert firsts(clips.cache(tmp_path / "cache")) == [300, 100, 200]
    assert sorted(made) == [clips[0].path, clips[1].path]


def test_other_bytes_under_the_same_size_and_time_are_noticed(barcodes, tmp_path):
    data = [barcodes(first=first, frames=20).read_bytes() for first in (0, 100)]
    size, path = max(map(len, data)) + 8, tmp_path / "a.mp4"
    for first, own in zip((0, 100), data, strict=True):
        time.sleep(0.02)  # A tick of the file system's clock.
        path.write_bytes((own + (size - len(own)).to_bytes(4) + b"free").ljust(size, b"\0"))
        os.utime(path, (1, 1))
        assert firsts(ClipSet([path]).cache(tmp_path / "cache")) == [first]


def test_other_settings_are_noticed(clips, tmp_path):
    clips.cache(tmp_path / "cache", short_side=96, fps=2)
    with pytest.warns(UserWarning, match="3 videos.* made with short_side=96 and fps=2"):
        cached = clips.cache(tmp_path / "cache", short_side=72, fps=4)
    assert [batch.video.shape[1:] for batch in VideoLoader(cached)] == [(8, 3, 72, 96)] * 3


def test_a_stopped_run_with_other_settings_costs_no_proxy(clips, tmp_path, made, monkeypatch):
    cached = clips.cache(tmp_path / "cache")
    with monkeypatch.context() as patch:
        patch.setattr(building, "transcode", lambda *_: sys.exit())
        with pytest.warns(UserWarning, match="Replacing"), pytest.raises(SystemExit):
            clips.cache(tmp_path / "cache", fps=4)
    made.clear()
    assert (clips.cache(tmp_path / "cache"), made) == (cached, [])


def test_a_rank_is_not_put_out_by_proxies_that_appear_while_it_looks(clips, tmp_path, monkeypatch):
    def overtaken(*arguments, look_at=survey.look_at):
        monkeypatch.undo()
        clips.cache(tmp_path / "cache")
        return look_at(*arguments)

    monkeypatch.setattr(survey, "look_at", overtaken)
    assert firsts(clips.cache(tmp_path / "cache")) == [0, 100, 200]


def test_a_read_only_cache_gives_what_it_has(clips, tmp_path, monkeypatch):
    clips[:2].cache(tmp_path / "cache")
    before = files(tmp_path / "cache")
    moved = ClipSet.from_folder((tmp_path / "videos").rename(tmp_path / "elsewhere"))
    monkeypatch.setattr(os, "access", lambda *_: False)  # A mode would not hold root back.
    with pytest.raises(ClipError, match=r"a\.mkv.*has no proxy.*is read-only"):
        moved.cache(tmp_path / "cache")
    with pytest.warns(UserWarning, match="Leaving out the clips of 1 video"):
        assert firsts(moved.cache(tmp_path / "cache", on_error="skip")) == [0, 100]
    assert files(tmp_path / "cache") == before


def test_it_works_once_moved_with_the_sources_absent(clips, tmp_path):
    clips.cache(tmp_path / "cache")
    shutil.rmtree(tmp_path / "videos")
    moved = (tmp_path / "cache").rename(tmp_path / "moved")
    assert ClipSet.from_file(moved / "clips.json") == clips.cache(moved)
    assert firsts(clips.cache(moved)) == firsts(ClipSet.from_folder(moved)) == [0, 100, 200]
    with pytest.raises(ClipError, match=r"no such file, and its proxy was made with .* fps=8"):
        clips.cache(moved, fps=4)


def test_sources_that_have_moved_keep_their_proxies(clips, tmp_path, made):
    cached = clips.cache(tmp_path / "cache")
    made.clear()
    moved = ClipSet.from_folder((tmp_path / "videos").rename(tmp_path / "elsewhere"))
    assert (moved.cache(tmp_path / "cache"), made) == (cached, [])


def test_sets_that_share_a_cache_never_share_a_name(clips, tmp_path):
    ClipSet([clips[0]]).cache(tmp_path / "cache", manifest="0.json")
    with pytest.warns(UserWarning, match=r"a\.mp4 is the proxy of .*cat.*through its manifest"):
        ClipSet([clips[1]]).cache(tmp_path / "cache", manifest="100.json")
    ClipSet([clips[2]]).cache(tmp_path / "cache", manifest="200.json")
    for first in (0, 100, 200):
        assert firsts(ClipSet.from_file(tmp_path / "cache" / f"{first}.json")) == [first]
    with pytest.warns(UserWarning, match=r"0\.json listed other clips"):
        assert firsts(clips.cache(tmp_path / "cache", manifest="0.json")) == [0, 100, 200]


def test_nothing_of_the_users_is_overwritten(clips, tmp_path):
    before = files(tmp_path / "videos")
    with pytest.raises(ValueError, match="Cache to a folder that holds no source"):
        clips.cache(tmp_path)
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "cat").symlink_to(tmp_path / "videos" / "cat")
    with pytest.raises(FileExistsError, match="not a proxy of this cache"):
        clips.cache(tmp_path / "cache")
    (tmp_path / "cache" / "cat").unlink()
    (tmp_path / "cache" / "clips.json").write_text("[]")
    with pytest.warns(UserWarning, match="another file has that name"):
        clips.cache(tmp_path / "cache")
    assert (files(tmp_path / "videos"), files(tmp_path / "cache")["clips.json"]) == (before, b"[]")


def test_a_manifest_of_the_sources_is_not_overwritten(clips, tmp_path):
    clips.save(manifest := tmp_path / "cache" / "clips.json")
    with pytest.warns(UserWarning, match="another file has that name"):
        clips.cache(tmp_path / "cache")
    assert ClipSet.from_file(manifest) == clips


def test_bad_sources_are_named_together_once_the_rest_are_done(clips, barcodes, tmp_path, made):
    bad = [
        remux(barcodes("vp9"), tmp_path / "videos" / "ruined.mp4", ruin),
        Path(shutil.copy(CORPUS / "broken_truncated_faststart.mp4", tmp_path / "videos")),
        tmp_path / "videos" / "absent.mp4",
    ]
    both = ClipSet([*bad, *(clip.path for clip in clips)])
    with pytest.raises(ClipError, match=r"(?s)ruined.*truncated.*absent"):
        both.cache(tmp_path / "cache")
    assert not any("ruined" in name or "partial" in name for name in files(tmp_path / "cache"))
    made.clear()
    with pytest.warns(UserWarning, match="Leaving out the clips of 3 videos"):
        assert firsts(both.cache(tmp_path / "cache", on_error="skip")) == [0, 100, 200]
    assert made == []


def test_a_full_disk_keeps_what_is_finished(clips, tmp_path, made, monkeypatch):
    transcode = building.transcode

    def fills_up(source, file, target, *arguments):
        transcode(source, file, target, *arguments)
        if len(made) > 1:
            os.truncate(target, 100)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(building, "transcode", fills_up)
        with pytest.raises(OSError, match="make room, and run this again"):
            clips.cache(tmp_path / "cache", num_workers=1)
    finished = made[0]
    assert sum(".mp4" in name for name in files(tmp_path / "cache")) == 1
    for path in (tmp_path / "cache").rglob("*.jsonl"):
        with path.open("a") as catalogue:
            catalogue.write('\n{"proxy": "dog/a.mp4", "sour')
    made.clear()
    assert firsts(clips.cache(tmp_path / "cache")) == [0, 100, 200]
    assert sorted([finished, *made]) == [clip.path for clip in clips]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and /proc")
def test_a_full_disk_leaves_no_file_open():
    before = len(os.listdir("/proc/self/fd"))
    with pytest.raises(OSError, match="No space left"):
        write_video(Path("/dev/full"), np.zeros((2, 16, 16, 3), np.uint8), fps=1, mp4_comment="a")
    assert len(os.listdir("/proc/self/fd")) <= before


def test_a_partial_proxy_is_cleared_even_if_nothing_is_to_be_made(clips, tmp_path):
    clips.cache(cache := tmp_path / "cache")
    (partial := cache / ".partial" / partial_name(Path("a.mp4"))).write_bytes(b"half")
    (copies := cache / ".partial" / partial_name(Path("source"))).mkdir()
    (copies / "source.mkv").write_bytes(b"half")
    (own := cache / ".partial" / "notes.txt").write_text("mine")
    with Claims(cache / ".building" / "claims") as claims, claims.turn("Its writer is at work."):
        clips.cache(cache)
    assert partial.exists()
    clips.cache(cache)
    assert list(partial.parent.iterdir()) == [own]


@pytest.mark.parametrize(
    "options",
    [{"fps": 0}, {"fps": None}, {"short_side": 1}, {"manifest": "../a.json"}, {"on_error": "no"}],
)
def test_wrong_options_are_named(clips, tmp_path, options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} must be"):
        clips.cache(tmp_path / "cache", **options)


def test_the_stored_cache_opens_whole_and_a_newer_one_is_refused(tmp_path, made):
    cache = Path(shutil.copytree(STORED_CACHE, tmp_path / "cache"))
    clips = ClipSet([Clip("/videos/a.mp4", 0.5, 1.5, 3)])
    cached = clips.cache(cache, short_side=72, fps=2)
    assert (cached, made) == (ClipSet.from_file(cache / "clips.json"), [])
    assert numbers(*VideoLoader(cached, fps=2)) == [[5, 10]]
    with pytest.raises(ClipError, match="holds 2 frames a second"):
        len(VideoLoader(cached, fps=3))
    (cache / "proxies.jsonl").write_text(
        json.dumps({"format": "gpuload-proxies", "format_version": 2})
    )
    with pytest.raises(ValueError, match=r"has format 2.*Upgrade gpuload"):
        clips.cache(cache)


def test_additions_to_the_format_are_passed_over(clips, tmp_path, made):
    cached = clips.cache(tmp_path / "cache")
    path = tmp_path / "cache" / "proxies.jsonl"
    path.write_text(path.read_text().replace("}", ', "more": 1}'))
    made.clear()
    assert (clips.cache(tmp_path / "cache"), made) == (cached, [])


def test_a_newer_proxy_is_refused(tmp_path):
    (path := tmp_path / "a.mp4").write_bytes(
        (STORED_CACHE / "a.mp4").read_bytes().replace(b"format 1", b"format 2")
    )
    with pytest.raises(ClipError, match=r"proxy of format 2.*Upgrade gpuload"):
        len(VideoLoader([path]))


def test_the_command(clips, tmp_path):
    refuse("cache", tmp_path / "videos", tmp_path / "videos" / "small", saying="pass for more")
    text = succeed("cache", tmp_path / "videos", tmp_path / "cache", "--fps", "4")
    assert "Making proxies of 3 videos: about" in text
    assert "videos.json lists 3 clips of 3 videos" in text
    manifest = tmp_path / "cache" / "videos.json"
    assert firsts(ClipSet.from_file(manifest)) == [0, 100, 200]
    refuse(
        "preview", manifest, "--fps", "5", "-o", tmp_path / "a.png", saying="(?s:--fps 5 asks.*)"
    )
