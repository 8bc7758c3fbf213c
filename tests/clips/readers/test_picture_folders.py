"""Finding folders and archives of pictures, and keeping their rates."""

import json
import shutil
from pathlib import Path

import pytest
from helpers.archives import write_tar, write_zip
from helpers.paths import STORED
from helpers.pictures import load, pictures, write_folder

from gpuload import Clip, ClipSet, VideoLoader
from gpuload.loader.agreement.lines import given_clips

EPIC = (
    "narration_id,participant_id,video_id,start_timestamp,stop_timestamp,verb_class,noun_class\n"
    "0,P01,P01_01,00:00:00.10,00:00:00.20,0,4\n"
    "1,P02,P02_101,00:00:00.10,00:00:00.20,2,1\n"
)
EPIC_NAME = "frame_{:010}.jpg"
EPIC_FRAMES = [[6, 7, 8, 9, 10, 11], [5, 6, 7, 8, 9]]


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frames_at(path, count=3, name="img_{:05}.jpg"):
    path = Path(path)
    if path.suffix != ".tar":
        return write_folder(path, pictures(count, name))
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_tar(path, pictures(count, f"./{name}"))


def listed(text, name="list.txt", **options):
    Path(name).write_text(text)
    return ClipSet.from_file(name, **options)


def found(clips):
    return [(clip.path.as_posix(), clip.label, clip.frame_rate) for clip in clips]


def test_class_folders_of_pictures():
    for path in ("d/hop/a", "d/hop/day/b", "d/hop/a/masks", "d/spin/c", "d/spin/other.tar"):
        frames_at(path)
    write_folder(Path("d"), {"hop/a.mp4": b"video", "cover.jpg": b"picture"})
    clips = ClipSet.from_folder("d", frame_rate=5)
    assert found(clips) == [("d/hop/a", 0, 5), ("d/hop/day/b", 0, 5), ("d/spin/c", 1, 5)]
    assert clips.classes == {0: "hop", 1: "spin"}
    assert found(ClipSet.from_folder("d/spin", frame_rate=5)) == [("d/spin/c", None, 5)]
    assert found(ClipSet.from_folder("d/spin/c", frame_rate=5)) == [("d/spin/c", None, 5)]
    assert [len(part) for part in clips.split(0.3)] == [2, 1]


def test_class_folders_of_pictures_in_an_archive_and_at_a_url(web):
    files = pictures(3, "hop/a/{}.jpg") | pictures(2, "spin/b/{}.jpg")
    write_folder(web.root / "d", files)
    write_zip(web.root / "d.zip", files)
    for root in (web.root / "d.zip", web.url("d"), web.url("d.zip")):
        clips = ClipSet.from_folder(root, frame_rate=5)
        assert ([clip.label for clip in clips], load(clips)) == ([0, 1], [[0, 1, 2], [0, 1]])


@pytest.mark.parametrize(
    ("paths", "options", "saying"),
    [
        (["d/a", "d/hop/b"], {}, "d/a is in no class folder"),
        (["d", "d/a"], {}, "holds numbered pictures such as img_00001.jpg, and so does d/a"),
        (["d/hop/a.tar"], {}, "no folders of numbered pictures.*Archives"),
        (["d/a"], {"images": True}, "Leave out images=True"),
        (["d/a"], {"frame_rate": 0}, "frame_rate must be"),
        (["d/a"], {"frame_rate": None}, "holds no videos.*of frames, pass frame_rate="),
    ],
)
def test_a_folder_that_could_be_read_wrongly_is_refused(paths, options, saying):
    for path in paths:
        frames_at(path)
    with pytest.raises(ValueError, match=saying):
        ClipSet.from_folder("d", **{"frame_rate": 5} | options)


