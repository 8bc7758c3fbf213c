"""Properties of an epoch's plan, for any lengths, options and number of ranks."""

import json
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuload.loader.ranks import Ranks
from gpuload.loader.schedule import Schedule
from gpuload.loader.state import Identity
from gpuload.plan.packing import Batching

IDENTITY = Identity({}, {"number": 0})


def schedule(lengths, rank=0, world_size=1, seed=0, sizes=None, **options):
    defaults = {"batch_size": None, "frame_budget": None, "shuffle": True, "drop_last": False}
    defaults |= {"group_by_length": False, "pad_to_multiple_of": 1}
    made = Schedule(Batching(**defaults | options), seed, Ranks(rank, world_size))
    made.settle(np.column_stack([lengths, sizes or [(1, 1)] * len(lengths)]))
    return made


def epoch(made):
    return [[pick.clip_number for pick in picks] for picks in made.begin()[1].steps]


@st.composite
def settings_and_lengths(draw):
    multiple = draw(st.sampled_from([1, 1, 4]))
    budget = draw(st.none() | st.integers(4, 100))
    batch_size = draw(st.none() | st.integers(1, 9))
    options = {
        "frame_budget": budget,
        "batch_size": batch_size,
        "pad_to_multiple_of": multiple,
        "drop_last": bool(batch_size) and not budget and draw(st.booleans()),
        "shuffle": draw(st.booleans()),
        "group_by_length": draw(st.booleans()),
        "world_size": draw(st.integers(1, 5)),
        "seed": draw(st.integers(0, 9)),
    }
    longest = budget - budget % multiple if budget else 50
    lengths = draw(st.lists(st.integers(1, longest), min_size=1, max_size=60))
    if draw(st.booleans()):
        sides = st.sampled_from([90, 120, 125, 160, 500])
        sizes = st.lists(st.tuples(sides, sides), min_size=len(lengths), max_size=len(lengths))
        options |= {"group_by_aspect": True, "sizes": draw(sizes)}
    return options, lengths


