"""`augment` gets each row's real frames, with draws that depend only on which row it is."""

import pickle
import random

import numpy as np
import pytest
import torch
from helpers.videos import remux, ruin

from gpuload import Clip, VideoLoader


def stamp(frames):
    """Write a draw from each generator over the frames, in place."""
    frames[:, 0, 0, :4] = torch.randint(256, (4,))
    frames[:, 0, 1, :4] = torch.randint(256, (4,), device=frames.device)
    frames[:, 1, 0, :4] = torch.tensor(np.random.randint(256, size=4))
    frames[:, 2, 0, :4] = torch.tensor([random.randrange(256) for _ in range(4)])
    return frames


def stamps(loader):
    """Each row's clip and view, and the draws from torch, NumPy and `random` that it shows."""
    return [
        (index, view, *(tuple(draws) for draws in row[0, :, 0, :4].tolist()))
        for batch in loader
        for index, view, row in zip(
            batch.indices.tolist(), batch.views.tolist(), batch.video, strict=True
        )
        if index >= 0
    ]


@pytest.fixture
def clips(barcodes):
    return [Clip(barcodes(height=144 - n % 2 * 48), 0, 0.1 + n % 3 / 10) for n in range(6)]


def load(clips, augment=stamp, **options):
    defaults = {"short_side": 16, "batch_size": 3, "device": "cpu", "backend": "pyav"}
    return VideoLoader(clips, augment=augment, **defaults | options)


def test_it_sees_only_real_frames_and_comes_before_the_conversion(case):
    def invert(frames):
        assert frames.is_contiguous()
        seen.append((frames.dtype, frames.device.type, *frames.shape))
        return 255 - frames

    clips, seen = [Clip(case.video(), 0, 0.2), Clip(case.video(height=240, width=160), 0, 0.4)], []
    options = {"short_side": 24, "layout": "BCTHW", "dtype": torch.float32, "mean": 0.5}
    inverted = case.batch(clips, augment=invert, **options).video
    assert seen == [
        (torch.uint8, case.device, *shape) for shape in [(2, 3, 24, 32), (4, 3, 36, 24)]
    ]
    torch.testing.assert_close(inverted, -case.batch(clips, **options).video)


def test_every_row_seed_and_epoch_has_its_own_draws(clips):
    loader = load(clips, views=2)
    rows = [*stamps(loader), *stamps(loader), *stamps(load(clips, views=2, seed=1))]
    assert len({draws for row in rows for draws in row[2:]}) == 3 * len(rows) == 108


def test_a_clip_that_is_drawn_again_has_other_draws(clips):
    rows = stamps(load(clips[:2], weights=[1, 0], epoch_size=6, shuffle=True))
    assert {row[0] for row in rows} == {0}
    assert len(set(rows)) == 6


def test_nothing_else_changes_the_draws(clips):
    expected = stamps(load(clips))
    for options in ({"batch_size": 1, "num_workers": 0}, {"shuffle": True}, {"flip": 0.5}):
        torch.rand(1), np.random.rand(), random.random()
        assert sorted(stamps(load(clips, **options))) == expected
    shares = [stamps(load(clips, rank=rank, world_size=4)) for rank in range(4)]
    assert sorted(row for share in shares for row in share) == expected
    assert stamps(pickle.loads(pickle.dumps(load(clips)))) == expected


def test_what_a_seed_draws_stays_the_same(clips):
    def note(frames):
        seen.append((torch.initial_seed(), np.random.randint(1000), int(1000 * random.random())))
        return frames

    seen = []
    list(load(clips[:1], note, seed=5, views=2))
    assert seen == [(2100338203, 446, 218), (525936214, 904, 461)]


def test_all_the_chunks_of_a_clip_draw_alike(clips):
    chunks = stamps(load(clips, chunk_frames=1))
    assert len(chunks) == 12
    assert sorted(set(chunks)) == stamps(load(clips))


