"""Each dataset's own files give the clips that `annotations/expected.json` lists."""

import json
import warnings
from pathlib import Path

import pytest
from test_clips import touch

from gpuload import ClipSet

SAMPLES = Path(__file__).parent / "annotations"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8"))
CASES = [
    (name, subset)
    for name, sample in EXPECTED.items()
    if sample["format"] != "class_folders"
    for subset in dict.fromkeys(clip.get("subset") for clip in sample["clips"])
]


def download(name, root):
    return touch(root, *(clip["video"] for clip in EXPECTED[name]["clips"]))


def check(clips, expected, root):
    spans = [(clip.path.relative_to(root).as_posix(), clip.start_s, clip.end_s) for clip in clips]
    assert spans == [(clip["video"], clip["start_s"], clip["end_s"]) for clip in expected]
    for clip, labels in zip(clips, (clip["labels"] for clip in expected), strict=True):
        if "verb" in labels:
            assert clip.label == {"verb": labels["verb_class"], "noun": labels["noun_class"]}
            assert all(clips.classes[head][n] == labels[head] for head, n in clip.label.items())
        elif "label_ids" in labels:
            assert clip.label == tuple(float(n in labels["label_ids"]) for n in range(6))
        elif labels:
            assert clip.label == labels.get("label_id", clip.label)
            assert clips.classes[clip.label] == str(labels.get("label", clip.label))
        else:
            assert clip.label is None
        assert "text" not in labels or clip.meta["text"] == labels["text"]


@pytest.mark.parametrize(("name", "subset"), CASES)
@pytest.mark.parametrize("named", [False, True], ids=["guessed", "named"])
def test_a_sample_gives_its_clips(tmp_path, name, subset, named):
    sample, root = EXPECTED[name], download(name, tmp_path)
    format = sample["format"] if named or "multi" in name else None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        clips = ClipSet.from_file(SAMPLES / name, root=root, subset=subset, format=format)
    check(clips, [clip for clip in sample["clips"] if clip.get("subset") == subset], root)
    assert len(caught) == ("not_clips" in sample and subset is None)
    clips.save(tmp_path / "clips.json")
    assert ClipSet.from_file(tmp_path / "clips.json") == clips


def test_class_folders_give_their_clips(tmp_path):
    touch(tmp_path, *(SAMPLES / "class_folders/tree.txt").read_text().splitlines())
    check(ClipSet.from_folder(tmp_path), EXPECTED["class_folders/tree.txt"]["clips"], tmp_path)
