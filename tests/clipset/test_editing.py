from dataclasses import replace

import numpy as np
import pytest
import torch

from gpuload import Clip, ClipSet

pytestmark = pytest.mark.filterwarnings("error")

VERBS = {n: f"verb {n}" for n in range(97)}
NOUNS = {n: f"noun {n}" for n in range(300)}
PAIRS = [(3, 200), (68, 1), (3, 7), (0, 7)]


@pytest.fixture
def epic():
    clips = [Clip(f"{n}.mp4", label={"verb": v, "noun": o}) for n, (v, o) in enumerate(PAIRS)]
    return ClipSet(clips, classes={"verb": VERBS, "noun": NOUNS})


def relabelled(clips, change, **options):
    return clips.map(lambda clip: replace(clip, label=change(clip.label)), **options)


def one_hot(number, width=97):
    return np.eye(width)[number]


@pytest.mark.parametrize(
    ("change", "classes"),
    [
        (lambda label: label, {"verb": VERBS, "noun": NOUNS}),
        (lambda label: None, {"verb": VERBS, "noun": NOUNS}),
        (lambda label: label["verb"], VERBS),
        (lambda label: label["verb"] if label["noun"] == 7 else -100, VERBS),
        (lambda label: one_hot(label["verb"]), VERBS),
        (lambda label: {"what": label["noun"], "speed": 0.5}, {"what": NOUNS, "speed": {}}),
        (lambda x: {"verb": x["noun"], "noun": x["verb"]}, {"verb": NOUNS, "noun": VERBS}),
        (lambda label: label["verb"] / 2, {}),
    ],
)
def test_a_head_keeps_the_classes_of_the_one_whose_ids_it_has(epic, change, classes):
    assert relabelled(epic, change).classes == classes


def test_names_that_may_now_be_wrong_are_dropped_with_a_warning(epic):
    with pytest.warns(UserWarning, match="new verb stands for.*Give map.. classes=") as warned:
        halved = relabelled(epic, lambda label: label | {"verb": label["verb"] // 2})
    assert warned[0].filename == __file__
    assert halved.classes == {"verb": {0: "0", 1: "1", 34: "34"}, "noun": NOUNS}
    with pytest.warns(UserWarning, match="new label stands for"):
        assert relabelled(epic, lambda label: one_hot(label["verb"], 70)).classes == {}

    alike = ClipSet([Clip("a.mp4", label={"verb": 1, "noun": 1})], classes=epic.classes)
    assert relabelled(alike, lambda label: {"noun": label["noun"]}).classes == {"noun": NOUNS}
    with pytest.warns(UserWarning, match="cannot tell"):
        assert relabelled(alike, lambda label: label["noun"]).classes == {1: "1"}

    words = ClipSet([Clip("a.mp4", label=[0, 1])], classes=["cut", "mix"])
    with pytest.warns(UserWarning, match="cannot tell"):
        assert relabelled(words, lambda label: label[::-1]).classes == {}


def test_new_ids_take_the_classes_that_are_given(epic):
    names = ["even", "odd", "unused"]
    assert relabelled(epic, lambda label: label["verb"] % 2, classes=names).num_classes == 3
    with pytest.raises(ValueError, match=r"clip 0, 0.mp4 .* has the id 3, which is not in classes"):
        relabelled(epic, lambda label: label["verb"], classes=names)
    unnamed = ClipSet([Clip("a.mp4", label=5)])
    assert relabelled(unnamed, lambda label: label - 1).classes == {4: "4"}


def test_map_needs_clips_of_one_kind(epic):
    with pytest.raises(TypeError, match=r"returns a Clip, and got None for clip 0, 0.mp4"):
        epic.map(lambda clip: None)
    with pytest.raises(ValueError, match="one kind"):
        relabelled(epic, lambda label: label["verb"] or None)
    assert epic[:0].map(lambda clip: clip).classes == epic.classes


@pytest.mark.parametrize(
    ("label", "words"),
    [
        (2, "has the id 2, which is not in classes="),
        ([0, 5], "has the id 5"),
        ([1.0, 0.0, 0.0], "has 3 values, but there are 2 classes"),
        (0.5, "is the float 0.5"),
        ({"verb": 0}, "classes= has a single label, but the clips have the label heads verb"),
    ],
)
def test_a_label_outside_the_classes_is_an_error(label, words):
    with pytest.raises(ValueError, match=words):
        ClipSet([Clip("a.mp4", label=label)], classes=["cut", "mix"])


@pytest.mark.parametrize("label", [1, -100, None, [1, 0, 1], [0.0, 1.0], [0.1, 0.9]])
def test_given_classes_are_kept_and_saved(label, tmp_path):
    clips = ClipSet([Clip(tmp_path / "a.mp4", label=label)], classes=["cut", "mix"])
    assert clips.classes == {0: "cut", 1: "mix"}
    clips.save(tmp_path / "clips.json")
    assert ClipSet.from_file(tmp_path / "clips.json", missing="keep") == clips


def test_a_head_that_is_given_no_classes_has_its_own_ids(epic):
    assert ClipSet(epic, classes={"verb": VERBS}).num_classes == {"verb": 97, "noun": 201}
    assert ClipSet(epic, classes={}).num_classes == {"verb": 69, "noun": 201}


@pytest.mark.parametrize("convert", [list, tuple, np.array])
def test_positions_and_masks_choose_a_set_with_the_same_classes(epic, convert):
    chosen = {(3, 1, -1): [3, 1, 3], (2,): [2], (): [], (False, True, True, False): [1, 2]}
    for item, positions in chosen.items():
        expected = ClipSet([epic[n] for n in positions], classes=epic.classes)
        assert epic[convert(item)] == expected


def test_one_number_of_any_library_is_one_clip(epic):
    assert epic[np.int32(1)] is epic[np.array(1)] is epic[torch.tensor(1)] is epic[1]
    assert epic[torch.tensor([1])] is epic[1]  # Such are the indices of a batch of one.


def test_a_tensor_can_be_a_mask_but_not_several_positions(epic):
    assert epic[torch.tensor([False, True, True, False])] == epic[1:3]
    with pytest.raises(TypeError, match="tolist"):
        epic[torch.tensor([1, 2])]


@pytest.mark.parametrize(
    ("item", "error", "words"),
    [
        ([1, 4], IndexError, "no clip 4 in a set of 4"),
        ([-5], IndexError, "no clip -5"),
        ([True, False], IndexError, "mask needs 4 values"),
        ([0.0, 1.0], TypeError, "list of positions"),
        ([[0, 1]], TypeError, "list of positions"),
        ("verb", TypeError, "list of positions"),
    ],
)
def test_a_wrong_choice_says_what_is_wrong(epic, item, error, words):
    with pytest.raises(error, match=words):
        epic[item]
