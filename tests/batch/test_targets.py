import pickle
from fractions import Fraction

import numpy as np
import pytest
import torch
from helpers.videos import FPS, numbers, remux, ruin

from gpuload import ArrayLoader, Clip, ClipSet, VideoLoader


def shown(clip, times_s):
    """The number that each frame of a test video shows."""
    return np.rint(times_s * FPS).astype(np.int32)


def several(clip, times_s):
    frames = shown(clip, times_s)
    return {
        "id": frames.astype(np.uint8),
        "box": torch.from_numpy(frames[:, None] + np.arange(4.0)),
        "odd": (frames % 2 == 1).tolist(),
    }


def load(clips, targets=shown, **options):
    return VideoLoader(clips, targets=targets, backend="pyav", device="cpu", **options)


def assert_targets_are_shown(batch):
    slots = batch.mask.shape[1]
    expected = [row + [-100] * (slots - len(row)) for row in numbers(batch)]
    assert batch.targets.tolist() == expected


@pytest.fixture
def clips(barcodes):
    return [Clip(barcodes(), start_s, end_s) for start_s, end_s in [(0, 0.2), (1, 1.9), (3, 3.5)]]


@pytest.mark.parametrize(
    "options",
    [
        {"pad_to_multiple_of": 4},
        {"fps": 14},
        {"chunk_frames": 4, "shuffle": True},
        {"weights": [1, 5, 1], "shuffle": True, "fps": 4, "fps_jitter": True},
        {"num_frames": 6, "stride": 2, "fill": "wrap"},
        {"num_frames": 4, "stride": 2, "fill": "repeat_last"},
        {"num_frames": 4, "stride": 2},
        {"num_frames": 3, "choose_frames": lambda times_s, view, rng: [1, 0, 1]},
        {"num_frames": 4, "temporal": "random", "views": 2},
        {"max_frames": 3, "overlong": "crop", "shuffle": True, "num_workers": 0},
    ],
    ids=lambda options: "-".join(options),
)
@pytest.mark.filterwarnings("ignore:.* more frames than")
def test_each_frame_gets_its_own_target(clips, options):
    for batch in load(clips, batch_size=2, **options):
        assert_targets_are_shown(batch)


def test_targets_are_padded_as_an_array_loaders_are(clips):
    (batch,) = load(clips, several, batch_size=3)
    own = [several(None, batch.times_s[n][batch.mask[n]].numpy()) for n in range(3)]
    columns = {head: [np.asarray(row[head]) for row in own] for head in own[0]}
    (expected,) = ArrayLoader(columns["box"], targets=columns, batch_size=3, device="cpu")
    torch.testing.assert_close(batch.targets, expected.targets, rtol=0, atol=0)
    assert "targets={id: int64[3, 9], box: float32[3, 9, 4], odd: bool[3, 9]}" in repr(batch)
    assert batch.to("meta").targets["box"].is_meta


def test_a_filler_that_comes_first_has_the_shape_of_the_targets(clips):
    loader = load([Clip("gone.mp4"), clips[0]], several, rank=2, world_size=3, on_error="skip")
    with pytest.warns(UserWarning, match="Skipping"):
        (filler,) = pickle.loads(pickle.dumps(loader))
    expected = {"id": [[-100]], "box": [[[0.0] * 4]], "odd": [[False]]}
    torch.testing.assert_close(filler.targets, {h: torch.tensor(x) for h, x in expected.items()})


def test_a_skipped_row_takes_its_targets_with_it(clips, barcodes, tmp_path):
    remux(barcodes(), tmp_path / "ruined.mp4", ruin)
    listed = [clips[0], Clip(tmp_path / "ruined.mp4"), *clips[1:]]
    with pytest.warns(UserWarning, match="Skipping"):
        (batch,) = load(listed, batch_size=4, on_error="skip")
    assert batch.indices.tolist() == [0, 2, 3]
    assert_targets_are_shown(batch)


def test_a_clip_that_fails_in_a_chunk_leaves_padding_in_its_place(clips, barcodes, tmp_path):
    listed = [Clip(remux(barcodes(), tmp_path / "ruined.mp4", ruin), 1, 4), *clips]
    with pytest.warns(UserWarning, match="Skipping"):
        batches = list(load(listed, chunk_frames=4, batch_size=2, on_error="skip"))
    assert any(batch.clips.count(None) == 1 for batch in batches)
    for batch in batches:
        assert_targets_are_shown(batch)


def test_a_proxy_gives_the_times_of_its_source(barcodes, tmp_path):
    path = barcodes(fps=Fraction(30000, 1001))
    cached = ClipSet([Clip(path, 0.3)]).cache(tmp_path, short_side=72, fps=7)
    (batch,) = load(cached, lambda clip, times_s: np.rint(times_s * 30000 / 1001).astype(int))
    assert_targets_are_shown(batch)


def test_a_function_may_change_its_times_and_use_its_result_again(clips):
    room = np.empty(100, np.int64)

    def untidy(clip, times_s):
        times_s *= FPS
        room[: len(times_s)] = times_s.round()
        return room[: len(times_s)]

    (batch,) = load(clips, untidy, batch_size=3)
    assert_targets_are_shown(batch)
    assert batch.times_s[1, 0] == 1


@pytest.mark.parametrize("batch_size", [1, 3])
@pytest.mark.parametrize(
    ("result", "words"),
    [
        (np.arange(10), "10 values in place of 9"),
        ({"a": [1]}, "1 values in place of 9 as 'a'"),
        (np.zeros((9, 2), int), r"int64\[T, 2\]"),
        (np.zeros(9), r"float32\[T\]"),
        ({"a": np.arange(9)}, r"\{'a': int64\[T\]\}"),
        (None, "None"),
        (3, "3"),
        ({}, r"\{\}"),
        ({1: np.arange(9)}, r"\{1: .*"),
        (["cut"] * 9, r"\['cut'.*"),
        ([[1], [1, 2]] * 4 + [[]], r"\[\[1\].*"),
        (np.ma.masked_less(np.arange(9), 3), "(?s:masked_array.*)"),
        (np.full(9, 2**63, np.uint64), "an integer that is too large for int64"),
    ],
    ids=range(13),
)
def test_a_wrong_result_names_the_clip_and_is_not_skipped(clips, result, words, batch_size):
    def targets(clip, times_s):
        return result if clip == clips[1] else shown(clip, times_s)

    with pytest.raises(ValueError, match=rf"targets= returned {words} for .*\[1 s to 1.9 s\]"):
        list(load(clips, targets, on_error="skip", batch_size=batch_size, size=16))


def test_an_error_in_the_function_is_not_taken_for_a_bad_clip(clips, tmp_path):
    loader = load(clips, lambda *_: np.load(tmp_path / "gone.npy"), on_error="skip")
    with pytest.raises(FileNotFoundError) as raised:
        list(loader)
    assert f"targets= function, for {clips[0].path} [0 s to 0.2 s]" in raised.value.__notes__[0]


def test_targets_must_be_a_function_and_are_part_of_a_state(clips):
    with pytest.raises(ValueError, match="targets must be a function"):
        load(clips, [np.arange(2)])
    with pytest.raises(ValueError, match="targets was 'a function' and is unset"):
        load(clips, None).load_state_dict(load(clips).state_dict())
