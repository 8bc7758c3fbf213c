import json
import math
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.cli import run, succeed
from helpers.paths import STORED
from helpers.videos import numbers, record
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuload import Clip, ClipSet, VideoLoader
from gpuload.loader.agreement.lines import given_clips

SPANS = [(1.0, 2.0, 0), (0.2, 0.5, 1), (1.3, 1.6, 2), (1.8, 2.4, 1), (5.5, None, 2)]
BY_FRAME = [-100] * 2 + [1] * 3 + [-100] * 5 + [0] * 3 + [2] * 3 + [0] * 2 + [1] * 6
BY_FRAME += [-100] * 31 + [2] * 5


def load(clips, **options):
    return VideoLoader(clips, backend="pyav", device="cpu", **options)


def targets_of(clips):
    (batch,) = load(clips, size=8)
    if isinstance(batch.targets, dict):
        return {head: own[0].tolist() for head, own in batch.targets.items()}
    return batch.targets[0].tolist()


def assert_labels_are_the_frames(loader):
    batches = list(loader)
    for batch in batches:
        expected = [[BY_FRAME[n] for n in row] for row in numbers(batch)]
        slots = batch.mask.shape[1]
        assert batch.targets.tolist() == [row + [-100] * (slots - len(row)) for row in expected]
        assert batch.labels is None
    assert batches


@pytest.fixture
def trimmed(barcodes):
    return ClipSet([Clip(barcodes(), *span) for span in SPANS], classes=["cut", "mix", "pour", "x"])


