"""Under torch.distributed, ranks agree on the plan or raise, and none waits for another."""

import shutil
import socket

import numpy as np
import pytest
from helpers.processes import new_store, on_ranks
from programs import agreeing

from gpuload import ArrayLoader, Clip, ClipError, ClipSet, VideoLoader

pytestmark = pytest.mark.slow

SMALL = {"size": 16, "fps": 2, "batch_size": 2, "shuffle": True, "index_dir": False}


def assert_shared(outcomes, clips=12):
    assert all(isinstance(outcome, list) for outcome in outcomes), outcomes
    assert sorted(n for outcome in outcomes for n in outcome) == list(range(clips))


def assert_raised(outcome, *phrases):
    assert isinstance(outcome, RuntimeError), outcome
    for phrase in phrases:
        assert phrase in str(outcome)


@pytest.fixture
def nodes(barcodes, tmp_path):
    """The same four clips, in a folder for each rank."""
    folders = [tmp_path / "first", tmp_path / "second" / "scratch"]
    for folder in folders:
        folder.mkdir(parents=True)
        for n in range(4):
            shutil.copy(barcodes(), folder / f"{n}.mp4")
    return [[Clip(folder / f"{n}.mp4", label=n) for n in range(4)] for folder in folders]


def on_videos(clips, *options, first=0):
    options = [SMALL | each for each in options]
    return on_ranks(agreeing.each_its_own, VideoLoader, clips, options, first)


@pytest.mark.parametrize(("fault", "first"), [("absent", 0), ("absent", 1), ("unreadable", 0)])
def test_a_file_that_one_rank_skips_is_named(nodes, fault, first):
    path = nodes[1][2].path
    path.unlink() if fault == "absent" else path.write_bytes(b"Not a video.")
    outcomes = on_videos(nodes, *[{"on_error": "skip"}] * 2, first=first)
    assert_raised(
        outcomes[1 - first],
        f"clip 2 ({nodes[1 - first][2].path})",
        "12 frames of 16 x 16 on rank 0, but it cannot be loaded on rank 1",
    )


def test_a_file_that_one_rank_lacks_is_raised_there(nodes):
    nodes[1][2].path.unlink()
    _, error = on_videos(nodes, {}, {})
    assert isinstance(error, ClipError)
    assert error.clip == nodes[1][2]


def test_a_file_of_another_length_is_named(nodes, barcodes):
    shutil.copy(barcodes(frames=20), nodes[1][3].path)
    _, error = on_videos(nodes, {}, {})
    assert_raised(error, "3.mp4", "12 frames of 16 x 16 on rank 0, but it gives 4 frames")


def test_ranks_may_have_their_own_roots_and_runtime_and_skip_the_same_file(nodes, tmp_path):
    nodes[0][1].path.unlink()
    nodes[1][1].path.write_bytes(b"Not a video.")
    own = {"index_dir": tmp_path, "num_workers": 0, "backend": "pyav", "prefetch": 0, "fps": 2.0}
    named = {"rank": 1, "world_size": 2, "device": "cpu"}
    first, second = on_videos(nodes, {"on_error": "skip"}, {"on_error": "skip"} | own | named)
    assert sorted(first + second) == [0, 2, 3]


def test_ranks_may_have_their_own_caches(nodes, tmp_path):
    cached = [ClipSet(c).cache(tmp_path / str(n), short_side=32) for n, c in enumerate(nodes)]
    assert_shared(on_videos(cached, {}, {}), 4)


def test_other_options_are_named_with_their_values(nodes):
    _, error = on_videos(nodes, {}, {"seed": 1, "fps": 4, "rank": 1, "world_size": 2})
    assert_raised(
        error, "fps=2 on rank 0, but fps=4 on rank 1", "seed=0 on rank 0, but seed=1 on rank 1"
    )


