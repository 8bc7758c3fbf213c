import json
from pathlib import Path

import numpy as np
import pytest
from helpers.files import touch
from helpers.paths import STORED
from hypothesis import given
from hypothesis import strategies as st

from gpuload import Clip, ClipSet


def test_format_1_opens_whole(tmp_path):
    root = touch(tmp_path, "a.mp4", "day 2/café.avi")
    clips = ClipSet.from_file(STORED / "format-1.clips.json", root=root)
    assert list(clips) == [
        Clip(root / "a.mp4", 0.5, 2, {"verb": 3, "box": (0.5, 1.0)}, {"who": ["é", 1, None]}),
        Clip(root / "day 2/café.avi", label={"verb": 0, "box": [0.0, 2.0]}),
    ]
    assert clips.classes == {"verb": {0: "take", 3: "put", 7: "unused"}, "box": {}}


NUMBERS = st.integers(-(2**63), 2**63 - 1) | st.floats() | st.booleans()
VALUES = NUMBERS | st.lists(NUMBERS, min_size=1, max_size=3) | st.tuples(NUMBERS, NUMBERS)
LABELS = st.none() | VALUES | st.dictionaries(st.text(max_size=2), VALUES, min_size=1, max_size=2)
KEYED = st.dictionaries(st.text(max_size=3), NUMBERS | st.text() | st.none(), max_size=2)
NAMES = st.sampled_from(["a.mp4", ' =a\\"b" .MP4', "~/x/\udce9", "http:/a", "'a'", "../up.mp4"])


@given(NAMES, st.floats(0, 1e6), LABELS, st.none() | KEYED | st.fixed_dictionaries({"A b": KEYED}))
@pytest.mark.slow
def test_a_manifest_reads_back_whole(tmp_path_factory, name, start_s, label, meta):
    folder = tmp_path_factory.getbasetemp() / "manifest"
    path = folder.parent / name[3:] if name.startswith("..") else folder / name
    clips = ClipSet([Clip(path, start_s, start_s + 1 / 3, label, meta)])
    clips.save(folder / "clips.json")
    back = ClipSet.from_file(folder / "clips.json", missing="keep")
    assert repr(list(back)) == repr(list(clips))  # Unlike ==, tells 1 from 1.0.
    assert (back.classes, back.num_classes) == (clips.classes, clips.num_classes)


@pytest.mark.parametrize("name", ["clips.json", "videos/clips.json", "lists/new/clips.json"])
def test_a_manifest_moves_with_its_videos(tmp_path, name):
    clips = ClipSet.from_folder(touch(tmp_path / "old/videos", "hop/a.mp4", "run/b.mp4", "z/x"))
    clips.save(tmp_path / "old" / name)
    new = (tmp_path / "old").rename(tmp_path / "new")
    assert ClipSet.from_file(new / name) == ClipSet.from_folder(new / "videos")


def test_a_manifest_in_a_linked_folder_is_right_by_either_name(tmp_path):
    touch(tmp_path, "videos/a.mp4", "far/away/notes.txt")
    (tmp_path / "link").symlink_to(tmp_path / "far/away")
    clips = ClipSet.from_folder(tmp_path / "videos")
    clips.save(tmp_path / "link/clips.json")
    for folder in ("link", "far/away"):
        assert ClipSet.from_file(tmp_path / folder / "clips.json") == clips


def test_an_empty_set_keeps_its_classes(tmp_path):
    empty = ClipSet([Clip("a.mp4", label=4)])[:0]
    empty.save(tmp_path / "clips.json")
    assert ClipSet.from_file(tmp_path / "clips.json") == empty


@pytest.mark.parametrize("value", [(1, 2), {1: 2}, Path("a"), np.zeros(2), {1}, b"a"], ids=repr)
def test_meta_that_would_change_is_refused_and_the_old_file_kept(tmp_path, value):
    (tmp_path / "clips.json").write_text("old")
    with pytest.raises(ValueError, match=r"Clip 1 \(b.mp4\) cannot be saved: its meta"):
        ClipSet(["a.mp4", Clip("b.mp4", meta={"x": [value]})]).save(tmp_path / "clips.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_deepest_meta_that_is_saved_can_be_read(tmp_path):
    meta = {"x": json.loads("[" * 28 + "]" * 28)}
    ClipSet([Clip("a.mp4", meta=meta)]).save(tmp_path / "clips.json")
    assert ClipSet.from_file(tmp_path / "clips.json", missing="keep")[0].meta == meta
    with pytest.raises(ValueError, match="nested too deeply"):
        ClipSet([Clip("a.mp4", meta={"y": meta})]).save(tmp_path / "clips.json")


def test_json_is_not_saved_under_another_formats_name(tmp_path):
    with pytest.raises(ValueError, match=r"Save it as clips\.json"):
        ClipSet(["a.mp4"]).save(tmp_path / "clips.csv")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 4', "version 4.*Upgrade gpuload"),
        ('"clips": [', '"slips": [', "is damaged"),
        ('"start_s": 0.5', '"start_s": "x"', "clip 0: start_s must be a number"),
        ('"verb": 3', '"verb": 3.5', "Labels must all be of one kind"),
    ],
)
def test_a_newer_or_damaged_manifest_is_refused(tmp_path, old, new, message):
    text = (STORED / "format-1.clips.json").read_text()
    (tmp_path / "clips.json").write_text(text.replace(old, new))
    with pytest.raises(ValueError, match=f"clips.json.*{message}"):
        ClipSet.from_file(tmp_path / "clips.json", missing="keep")


def test_given_classes_must_agree_with_a_manifests(tmp_path):
    ClipSet.from_folder(touch(tmp_path, "hop/a.mp4", "run/b.mp4")).save(tmp_path / "clips.json")
    wider = ClipSet.from_file(tmp_path / "clips.json", classes=["hop", "run", "sit"])
    assert wider.num_classes == 3
    for classes, message in [(["run", "hop"], "disagree"), (["hop"], "has 2 classes")]:
        with pytest.raises(ValueError, match=message):
            ClipSet.from_file(tmp_path / "clips.json", classes=classes)
