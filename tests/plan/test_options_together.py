"""What holds for any mix of the options that choose frames, views, pixels and order."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
from helpers.videos import FPS, write
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuload import Clip, VideoLoader

pytestmark = pytest.mark.filterwarnings("ignore:.*clips have more frames than")

FRAMES, GREY_A_FRAME = 24, 10
SIZES = [(32, 48), (48, 32)]
SPANS = [(0, 24), (3, 4), (5, 12), (20, 23), (1, 18)]


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """A frame is flat, and its grey tells its number, whatever the crop."""
    folder, greys = tmp_path_factory.mktemp("greys"), GREY_A_FRAME * np.arange(1, FRAMES + 1)
    paths = [
        write(folder / f"{n}.mp4", "h264", (np.full((*size, 3), g, np.uint8) for g in greys))
        for n, size in enumerate(SIZES)
    ]
    return [Clip(paths[n % 2], a / FPS, b / FPS, n % 3) for n, (a, b) in enumerate(SPANS)]


def anywhere(times_s, view, rng):
    return rng.integers(len(times_s), size=4)


def a_little_brighter(frames):
    return frames + torch.randint(3, (), dtype=torch.uint8)


def some(required=None, **optional):
    """Options, each of which is drawn from a list of its values."""
    strategies = [
        {name: st.sampled_from(values) for name, values in own.items()}
        for own in (required or {}, optional)
    ]
    return st.fixed_dictionaries(strategies[0], optional=strategies[1])


RANDOM, FILLS = ["random"], ["repeat_last", "wrap"]
OPTIONS = st.tuples(
    some({"num_frames": [1, 4], "stride": [1, 3]}, fill=FILLS, temporal=RANDOM)
    | some({"num_frames": [4], "fps": [3, 25]}, fill=FILLS, temporal=RANDOM, fps_jitter=[True])
    | some({"num_frames": [4], "choose_frames": [anywhere]})
    | some({"num_frames": [3]}, temporal=RANDOM)
    | some({"fps": [4]}, max_frames=[3], overlong=["crop"], temporal=RANDOM, fps_jitter=[True]),
    some({"size": [16]}, short_side=[20, (16, 30)], crop=["random"], flip=[0.5])
    | some({"size": [(12, 16)], "crop": ["multi_scale", "random_resized"]})
    | some(short_side=[16], group_by_aspect=[True]),
    some(augment=[a_little_brighter], targets=[lambda clip, times_s: times_s * FPS]),
    some(tolerance_s=[0.3]),
    some(layout=["BCTHW"], pad_to_multiple_of=[3], seed=[1, 2], world_size=[2, 3]),
    some({"batch_size": [1, 2]}, group_by_length=[True]) | some({"frame_budget": [40, 64]}),
    some(shuffle=[True])
    | some({"shuffle": [True], "weights": ["balanced", [1, 3, 0, 2, 1]]}, epoch_size=[2, 7]),
    st.sampled_from([{"views": (1, 1)}, {"views": (3, 1)}, {"views": (2, 3)}]),
).map(lambda parts: {"world_size": 1} | {k: v for part in parts for k, v in part.items()})


def loader_of(clips, rank, options):
    return VideoLoader(clips, rank=rank, backend="pyav", device="cpu", num_workers=0, **options)


def check_shape(batch, options):
    windows, crops = options["views"]
    rows, slots = batch.mask.shape
    assert batch.video.is_contiguous()
    assert batch.video.shape[1:3] == ((3, slots) if "layout" in options else (slots, 3))
    assert batch.views.tolist() == list(range(windows * crops)) * (rows // (windows * crops))
    assert rows <= options.get("batch_size", rows) * windows * crops
    assert rows * slots <= options.get("frame_budget", rows * slots)
    if count := options.get("num_frames"):
        is_plain_filler = count == 3 and not batch.mask.any()
        assert slots == (
            1 if is_plain_filler else count + -count % options.get("pad_to_multiple_of", 1)
        )
    by_clip = batch.indices.view(-1, windows * crops)
    assert (by_clip == by_clip[:, :1]).all()
    by_window = batch.times_s.nan_to_num(-1).view(-1, crops, slots)
    assert (by_window == by_window[:, :1]).all()


def check_rows(batch, clips, options):
    video = batch.video.transpose(1, 2) if "layout" in options else batch.video
    for row, number in enumerate(batch.indices.tolist()):
        length, (height, width) = batch.lengths[row], batch.sizes[row]
        real = video[row, :length, :, :height, :width]
        assert video[row].count_nonzero() == real.numel()
        if number < 0:
            continue
        frames = (batch.times_s[row, :length] * FPS).round()
        assert ((real / GREY_A_FRAME).round() == frames[:, None, None, None] + 1).all()
        assert "targets" not in options or (batch.targets[row, :length].round() == frames).all()
        assert SPANS[number][0] <= frames.min() <= frames.max() < SPANS[number][1]
        assert (
            options.get("fill") == "wrap"
            or "choose_frames" in options
            or (frames.diff() >= 0).all()
        )
        assert length == options["num_frames"] if "fill" in options else length >= 1
        assert batch.labels[row] == clips[number].label
        (x0, y0, x1, y1), (source_height, source_width) = batch.boxes[row], SIZES[number % 2]
        assert 0 <= x0 < x1 <= source_width
        assert 0 <= y0 < y1 <= source_height


@settings(max_examples=40)
@given(options=OPTIONS, epoch=st.integers(0, 2))
def test_an_epoch_is_as_it_was_described_on_every_rank_and_when_resumed(clips, options, epoch):
    views, taken, frames = np.prod(options["views"]), Counter(), 0
    steps = len(loader_of(clips, 0, options))
    for rank in range(options["world_size"]):
        loader = loader_of(clips, rank, options)
        loader.set_epoch(epoch)
        description, batches = loader.describe(), []
        for batch in loader:
            check_shape(batch, options)
            check_rows(batch, clips, options)
            assert batch.video.nbytes <= description.largest_batch_bytes or not batch.mask.any()
            if not batches:
                state = json.loads(json.dumps(loader.state_dict()))
            batches.append(batch)
            taken.update(number for number in batch.indices[::views].tolist() if number >= 0)
            frames += batch.lengths.sum()
        assert len(batches) == len(loader) == steps

    assert frames == description.frames
    if "weights" not in options:
        assert taken == Counter(range(len(clips)))
    else:
        assert options["weights"] == "balanced" or not taken[2]
        assert "frame_budget" in options or taken.total() == options.get("epoch_size", len(clips))

    resumed = loader_of(clips, rank, options)
    resumed.load_state_dict(state)
    for batch, again in zip(batches[1:], resumed, strict=steps > 1):
        for name in ("video", "times_s", "boxes", "flipped", "indices"):
            own, other = getattr(batch, name), getattr(again, name)
            torch.testing.assert_close(own, other, rtol=0, atol=0, equal_nan=True)