def test_a_clip_that_one_rank_was_not_given_is_named(nodes):
    del nodes[1][1]
    _, error = on_videos(nodes, {}, {})
    assert_raised(error, "4 clips on rank 0, but it has 3 clips on rank 1", "clip 1 is 1.mp4")


@pytest.mark.parametrize(
    ("labels", "phrase"),
    [
        ([{"verb": 1}, {"verb": 2}], "{'verb': 1} on rank 0, but clip 0 is 0.mp4"),
        ([[0.0] * 20, [0.0] * 19 + [1.0]], "[20 numbers, checksum"),
    ],
)
def test_another_label_is_named(nodes, labels, phrase):
    clips = [[Clip(own[0].path, label=label)] for own, label in zip(nodes, labels, strict=True)]
    assert_raised(on_videos(clips, {}, {})[1], phrase)


def test_one_label_is_found_among_many_pages():
    labels = np.zeros((2, 10_000), int)
    labels[1, 9_000] = 7
    stacks, options = (
        np.zeros((2, 10_000, 1, 1)),
        [{"labels": x, "batch_size": 999} for x in labels],
    )
    _, error = on_ranks(agreeing.each_its_own, ArrayLoader, stacks, options)
    assert_raised(error, "labels[9000] is 0 on rank 0, but labels[9000] is 7 on rank 1")


def test_an_array_file_of_another_length_is_named(tmp_path):
    paths = [[tmp_path / str(rank) / f"{n}.npy" for n in range(3)] for rank in range(2)]
    for rank, own in enumerate(paths):
        own[0].parent.mkdir()
        for n, path in enumerate(own):
            np.save(path, np.zeros((5 + rank * (n == 1), 2)))
    _, error = on_ranks(agreeing.each_its_own, ArrayLoader, paths, [{}, {}])
    assert_raised(error, f"arrays[1] ({paths[1][1]})", "[5, 2] on rank 0, but it has shape [6, 2]")


def test_every_later_rank_raises():
    options = [[{}], [{"batch_size": 3}], [{"batch_size": 3}], [{}]]
    for (error,) in on_ranks(agreeing.remade, options, world_size=4)[1:]:
        assert_raised(error, "batch_size=2 on rank 0, but batch_size=3 on rank")


def test_the_earlier_rank_raises_before_its_epoch_ends():
    for error in on_ranks(agreeing.told_during_the_epoch):
        assert_raised(error, "seed=0 on rank 0, but seed=1 on rank 1")


@pytest.mark.parametrize(
    ("epochs", "delivered", "phrase"),
    [
        ([0, 1], [0, 0], "epoch 0 from batch 0 on rank 0, but epoch 1 from batch 0 on rank 1"),
        ([4, 4], [2, 0], "epoch 4 from batch 2 on rank 0, but epoch 4 from batch 0 on rank 1"),
    ],
)
def test_other_epochs_and_states_are_named(epochs, delivered, phrase):
    assert_raised(on_ranks(agreeing.from_epochs, epochs, delivered, {})[1], phrase)


def test_the_epoch_is_no_matter_without_shuffling():
    assert_shared(on_ranks(agreeing.from_epochs, [0, 1], [0, 0], {"shuffle": False}))


def test_a_rank_that_has_taken_a_batch_alone_needs_set_epoch():
    assert_shared(on_ranks(agreeing.looking_first, True))
    assert_raised(on_ranks(agreeing.looking_first, False)[1], "epoch 1 from batch 0 on rank 0")


def errors_of(program, *arguments):
    """The rank that did not raise is in a collective, which ends when the other has gone."""
    outcomes = on_ranks(agreeing.leaving_on_error, program, *arguments)
    return " ".join(map(str, outcomes))


def test_loops_in_separate_branches_are_matched_by_their_collectives():
    assert_shared(on_ranks(agreeing.in_separate_branches, {}))
    other = {"number": 11, "shuffle": False}
    assert "but it has 11 arrays on rank 1" in errors_of(agreeing.in_separate_branches, other)
    assert "epoch 3 from batch 0 on rank 0" in errors_of(agreeing.resumed_in_a_separate_branch)