@pytest.mark.filterwarnings("ignore")
def test_a_skipped_clip_moves_no_other_clips_draws(clips, barcodes, tmp_path):
    bad = Clip(remux(barcodes(), tmp_path / "bad.mp4", ruin), 1.2, 2.4)
    assert stamps(load([bad, *clips[1:]], on_error="skip")) == stamps(load(clips))[1:]


def test_a_resumed_run_is_the_same_bit_for_bit(clips):
    options = {"shuffle": True, "batch_size": 2, "size": 12, "short_side": (12, 20), "flip": 0.5}
    whole, resumed = load(clips, **options), load(clips, **options)
    whole.set_epoch(3)
    batches = iter(whole)
    next(batches)
    resumed.load_state_dict(state := whole.state_dict())
    assert [a.video.equal(b.video) for a, b in zip(list(batches), resumed, strict=True)] == [1, 1]
    with pytest.raises(ValueError, match="augment was 'a function'"):
        load(clips, None, **options).load_state_dict(state)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.needs("cuda"))])
@pytest.mark.parametrize("fails", [False, True])
def test_the_users_random_state_is_left_as_it_was(clips, device, fails):
    def start():
        torch.manual_seed(1), np.random.seed(2), random.seed(3)
        np.random.randn(), random.gauss()  # Each keeps a second value for its next call.

    def draws():
        on_device = torch.rand(1, device=device).item()
        return on_device, torch.rand(1).item(), np.random.randn(), random.gauss(), random.random()

    start()
    expected = draws()
    start()
    if fails:
        with pytest.raises(ValueError, match="augment= returned"):
            list(load(clips, lambda frames: stamp(frames)[0], device=device))
    else:
        first = next(iter(load(clips, device=device))).video
    assert draws() == expected
    assert fails or first.equal(next(iter(load(clips, device=device))).video)


@pytest.mark.parametrize(
    "function", [lambda x: x, lambda x: x.mT, lambda x: x[-1:].expand_as(x), lambda x: x.neg_()]
)
def test_it_may_change_its_input_or_return_a_view_of_it(clips, function):
    (plain,), (changed,) = (load(clips[:3], own, size=16) for own in (None, function))
    for before, after in zip(plain.unpadded(), changed.unpadded(), strict=True):
        assert after.equal(function(before))


def test_the_loops_modes_do_not_reach_it(clips):
    def check(frames):
        modes.append((torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")))
        return frames

    modes = []
    with torch.autocast("cpu"):
        list(load(clips[:1], check))
    with torch.inference_mode():
        list(load(clips[:1], check, dtype=torch.float16))
    assert modes == [(False, False)] * 2


@pytest.mark.parametrize(
    ("function", "found", "advice"),
    [
        (lambda x: x[..., :8], r"uint8\[1, 3, 16, 8\]", "use size="),
        (lambda x: x[0], r"uint8\[3, 16, 21\]", "use size="),
        (lambda x: x / 255, r"float32\[1, 3, 16, 21\]", r"end with .mul\(255\)"),
        (lambda x: x.long() + 300, r"int64\[1, 3, 16, 21\]", "from 0 to 255"),
        (lambda x: None, "NoneType", "Return the frames"),
        (lambda x: (x, 1), "tuple", "Return the frames"),
    ],
)
def test_a_wrong_result_names_the_option_and_the_clip(clips, function, found, advice):
    words = (
        rf"augment= returned {found} for .*mp4 \[0 s to 0.1 s\].*uint8\[1, 3, 16, 21\].*{advice}"
    )
    with pytest.raises(ValueError, match=words):
        list(load(clips, function, on_error="skip"))


def test_its_own_error_is_never_skipped(clips):
    def fail(frames):
        raise OSError("No such palette.")

    with pytest.raises(OSError, match=r"(?s)No such palette.*augment= function, for .*mp4"):
        list(load(clips, fail, on_error="skip"))


@pytest.mark.parametrize("augment", ["jitter", [stamp], torch.nn.Identity])
def test_what_is_not_a_function_is_refused(augment):
    with pytest.raises(ValueError, match="augment must be a function"):
        VideoLoader(["a.mp4"], augment=augment)
