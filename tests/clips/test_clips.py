import pickle

import numpy as np
import pytest
import torch
from helpers.files import listing, touch

from gpuload import Clip, ClipSet, VideoLoader


def test_class_folders_are_numbered_by_name_and_stray_files_ignored(tmp_path):
    touch(tmp_path, "run/b.MP4", "run/day 1/a.webm", "jump/c.avi", "README.txt")
    touch(tmp_path, "run/._b.MP4", "jump/.DS_Store", "__MACOSX/run/b.mp4", ".cache/x.mp4")
    clips = ClipSet.from_folder(tmp_path)
    assert listing(clips, tmp_path) == [
        ("jump/c.avi", 0),
        ("run/b.MP4", 1),
        ("run/day 1/a.webm", 1),
    ]
    assert (clips.classes, clips.num_classes) == ({0: "jump", 1: "run"}, 2)
    assert clips[:1].classes == ClipSet(clips).classes == clips.classes


def test_numeric_folders_keep_their_numbers(tmp_path):
    clips = ClipSet.from_folder(touch(tmp_path, "10/a.mp4", "2/b.mp4"))
    assert dict(listing(clips, tmp_path)) == {"10/a.mp4": 10, "2/b.mp4": 2}
    assert clips.num_classes == 11


def test_a_folder_with_no_videos_does_not_renumber_the_others(tmp_path):
    touch(tmp_path, "10/a.vob", "2/b.MXF", "notes/c.txt")
    clips = ClipSet.from_folder(tmp_path)
    assert listing(clips, tmp_path) == [("10/a.vob", 10), ("2/b.MXF", 2)]
    assert clips.classes == {2: "2", 10: "10"}


def test_subsets_that_are_read_as_classes_give_a_warning(tmp_path):
    touch(tmp_path, "train/hop/a.mp4", "val/hop/b.mp4", "lists/train.txt")
    with pytest.warns(UserWarning, match="classes are train, val, which look like subsets"):
        ClipSet.from_folder(tmp_path)


def test_an_empty_class_does_not_shift_the_others(tmp_path):
    clips = ClipSet.from_folder(touch(tmp_path, "a/notes.txt", "b/1.mp4"))
    assert listing(clips, tmp_path) == [("b/1.mp4", 1)]


def test_a_flat_folder_is_unlabelled(tmp_path):
    clips = ClipSet.from_folder(touch(tmp_path, "b.mp4", "a.mp4"))
    assert listing(clips, tmp_path) == [("a.mp4", None), ("b.mp4", None)]


@pytest.mark.parametrize(
    ("names", "message"),
    [(["a.mp4", "run/b.mp4"], "a.mp4 is in no class folder"), (["run/a.txt"], "no videos")],
)
def test_wrong_folders_are_explained(tmp_path, names, message):
    with pytest.raises(ValueError, match=message):
        ClipSet.from_folder(touch(tmp_path, *names))


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        ClipSet.from_folder(tmp_path / "nowhere")


def test_heads_have_their_own_classes():
    clips = ClipSet(Clip("a.mp4", label={"verb": v, "noun": n}) for v, n in [(0, 7), (2, 3)])
    assert clips.num_classes == {"verb": 3, "noun": 8}
    assert clips.classes == {"verb": {0: "0", 2: "2"}, "noun": {3: "3", 7: "7"}}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"start_s": -1}, "start_s"),
        ({"start_s": float("nan")}, "start_s"),
        ({"start_s": "1"}, "start_s"),
        ({"start_s": 2, "end_s": 2}, "end_s"),
        ({"label": "cat"}, "label"),
        ({"label": []}, "label"),
        ({"label": {"verb": None}}, "label"),
    ],
)
def test_a_wrong_clip_names_its_file_and_field(fields, message):
    with pytest.raises(ValueError, match=rf"a\.mp4: {message}"):
        Clip("a.mp4", **fields)


@pytest.mark.parametrize(
    "labels", [(1, None), (1, 1.0), ([1, 2], [1]), ({"a": 1}, {"b": 1}), ({"a": 1}, {"a": 0.5})]
)
def test_labels_of_different_kinds_cannot_mix(labels):
    with pytest.raises(ValueError, match=r"clip 1 \(b\.mp4\)"):
        ClipSet([Clip("a.mp4", label=labels[0]), Clip("b.mp4", label=labels[1])])


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        (2**40 + 1, torch.tensor([2**40 + 1])),
        (np.int16(3), torch.tensor([3])),
        (0.5, torch.tensor([0.5])),
        ((1, 2), torch.tensor([[1, 2]])),
        (np.array([0.0, 1.0]), torch.tensor([[0.0, 1.0]])),
        ({"verb": torch.tensor(4)}, {"verb": torch.tensor([4])}),
    ],
)
def test_labels_arrive_as_int64_or_float32(barcodes, label, expected):
    ((_, _, labels),) = VideoLoader([Clip(barcodes(frames=1), label=label)], device="cpu")
    torch.testing.assert_close(labels, expected, rtol=0, atol=0)