def test_each_video_is_one_whole_clip_in_order_of_first_mention(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [("b.mp4", 5, "stir"), ("a.mp4", 1, "cut"), (tmp_path / "b.mp4", 2, "pour")]
    metas = [{"cook": Path(path).stem, "said": said, "mask": np.ones(2)} for path, _, said in rows]
    clips = [Clip(path, s, s + 1, s, meta) for (path, s, _), meta in zip(rows, metas, strict=True)]
    whole = ClipSet(clips).untrimmed()
    assert [replace(clip, segments=None) for clip in whole] == [
        Clip("b.mp4", meta={"cook": "b"}),
        Clip("a.mp4", meta={"cook": "a"}),
    ]
    assert [list(clip.segments) for clip in whole] == [[(2, 3, 2), (5, 6, 5)], [(1, 2, 1)]]
    assert repr(whole) == "ClipSet(2 clips, 2 files, 3 segments, num_classes=6)"
    assert ClipSet(list(whole)) == whole[[0]] + whole[1:] == whole.map(lambda clip: clip) == whole
    assert sorted(map(len, whole.split(0.5))) == [1, 1]
    unlabelled = ClipSet([Clip("a.mp4", 1, 2), Clip("a.mp4", 3, 4)])
    assert list(unlabelled.untrimmed()) == [Clip("a.mp4")]


@pytest.mark.parametrize(
    "options",
    [
        {"fps": 3, "fps_jitter": True},
        {"num_frames": 8, "stride": 3, "views": 3},
        {"num_frames": 3, "choose_frames": lambda times_s, view, rng: [19, 3, 19]},
        {"fps": 5, "chunk_frames": 7, "batch_size": 2},
        {"num_frames": 2, "rank": 1, "world_size": 2},
    ],
    ids=lambda options: "-".join(options),
)
def test_each_frame_has_the_label_of_the_segment_that_began_last(trimmed, options):
    assert_labels_are_the_frames(load(trimmed.untrimmed(), **options))


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """Its frames begin at 0, 0.04, 0.2, 0.24, 0.28 and 0.8 s."""
    return record(tmp_path_factory.mktemp("uneven") / "a.mp4", stamps=[0, 1, 5, 6, 7, 20])


NEAR_A_FRAME = st.builds(
    lambda time_s, off_s: max(time_s + off_s, 0),
    st.sampled_from([0, 0.04, 0.2, 0.24, 0.28, 0.5, 0.8, 0.84, 0.9]),
    st.sampled_from([-0.0011, -0.001, -0.0009, 0, 0.0009, 0.001, 0.0011, 0.01]),
)


def test_segments_past_the_end_are_not_passed_over_in_silence(barcodes):
    in_frames = ClipSet([Clip(barcodes(), 0, 12, 0), Clip(barcodes(), 12, 40, 1)])
    with pytest.warns(UserWarning, match=r"1 of the files.*\(6.00 s\).*seconds, not frames"):
        len(load(in_frames.untrimmed()))


@pytest.mark.filterwarnings("ignore:.*start past the end")
@settings(max_examples=15)
@given(
    edges=st.lists(st.lists(NEAR_A_FRAME, min_size=2, max_size=2, unique=True), min_size=8),
    start_s=st.sampled_from([0, 0.2, 0.6]),
    length_s=st.sampled_from([0.01, 0.25, 9]),
)
def test_a_frame_has_a_label_exactly_if_that_clip_would_hold_it(uneven, edges, start_s, length_s):
    clips = [Clip(uneven, *sorted(own), np.eye(len(edges))[n]) for n, own in enumerate(edges)]
    (whole,) = ClipSet(clips).untrimmed()
    (batch,) = load([replace(whole, start_s=start_s, end_s=start_s + length_s)], size=8)
    inside = [n for n, clip in enumerate(clips) if clip.start_s < 0.84 - 1e-9]
    (own,) = load(
        [*(clips[n] for n in inside), Clip(uneven, label=clips[0].label)],
        size=8,
        batch_size=len(clips) + 1,
    )
    held = dict(zip(inside, own.times_s.tolist(), strict=False))
    expected = [
        [t in held.get(n, []) for n in range(len(clips))] for t in batch.times_s[0].tolist()
    ]
    assert batch.targets[0].tolist() == expected


def test_each_head_has_its_own_kind_of_background(barcodes):
    def label(n):
        return {"verb": n, "speed": n / 2, "pair": [n, n], "objects": np.eye(2)[n]}

    clips = ClipSet(
        [Clip(barcodes(frames=5), 0.1, end_s, label(n)) for n, end_s in enumerate([0.4, 0.2])]
    )
    whole = clips.untrimmed({"verb": 2, "speed": -1})
    assert targets_of(whole) == {
        "verb": [2, 1, 0, 0, 2],
        "speed": [-1, 0.5, 0, 0, -1],
        "pair": [[-100, -100], [1, 1], [0, 0], [0, 0], [-100, -100]],
        "objects": [[0, 0], [1, 1], [1, 0], [1, 0], [0, 0]],
    }
    assert whole.classes["verb"] == {0: "0", 1: "1", 2: "background"}
    assert targets_of(whole.untrimmed(0))["verb"] == [0, 1, 0, 0, 0]
    assert clips.untrimmed(0).classes == clips.classes


@pytest.mark.parametrize(
    ("label", "background", "words"),
    [
        (1, 0.5, "an integer, as the labels are"),
        (1, "none", "an integer"),
        (0.5, None, "a number"),
        ({"verb": 1}, {"noun": 0}, "the label heads verb here"),
        (1, {"verb": 0}, "a single label here"),
        ([0.0, 1.0], 2, "left out for multi-hot labels"),
    ],
)
def test_a_background_must_suit_the_labels(label, background, words):
    with pytest.raises(ValueError, match=f"background must be .*{words}"):
        ClipSet([Clip("a.mp4", label=label)]).untrimmed(background)


def test_what_contradicts_segments_raises(trimmed):
    whole = trimmed.untrimmed()
    with pytest.raises(ValueError, match="targets= and the segments"):
        load(whole, targets=lambda clip, times_s: times_s)
    with pytest.raises(ValueError, match="label must be None in a clip that has segments"):
        replace(whole[0], label=1)
    with pytest.raises(ValueError, match="has the id 1"):
        ClipSet(whole, classes=["cut"])
    for other in (trimmed, trimmed.untrimmed(3), ClipSet(["a.mp4"])):
        with pytest.raises(ValueError, match="has segments, each with an int, on a background"):
            whole + other


def test_windows_of_a_saved_set_keep_their_labels(trimmed, tmp_path):
    windows = trimmed.untrimmed().windows(length_s=2.5)
    windows.save(tmp_path / "windows.json")
    saved = json.loads((tmp_path / "windows.json").read_text())
    assert saved["format_version"] == 3
    assert [clip["segments"] for clip in saved["clips"][1:]] == [0, 0]
    loaded = ClipSet.from_file(tmp_path / "windows.json")
    assert loaded == windows == pickle.loads(pickle.dumps(loaded))
    assert_labels_are_the_frames(load(loaded, fps=5, batch_size=2))


def test_a_proxys_frames_have_the_labels_that_they_have_in_the_source(trimmed, tmp_path):
    cached = trimmed.untrimmed().cache(tmp_path, short_side=72, fps=4)
    assert ClipSet.from_file(tmp_path / "clips.json") == cached
    assert cached == trimmed.cache(tmp_path, short_side=72, fps=4, manifest="a.json").untrimmed()
    assert_labels_are_the_frames(load(cached))
    # Two of the segments lie wholly between this proxy's frames.
    assert_labels_are_the_frames(load(trimmed.untrimmed().cache(tmp_path / "sparse", fps=1)))


def test_the_commands_know_of_segments(trimmed, tmp_path):
    trimmed.untrimmed().save(manifest := tmp_path / "whole.json")
    report = json.loads(succeed("inspect", manifest, "--json"))
    assert [own["clips"] for own in report["classes"]["label"]] == [1, 2, 2, 0]
    refusal = run("train", manifest, "--validation-share=0", "--output", tmp_path / "run")
    assert "are untrimmed" in refusal.output


def test_the_stored_sample_opens(tmp_path):
    stored = shutil.copy(STORED / "format-3.clips.json", tmp_path)
    first, second = ClipSet.from_file(stored, missing="keep")
    assert first.segments is second.segments
    assert list(first.segments) == [
        (0.5, 1.5, {"verb": 1, "objects": [0.0, 1.0], "speed": 0.25}),
        (1.0, None, {"verb": 0, "objects": [1.0, 1.0], "speed": 2.0}),
    ]
    background = first.segments.background_label()
    assert math.isnan(background.pop("speed"))
    assert background == {"verb": 2, "objects": [0, 0]}
    assert first.segments.digest == "d17d2d2f62bdec5d"  # Loaders' states hold it.


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"segments": 0', '"segments": 1', "clip 1.*its segments must be a list"),
        ('"segments": 0', '"segments": []', "clip 1.*its segments must be a list"),
        (', "segments": 0', "", "one kind"),
        ("[0.5, 1.5,", "[0.5,", "clip 0.*its segments must be a list"),
        ("[0.5, 1.5,", "[0.5, 0.4,", "clip 0.*end_s must be"),
        ('"verb": 1,', '"verb": 1.5,', "clip 0.*one kind"),
        ('"verb": 2, ', "", "clip 0.*a value for each head"),
        ('"verb": 2, ', '"verb": null, ', "clip 0.*background must be an integer"),
    ],
)
def test_damaged_segments_are_refused(tmp_path, old, new, words):
    text = (STORED / "format-3.clips.json").read_text()
    (tmp_path / "clips.json").write_text(text.replace(old, new))
    with pytest.raises(ValueError, match=words):
        ClipSet.from_file(tmp_path / "clips.json", missing="keep")


def test_segments_are_part_of_a_state_and_of_the_ranks_agreement(trimmed):
    whole, state = trimmed.untrimmed(), load(trimmed.untrimmed()).state_dict()
    load(trimmed[::-1].untrimmed()).load_state_dict(state)
    later = trimmed.map(lambda clip: replace(clip, start_s=clip.start_s + 0.1))
    for other in (trimmed.untrimmed(3), later.untrimmed(), [whole[0].path]):
        with pytest.raises(ValueError, match="the clips' segments differ"):
            load(other).load_state_dict(state)
        assert list(given_clips(ClipSet(other))) != list(given_clips(whole))
