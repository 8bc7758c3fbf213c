"""``gpuload index``, and loading with what it has written."""

import os
import re
import shutil
from dataclasses import replace

import pytest
from helpers.archives import forget_archives, write_tar
from helpers.cli import refuse, run, succeed
from helpers.indexes import loader_of, middles
from helpers.paths import CORPUS, STORED
from helpers.pictures import picture, pictures, write_folder
from helpers.videos import numbers, record

from gpuload import Clip, ClipError, ClipSet
from gpuload.index import store
from gpuload.index.store import IndexStore, default_directory
from gpuload.sources.locations import Video

NAMES = ("hop/a.mp4", "hop/b.ts", "spin/a.mp4")
MIDDLES = [2, 12, 22]
PACK = "gpuload-index.pack"


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("GPULOAD_INDEX_DIR", str(tmp_path / "usual"))


@pytest.fixture
def videos(barcodes, tmp_path):
    for number, name in enumerate(NAMES):
        (path := tmp_path / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(barcodes(suffix=path.suffix, frames=5, first=10 * number), path)
    return tmp_path / "videos"


def ship(*source):
    """The machine that loads has none of what the command has kept for itself."""
    said = succeed("index", *source, "-o", "shipped")
    shutil.rmtree("usual", ignore_errors=True)
    return said


def test_it_serves_after_a_move(videos, tmp_path, builds):
    assert f"shipped/{PACK} holds the indexes of 3 videos" in ship("videos")
    shutil.copytree(videos, "far/away", copy_function=shutil.copy)
    write_tar(tmp_path / "all.tar", {f"in/{name}": (videos / name).read_bytes() for name in NAMES})
    for root in ("videos", "far/away", "all.tar/in"):
        assert middles(ClipSet.from_folder(root), "shipped") == MIDDLES
    assert len(ClipSet.from_folder("videos")) == len(builds) == 3
    assert os.listdir("shipped") == [PACK]


def test_it_serves_from_a_url_and_holds_no_secret(videos, web, builds, monkeypatch):
    urls = [web.put(f"data/{name}", videos / name) + "?token=hunter2" for name in NAMES]
    (videos / "list.csv").write_text("path\n" + "\n".join(NAMES))
    ship(videos / "list.csv", "--root", web.url("data") + "?token=hunter2")
    data = (videos.parent / "shipped" / PACK).read_bytes()
    assert not any(text in data for text in (b"hunter2", b"127.0.0.1"))
    web.put(f"data/indexes/{PACK}", data)
    for clips in (urls, [videos / name for name in NAMES]):
        assert middles(clips, web.url("data/indexes")) == MIDDLES
    monkeypatch.setenv("GPULOAD_INDEX_DIR", web.url("data/indexes"))
    succeed("inspect", videos)
    assert len(builds) == 3
    with pytest.raises(ValueError, match="A URL serves as index_dir only if") as caught:
        len(loader_of(urls, web.url("data") + "?token=hunter2"))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("is_remote", [True, False])
def test_remote_shards_are_not_listed_again(videos, web, builds, monkeypatch, is_remote):
    def shard(label):
        members = {"a.mp4": (videos / NAMES[2]).read_bytes(), "a.cls": label}
        return web.put("0.tar", write_tar(videos / "0.tar", members))

    url = shard(b"7")
    assert "listings of 1 remote archive" in ship(url, "--label", "cls")
    shutil.copytree("shipped", web.root / "indexes")
    monkeypatch.setenv("GPULOAD_INDEX_DIR", web.url("indexes") if is_remote else "shipped")
    monkeypatch.setattr(os, "access", lambda *_: False)
    forget_archives()
    web.reset()
    clips = ClipSet.from_webdataset(url, "cls")
    assert sum(seen.path == "0.tar" for seen in web.requests) == 1
    assert (clips[0].label, middles(clips, None), len(builds)) == (7, MIDDLES[2:], 1)
    assert ClipSet.from_webdataset(shard(b"8"), "cls")[0].label == 8
    assert len(os.listdir("cache/gpuload/indexes/archives")) == 2


def test_what_a_read_only_folder_lacks_is_kept_in_the_usual_one(videos, monkeypatch, builds):
    ship("videos/hop")
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may write anywhere.
    for _ in range(2):
        assert middles(ClipSet.from_folder(videos), "shipped") == MIDDLES
    assert len(builds) == 3
    assert os.listdir("shipped") == [PACK]


def test_another_file_of_the_same_name_and_size_gives_no_wrong_frames(tmp_path):
    (tmp_path / "videos").mkdir()
    path = record(tmp_path / "videos/a.y4m", "rawvideo", stamps=range(9), rate=25)
    size, clips = path.stat().st_size, [Clip(path, 0, 0.1)]
    ship("videos")
    record(path, "rawvideo", stamps=range(9), rate=50)
    assert path.stat().st_size == size
    loader = loader_of(clips, "shipped")
    for _ in range(2):
        with pytest.raises(ClipError, match="is not the file that `gpuload index` has indexed"):
            list(loader)
    assert numbers(*loader_of(clips, "shipped")) == [[0, 1, 2, 3, 4]]


def test_a_change_in_an_mp4s_tables_alone_is_noticed(videos):
    ship("videos")
    data = bytearray((videos / NAMES[0]).read_bytes())
    data[data.rfind(b"mdhd") + 18] //= 2  # The clock runs slower.
    (videos / NAMES[0]).write_bytes(data)
    with pytest.raises(ClipError, match="is not the file"):
        middles([videos / NAMES[0]], "shipped")


def test_a_folder_of_pictures_is_listed_at_its_first_read(tmp_path):
    write_folder(tmp_path / "frames/a", pictures(5))
    ClipSet([Clip(tmp_path / "frames/a", frame_rate=10)]).save("frames/clips.json")
    ship("frames/clips.json")
    shutil.copytree("frames", "moved")
    assert middles(ClipSet.from_file("moved/clips.json"), "shipped") == [2]
    write_folder(tmp_path / "moved/a", {"6.jpg": picture(5)})
    with pytest.raises(ClipError, match="is not the file"):
        middles(ClipSet.from_file("moved/clips.json"), "shipped")


def test_a_shipped_folder_of_pictures_is_listed_only_once(tmp_path, builds, monkeypatch):
    monkeypatch.setattr(store, "_MEMORY_FILES", 1)
    for name in "ab":
        write_folder(tmp_path / "frames" / name, pictures(5))
    ship("frames", "--frame-rate", 10)
    builds.clear()
    loader = loader_of(ClipSet.from_folder("frames", frame_rate=10), "shipped", num_frames=1)
    assert [numbers(batch) for _ in range(3) for batch in loader] == [[[2]]] * 6
    assert len(builds) == 2


def test_splits_with_other_frames_under_one_name_can_share_it(tmp_path):
    lengths = {"train": 5, "val": 9, "test": 3}
    for split, length in lengths.items():
        write_folder(tmp_path / split / "hop/0", pictures(length))
        ship(split, "--frame-rate", 10)
    for split, length in lengths.items():
        assert middles(ClipSet.from_folder(split, frame_rate=10), "shipped") == [length // 2]


def test_no_clip_is_ruled_out_for_good_by_an_index_that_was_never_checked(tmp_path):
    folder = write_folder(tmp_path / "frames/a", pictures(3))
    ship("frames", "--frame-rate", 10)
    clips = [Clip(write_folder(folder, pictures(9)), 0.5, 0.6, frame_rate=10)]
    with pytest.raises(ClipError, match="is not the file"):
        middles(clips, "shipped")
    assert middles(clips, "shipped") == [5]


def test_a_second_run_adds_and_recorded_damage_goes_along(videos, builds):
    usual, damaged = IndexStore(default_directory()), videos / NAMES[0]
    usual.update(replace(usual.get(Video(damaged)), damaged_packets=(0,)))
    ship("videos/hop")
    assert "1 video, and 2 more from before" in ship("videos/spin")
    ship("videos/hop")
    builds.clear()
    assert middles([videos / name for name in NAMES[1:]], "shipped") == MIDDLES[1:]
    with pytest.raises(ClipError, match="found it damaged"):
        middles([damaged], "shipped")
    assert builds == []


def test_a_damaged_pack_is_passed_over_with_a_warning(videos, caplog):
    ship("videos")
    os.truncate(f"shipped/{PACK}", 500)
    assert middles(ClipSet.from_folder(videos), "shipped") == MIDDLES
    assert f"{PACK}, as it is damaged" in caplog.text


def test_bad_files_and_outputs(videos):
    (videos / "hop/c.mp4").write_text("no video")
    refuse("index", videos, "-o", "shipped", saying="c.mp4.*not a video")
    assert not os.path.exists("shipped")
    result = run("index", videos, "-o", "shipped", "--on-error", "skip")
    assert "Skipping" in result.stderr
    assert "indexes of 3 videos" in result.stdout
    refuse("index", videos, "-o", "s3://bucket/indexes", saying="is a URL")


def test_format_1_still_serves(builds):
    shutil.copy(CORPUS / "h264_headers_once.mp4", ".")
    os.mkdir("shipped")
    shutil.copy(STORED / "format-1.pack", f"shipped/{PACK}")
    assert numbers(*loader_of([Clip("h264_headers_once.mp4", 0, 0.1)], "shipped")) == [[0, 1, 2]]
    assert builds == []


@pytest.mark.filterwarnings("default")
def test_a_truncated_video_is_indexed_with_a_warning(tmp_path):
    shutil.copy(CORPUS / "broken_truncated.mkv", tmp_path / "short.mkv")
    result = run("index", tmp_path / "short.mkv", "-o", tmp_path / "indexes")
    assert result.exit_code == 0
    assert re.search(r"Only the start of 1 video .*short\.mkv \(truncated", result.stderr)