def test_any_format_may_name_pictures():
    for path in ("f/a", "f/b", "f/c.tar", "f/d.avi"):
        frames_at(path)
    text = "path,label\nf/a/,0\nf/b.mp4,1\nf/c.tar,2\nf/d.avi,3\nf/e,4\n"
    with pytest.warns(UserWarning, match="1 of 5 videos.*cannot be found under .: f/e"):
        clips = listed(text, "t.csv", frame_rate=5, missing="skip")
    assert found(clips) == [("f/a", 0, 5), ("f/b", 1, 5), ("f/c.tar", 2, 5), ("f/d.avi", 3, 5)]


def test_a_dataset_s_pictures_are_searched_for():
    frames_at("k/rgb/hop/aaaaaaaaaaa_000000_000010")
    frames_at("k/flow/aaaaaaaaaaa_000000_000010")
    text = "label,youtube_id,time_start,time_end,split\nhop,aaaaaaaaaaa,0,10,train\n"
    clips = listed(text, "k.csv", root="k", frame_rate=30)
    assert found(clips) == [("k/rgb/hop/aaaaaaaaaaa_000000_000010", 0, 30)]


def epic(root="E", text=EPIC, **options):
    Path("EPIC_100_train.csv").write_text(text)
    return ClipSet.from_epic("EPIC_100_train.csv", root=root, rgb_frames=True, **options)


@pytest.mark.parametrize(
    "layout",
    [
        "{p}/rgb_frames/{id}.tar",
        "{p}/rgb_frames/{id}",
        "rgb_frames/{id}",
        "{id}.tar",
        "frames_rgb_flow/rgb/train/{p}/{id}.tar",
        "2018/frames_rgb_flow/rgb/test/{p}/{id}",
    ],
)
def test_epic_s_frames_in_each_layout(layout):
    others = ("{p}/flow_frames/{id}.tar", "frames_rgb_flow/flow/train/{p}/{id}.tar")
    for id in ("P01_01", "P02_101"):
        frames_at(f"E/{layout}".format(p=id[:3], id=id), 14, EPIC_NAME)
        for other in (*others, "{p}/object_detection_images/{id}"):
            frames_at(f"E/{other}".format(p=id[:3], id=id), 1, EPIC_NAME)
    clips = epic()
    assert [(clip.frame_rate, clip.label["verb"]) for clip in clips] == [(60, 0), (50, 2)]
    assert load(clips) == EPIC_FRAMES


def test_epic_s_frames_that_are_partly_unpacked():
    frames_at("E/P01/rgb_frames/P01_01.tar", 14, EPIC_NAME)
    with pytest.raises(FileNotFoundError, match=r"1 of 2 videos.*P02/rgb_frames/P02_101.tar"):
        epic()
    folder = frames_at("E/P01/rgb_frames/P01_01", 14, EPIC_NAME)
    assert epic(missing="keep")[0].path == folder
    (folder / EPIC_NAME.format(1)).unlink()
    assert epic(missing="keep")[0].path == folder.with_suffix(".tar")
    folder.with_suffix(".tar").unlink()
    with pytest.raises(ValueError, match=r"P01_01 lacks frame_0000000001\.jpg"):
        epic(missing="keep")


def test_epic_s_rates_are_never_guessed():
    Path("E").mkdir()
    with pytest.raises(ValueError, match=r"line 3: video_id must be like P01_01.*'kitchen'"):
        epic(text=EPIC.replace("P02_101", "kitchen"))
    with pytest.raises(ValueError, match="fixed rates"):
        ClipSet.from_file("EPIC_100_train.csv", format="epic_rgb_frames", frame_rate=30)


@pytest.mark.parametrize("has_pages", [True, False])
def test_epic_s_tars_at_a_url(web, has_pages):
    for path in ("P01/rgb_frames/P01_01.tar", "P02/rgb_frames/P02_101.tar"):
        frames_at(web.root / "E" / path, 14, EPIC_NAME)
    web.fault = lambda seen: None if has_pages or seen.path.endswith(".tar") else 404
    assert load(epic(web.url("E"))) == EPIC_FRAMES


