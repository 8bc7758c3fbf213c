"""Arrays in chunks, which also show the plan that both loaders share."""

import numpy as np
import pytest
import torch
from helpers.paths import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuload import ArrayLoader


def loader_of(lengths, **options):
    """Frame t of array n holds 1000 n + t, and so does its target."""
    arrays = [1000 * n + np.arange(length) for n, length in enumerate(lengths)]
    labels, features = range(len(arrays)), [own[:, None] for own in arrays]
    return ArrayLoader(features, labels=list(labels), targets=arrays, num_workers=0, **options)


def beginnings(loader):
    """For each array, the step and the row in which it starts."""
    return {
        int(batch.indices[row]): (step, row)
        for step, batch in enumerate(loader)
        for row in batch.first.nonzero()[:, 0].tolist()
    }


@settings(max_examples=30)
@given(
    lengths=st.lists(st.integers(1, 20), min_size=1, max_size=12),
    frames=st.integers(2, 6),
    rows=st.integers(1, 3),
    ranks=st.integers(1, 3),
    order=st.sampled_from([{}, {"shuffle": True}, {"group_by_length": True}]),
    epoch=st.integers(0, 9),
)
def test_every_array_is_played_once_in_one_row(lengths, frames, rows, ranks, order, epoch):
    options = {"chunk_frames": frames, "batch_size": rows, "world_size": ranks, **order}
    loaders = [loader_of(lengths, rank=rank, **options) for rank in range(ranks)]
    seen = []
    for loader in loaders:
        loader.set_epoch(epoch)
        batches = list(loader)
        assert len(batches) == len(loaders[0])
        assert {batch.features.shape for batch in batches} == {(rows, frames, 1)}
        for row in range(rows):
            playing = None
            for batch in batches:
                number, real = int(batch.indices[row]), batch.features[row, batch.mask[row], 0]
                assert batch.labels[row] == (-100 if number == -1 else number)
                assert batch.targets[row].tolist() == [*real, *[-100] * (frames - len(real))]
                assert batch.first[row] == (number != -1 and playing is None)
                if number != -1:
                    assert batch.starts[row] == len(playing or [])
                    playing = [*(playing or []), *real.tolist()]
                if batch.last[row]:
                    assert playing == [1000 * number + t for t in range(lengths[number])]
                    seen, playing = [*seen, number], None
    assert sorted(seen) == list(range(len(lengths)))
    assert sum(loader.stats().clips for loader in loaders) == len(lengths)


def test_a_seed_keeps_its_order_and_no_seed_the_arrays_own():
    lengths, options = [9, 2, 5, 12, 3, 7, 1, 4], {"chunk_frames": 4, "batch_size": 3}
    assert list(beginnings(loader_of(lengths, **options))) == list(range(8))
    shuffled = loader_of(lengths, shuffle=True, seed=1, **options)
    assert [batch.indices.tolist() for batch in shuffled] == [
        [2, 4, 6],
        [2, 3, 1],
        [5, 3, 0],
        [5, 3, 0],
        [-1, 7, 0],
    ]


def test_a_long_array_comes_at_any_time_in_any_row():
    loader = loader_of([40, *range(1, 25)], chunk_frames=4, batch_size=3, shuffle=True)
    epochs = [beginnings(loader) for _ in range(12)]
    steps, rows = zip(*(epoch[0] for epoch in epochs), strict=True)
    assert set(rows) == {0, 1, 2}
    assert min(steps) < 5 < 15 < max(steps)
    neighbours = [frozenset(n for n in epoch if epoch[n][1] == epoch[0][1]) for epoch in epochs]
    assert len(set(neighbours)) == 12


def test_it_resumes_inside_an_array():
    options = {"chunk_frames": 3, "batch_size": 2, "shuffle": True}
    loader = loader_of([9, 2, 5, 12], **options)
    steps = [(batch, loader.state_dict()) for batch in loader]
    for done, (_, state) in enumerate(steps, 1):
        resumed = loader_of([9, 2, 5, 12], **options)
        resumed.load_state_dict(state)
        for batch, (expected, _) in zip(resumed, steps[done:], strict=True):
            assert torch.equal(batch.features, expected.features)
            assert torch.equal(batch.first, expected.first)
    with pytest.raises(ValueError, match="chunk_frames was 3 and is 4"):
        loader_of([9, 2, 5, 12], **options | {"chunk_frames": 4}).load_state_dict(state)


def test_lengths_like_epics_pad_little(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from workloads import segments

    lengths = [int(np.ceil(8 * (c.end_s - c.start_s))) for c in segments([("a.mp4", 1e6)] * 3000)]
    loader = loader_of(lengths, chunk_frames=8, batch_size=32, shuffle=True)
    assert loader.describe().padding_share < 0.13


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        ({"chunk_frames": 4, "window": 8}, "window cannot be used with chunk_frames=4"),
        ({"chunk_frames": 0}, "chunk_frames must be"),
        ({"chunk_frames": 2.5}, "chunk_frames must be"),
    ],
)
def test_wrong_options_raise(options, saying):
    with pytest.raises(ValueError, match=saying):
        loader_of([5], **options)
