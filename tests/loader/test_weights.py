"""weights= and epoch_size=, on both loaders."""

import json
import math
import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from helpers.videos import remux, ruin

from gpuload import ArrayLoader, Clip, ClipError, VideoLoader

pytestmark = pytest.mark.filterwarnings("ignore:Skipping")

RANDOM = {"num_frames": 2, "temporal": "random", "size": 8, "crop": "random_resized"}
LABELLED = [Clip(f"{name}.mp4", label=number) for number, name in enumerate("abc")]


def videos(clips, **options):
    return VideoLoader(clips, shuffle=True, device="cpu", backend="pyav", num_workers=0, **options)


def arrays(lengths, **options):
    features = [np.arange(length, dtype=np.float32)[:, None] for length in lengths]
    return ArrayLoader(features, shuffle=True, device="cpu", num_workers=0, **options)


def joined(batches, field):
    return torch.cat([getattr(batch, field) for batch in batches])


def test_each_draw_has_its_own_frames_and_box_on_every_rank(barcodes):
    clips = [Clip(barcodes(), label=0), Clip(barcodes(), label=1)]
    options = {"weights": [0, 1], "epoch_size": 7, "batch_size": 2, "views": 2, "world_size": 2}
    loaders = [videos(clips, rank=rank, **options, **RANDOM) for rank in range(2)]
    batches = [batch for loader in loaders for batch in loader]
    assert joined(batches, "indices").tolist() == joined(batches, "labels").tolist() == [1] * 14
    assert len(joined(batches, "boxes").unique(dim=0)) == 14
    assert len(joined(batches, "times_s").unique(dim=0)) > 10
    described = loaders[0].describe()
    assert (len(loaders[0]), described.clips, described.frames) == (2, 7, 28)
    assert loaders[0].mean_batch_size == 14 / 4
    assert sum(loader.stats().clips for loader in loaders) == 7


@pytest.mark.parametrize("weights", [[1, 2, 3], "balanced"])
def test_a_state_resumes_only_with_the_same_weights(barcodes, weights):
    def loader(**options):
        clips = [Clip(barcodes(), 0, 1, label={"verb": n // 2}) for n in range(3)]
        return videos(clips, **{"weights": weights, "epoch_size": 4} | options, **RANDOM)

    first, resumed = loader(), pickle.loads(pickle.dumps(loader()))
    batches = iter(first)
    next(batches)
    resumed.load_state_dict(state := json.loads(json.dumps(first.state_dict())))
    assert joined(batches, "video").equal(joined(resumed, "video"))
    for other in ({"weights": [1, 2, 4]}, {"weights": None}, {"epoch_size": 5}):
        with pytest.raises(ValueError, match=f"another loader: {next(iter(other))} was"):
            loader(**other).load_state_dict(state)
        assert loader(**other)._terms.digest != first._terms.digest


def test_weights_are_copied_and_known_by_their_values():
    given = np.array([0.0, 1, 2])
    forms = [given, (-0.0, 1, 2), range(3), torch.arange(3, dtype=torch.bfloat16).requires_grad_()]
    loaders = [videos(LABELLED, weights=form) for form in forms]
    given[:] = 5
    assert len({loader.state_dict()["options"]["weights"] for loader in loaders}) == 1
    assert {"weights", "epoch_size"}.isdisjoint(videos(LABELLED).state_dict()["options"])


def test_an_unreadable_clip_is_never_drawn(barcodes, tmp_path):
    clips = [tmp_path / "gone.mp4", barcodes()]
    loader = videos(clips, weights=[99, 1], epoch_size=3, batch_size=3, on_error="skip", **RANDOM)
    with pytest.warns(UserWarning, match=r"Skipping .*gone\.mp4"):
        (batch,) = loader
    assert (batch.indices.tolist(), batch.errors, loader.describe().unreadable) == ([1] * 3, [], 1)
    with pytest.raises(ValueError, match=r"nothing to draw.*unreadable. The first is number 0"):
        len(videos(clips, weights=[1, 0], on_error="skip"))
    with pytest.raises(ClipError, match=r"gone\.mp4"):
        len(videos(clips, weights=[0, 1]))


def test_failures_are_a_share_of_the_draws(barcodes, tmp_path):
    ruined = Clip(remux(barcodes(), tmp_path / "ruined.mp4", ruin), 1.2, 3.0)
    good, options = Clip(barcodes(), 0, 0.1), {"on_error": "skip", "batch_size": 20, "size": 8}
    loader = videos([ruined, good], weights=[1, 3], epoch_size=20, **options)
    (batch,) = loader
    assert 1 < len(batch.errors) == loader.stats().skipped == 20 - len(batch.mask)
    with pytest.raises(ClipError, match="12 of 12 clips have failed"):
        list(videos([ruined] * 200, epoch_size=12, **options))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"weights": [1, 1, 0]}, [1, 1, 1, 3, 0]),
        ({"weights": "balanced", "labels": [0, 1, 1]}, [2, 2, 2, 3, 3]),
        ({}, [1, 1, 1, 1, 1]),
    ],
)
def test_an_arrays_windows_share_its_weight(options, expected):
    loader = arrays([5, 2, 1], window=2, epoch_size=6000, batch_size=6000, **options)
    (batch,) = loader
    assert batch.features[:, 0, 0].equal(batch.starts.float())
    counts = Counter(zip(batch.indices.tolist(), batch.starts.tolist(), strict=True))
    found = [counts[window] / 6000 for window in [(0, 0), (0, 2), (0, 4), (1, 0), (2, 0)]]
    assert found == pytest.approx(np.divide(expected, sum(expected)), rel=0.1)
    assert loader.describe().clips == loader.stats().clips == loader.mean_batch_size == 6000