@pytest.mark.parametrize("label", [2**63, {"a": -(2**63) - 1}, {1: 1}, {}, [0.5, "a"], [[0.5]]])
def test_labels_that_no_tensor_holds_are_refused(label):
    with pytest.raises(ValueError, match=r"a\.mp4: label"):
        Clip("a.mp4", label=label)


def test_a_clip_keeps_its_own_copy_of_a_label():
    label = {"a": [0.5], "b": 1}
    clip = Clip("a.mp4", label=label)
    label["a"].append(1.0)
    label["b"] = 2
    assert clip.label == {"a": [0.5], "b": 1}


def test_images_are_listed_only_when_asked_for(tmp_path):
    touch(tmp_path, "cat/a.JPG", "cat/._a.JPG", "cat/b.mp4", "dog/c.png")
    stills = ClipSet.from_folder(tmp_path, images=True)
    assert listing(stills, tmp_path) == [("cat/a.JPG", 0), ("cat/b.mp4", 0), ("dog/c.png", 1)]
    assert listing(ClipSet.from_folder(tmp_path), tmp_path) == [("cat/b.mp4", 0)]


def test_given_classes_make_folders_agree(tmp_path):
    train = ClipSet.from_folder(touch(tmp_path / "train", "hop/a.mp4", "run/b.mp4"))
    touch(tmp_path / "val", "run/c.mp4")
    val = ClipSet.from_folder(tmp_path / "val", classes=train.classes)
    assert ([clip.label for clip in train + val], val.classes) == ([0, 1, 1], train.classes)
    with pytest.raises(ValueError, match=r"'run' is 1 in one and 0 in the other.*classes="):
        train + ClipSet.from_folder(tmp_path / "val")
    with pytest.raises(ValueError, match="no classes named 'run'"):
        ClipSet.from_folder(tmp_path / "val", classes=["hop"])


def test_joining_takes_the_classes_of_both(tmp_path):
    named = ClipSet.from_folder(touch(tmp_path / "a", "hop/a.mp4"))
    joined = ClipSet([Clip("b.mp4", label=0), Clip("c.mp4", label=4)]) + named + ClipSet([])
    assert (len(joined), joined.classes) == (3, {0: "hop", 4: "4"})
    with pytest.raises(ValueError, match="class 0 is 'hop' in one and 'run' in the other"):
        named + ClipSet.from_folder(touch(tmp_path / "b", "run/a.mp4"))
    with pytest.raises(ValueError, match="one kind"):
        named + ClipSet(["a.mp4"])


def many(folder="videos"):
    return ClipSet(Clip(f"{folder}/{n % 40}.mp4", n, n + 1, label=n % 7) for n in range(400))


@pytest.mark.parametrize(("share", "size"), [(0.25, 100), (0.001, 10), (0.999, 390)])
def test_a_split_keeps_each_video_on_one_side(share, size):
    rest, held = many().split(share)
    assert len(held) == size
    assert sorted([*rest, *held], key=lambda clip: clip.start_s) == list(many())
    assert not {clip.path for clip in rest} & {clip.path for clip in held}
    assert rest.classes == held.classes == many().classes


def test_a_split_depends_on_the_seed_and_not_on_where_the_videos_are():
    def held(clips, seed):
        return [clip.path.stem for clip in clips.split(0.1, seed=seed)[1][:4]]

    assert held(many(), 0) == held(many("/elsewhere"), 0) == ["3", "15", "25", "35"]
    assert held(many(), 1) != held(many(), 0)


def test_one_video_by_two_names_cannot_be_split(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="2 videos or more, not 1"):
        ClipSet(["a.mp4", tmp_path / "a.mp4"]).split(0.5)
    with pytest.raises(ValueError, match="share must be between 0 and 1"):
        many().split(20)


@pytest.mark.parametrize(
    ("clips", "text"),
    [
        ([], "0 clips, 0 files"),
        (["a.mp4"], "1 clip, 1 file, unlabelled"),
        ([Clip("a.mp4", label=[0.5, 1.0])], "1 clip, 1 file, labels of 2 floats"),
        (
            [Clip("a.mp4", 0.1, 0.3, {"verb": 4}), Clip("a.mp4", 1, 9, {"verb": 0})],
            "2 clips, 1 file, 0.2 to 8 s each, num_classes={'verb': 5}",
        ),
    ],
)
def test_a_set_prints_a_summary(clips, text):
    assert repr(ClipSet(clips)) == f"ClipSet({text})"


def test_a_clip_that_the_first_release_pickled_is_whole():
    pickled = (
        b"ccopy_reg\n_reconstructor\n(cgpuload.clips.clip\nClip\nc__builtin__\nobject\nNtR"
        b"(lcpathlib\nPath\n(Va.mp4\ntRaF1.0\naF2.0\naI3\naNab."
    )
    assert pickle.loads(pickled) == Clip("a.mp4", 1, 2, label=3)