@settings(max_examples=400)
@given(settings_and_lengths())
def test_every_clip_once_within_both_caps_in_equal_steps(drawn):
    options, lengths = drawn
    world, budget, multiple = (
        options["world_size"],
        options["frame_budget"],
        options["pad_to_multiple_of"],
    )
    ranks = [schedule(lengths, rank, **options) for rank in range(world)]
    for _ in range(3):
        shares = [epoch(made) for made in ranks]
        assert {len(share) for share in shares} == {ranks[0].steps}
        batches = [batch for step in zip(*shares, strict=True) for batch in step]
        taken = [position for batch in batches for position in batch]

        if options["drop_last"]:
            assert all(len(batch) == options["batch_size"] for batch in batches)
            assert len(set(taken)) == len(taken) > len(lengths) - options["batch_size"] * world
        else:
            assert sorted(taken) == list(range(len(lengths)))
        if not (options["shuffle"] or options["group_by_length"] or "sizes" in options):
            assert taken == sorted(taken)
        if [] in batches:  # Only when no batch can be split.
            assert max(map(len, batches)) == 1
            assert batches.count([]) < world
        for batch in filter(None, batches):
            assert len(batch) <= (options["batch_size"] or budget or 1)
            steps = -(-max(lengths[n] for n in batch) // multiple) * multiple
            assert budget is None or len(batch) * steps <= budget


@given(settings_and_lengths(), st.data())
def test_a_state_resumes_at_any_step_on_any_rank(drawn, data):
    options, lengths = drawn
    rank = data.draw(st.integers(0, options["world_size"] - 1))
    whole = schedule(lengths, rank, **options)
    epochs = [epoch(whole) for _ in range(3)]
    for stop in range(whole.steps + 1):
        saver = schedule(lengths, 0, **options)
        saver.set_epoch(1)
        position, begun = saver.begin()
        for _ in islice(begun.steps, stop):
            saver.advance(position)
        restored = schedule(lengths, rank, **options)
        restored.restore(json.loads(json.dumps(saver.save(IDENTITY))), IDENTITY)
        assert [epoch(restored), epoch(restored)] == [epochs[1][stop:], epochs[2]]


@pytest.fixture(scope="module")
def kitchens():
    """Frames at 8 fps, from a log-normal fit to EPIC-Kitchens-100's validation segments."""
    seconds = np.random.default_rng(0).lognormal(0.834, 0.871, 9668).clip(0.1, 147)
    return np.ceil(seconds * 8).astype(int)


def padding(lengths, batches):
    return 1 - lengths.sum() / sum(len(batch) * lengths[batch].max() for batch in batches)


def test_a_shuffled_budget_pads_little_yet_mixes_the_clips(kitchens):
    made = schedule(kitchens, frame_budget=2048)
    first, second = epoch(made), epoch(made)
    assert max(padding(kitchens, first), padding(kitchens, second)) <= 0.03
    assert len(set(map(frozenset, first)) & set(map(frozenset, second))) < len(first) / 10
    longest = [kitchens[batch].max() for batch in first]
    assert abs(np.corrcoef(np.argsort(longest), np.arange(len(first)))[0, 1]) < 0.3


def test_batches_change_even_if_no_two_lengths_are_equal():
    made = schedule(range(20, 80), frame_budget=200)
    assert len({frozenset(map(frozenset, epoch(made))) for _ in range(10)}) >= 8


def test_equal_lengths_fill_every_batch():
    assert list(map(len, epoch(schedule([8] * 100, frame_budget=32)))) == [4] * 25


def test_grouping_cuts_the_padding_of_a_plain_batch_size(kitchens):
    assert padding(kitchens, epoch(schedule(kitchens, batch_size=32))) > 0.7
    assert padding(kitchens, epoch(schedule(kitchens, batch_size=32, group_by_length=True))) < 0.1


def test_drop_last_drops_other_clips_each_epoch_even_when_grouped():
    made = schedule(range(1, 8), batch_size=3, drop_last=True, group_by_length=True)
    assert {21 - sum(map(sum, epoch(made))) for _ in range(60)} == set(range(7))


@pytest.mark.parametrize("options", [{"frame_budget": 2048}, {"batch_size": 32}], ids=str)
def test_ranks_get_batches_of_like_cost_at_each_step(kitchens, options):
    shares = [epoch(schedule(kitchens, rank, 4, **options)) for rank in range(4)]
    costs = np.array([[len(batch) * kitchens[batch].max() for batch in share] for share in shares])
    assert costs.mean(0).sum() / costs.max(0).sum() > 0.93


def pixel_padding(extents, batches):
    places = sum(len(batch) * extents[batch].max(0).prod() for batch in batches)
    return 1 - extents.prod(1).sum() / places


@pytest.mark.parametrize(
    "options", [{"frame_budget": 2048}, {"batch_size": 32, "group_by_length": True}], ids=str
)
def test_grouping_by_aspect_pads_few_pixels_and_few_frames(kitchens, options):
    shapes = [(224, 398), (398, 224), (224, 299), (224, 224), (720, 1280)]
    sizes = [shapes[n] for n in np.random.default_rng(0).integers(5, size=len(kitchens))]
    extents = np.column_stack([kitchens, sizes])
    assert pixel_padding(extents, epoch(schedule(kitchens, sizes=sizes, **options))) > 0.6
    made = schedule(kitchens, sizes=sizes, group_by_aspect=True, **options)
    first, second = epoch(made), epoch(made)
    assert pixel_padding(extents, first) < 0.2
    assert len(set(map(frozenset, first)) & set(map(frozenset, second))) < len(first) / 5


def test_pictures_of_every_aspect_are_grouped_and_still_mixed():
    long_sides = np.random.default_rng(0).integers(224, 448, 5000).tolist()
    sizes = [(224, side)[:: 1 if n % 2 else -1] for n, side in enumerate(long_sides)]
    made = schedule([1] * 5000, sizes=sizes, group_by_aspect=True, batch_size=32)
    first, second = epoch(made), epoch(made)
    assert pixel_padding(np.column_stack([[1] * 5000, sizes]), first) < 0.03
    assert not set(map(frozenset, first)) & set(map(frozenset, second))


def test_grouping_one_shape_changes_nothing(kitchens):
    plans = (schedule(kitchens, frame_budget=512, group_by_aspect=on) for on in (False, True))
    assert epoch(next(plans)) == epoch(next(plans))