def test_loaders_may_be_made_again_for_each_epoch():
    epochs = [{"seed": 0}, {"seed": 1, "number": 9}, {"seed": 0}]
    outcomes = on_ranks(agreeing.remade, [epochs, epochs])
    for number, seen in zip([12, 9, 12], zip(*outcomes, strict=True), strict=True):
        assert_shared(seen, number)


def test_seeds_that_are_one_epoch_apart_are_noticed():
    epochs = [[{"seed": epoch + rank} for epoch in range(3)] for rank in range(2)]
    assert_raised(on_ranks(agreeing.remade, epochs)[1][-1], "seed=0 on rank 0, but seed=3")


def test_a_later_loader_may_differ_and_the_next_agree_again():
    epochs = [[{}, {}, {}], [{}, {"number": 11}, {}]]
    before, during, after = zip(*on_ranks(agreeing.remade_in_step, epochs), strict=True)
    assert_shared(before)
    assert_raised(during[1], "arrays[11] has shape [3, 2] on rank 0, but there is no more")
    assert_shared(after)


@pytest.mark.parametrize("first", [0, 1])
def test_the_first_rank_may_have_loaders_of_its_own(nodes, tmp_path, first):
    clips = ClipSet(nodes[0])
    assert_shared(on_ranks(agreeing.first_rank_alone, first, clips, tmp_path / "cache"))


@pytest.mark.parametrize("made_early", [True, False])
@pytest.mark.parametrize("first", [0, 1])
def test_one_loop_may_serve_a_loader_that_only_the_first_rank_has(first, made_early):
    assert_shared(on_ranks(agreeing.phases, first, made_early))


def test_ranks_may_make_and_use_loaders_in_other_orders():
    outcomes = on_ranks(agreeing.in_other_orders)
    for number in (12, 7):
        assert_shared([outcome[number] for outcome in outcomes], number)


def test_loaders_of_one_rank_or_a_subgroup_are_left_alone():
    *pair, alone = on_ranks(agreeing.in_subgroups, world_size=3)
    assert_shared(pair)
    assert_shared([alone], 11)


def test_one_rank_may_take_extra_batches_from_an_endless_stream():
    assert on_ranks(agreeing.sampling_from_a_stream) == [12, 12]


def test_forked_children_keep_off_their_parents_store():
    for (first, second), keys in on_ranks(agreeing.in_workers):
        assert first == second != []
        assert keys == []


def test_restarted_ranks_are_compared_with_each_other_and_not_with_the_old():
    store = new_store()
    assert_shared(on_ranks(agreeing.from_epochs, [0, 0], [0, 0], {}, store=store))
    _, error = on_ranks(agreeing.from_epochs, [5, 0], [0, 0], {}, store=store)
    assert_raised(error, "epoch 5 from batch 0 on rank 0, but epoch 0")
    assert_shared(on_ranks(agreeing.from_epochs, [5, 5], [0, 0], {}, store=store))


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def test_a_rank_goes_on_when_the_one_with_the_store_has_left(port, tmp_path):
    """With no folder for temporary files, nothing takes the store's place."""
    assert_shared(on_ranks(agreeing.after_the_store_has_gone, port, tmp_path / "absent"))


@pytest.mark.parametrize("shared_loops", [0, 1])
def test_a_rank_that_outlives_the_store_is_still_compared(port, tmp_path, shared_loops):
    def job(*options):
        return on_ranks(agreeing.outliving_the_store, port, tmp_path, options, shared_loops)

    assert_raised(job({}, {"seed": 1})[1], "seed=0 on rank 0, but seed=1 on rank 1")
    assert_shared(job({"seed": 2}, {"seed": 2}))  # The first job's notes are still in the file.


def test_new_clips_for_every_epoch_do_not_fill_the_store():
    assert on_ranks(agreeing.with_many_lists, 20)[0] <= 9