@pytest.mark.filterwarnings("ignore:tail='drop'")
def test_an_array_with_no_window_is_never_drawn():
    options = {"window": 2, "tail": "drop", "batch_size": 9}
    (batch,) = arrays([1, 6, 1], weights=[5, 1, 5], **options)
    assert batch.indices.tolist() == [1] * 3
    with pytest.raises(ValueError, match=r"shorter than one window\. The first is number 2"):
        len(arrays([1, 6, 1], weights=[0, 0, 5], **options))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2, 1], r"weights\[1\], for clip 1 \(b.mp4\), is -2.0"),
        ([1, 1, math.nan], r"weights\[2\], for clip 2 \(c.mp4\), is nan"),
        ([math.inf, 1, 1], r"weights\[0\], for clip 0 \(a.mp4\), is inf"),
        ([1, None, 1], r"weights\[1\], for clip 1"),
        (np.ma.array([1, 1, 1], mask=[0, 1, 0]), r"weights\[1\], for clip 1"),
        ([0, 0, 0], "weights are all 0"),
        ([1, 1], r"weights has 2 numbers for 3 clips, so clip 2 \(c.mp4\) has none"),
        ([], "weights has 0 numbers for 3 clips"),
        ([1] * 4, r"weights has 4 numbers for 3 clips, so weights\[3\] is for none"),
        *(
            (wrong, "weights must be a number for each clip, 'balanced' or None")
            for wrong in ("balance", 1, True, {0: 1}, [[1], [1], [1]], "abc", [1, 1, 10**400])
        ),
        (np.ones(3, complex), "weights must be a number for each clip"),
    ],
)
def test_bad_weights_are_refused_at_once(weights, message):
    with pytest.raises(ValueError, match=message):
        videos(LABELLED, weights=weights)


def test_bad_weights_of_arrays_name_the_array():
    with pytest.raises(ValueError, match=r"weights\[1\], for arrays\[1\], is -1"):
        arrays([2, 2], weights=[1, -1])
    with pytest.raises(ValueError, match=r"1 number for 2 arrays, so arrays\[1\] has none"):
        arrays([2, 2], weights=[1])
    with pytest.raises(ValueError, match=r"1 number for 3 arrays, so arrays\[1\] has none"):
        len(ArrayLoader(np.zeros((3, 2, 1)), weights=[1], shuffle=True))


@pytest.mark.parametrize(
    ("label", "what"),
    [
        (None, "no labels"),
        ({"verb": 1, "noun": 2}, "the label heads noun, verb"),
        (0.5, r"labels that are no classes \(a float\)"),
        ([3, 4], r"labels that are no classes \(2 ints\)"),
    ],
)
def test_balanced_needs_one_head_of_classes(label, what):
    with pytest.raises(ValueError, match=f"weights='balanced' needs .* the clips have {what}"):
        videos([Clip("a.mp4", label=label)], weights="balanced")
    with pytest.raises(ValueError, match=f"the arrays have {what}"):
        arrays([1], labels=[label], weights="balanced")


@pytest.mark.parametrize("option", [{"weights": [1]}, {"epoch_size": 3}])
@pytest.mark.parametrize(("kind", "given"), [(VideoLoader, "a.mp4"), (ArrayLoader, "a.npy")])
def test_draws_need_shuffle_and_no_chunks(kind, given, option):
    with pytest.raises(ValueError, match=f"With {next(iter(option))}, .* shuffle=True"):
        kind([given], **option)
    with pytest.raises(ValueError, match=f"{next(iter(option))} cannot be used with chunk_frames"):
        kind([given], shuffle=True, chunk_frames=4, **option)


@pytest.mark.parametrize("size", [0, -1, 1e3, True, 10**12])
def test_epoch_size_is_a_count(size):
    with pytest.raises(ValueError, match="epoch_size must be an integer from 1 to 100,000,000"):
        videos(LABELLED, epoch_size=size)