def rawframes(text, format="rawframes", **options):
    frames_at("r/a", 8)
    frames_at("r/17", 6)
    return listed(text, root="r", format=format, **{"frame_rate": 30} | options)


@pytest.mark.parametrize(
    ("text", "format", "frames", "labels"),
    [
        ("a 8 1\n17 4 0\n", "rawframes", [range(8), range(4)], [1, 0]),
        ("a 8\n17 6\n", "rawframes", [range(8), range(6)], [None, None]),
        ("a 8 -1\n", "rawframes", [range(8)], [None]),
        ("a 8 0 2\n17 6 1\n", "rawframes", [range(8), range(6)], [[1, 0, 1], [0, 1, 0]]),
        ("a 8 0 2\n17 5 1 2\n", "rawframes", [range(8), range(5)], [[1, 0, 1], [0, 1, 1]]),
        ("a 2 3 1\n17 0 6 0\n", "rawframes", [range(2, 5), range(6)], [1, 0]),
        ("a 2 3 0 2\n", "rawframes", [range(2, 5)], [[1, 0, 1]]),
        ("a 7 1 2\n", "rawframes_offset", [[7]], [2]),
        ("a 7 1 2\n", "rawframes_multilabel", [range(7)], [[0, 1, 1]]),
    ],
)
def test_mmaction2_s_lists(text, format, frames, labels):
    clips = rawframes(text, format)
    assert load(clips) == list(map(list, frames))
    assert [list(c.label) if isinstance(c.label, tuple) else c.label for c in clips] == labels


@pytest.mark.parametrize(
    ("text", "options", "saying"),
    [
        ("a 8 1\n", {"frame_rate": None}, "Give frame_rate="),
        ("a 8 1\n", {"format": None}, "line 1: .*Give format='rawframes'"),
        ("a 8 0 1 2\n", {"format": None}, "line 1: .*Give format='rawframes'"),
        ("a 7 1 2\n", {}, "could be an offset or a count.*format='rawframes_offset'"),
        ("gone 2 3 1\n", {}, "could be an offset or a count"),
        ("a 8 1\n17\n", {}, "line 2: a folder must be followed by a count"),
        ("a 8.5 1\n", {}, "line 1: the count of frames must be a whole number"),
    ],
)
def test_a_list_of_frames_that_is_unclear_is_refused(text, options, saying):
    with pytest.raises(ValueError, match=saying):
        rawframes(text, **options)


def test_a_manifest_keeps_rates_in_a_format_that_earlier_releases_refuse():
    Path("a.mp4").write_bytes(b"video")
    plain = ClipSet([Clip("a.mp4", label=0)])
    both = plain + ClipSet([Clip(frames_at("f"), 0.5, label=1, frame_rate=r) for r in (29.97, 4)])
    for clips, version in ((plain, 1), (both, 2)):
        clips.save("clips.json")
        assert json.loads(Path("clips.json").read_text())["format_version"] == version
        assert ClipSet.from_file("clips.json") == clips
    with pytest.raises(ValueError, match="a manifest has its own rates"):
        ClipSet.from_file("clips.json", frame_rate=25)


def test_a_manifest_of_format_2_opens():
    frames_at("hop.tar")
    clips = ClipSet.from_file(shutil.copy(STORED / "format-2.clips.json", "."))
    assert list(clips) == [Clip("hop.tar", 0.25, 0.75, 0, frame_rate=4)]
    assert load(clips) == [[1, 2]]


def test_states_and_ranks_tell_rates_apart():
    slow, fast, none = ([Clip(frames_at("f"), frame_rate=rate)] for rate in (4, 8, None))
    state = VideoLoader(slow).state_dict()
    VideoLoader(slow).load_state_dict(state)
    for other in (fast, none):
        with pytest.raises(ValueError, match="frame rates differ"):
            VideoLoader(other).load_state_dict(state)
    assert [*given_clips(slow), *given_clips(none)] == [
        "clip 0 is f at 4.0 fps [0.0 s to end]",
        "clip 0 is f [0.0 s to end]",
    ]
