"""Epochs that are drawn with replacement, planned with no video."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuload.plan.epochs import EpochPlanner
from gpuload.plan.packing import Batching
from gpuload.plan.views import Views
from gpuload.plan.weights import Weighed, parse_weights


def planner(lengths, weights=None, *, labels=None, world_size=1, sizes=None, **options):
    weighed = Weighed("clip", len(lengths), str, lambda: {None: labels})
    defaults = {"batch_size": None, "frame_budget": None, "shuffle": True, "drop_last": False}
    defaults |= {"group_by_length": False, "pad_to_multiple_of": 1}
    batching = Batching(**defaults | options, weights=parse_weights(weights, weighed))
    extents = np.column_stack([lengths, sizes or np.ones((len(lengths), 2), int)])
    return EpochPlanner(batching, extents, world_size)


def batches(plan):
    return [plan.picks(step, rank) for step, rank in np.ndindex(plan.steps.shape)]


def shares(made, epochs=1):
    drawn = np.concatenate([made.plan(0, epoch).batches.order for epoch in range(epochs)])
    return np.bincount(drawn, minlength=len(made.extents)) / len(drawn)


@st.composite
def cases(draw):
    views = Views(draw(st.integers(1, 3)), draw(st.integers(1, 2)))
    budget = draw(st.none() | st.integers(20 * views.rows, 100 * views.rows))
    batch_size = draw(st.none() | st.integers(1, 9))
    # The first clip can always be drawn. A length of 0 is that of an unreadable one.
    clips = st.tuples(st.integers(0, 20), st.sampled_from([0, 0.5, 9]), st.sampled_from([9, 40]))
    lengths, weights, widths = zip((7, 1, 9), *draw(st.lists(clips, max_size=30)), strict=True)
    options = {
        "weights": weights,
        "epoch_size": draw(st.none() | st.integers(1, 80)),
        "views": views,
        "frame_budget": budget,
        "batch_size": batch_size,
        "pad_to_multiple_of": draw(st.sampled_from([1, 4])),
        "drop_last": bool(batch_size) and not budget and draw(st.booleans()),
        "group_by_length": draw(st.booleans()),
        "group_by_aspect": draw(st.booleans()),
        "sizes": [(20, width) for width in widths],
        "world_size": draw(st.integers(1, 4)),
    }
    return lengths, options


@given(cases(), st.integers(0, 99))
def test_every_epoch_keeps_its_steps_and_limits(case, epoch):
    lengths, options = case
    made, views = planner(lengths, **options), options["views"].rows
    plan, size = made.plan(3, epoch), options["epoch_size"] or len(lengths)
    assert plan.steps.shape == (made.steps, options["world_size"])
    for picks in filter(None, batches(plan)):
        assert [pick.view for pick in picks] == [*range(views)] * (len(picks) // views)
        assert all(
            lengths[pick.clip_number] * options["weights"][pick.clip_number] for pick in picks
        )
        assert len(picks) <= (options["batch_size"] or math.inf) * views
        longest = max(lengths[pick.clip_number] for pick in picks)
        longest += -longest % options["pad_to_multiple_of"]
        assert len(picks) * longest <= (options["frame_budget"] or math.inf)
    picks = [pick for own in batches(plan) for pick in own]
    draws = Counter((pick.random_key, pick.clip_number) for pick in picks)
    assert len({key for key, _ in draws}) == len(draws) == plan.clips(len(lengths))
    assert set(draws.values()) <= {views}
    assert plan.frames(np.array(lengths))[0] == sum(lengths[pick.clip_number] for pick in picks)
    if options["drop_last"]:
        assert len(draws) == size - size % (options["batch_size"] * options["world_size"])
    elif options["frame_budget"]:
        assert 0 < len(draws) <= size
    else:
        assert len(draws) == size


def test_what_is_drawn_does_not_depend_on_batching_or_ranks():
    def draws(**options):
        plan = planner(range(1, 31), range(30), epoch_size=50, **options).plan(1, 2)
        return {pick for picks in batches(plan) for pick in picks}

    assert draws() == draws(batch_size=4, world_size=3, group_by_length=True)
    assert draws() >= draws(frame_budget=64)
    assert draws() > draws(batch_size=8, drop_last=True)


def test_a_seed_draws_what_it_drew_when_weights_were_released():
    plan = planner([1, 2, 3, 4], [1, 0, 2, 5], epoch_size=6, batch_size=3).plan(7, 1)
    drawn = [[pick[:2] for pick in picks] for picks in batches(plan)]
    assert drawn == [[(3, 4), (3, 2), (2, 0)], [(3, 5), (3, 3), (2, 1)]]


@pytest.mark.parametrize("scale", [1, 1e-320, 4e307])
def test_clips_come_in_proportion_to_their_weights(scale):
    made = planner([1] * 5, np.array([0, 1, 3, 4, 0]) * scale, epoch_size=20_000, batch_size=999)
    assert shares(made) == pytest.approx([0, 1 / 8, 3 / 8, 4 / 8, 0], rel=0.05)


def test_epoch_size_alone_draws_every_readable_clip_alike():
    made = planner([5, 0, 1], epoch_size=20_000, batch_size=999)
    assert shares(made) == pytest.approx([0.5, 0, 0.5], rel=0.03)


def test_a_budget_keeps_the_share_of_long_clips_and_nearly_every_draw():
    made = planner([100, 3], [1, 9], epoch_size=200, frame_budget=200)
    assert shares(made, epochs=150)[0] == pytest.approx(0.1, rel=0.04)
    counts = [made.plan(0, epoch).clips(2) for epoch in range(50)]
    assert min(counts) < max(counts) == 200
    assert np.mean(counts) > 195


@pytest.mark.parametrize(
    ("labels", "lengths", "expected"),
    [
        ([7, 7, 7, 2**62], [1, 1, 1, 1], [1, 1, 1, 3]),
        ([0, 0, 1, 2], [1, 0, 1, 0], [1, 0, 1, 0]),
        ([0, -1, -100, 1], [1, 1, 1, 1], [2, 1, 1, 2]),
        ([[1.0, 1.0], [1.0, 0.0], [0.0, 0.0]], [1, 1, 1], [3, 1, 2]),
    ],
    ids=["ids", "unreadable", "unlabelled", "multi-hot"],
)
def test_balanced_gives_each_class_an_equal_share(labels, lengths, expected):
    made = planner(lengths, "balanced", labels=labels, epoch_size=30_000, batch_size=999)
    assert shares(made) == pytest.approx(np.divide(expected, sum(expected)), rel=0.05)
