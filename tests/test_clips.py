import numpy as np
import pytest
import torch

from gpuload import Clip, ClipSet, VideoLoader


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def listing(clips, root):
    return [(clip.path.relative_to(root).as_posix(), clip.label) for clip in clips]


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
